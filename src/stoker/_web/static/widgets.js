// The parts that pages are made of. A tone is "good", "warn", "bad", "info" or "muted".

import { act, change } from "./app.js";
import { h } from "./dom.js";
import { number } from "./format.js";

const TYPING_MS = 200;
let typing;

export const badge = (words, tone = "muted") => h("span.badge", { class: tone }, words);
export const empty = (words) => h("p.empty", words);

// A page's heading, after the links that lead to it.
export function title(trail, name, marks, ...tools) {
  const path = trail.map((each) => [each, h("span.muted", { "aria-hidden": "true" }, " / ")]);
  return h("div.title", { key: "title" }, h("h2", path, h("span.name", name)), marks, h("div.tools", tools));
}

export function panel(name, tools, ...body) {
  return h("section.panel", { key: name }, h("header", h("h2", name), tools && h("div.tools", tools)), body);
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

// Columns are {label, cell(row, above), class}: "num" aligns right, "wide" takes the spare room, "name" breaks anywhere.
// On a phone each row becomes a block, and each cell shows its column's label, unless it is "bare".
export function table(columns, rows, { key, none = "None." }) {
  if (!rows.length) return empty(none);
  const shown = columns.filter(Boolean);
  const head = (column) => h("th", { scope: "col", class: column.class }, column.label);
  const cell = (at) => (column) =>
    h("td", { class: column.class, "data-label": column.label }, column.cell(rows[at], rows[at - 1]));
  const body = rows.map((row, at) => h("tr", { key: key(row, at) }, shown.map(cell(at))));
  return h("div.scroll", h("table", h("thead", h("tr", shown.map(head))), h("tbody", body)));
}

// Sets the page's `offset` parameter. Each of `offsets` is by its button's label, and null if that leads nowhere.
export function steps(words, offsets) {
  const step = ([label, to]) =>
    h("button", { "aria-disabled": to == null && "true", onclick: () => to == null || change({ offset: to }) }, label);
  const leads = Object.values(offsets).some((to) => to != null);
  return leads && h("div.pager", h("span.muted", words), Object.entries(offsets).map(step));
}

export function pager({ offset, limit, total }) {
  const last = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  const [back, on] = [offset > 0, offset < last];
  return steps(`${number(Math.min(total, offset + 1))}–${number(Math.min(total, offset + limit))} of ${number(total)}`, {
    First: back ? 0 : null,
    Previous: back ? Math.max(0, Math.min(last, offset - limit)) : null,
    Next: on ? offset + limit : null,
    Last: on ? last : null,
  });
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

// Sets the page's `search` parameter.
export function search(value, label) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && change({ search: target.value, offset: null }), TYPING_MS);
  };
  return h("input", { type: "search", name: "search", value, placeholder: label, "aria-label": label, oninput });
}
