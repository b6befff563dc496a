// A machine's dashboard, for `stoker run` and `stoker client`. Every page loads the overview, and what it adds.

import { get } from "./api.js";
import { start } from "./app.js";
import { h } from "./dom.js";
import { jobPage, jobsPage } from "./machine-jobs.js";
import { logPage } from "./machine-log.js";
import { overviewPage } from "./machine-overview.js";
import { explained } from "./machine-parts.js";
import { projectsPage } from "./machine-projects.js";
import { timelinePage } from "./machine-timeline.js";
import { unfinished } from "./work.js";

const RECENT_S = 900;
let role;

function page(path, label, view, more = () => ({})) {
  async function load(params) {
    const parts = Object.entries(more(params)).map(async ([name, query]) => [name, await get(`api/${name}`, query)]);
    const [common, ...rest] = await Promise.all([get("api/overview"), ...parts]);
    role = common.overview.role;
    return { ...common, ...Object.fromEntries(rest) };
  }
  return { path, label, load, view: (data, params) => [standstill(data.overview), view(data, params)] };
}

function standstill({ active, halted, counts }) {
  if (active) return halted && h("div.banner.warn", { key: "halted" }, explained(halted));
  const batch = unfinished(counts)
    ? "No run is working on this batch. The command that began it resumes it."
    : "This batch has ended.";
  return h("div.banner.muted", { key: "halted" }, role === "client" ? "The client is not running." : batch);
}

start({
  heading: (data) => data.overview.name,
  tokenHelp: "It is in the file `dashboard.token`, in the directory that `--dir` names: by default, `.stoker`.",
  lostHelp: "If it has ended, `stoker dashboard` shows how.",
  pages: [
    page("", "Machine", overviewPage, () => ({ timeline: { window: RECENT_S }, log: { state: "trouble" } })),
    page("timeline", "Timeline", timelinePage, (params) => ({ timeline: params })),
    page("jobs", "Queue", jobsPage, (params) => ({ jobs: params })),
    { ...page("job", null, jobPage, (params) => ({ job: params })), under: "jobs", every: 1 },
    { ...page("projects", "Projects", projectsPage), offered: () => role === "client" },
    page("log", "Log", logPage, (params) => ({ log: params })),
  ],
});
