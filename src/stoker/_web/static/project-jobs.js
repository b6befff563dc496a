// A page of a batch's jobs, and one job.

import { link } from "./app.js";
import { h } from "./dom.js";
import { duration, number, sentence, size } from "./format.js";
import { download, explanation, facts, order, stderr, steps, title, to, when } from "./project-parts.js";
import { badge, choices, empty, panel, search, table } from "./widgets.js";

const TONES = { waiting: "muted", running: "info", done: "good", failed: "bad" };
const STAGE_TONES = {
  out: "info", late: "warn", returned: "info", checked: "info", valid: "good", succeeded: "good", invalid: "bad", failed: "bad",
};

export const stage = (name) => badge(name, STAGE_TONES[name]);

export function jobsPanel(batch, page, { state, text }) {
  const states = Object.keys(TONES).map((name) => [name, sentence(name).slice(0, -1), batch.jobs[name]]);
  const named = (job) =>
    h("p.job", h("span.muted", number(job.number)), to("job", job.id, job.name), badge(job.state, TONES[job.state]));
  const words = (job) => job && (job.failure ? sentence(job.failure) : job.why.slice(0, 2).join(" "));
  const isRepeat = (job) => words(job) && words(job) === words(page.rows[page.rows.indexOf(job) - 1]);
  const told = (job) => (isRepeat(job) ? h("span.muted", "The same.") : words(job));
  const columns = [
    { label: "Job", class: "name", cell: named },
    { label: "Why", class: "wide", cell: told },
    { label: "", class: "num", cell: (job) => batch.version != null && orderFor(job, batch.name) },
  ];
  return panel(
    "Jobs",
    [choices("state", state, ["", "All", batch.jobs.total], ...states), search("text", text, "Name or number")],
    table(columns, page.rows, { key: (job) => job.id, none: "No job matches." }),
    steps(page, page.rows.length > 0 && `Jobs ${number(page.rows[0].number)} to ${number(page.rows.at(-1).number)}`),
  );
}

export function jobPage({ story, now }) {
  const { job, why, tasks } = story;
  const trail = [h("a", { href: link("") }, "Batches"), to("batch", story.batch, story.batch_name)];
  const parameters = Object.entries(job.parameters).map(([name, value]) => [name, h("code", value)]);
  return [
    title(trail, job.name, badge(job.state, TONES[job.state]), story.takes_orders && orderFor(job, story.batch_name)),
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
      stage(each.stage ?? each.outcome ?? "running"),
      each.host ? to("host", each.host, each.place) : h("span.name", each.place),
      h("span.muted.name", `${each.variant}, `, times),
    ),
    each.detail && h("p.name", sentence(each.detail)),
    each.stderr && stderr(each.stderr),
  );
}
