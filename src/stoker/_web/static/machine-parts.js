// What several of a machine's pages show.

import { post } from "./api.js";
import { link } from "./app.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { action, badge } from "./widgets.js";

const TONES = {
  good: ["done", "succeeded", "active", "to_report"],
  info: ["running", "busy", "downloading", "uploading"],
  bad: ["failed", "quarantined", "lost"],
  warn: ["paused", "draining", "drained", "hot", "held", "prohibited", "suspended", "excused", "reserved"],
};

const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "muted";
export const spelt = (state) => state.replace("_", " ");
export const capital = (words) => words[0].toUpperCase() + words.slice(1);
export const stateBadge = (state) => badge(spelt(state), tone(state));
export const noun = (overview) => (overview.role === "client" ? "task" : "job");
export const jobLink = (job) => h("a.name", { href: link("job", { id: job.id }), title: job.name }, job.name);

// Commands come between backticks.
export const withCode = (words) => words.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export function explained(why) {
  return why && [h("p", withCode(sentence(why.text))), why.advice && h("p.advice", withCode(why.advice))];
}

export function order(verb, of, id, { label = capital(verb), subject, ...props } = {}) {
  const named = subject ? { "aria-label": `${label} ${subject}` } : {};
  return action(label, () => post("api/order", { verb, of, id }), { ...named, ...props });
}

// Pause and Resume take turns in one button, so that it keeps the focus. No other order ever takes a button's place.
export function jobOrders(job) {
  return (job.verbs ?? []).map((verb) => {
    const ask = verb === "cancel" ? `Cancel ${job.name}? What it has done so far is lost.` : null;
    return order(verb, "job", job.id, { key: verb === "resume" ? "pause" : verb, subject: job.name, ask });
  });
}
