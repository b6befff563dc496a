// Failures by cause: all of them with examples, and a batch's in short.

import { link } from "./app.js";
import { h } from "./dom.js";
import { count, number, sentence } from "./format.js";
import { badge, empty, panel, title } from "./widgets.js";
import { output, to, when } from "./work.js";

const IN_SHORT = 4;
const NONE = "Nothing has failed.";
const times = ({ tasks, line }) => [`${number(tasks)} × `, line ? h("code.name", line) : "nothing on stderr"];

export function failuresPage({ failures, batch, now }, params) {
  const { causes, verdicts } = failures;
  const scope = failures.is_cut ? "Of the latest 1,000 failed tasks, and the first 10,000 failed jobs." : null;
  const verdict = (each) =>
    h(
      "div.entry",
      h("p.line", badge(count(each.jobs, "job"), "bad"), h("span.name", sentence(each.words)), to("job", each.job, "An example")),
    );
  return [
    title(batch ? [to("batch", params.batch, batch)] : [], "Failures by cause", h("span.muted", scope)),
    !causes.length && !verdicts.length && h("section.panel", empty(NONE)),
    causes.map((each) => cause(each, now)),
    verdicts.length > 0 && panel("Jobs that ended with no task to blame", null, verdicts.map(verdict)),
  ];
}

export function causesPanel({ causes, verdicts }, batch) {
  const line = (amount, words, said) =>
    h("div.entry", h("p.line", badge(amount, "bad"), h("span.name", sentence(words))), said?.line && h("p.muted", times(said)));
  const lines = [
    ...causes.map((each) => line(count(each.tasks, "task"), each.words, each.endings[0])),
    ...verdicts.map((each) => line(count(each.jobs, "job"), each.words)),
  ];
  const more = lines.length > 0 && h("a", { href: link("failures", { batch }) }, "All causes, with stderr");
  return panel("Failures", more, lines.length ? lines.slice(0, IN_SHORT) : empty(NONE));
}

function cause(each, now) {
  const spread = `${count(each.jobs, "job")} on ${count(each.hosts, "host")}, last `;
  const tools = [badge(count(each.tasks, "task"), "bad"), h("span.muted", spread, when(each.last_at, now))];
  const others = each.endings.reduce((rest, one) => rest - one.tasks, each.tasks);
  const rest = others > 0 && h("p.entry.muted", `${number(others)} more ended with other words.`);
  return panel(sentence(each.words), tools, each.endings.map(ending), rest);
}

function ending(each, index) {
  const where = [to("job", each.job, each.job_name), " of ", h("span.name", each.batch_name), ", on "];
  return h(
    "details.entry",
    { key: each.line.replace(/\d+/g, ""), open: index === 0 },
    h("summary", times(each)),
    h("p.muted", "The latest: ", where, to("host", each.host, `host ${each.host}`)),
    each.stderr && output("stderr", each.stderr),
  );
}
