// Results over time, as bars.

import { h } from "./dom.js";
import { date, duration, number } from "./format.js";
import { choices, panel } from "./widgets.js";

const SPANS = [["", "Hour"], ["day", "Day"], ["week", "Week"]];

export const sum = ({ steps }, part) => steps.reduce((total, step) => total + step[part], 0);

export function throughputPanel(throughput, span) {
  const { start, step_s, steps } = throughput;
  const top = ceiling(Math.max(...steps.map(([good, bad]) => good + bad)));
  const height = (amount) => ({ height: amount ? `max(2px, ${(100 * amount) / top}%)` : "0" });
  const bar = ([good, bad], index) => {
    const at = start + index * step_s;
    const words = `${date(at)}: ${number(good)} succeeded, ${number(bad)} failed`;
    return h("div", { key: at, title: words }, h("i.bad", { style: height(bad) }), h("i.good", { style: height(good) }));
  };
  const [good, bad] = [sum(throughput, 0), sum(throughput, 1)];
  const summary = `${number(good)} results succeeded and ${number(bad)} failed in the last ${span ?? "hour"}`;
  const tick = (part) => date(start + part * steps.length * step_s).slice(span === "week" ? 0 : -5);
  return panel(
    "Throughput",
    choices("span", span, ...SPANS),
    h(
      "div.chart",
      h("div.scale", { "aria-hidden": "true" }, [top, top / 2, 0].map((amount) => h("span", number(amount)))),
      h("div.bars", { role: "img", "aria-label": summary }, steps.map(bar)),
      h("div.times", { "aria-hidden": "true" }, h("span", tick(0)), h("span", tick(0.5)), h("span", "now")),
      h(
        "p.legend",
        h("span", `A bar is ${duration(step_s)} of results`),
        h("span", h("i.good"), `${number(good)} succeeded`),
        h("span", h("i.bad"), `${number(bad)} failed`),
      ),
    ),
  );
}

// A round, even number that is no less.
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return [2, 4, 6, 8, 10].map((times) => times * unit).find((top) => top >= most);
}
