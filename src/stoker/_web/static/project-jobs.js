// A page of a batch's jobs, and one job.

import { link } from "./app.js";
import { h } from "./dom.js";
import { capital, duration, number, sentence, size } from "./format.js";
import { download, explanation, facts, keyedPager, order } from "./project-parts.js";
import { choices, empty, panel, search, table, title } from "./widgets.js";
import { output, stateBadge, to, when, whyColumn } from "./work.js";

const STATES = ["running", "waiting", "failed", "done"];

export function jobsPanel(batch, page, params) {
  const states = STATES.map((state) => [state, capital(state), batch.jobs[state]]);
  const columns = [
    { label: "#", class: "serial", cell: (job) => h("span.muted", number(job.number)) },
    { label: "Job", class: "name", cell: (job) => to("job", job.id, job.name) },
    { label: "State", class: "bare", cell: (job) => stateBadge(job.state) },
    whyColumn((job) => job.failure ?? job.why.slice(0, 2).join(" ")),
    { label: "", class: "num", cell: (job) => batch.version != null && orderFor(job, batch.name) },
  ];
  return panel(
    "Jobs",
    [choices("state", params.state, ["", "All", batch.jobs.total], ...states), search(params.search, "Name or number")],
    table(columns, page.rows, { key: (job) => job.id, none: "No job matches." }),
    keyedPager(page, "Jobs", "number"),
  );
}

export function jobPage({ story, now }) {
  const { job, why, tasks } = story;
  const trail = [h("a", { href: link("") }, "Batches"), to("batch", story.batch, story.batch_name)];
  const parameters = Object.entries(job.parameters).map(([name, value]) => [name, h("code", value)]);
  return [
    title(trail, job.name, stateBadge(job.state), story.takes_orders && orderFor(job, story.batch_name)),
    job.failure && h("p.banner.bad", sentence(job.failure)),
    explanation("info", why, story.advice),
    h(
      "div.columns",
      panel("Parameters", null, parameters.length ? facts(...parameters) : empty("It has none.")),
      panel("Outputs", null, outputs(job), story.more_outputs > 0 && empty(`The batch's archive has ${number(story.more_outputs)} more.`)),
    ),
    panel("Tasks", null, tasks.length ? tasks.map((each) => task(each, now)) : empty("No host has had it yet.")),
  ];
}

function orderFor(job, batch) {
  const named = (verb) => ({ "aria-label": `${verb} ${job.name}` });
  if (job.state === "failed") return order("Retry", "retry", batch, job.id, named("Retry"));
  const ask = job.state === "running" && `Cancel ${job.name}? Its host will abort it.`;
  return job.state !== "done" && order("Cancel", "cancel", batch, job.id, { ...named("Cancel"), ask });
}

function outputs(job) {
  if (!job.outputs) return empty("They have been deleted from the project's folder.");
  const fetch = ({ name }) => download("Download", { job: job.id, name }, { "aria-label": `Download ${name}` });
  const columns = [
    { label: "File", class: "name", cell: (file) => file.name },
    { label: "Size", class: "num", cell: (file) => size(file.size) },
    { label: "", class: "num", cell: fetch },
  ];
  const none = job.state === "done" ? "It has none." : "None has been accepted.";
  return table(columns, job.outputs, { key: (file) => file.name, none });
}

function task(each, now) {
  const times = [
    ["sent ", when(each.started_at, now)],
    each.ended_at && [`, ended after ${duration(each.ended_at - each.started_at)}`],
    each.stage === "out" && [", due ", when(each.due_at, now)],
    each.credit > 0 && `, ${number(each.credit, 2)} credit`,
  ];
  return h(
    "div.entry",
    { key: each.id },
    h(
      "p.line",
      stateBadge(each.stage ?? each.outcome ?? "running"),
      each.host ? to("host", each.host, each.place) : h("span.name", each.place),
      h("span.muted.name", `${each.variant}, `, times),
    ),
    each.detail && h("p.name", sentence(each.detail)),
    each.stderr && output("stderr", each.stderr),
  );
}
