// A client's projects: the part of the machine that each should get and has got, and why it is or is not asked for work.

import { link } from "./app.js";
import { h, withCode } from "./dom.js";
import { number, percent, spelt } from "./format.js";
import { explained, order } from "./machine-parts.js";
import { empty, meter, panel } from "./widgets.js";
import { stateBadge } from "./work.js";

const RESOURCES = { cpu: "CPU", nvidia: "NVIDIA", amd: "AMD", intel: "Intel" };
const NO_PROJECT = "No project is attached. `stoker client --attach_project URL KEY` attaches one.";

export function projectsPage({ overview }) {
  if (!overview.projects.length) return panel("Projects", null, empty(withCode(NO_PROJECT)));
  return overview.projects.map((project) =>
    h(
      "section.panel.project",
      { key: project.id, "aria-label": project.name },
      h(
        "header",
        h("h2.name", project.name),
        stateBadge(project.state),
        h("span.muted.name", project.url),
        overview.active && orders(project),
      ),
      h("div.body", h("div", shares(project), tasks(project)), overview.active && fetching(project)),
    ),
  );
}

function orders({ id, name, state }) {
  return h(
    "div.tools",
    order("retry", "project", id, { label: "Call now", subject: name }),
    order(state === "active" ? "pause" : "resume", "project", id, { subject: name }),
    order("drain", "project", id, { subject: name, off: state !== "active", title: "Fetch no new tasks" }),
  );
}

function shares({ share, wanted, received }) {
  const row = (label, part, tone, title) => [
    h("dt", { title }, label),
    h("dd", meter(label, [part, tone])),
    h("dd", percent(part)),
  ];
  return h(
    "dl.shares",
    row("Wanted", wanted, "muted", share > 0 ? `Its share is ${number(share, 2)}` : "A backup project"),
    row("Received", received, "info", "Of this machine's recent work, which fades with a half-life of a week"),
  );
}

function tasks({ name, tasks, done, failed }) {
  const held = Object.entries(tasks).filter(([, count]) => count);
  const words = held.map(([state, count]) => `${number(count)} ${spelt(state)}`).join(", ");
  const queue = words ? h("a", { href: link("jobs", { search: name }) }, words) : "No tasks";
  return h("p.muted", queue, ` · ${number(done)} done, ${number(failed)} failed`);
}

function fetching({ fetch }) {
  const alike = Map.groupBy(Object.keys(fetch), (resource) => fetch[resource].text);
  const rows = [...alike.values()].map((resources) => [
    h("dt", `${resources.map((each) => RESOURCES[each] ?? each).join(", ")} work`),
    h("dd", explained(fetch[resources[0]])),
  ]);
  return rows.length ? h("dl.fetch", rows) : h("p.muted", "Fetching from it has not been considered yet.");
}
