// The parts that pages are made of. A tone is "good", "warn", "bad", "info" or "muted".

import { act, change } from "./app.js";
import { h } from "./dom.js";
import { number } from "./format.js";

const TYPING_MS = 200;
let typing;

export const badge = (words, tone = "muted") => h("span.badge", { class: tone }, words);
export const empty = (words) => h("p.empty", words);

export function panel(title, tools, ...body) {
  return h("section.panel", { key: title }, h("header", h("h2", title), tools && h("div.tools", tools)), body);
}

// stats([label, value, note, tone], …)
export function stats(...items) {
  const item = ([label, value, note, tone]) =>
    h("div", { key: label }, h("dt", label), h("dd", h("b", { class: tone }, value), h("span", note)));
  return h("dl.stats", items.filter(Boolean).map(item));
}

// meter("what it shows, in words", [fraction, tone], …)
export function meter(label, ...parts) {
  const part = ([fraction, tone]) =>
    h("i", { class: tone, style: { width: `${100 * Math.min(1, Math.max(0, fraction || 0))}%` } });
  return h("div.meter", { role: "img", "aria-label": label, title: label }, parts.map(part));
}

// A button that gives an order. `work` may return words to say. `ask` is a question to confirm first.
// One that is `off` does nothing, but can keep the focus.
export function action(label, work, { ask, off, ...props } = {}) {
  const onclick = () => !off && (!ask || confirm(ask)) && act(work);
  return h("button", { ...props, "aria-disabled": off && "true", onclick }, label);
}

// Columns are {label, cell(row), class}: "num" aligns right, "wide" takes the spare room, "name" breaks anywhere.
// On a phone each row becomes a block, and each cell shows its column's label, unless it is "bare".
export function table(columns, rows, { key, none = "None." }) {
  if (!rows.length) return empty(none);
  const shown = columns.filter(Boolean);
  const head = (column) => h("th", { scope: "col", class: column.class }, column.label);
  const cell = (row) => (column) => h("td", { class: column.class, "data-label": column.label }, column.cell(row));
  const body = rows.map((row) => h("tr", { key: key(row) }, shown.map(cell(row))));
  return h("div.scroll", h("table", h("thead", h("tr", shown.map(head))), h("tbody", body)));
}

// Sets the page's `offset` parameter.
export function pager({ offset, limit, total }) {
  if (total <= limit && !offset) return null;
  const last = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  const step = (label, to, off) =>
    h("button", { "aria-disabled": String(off), onclick: () => off || change({ offset: to || null }) }, label);
  return h(
    "div.pager",
    h(
      "span.muted",
      `${number(Math.min(total, offset + 1))}–${number(Math.min(total, offset + limit))} of ${number(total)}`,
    ),
    step("First", 0, offset <= 0),
    step("Previous", Math.max(0, Math.min(last, offset - limit)), offset <= 0),
    step("Next", offset + limit, offset >= last),
    step("Last", last, offset >= last),
  );
}

// One of several values for the page's parameter `name`: choices("state", "failed", [value, label, count], …)
export function choices(name, current, ...options) {
  const option = ([value, label, count]) => {
    const props = { key: value, "aria-pressed": String(value === (current ?? "")) };
    const choose = () => change({ [name]: value, offset: null });
    return h("button", { ...props, onclick: choose }, label, count != null && h("span", number(count)));
  };
  return h("div.choices", { role: "group", "aria-label": name }, options.filter(Boolean).map(option));
}

export function search(name, value, label) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && change({ [name]: target.value, offset: null }), TYPING_MS);
  };
  return h("input", { type: "search", name, value, placeholder: label, "aria-label": label, oninput });
}
