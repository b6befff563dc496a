// All batches, and one batch.

import { link } from "./app.js";
import { h, withCode } from "./dom.js";
import { count, number, percent } from "./format.js";
import { sum, throughputPanel } from "./project-chart.js";
import { causesPanel } from "./project-failures.js";
import { jobsPanel } from "./project-jobs.js";
import { download, explanation, order, reasons } from "./project-parts.js";
import { pager, panel, stats, table, title } from "./widgets.js";
import { batchBadge, batchFigures, progress, timeLeft, to, unfinished, when } from "./work.js";

const NO_BATCH = withCode("There is no batch yet. `stoker submit BATCH.toml` adds one.");
const failed = (jobs) => h("span", { class: jobs ? "bad" : "muted" }, number(jobs));
const left = (batch, now) => batch.ends_at && batch.ends_at - now;
const gauge = ({ jobs }) => h("div.progress", progress(jobs), h("span", percent((jobs.done + jobs.failed) / jobs.total || 0)));

export function overviewPage({ batches, paging, waiting, running, throughput, census, fleet, now }, { span }) {
  const [good, bad] = [sum(throughput, 0), sum(throughput, 1)];
  const columns = [
    { label: "Batch", class: "name", cell: (batch) => [to("batch", batch.id, batch.name), " ", batchBadge(batch.jobs)] },
    { label: "Progress", class: "wide", cell: (batch) => [gauge(batch), h("div.muted", reasons(batch.why.slice(0, 1)))] },
    { label: "Done", class: "num", cell: ({ jobs }) => `${number(jobs.done)} of ${number(jobs.total)}` },
    { label: "Running", class: "num", cell: ({ jobs }) => number(jobs.running) },
    { label: "Failed", class: "num", cell: ({ jobs }) => failed(jobs.failed) },
    { label: "Time left", class: "num", cell: (batch) => timeLeft(left(batch, now)) },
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
  const pace = batch.jobs_per_s && `${number(3600 * batch.jobs_per_s, batch.jobs_per_s < 0.003 ? 1 : 0)} jobs an hour`;
  const marks = [batchBadge(jobs), h("span.muted", about)];
  return [
    title([h("a", { href: link("") }, "Batches")], batch.name, marks, orders(batch)),
    explanation("warn", batch.why, batch.advice),
    batchFigures(jobs, { now, left_s: left(batch, now), running: pace, failures: link("failures", { batch: batch.id }) }),
    h("div.columns", throughputPanel(throughput, params.span), causesPanel(failures, batch.id)),
    jobsPanel(batch, page, params),
  ];
}

function orders(batch) {
  const { name, jobs } = batch;
  const ask = `Cancel the ${count(unfinished(jobs), "unfinished job")} of ${name}? Hosts will abort them.`;
  return [
    jobs.done > 0 && download("Download outputs", { batch: name }),
    batch.version != null && jobs.failed > 0 && order("Retry failed", "retry", name),
    batch.version != null && unfinished(jobs) > 0 && order("Cancel batch", "cancel", name, null, { ask }),
  ];
}
