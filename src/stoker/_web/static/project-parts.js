// What several of a project's pages use.

import { post, theToken } from "./api.js";
import { h, withCode } from "./dom.js";
import { count, number, sentence } from "./format.js";
import { action, steps } from "./widgets.js";
import { advised } from "./work.js";

// One with a colon begins with a name, which keeps its case.
export const reasons = (lines) => lines.map((line) => h("p.name", withCode(line.includes(": ") ? line : sentence(line))));

export function explanation(tone, why, advice) {
  return why.length > 0 && h("div.banner", { class: tone }, reasons(why), advised(advice));
}

// facts([label, value], …). One without a value is left out.
export function facts(...pairs) {
  const known = pairs.filter(([, value]) => value);
  return h("dl.facts", known.map(([label, value]) => [h("dt", label), h("dd.name", value)]));
}

// `verb` is "cancel" or "retry", for one job or for all of the batch.
export function order(label, verb, batch, job, props) {
  const give = async () => {
    const jobs = count((await post("api/order", { verb, batch, job })).count, "job");
    return verb === "retry" ? `Queued ${jobs} again.` : `Cancelled ${jobs}.`;
  };
  return action(label, give, { key: verb, ...props });
}

// A form, so that the browser streams the answer to a file, and the token is in no address.
export function download(label, fields, props) {
  const field = ([name, value]) => h("input", { type: "hidden", name, value });
  const inputs = Object.entries({ ...fields, token: theToken() }).map(field);
  return h("form.download", { method: "post", action: "download" }, inputs, h("button", { ...props }, label));
}

// For rows that are found by their `key`: the server says which offsets lead on.
export function keyedPager({ rows, earlier, later }, noun, key) {
  const words = rows.length > 0 && `${noun} ${number(rows[0][key])}–${number(rows.at(-1)[key])}`;
  return steps(words, { First: earlier == null ? null : 0, Previous: earlier, Next: later });
}
