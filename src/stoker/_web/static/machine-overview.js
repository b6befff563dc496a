// The first page: how far the work has got, each card with its tasks and its reason, and what waits.

import { link } from "./app.js";
import { h } from "./dom.js";
import { count, duration, number, percent, size } from "./format.js";
import { logLines } from "./machine-log.js";
import { explained, noun, order, retryFailed } from "./machine-parts.js";
import { chart } from "./machine-timeline.js";
import { empty, meter, panel, stats, title } from "./widgets.js";
import { batchBadge, batchFigures, stateBadge, to } from "./work.js";

const MOST_TASKS = 6;
const MOST_LINES = 6;
const WARM_C = 80;

export function overviewPage({ overview, timeline, log, now }) {
  const more = (path, params, words) => h("a", { href: link(path, params) }, words);
  return [
    overview.problems.map((problem) => h("p.banner.warn", problem)),
    overview.role === "run" ? batch(overview, now) : client(overview),
    overview.active &&
      h(
        "div.cards",
        { key: "cards" },
        overview.cards.map((card) => cardTile(card, overview)),
        cpuTile(overview),
      ),
    timeline.lanes.length > 0 && panel("Recently", more("timeline", {}, "Timeline"), chart(timeline)),
    h(
      "div.columns",
      { key: "lists" },
      overview.active && panel("What waits, and why", more("jobs", { state: "waiting" }, "Queue"), waiting(overview)),
      (overview.active || log.counts.all > 0) &&
        panel("Trouble", more("log", { state: "trouble" }, "Log"), logLines(log.rows.slice(0, MOST_LINES), "None so far.")),
    ),
  ];
}

function batch(overview, now) {
  const { name, active, counts, halted, verbs, eta_s } = overview;
  const state = halted ? stateBadge(halted.reason) : batchBadge(counts);
  const drain = order("drain", "machine", "", { subject: "the batch", off: !verbs.includes("drain") });
  const failures = link("jobs", { state: "failed" });
  const away = counts.running - overview.running.length;
  const running = [cardsBusy(overview), away > 0 && `${number(away)} on other machines`].filter(Boolean).join(", ");
  return [
    title([], name, state, retryFailed(overview), active && [pause(overview, "the batch"), drain]),
    batchFigures(counts, { now, left_s: eta_s, running, failures }),
  ];
}

const pause = ({ verbs }, subject) => order(verbs.includes("pause") ? "pause" : "resume", "machine", "", { subject });

function client(overview) {
  const state = stateBadge(!overview.active ? "stopped" : overview.halted ? "paused" : "active");
  return [title([], overview.name, state, overview.active && pause(overview, "all tasks")), clientFigures(overview)];
}

function clientFigures(overview) {
  const { running, waiting, downloading, uploading, to_report } = overview.counts;
  const risk = overview.at_risk > 0 && h("a", { href: link("jobs", { state: "at_risk" }) }, "See which");
  const total = (field) => overview.projects.reduce((sum, project) => sum + project[field], 0);
  return stats(
    ["Running", number(running), cardsBusy(overview)],
    ["Waiting", number(waiting), `from ${count(overview.projects.filter((each) => each.tasks.waiting).length, "project")}`],
    ["Deadlines at risk", number(overview.at_risk), risk, risk && "warn"],
    ["In transfer", number(downloading + uploading), `${number(to_report)} to report`],
    ["Done", number(total("done")), `${number(total("failed"))} failed`],
  );
}

function cardsBusy({ cards, running }) {
  const busy = new Set(running.flatMap((job) => (job.suspended ? [] : (job.cards ?? []))));
  return cards.length > 0 && `${busy.size} of ${count(cards.length, "card")} busy`;
}

const standStill = (tasks) => tasks.length > 0 && tasks.every((job) => job.suspended);

function cardTile(card, overview) {
  const subject = `card ${card.number}`;
  const tasks = overview.running.filter((job) => job.cards?.includes(card.number));
  const used = card.memory_bytes && card.free_bytes != null ? card.memory_bytes - card.free_bytes : null;
  const memory = used == null ? size(card.memory_bytes) : `${size(used)} of ${size(card.memory_bytes)}`;
  const stopped = ["paused", "draining", "drained"].includes(card.state);
  const state = card.state === "busy" && standStill(tasks) ? "suspended" : card.state;
  const usage = overview.usage[card.id];
  const seen = usage && Object.values(usage.idle_s).reduce((sum, seconds) => sum + seconds, usage.busy_s);
  return h(
    "section.panel.card",
    { key: card.id, "aria-label": `Card ${card.number}` },
    h("header", h("h2", { title: card.id }, h("span.muted", card.number), card.model), stateBadge(state)),
    h(
      "div.gauge",
      h("span", { title: "Memory in use" }, memory),
      h(
        "span",
        { class: card.temperature_c >= WARM_C && "warn" },
        card.temperature_c != null && `${card.temperature_c} °C`,
      ),
      meter(`Memory: ${memory}`, [used / card.memory_bytes, "muted"]),
    ),
    h("div.doing", taskList(tasks), card.state !== "busy" && explained(card.why)),
    h(
      "footer",
      h("span.muted", { title: "Since stoker started" }, seen > 0 && `Busy ${number((100 * usage.busy_s) / seen)}%`),
      order(stopped || card.state === "quarantined" ? "resume" : "pause", "card", card.id, { subject }),
      order("drain", "card", card.id, { subject, off: stopped }),
    ),
  );
}

function cpuTile(overview) {
  const tasks = overview.running.filter((job) => !job.cards);
  const cores = (jobs) => jobs.reduce((sum, job) => sum + (job.cpus ?? 0), 0);
  const [own, all] = [cores(tasks), cores(overview.running)];
  const words = `${number(all, 2)} of ${count(overview.cores, "core")} reserved`;
  const without =
    all > 0 ? `The cores feed the cards. No ${noun(overview)} runs on them alone.` : `No ${noun(overview)} is running.`;
  const state = standStill(overview.running) ? "suspended" : all > 0 ? "busy" : "idle";
  return h(
    "section.panel.card",
    { key: "cpu", "aria-label": "CPU", class: !overview.cards.length && "alone" },
    h("header", h("h2", "CPU"), stateBadge(state)),
    h(
      "div.gauge",
      h("span", words),
      h("span"),
      meter(words, [own / overview.cores, "info"], [(all - own) / overview.cores, "muted"]),
    ),
    h(
      "div.doing",
      tasks.length ? taskList(tasks, overview.cards.length ? MOST_TASKS : 8 * MOST_TASKS) : h("p.muted", without),
    ),
  );
}

function taskList(tasks, most = MOST_TASKS) {
  const item = (job) =>
    h(
      "li",
      { key: job.id },
      h("p.muted", { title: `${job.name} ${job.note ?? ""}` }, to("job", job.id, job.name), job.note),
      h("span.muted", job.fraction > 0 && `${percent(job.fraction)} · `, duration(Math.round(job.elapsed_s))),
      job.why?.reason !== "placed" && job.why && h("small.warn", job.why.text),
    );
  const rest = tasks.length - most;
  const more =
    rest > 0 && h("li", h("a.muted", { href: link("jobs", { state: "running" }) }, `and ${number(rest)} more`));
  return tasks.length > 0 && h("ul.tasks", tasks.slice(0, most).map(item), more);
}

function waiting(overview) {
  const item = ({ job, why }) => h("li", h("a.name", { href: link("jobs", { search: job }) }, job), explained(why));
  const shown = overview.waiting.slice(0, MOST_LINES);
  return shown.length ? h("ul.reasons", shown.map(item)) : empty("Nothing is waiting.");
}
