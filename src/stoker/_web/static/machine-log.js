// The event log, with the newest line first.

import { h } from "./dom.js";
import { clock, date } from "./format.js";
import { choices, empty, pager, panel, search } from "./widgets.js";

const TONES = { warning: "warn", error: "bad" };

export function logPage({ log }, params) {
  const tools = [
    choices("state", params.state, ["", "All", log.counts.all], ["trouble", "Trouble", log.counts.trouble]),
    search(params.search, "Find in the log"),
  ];
  return panel("Log", tools, logLines(log.rows, "No lines."), pager(log));
}

export function logLines(lines, none) {
  const line = ({ at, level, topic, text }) =>
    h(
      "li",
      { key: at },
      h("time.muted", { title: date(at) }, clock(at)),
      h("b", { class: TONES[level] ?? "muted" }, topic || "client"),
      h("span.name", text),
    );
  return lines.length ? h("ul.log", lines.map(line)) : empty(none);
}
