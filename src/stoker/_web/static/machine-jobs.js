// The queue, which the server filters and pages, and one job with its attempts and output.

import { link } from "./app.js";
import { h } from "./dom.js";
import { capital, clock, date, duration, percent, relative, size, spelt } from "./format.js";
import { explained, jobOrders, noun, retryFailed } from "./machine-parts.js";
import { badge, choices, empty, pager, panel, search, stats, table, title } from "./widgets.js";
import { output, stateBadge, to, when, whyColumn } from "./work.js";

export function jobsPage({ jobs, overview, now }, params) {
  const isClient = overview.role === "client";
  const { at_risk: _, ...states } = jobs.counts;
  const all = Object.values(states).reduce((sum, count) => sum + count, 0);
  const options = Object.entries(jobs.counts).map(([state, count]) => [state, capital(spelt(state)), count]);
  const tools = [
    choices("state", params.state, ["", "All", all], ...options),
    search(params.search, `Find a ${noun(overview)}`),
    retryFailed(overview),
  ];
  const columns = [
    {
      label: capital(noun(overview)),
      class: "name",
      cell: (job) => [
        to("job", job.id, job.name),
        job.note && h("div.note", { title: job.note, class: !isClient && "mono" }, job.note),
      ],
    },
    { label: "State", class: "bare", cell: jobBadge },
    isClient && { label: "Progress", class: "num", cell: (job) => job.fraction > 0 && percent(job.fraction) },
    { label: "Time", class: "num", cell: (job) => job.elapsed_s > 0 && duration(job.elapsed_s) },
    isClient && { label: "Left", class: "num", cell: (job) => job.remaining_s > 0 && duration(job.remaining_s) },
    isClient && { label: "Deadline", cell: (job) => deadline(job, now) },
    whyColumn((job) => job.why?.text),
    { label: "", class: "num", cell: jobOrders },
  ];
  const none = `No ${noun(overview)}${params.state || params.search ? " matches" : "s"}.`;
  return panel("Queue", tools, table(columns, jobs.rows, { key: (job) => job.id, none }), pager(jobs));
}

const jobBadge = (job) => stateBadge(job.suspended ? "suspended" : job.state);

function deadline(job, now) {
  const warning = job.at_risk && (job.deadline < now ? badge("late", "bad") : badge("at risk", "warn"));
  return [when(job.deadline, now), warning && [" ", warning]];
}

export function jobPage({ job: detail, now }) {
  const { job } = detail;
  return [
    title([h("a", { href: link("jobs") }, "Queue")], job.name, jobBadge(job), jobOrders(job)),
    (job.why || detail.command) &&
      h("div.panel.pad.about", { key: "about" }, explained(job.why), detail.command && h("pre.sunk", detail.command)),
    job.deadline != null &&
      stats(
        ["Project", job.note],
        ["Progress", percent(job.fraction)],
        ["Time so far", duration(job.elapsed_s)],
        ["Time left", duration(job.remaining_s)],
        [
          "Deadline",
          relative(job.deadline, now),
          date(job.deadline) + (job.at_risk ? ", at risk" : ""),
          job.at_risk && "warn",
        ],
      ),
    detail.attempts.length > 0 && panel("Attempts", null, attempts(detail, now)),
    h("div.columns", { key: "output" }, detail.output.map(outputPanel)),
  ];
}

function attempts({ job, attempts, attempt }, now) {
  const choose = ({ number }) =>
    number === attempt
      ? h("span.muted", "Shown below")
      : h("a", { href: link("job", { id: job.id, attempt: number }) }, "Show output");
  const length = (each) => (each.ended_at ?? (each.outcome === "running" ? now : NaN)) - each.started_at;
  const columns = [
    { label: "#", class: "num", cell: (each) => each.number },
    { label: "Where", cell: (each) => each.place },
    { label: "Started", cell: (each) => (now - each.started_at < 43200 ? clock : date)(each.started_at) },
    { label: "Time", class: "num", cell: (each) => length(each) >= 0 && duration(length(each)) },
    { label: "Outcome", class: "bare", cell: (each) => stateBadge(each.outcome) },
    { label: "Detail", class: "wide", cell: (each) => each.detail },
    { label: "", class: "num", cell: choose },
  ];
  return table(columns, attempts, { key: (each) => each.number });
}

function outputPanel({ stream, text, skipped_bytes }) {
  const skipped =
    skipped_bytes > 0 &&
    h("span.muted", `The first ${size(skipped_bytes)} are left out: `, h("code", "stoker logs"), " has all.");
  return panel(stream, skipped, text ? output(stream, text) : empty("Nothing."));
}
