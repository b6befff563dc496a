// How a machine's pages and a project's show the same things: states, reasons, a batch's progress, and a job's output.

import { link } from "./app.js";
import { h, withCode } from "./dom.js";
import { count, date, duration, number, percent, relative, roughly, sentence, spelt } from "./format.js";
import { badge, meter, stats } from "./widgets.js";

const TONES = {
  good: ["done", "succeeded", "valid", "active", "working", "to_report"],
  info: ["running", "busy", "downloading", "uploading", "out", "returned", "checked"],
  bad: ["failed", "invalid", "quarantined", "lost"],
  warn: ["paused", "draining", "drained", "hot", "held", "prohibited", "suspended", "excused", "reserved", "late"],
};

const tone = (state) => Object.keys(TONES).find((name) => TONES[name].includes(state));
export const stateBadge = (state) => badge(state === "out" ? "sent" : spelt(state), tone(state));
export const to = (page, id, name) => h("a.name", { href: link(page, { id }) }, name);
export const when = (time, now) => h("span", { title: date(time) }, relative(time, now));

export const advised = (advice) => advice && h("p.advice", withCode(advice));

// A table's column. A long queue gives one reason for all its jobs, which is said once.
export function whyColumn(wordsOf) {
  const cell = (job, above) => {
    const words = wordsOf(job);
    const repeats = job.state === "waiting" && above && words === wordsOf(above);
    return words && h("span.muted", repeats ? "As above." : withCode(sentence(words)));
  };
  return { label: "Why", class: "wide", cell };
}

// It follows what is added, unless the reader has scrolled back. A line is an element, so that a selection outlasts that.
export function output(stream, text) {
  const lines = text.split(/(?<=\n)/).map((line) => h("span", line));
  return h("pre.output", { follow: true, tabindex: 0, "aria-label": stream }, lines);
}

// These take a batch's counts of jobs.
export const unfinished = (jobs) => jobs.waiting + jobs.running;
const all = (jobs) => unfinished(jobs) + jobs.done + jobs.failed;
export const timeLeft = (seconds) => duration(seconds == null ? null : Math.max(1, roughly(seconds)));

export function batchBadge(jobs) {
  if (unfinished(jobs)) return jobs.running ? stateBadge("running") : badge("waiting", "warn");
  return jobs.failed ? badge("ended", "bad") : stateBadge("done");
}

export function progress(jobs) {
  const states = ["done", "failed", "running"];
  const words = `${states.map((state) => `${number(jobs[state])} ${state}`).join(", ")}, of ${number(all(jobs))}`;
  return meter(words, ...states.map((state) => [jobs[state] / all(jobs), tone(state)]));
}

// `left_s` may not be known. `running` is a note under that figure, and `failures` is where to see why jobs failed.
export function batchFigures(jobs, { now, left_s, running, failures }) {
  const ends = left_s != null ? `ends about ${date(now + left_s)}` : unfinished(jobs) ? "not known" : "finished";
  return h(
    "div.figures",
    { key: "figures" },
    stats(
      ["Done", number(jobs.done), `of ${count(all(jobs), "job")}`],
      ["Running", number(jobs.running), running],
      ["Waiting", number(jobs.waiting), `${percent(jobs.waiting / all(jobs) || 0)} of all`],
      ["Failed", number(jobs.failed), jobs.failed > 0 && h("a", { href: failures }, "See why"), jobs.failed > 0 && "bad"],
      ["Time left", timeLeft(left_s), ends],
    ),
    progress(jobs),
  );
}
