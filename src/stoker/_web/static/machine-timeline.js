// What ran where, with the idle gaps and their causes. A click, or the arrow keys, put a stretch into words.

import { refresh } from "./app.js";
import { h, withCode } from "./dom.js";
import { clock, count, date, duration, percent, sentence } from "./format.js";
import { choices, empty, meter, panel, table } from "./widgets.js";

const WINDOWS = [
  ["60", "1 min"],
  ["600", "10 min"],
  ["3600", "1 h"],
  ["21600", "6 h"],
  ["", "All"],
];
const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];
const FAULTS = ["faulty", "probe_failed", "fails_tasks"];
const LEGEND = [
  ["running", "Running"],
  ["succeeded", "Succeeded"],
  ["failed", "Failed"],
  ["stopped", "Stopped"],
  ["idle", "Idle"],
];
const LEAST_LABEL_PX = 85;
let picked = null; // {lane, row, start}

export function timelinePage({ timeline }, params) {
  const windows = choices("window", params.window, ...WINDOWS);
  if (!timeline.lanes.length) return panel("Timeline", null, empty("Nothing has been recorded."));
  return [panel("Timeline", windows, chart(timeline, "tall")), panel("Idle time, by cause", null, causes(timeline))];
}

export function chart(timeline, height) {
  const span = Math.max(timeline.end - timeline.start, 0.001);
  const at = (time) => Math.max(0, (100 * (time - timeline.start)) / span);
  const lanes = timeline.lanes.map((lane) => ({ ...lane, bars: visible(lane, timeline) }));
  const lane = lanes.find((each) => each.name === picked?.lane);
  const chosen = lane?.bars.find(isPicked);
  return h(
    "div.chart",
    { class: height },
    lanes.map((each) => [
      h("div.label", { key: `${each.name} label`, title: each.model }, each.name),
      track(each, at, chosen),
    ]),
    h(
      "div.axis",
      { key: "axis", "aria-hidden": "true" },
      ticks(timeline, span).map(([time, words]) => h("span", { style: { left: `${at(time)}%` } }, words)),
    ),
    h(
      "div.caption",
      { key: "caption" },
      h("p", { "aria-live": "polite" }, chosen && `${lane.name}, ${describe(chosen, false)}`),
      h(
        "p.legend",
        LEGEND.map(([outcome, words]) => h("span", h("i.bar", { class: outcome }), words)),
      ),
    ),
  );
}

const visible = (lane, { start }) => lane.bars.filter((bar) => bar.end > start).sort((a, b) => a.start - b.start);
const isPicked = (bar) => Math.abs(bar.start - picked.start) < 0.01 && (bar.row ?? 0) === picked.row;

function track(lane, at, chosen) {
  const rows = 1 + Math.max(0, ...lane.bars.map((bar) => bar.row ?? 0));
  const pick = (bar) => {
    picked = bar && { lane: lane.name, row: bar.row ?? 0, start: bar.start };
    refresh();
  };
  const onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "Escape") pick(null);
    if (!step) return;
    event.preventDefault();
    const index = picked?.lane === lane.name ? lane.bars.findIndex(isPicked) : -1;
    pick(index < 0 ? lane.bars.at(-1) : (lane.bars[index + step] ?? lane.bars[index]));
  };
  const draw = (bar) => {
    const idle = bar.outcome === "idle";
    const width = at(bar.end) - at(bar.start);
    const place = { left: `${at(bar.start)}%`, width: `${width}%` };
    const style = idle ? place : { ...place, top: `${(100 * (bar.row ?? 0)) / rows}%`, height: `${100 / rows}%` };
    const classes = [bar.outcome, idle && idleTone(bar), bar === chosen && "picked"].filter(Boolean).join(" ");
    const words =
      width * Math.min(innerWidth, 1400) > 100 * LEAST_LABEL_PX && (idle || rows <= 4) && h("span", idle ? title(bar) : h("bdi", title(bar)));
    return h("div.bar", { class: classes, style, title: describe(bar, true), onclick: () => pick(bar) }, words);
  };
  const label = `${lane.name}: the arrow keys step through what ran`;
  const props = {
    key: lane.name,
    tabindex: 0,
    role: "group",
    "aria-label": label,
    onkeydown,
    style: { "--rows": rows },
  };
  const forgotten =
    at(lane.since) > 5 && h("div.bar.unknown", { style: { width: `${at(lane.since)}%` } }, h("span", "not recorded"));
  return h("div.track", props, lane.bars.map(draw), forgotten);
}

const idleTone = (bar) => (FAULTS.includes(bar.reason) ? "bad" : bar.reason === "no_work" ? "muted" : "warn");
const title = (bar) => (bar.count ? count(bar.count, "job") : bar.reason ? bar.words.replaceAll("`", "") : bar.words);

function describe(bar, withLength) {
  const length = withLength || bar.outcome !== "running" ? ` for ${duration(bar.end - bar.start)}` : "";
  const what = bar.outcome === "idle" ? `idle: ${title(bar)}` : `${title(bar)}, ${bar.outcome}`;
  return `from ${clock(bar.start)}${length}: ${what}`;
}

function ticks({ start, end }, span) {
  const step = TICKS_S.find((seconds) => span / seconds <= 7) ?? Math.ceil(span / 7 / 86400) * 86400;
  const words = (time) => (step >= 21600 ? date(time) : clock(time).slice(0, step < 60 ? 8 : 5));
  const found = [];
  for (let time = Math.ceil((start + span / 25) / step) * step; time < end - span / 25; time += step)
    found.push([time, words(time)]);
  return found;
}

function causes(timeline) {
  const found = new Map();
  for (const lane of timeline.lanes) {
    for (const bar of visible(lane, timeline).filter((each) => each.outcome === "idle")) {
      const key = `${lane.name} ${bar.reason}`;
      const before = found.get(key) ?? { seconds: 0, gaps: 0 };
      const seconds = before.seconds + bar.end - Math.max(bar.start, timeline.start);
      found.set(key, { key, lane, bar, seconds, gaps: before.gaps + 1 });
    }
  }
  const part = (row) => row.seconds / (timeline.end - timeline.start);
  const columns = [
    { label: "Where", cell: (row) => row.lane.name },
    { label: "Idle", class: "num", cell: (row) => duration(row.seconds) },
    { label: "Part", class: "num", cell: (row) => percent(part(row)) },
    { label: "", class: "spark", cell: (row) => meter(percent(part(row)), [part(row), idleTone(row.bar)]) },
    { label: "Gaps", class: "num", cell: (row) => row.gaps },
    { label: "Cause", class: "wide", cell: (row) => withCode(sentence(row.bar.words)) },
  ];
  const rows = [...found.values()].sort((a, b) => b.seconds - a.seconds);
  return table(columns, rows, { key: (row) => row.key, none: "Nothing was idle in this time." });
}
