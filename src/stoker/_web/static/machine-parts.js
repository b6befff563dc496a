// What several of a machine's pages show.

import { post } from "./api.js";
import { h, withCode } from "./dom.js";
import { capital, sentence } from "./format.js";
import { action } from "./widgets.js";
import { advised } from "./work.js";

export const noun = (overview) => (overview.role === "client" ? "task" : "job");
export const explained = (why) => why && [h("p", withCode(sentence(why.text))), advised(why.advice)];

// Pause and Resume take turns in one button, so that it keeps the focus. No other order ever takes a button's place.
export function order(verb, of, id, { label = capital(verb), subject, ...props } = {}) {
  const named = { key: verb === "resume" ? "pause" : verb, "aria-label": subject && `${label} ${subject}` };
  return action(label, () => post("api/order", { verb, of, id }), { ...named, ...props });
}

export const retryFailed = ({ counts }) => counts.failed > 0 && order("retry", "failed", "", { label: "Retry failed" });

// A batch's job that has not started loses nothing, and can be retried. A client's task cannot.
export function jobOrders(job) {
  const isCostly = job.state === "running" || job.deadline != null;
  const ask = isCostly && `Cancel ${job.name}? What it has done so far is lost.`;
  return (job.verbs ?? []).map((verb) => order(verb, "job", job.id, { subject: job.name, ask: verb === "cancel" && ask }));
}
