// All batches, and one batch.

import { link } from "./app.js";
import { h } from "./dom.js";
import { count, date, duration, number, percent } from "./format.js";
import { sum, throughputPanel } from "./project-chart.js";
import { causesPanel } from "./project-failures.js";
import { jobsPanel } from "./project-jobs.js";
import { download, explanation, order, reasons, roughly, title, to, when } from "./project-parts.js";
import { badge, meter, pager, panel, stats, table } from "./widgets.js";

const NO_BATCH = "There is no batch yet. “stoker submit BATCH.toml” adds one.";
const left = ({ jobs }) => jobs.waiting + jobs.running;
const failed = (jobs) => h("span", { class: jobs ? "bad" : "muted" }, number(jobs));
const timeLeft = (batch, now) => duration(batch.ends_at && Math.max(1, roughly(batch.ends_at - now)));

export function overviewPage({ batches, paging, waiting, running, throughput, census, fleet, now }, { span }) {
  const [good, bad] = [sum(throughput, 0), sum(throughput, 1)];
  const columns = [
    { label: "Batch", class: "name", cell: (batch) => [to("batch", batch.id, batch.name), " ", state(batch)] },
    { label: "Progress", class: "wide", cell: (batch) => [progress(batch), h("div.muted", reasons(batch.why.slice(0, 1)))] },
    { label: "Done", class: "num", cell: ({ jobs }) => `${number(jobs.done)} of ${number(jobs.total)}` },
    { label: "Running", class: "num", cell: ({ jobs }) => number(jobs.running) },
    { label: "Failed", class: "num", cell: ({ jobs }) => failed(jobs.failed) },
    { label: "Time left", class: "num", cell: (batch) => timeLeft(batch, now) },
    { label: "Submitted", class: "num", cell: (batch) => when(batch.submitted_at, now) },
  ];
  return [
    stats(
      ["Jobs running", number(running), `${number(waiting)} waiting`],
      [`Results, last ${span ?? "hour"}`, number(good + bad), `${number(bad)} failed`],
      ["Hosts at work", number(census.working), `${number(census.idle)} idle, ${number(census.silent)} silent`],
      ["Cards", number(fleet.cards), `and ${count(fleet.cores, "core")}`],
    ),
    panel("Batches", null, table(columns, batches, { key: (batch) => batch.id, none: NO_BATCH }), pager(paging)),
    throughputPanel(throughput, span),
  ];
}

export function batchPage({ batch, throughput, failures, page, now }, params) {
  const { jobs } = batch;
  const about = batch.version && `version ${batch.version}, priority ${batch.priority}`;
  const eta = batch.ends_at ? `ends about ${date(batch.ends_at)}` : left(batch) ? "no job has ended lately" : "finished";
  return [
    title([h("a", { href: link("") }, "Batches")], batch.name, [state(batch), h("span.muted", about)], orders(batch)),
    explanation("warn", batch.why, batch.advice),
    stats(
      ["Done", number(jobs.done), `of ${count(jobs.total, "job")}`],
      ["Running", number(jobs.running), `${number(jobs.waiting)} waiting`],
      ["Failed", number(jobs.failed), jobs.failed ? "or cancelled" : "", jobs.failed > 0 && "bad"],
      ["Pace", batch.jobs_per_s ? number(3600 * batch.jobs_per_s, batch.jobs_per_s < 0.003 ? 1 : 0) : "–", "jobs an hour"],
      ["Time left", timeLeft(batch, now), eta],
    ),
    progress(batch),
    h("div.columns", throughputPanel(throughput, params.span), causesPanel(failures, batch.id)),
    jobsPanel(batch, page, params),
  ];
}

function orders(batch) {
  const { name, jobs } = batch;
  const ask = `Cancel the ${count(left(batch), "unfinished job")} of ${name}? Hosts will abort them.`;
  return [
    jobs.done > 0 && download("Download outputs", { batch: name }),
    batch.version != null && jobs.failed > 0 && order("Retry failed", "retry", name),
    batch.version != null && left(batch) > 0 && order("Cancel batch", "cancel", name, null, { ask }),
  ];
}

function state(batch) {
  if (left(batch)) return batch.jobs.running ? badge("running", "info") : badge("waiting", "warn");
  return batch.jobs.failed ? badge("ended", "bad") : badge("done", "good");
}

function progress({ jobs }) {
  const part = (amount) => amount / jobs.total;
  const words = `${number(jobs.done)} done, ${number(jobs.failed)} failed, ${number(jobs.running)} running, of ${number(jobs.total)}`;
  const bar = meter(words, [part(jobs.done), "good"], [part(jobs.failed), "bad"], [part(jobs.running), "info"]);
  return h("div.progress", bar, h("span", percent(Math.floor(1000 * (part(jobs.done) || 0)) / 1000)));
}
