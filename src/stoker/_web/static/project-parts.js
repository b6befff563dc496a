// What several of a project's pages use.

import { post, theToken } from "./api.js";
import { change, link } from "./app.js";
import { h } from "./dom.js";
import { count, date, relative, sentence } from "./format.js";
import { action } from "./widgets.js";

const worded = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const to = (page, id, words) => h("a.name", { href: link(page, { id }) }, words);
export const roughly = (seconds) => (Math.abs(seconds) < 90 ? Math.round(seconds) : 60 * Math.round(seconds / 60));
export const when = (time, now) => h("span", { title: date(time) }, relative(roughly(time - now), 0));
export const reasons = (lines) => lines.map((line) => h("p.name", line.includes(": ") ? line : sentence(line)));
export const stderr = (text) => h("pre.stderr", { tabindex: 0, follow: true, "aria-label": "stderr" }, text);

export function explanation(tone, why, advice) {
  return why.length > 0 && h("div.banner", { class: tone }, reasons(why), advice && h("p.advice", worded(advice)));
}

export function title(trail, name, marks, ...tools) {
  const path = trail.map((each) => [each, h("span.muted", { "aria-hidden": "true" }, " / ")]);
  return h("div.title", h("h2", path, h("span.name", name)), marks, h("div.tools", tools));
}

// facts([label, value], …). One without a value is left out.
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return h("dl.facts", known.map(([label, value]) => [h("dt", label), h("dd.name", value)]));
}

// `what` is "cancel" or "retry", for one job or for all of the batch.
export function order(label, what, batch, job, props) {
  const give = async () => {
    const answer = await post("api/order", { do: what, batch, job });
    return `${count(answer.count, "job")} ${what === "retry" ? "will be tried again" : "cancelled"}.`;
  };
  return action(label, give, { key: what, ...props });
}

// A form, so that the browser streams the answer to a file, and the token is in no address.
export function download(label, fields, props) {
  const field = ([name, value]) => h("input", { type: "hidden", name, value });
  const inputs = Object.entries({ ...fields, token: theToken() }).map(field);
  return h("form.download", { method: "post", action: "download" }, inputs, h("button", { ...props }, label));
}

// For a page that is found by key: the server says which offsets lead on.
export function steps({ earlier, later }, words) {
  if (earlier == null && later == null) return null;
  const step = (label, offset, off) =>
    h("button", { "aria-disabled": String(off), onclick: () => off || change({ offset }) }, label);
  return h(
    "div.pager",
    h("span.muted", words),
    step("First", null, earlier == null),
    step("Previous", earlier, earlier == null),
    step("Next", later, later == null),
  );
}
