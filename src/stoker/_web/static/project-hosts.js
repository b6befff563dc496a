// All hosts, and one host.

import { link } from "./app.js";
import { h } from "./dom.js";
import { capital, count, date, number, size } from "./format.js";
import { explanation, facts, keyedPager, reasons } from "./project-parts.js";
import { choices, panel, search, stats, table, title } from "./widgets.js";
import { stateBadge, to, when } from "./work.js";

const dotted = (version) => version?.join(".");
const nameOf = (host) => host.name || `host ${host.id}`;
const modelOf = (gpu) => `${gpu.count ?? 1} × ${gpu.model ?? gpu.kind}`;
const cards = (gpu) => [modelOf(gpu), gpu.vram_bytes > 0 && [" ", h("span.muted.whole", `(${size(gpu.vram_bytes)})`)]];

export function hostsPage({ page, census, fleet, now }, params) {
  const all = census.working + census.idle + census.silent;
  const named = (host) =>
    [to("host", host.id, nameOf(host)), " ", stateBadge(host.state), h("p.muted", host.account)];
  const machine = ({ facts }) => [h("p", count(facts.cores ?? 1, "core")), facts.gpus?.map((gpu) => h("p", cards(gpu)))];
  const columns = [
    { label: "Host", class: "name", cell: named },
    { label: "Machine", class: "name", cell: machine },
    { label: "Tasks", class: "num", cell: (host) => number(host.tasks) },
    { label: "Called", class: "num", cell: (host) => when(host.called_at, now) },
    { label: "Why it gets no work, or no more", class: "name", cell: (host) => why(host.why) },
  ];
  const states = [["", "All", all], ...Object.entries(census).map(([state, hosts]) => [state, capital(state), hosts])];
  const none = all ? "No host matches." : ["No host has called yet. ", h("a", { href: "../" }, "The public page"), " says how to join."];
  const model = ([name, amount]) => h("li", h("b", number(amount)), " ", h("span.name", name));
  return [
    stats(
      ["Working", number(census.working), "have a task"],
      ["Idle", number(census.idle), "have no task"],
      ["Silent", number(census.silent), "no call for 4 hours"],
      ["Cards", number(fleet.cards), `and ${count(fleet.cores, "core")}`],
    ),
    fleet.cards > 0 && panel("Cards by model", null, h("ul.models", fleet.models.map(model))),
    panel(
      "Hosts",
      [choices("state", params.state, ...states), search(params.search, "Name, account or card")],
      table(columns, page.rows, { key: (host) => host.id, none }),
      keyedPager(page, "Hosts", "id"),
    ),
  ];
}

export function hostPage({ story: { host, held }, now }) {
  const columns = [
    { label: "Job", class: "name", cell: (task) => to("job", task.job, task.job_name) },
    { label: "Batch", cell: (task) => task.batch_name },
    { label: "Variant", cell: (task) => task.variant },
    { label: "Stage", cell: (task) => stateBadge(task.stage) },
    { label: "Sent", class: "num", cell: (task) => when(task.started_at, now) },
    { label: "Due", class: "num", cell: (task) => (task.stage === "out" ? when(task.due_at, now) : "overdue") },
  ];
  const more = host.tasks > held.length && h("span.muted", `The first ${held.length} of ${number(host.tasks)}`);
  return [
    title([h("a", { href: link("hosts") }, "Hosts")], nameOf(host), stateBadge(host.state)),
    explanation(host.tasks ? "info" : "warn", host.why, host.advice),
    h("div.columns", panel("Machine", null, about(host, now)), panel("Cards", null, cardTable(host.facts.gpus ?? []))),
    panel("Tasks", more, table(columns, held, { key: (task) => task.job, none: "It holds none." })),
  ];
}

function why(lines) {
  return [reasons(lines.slice(0, 1)), lines.length > 1 && h("p.muted", `and ${number(lines.length - 1)} more`)];
}

function about(host, now) {
  const its = host.facts;
  return facts(
    ["Number", String(host.id)],
    ["Account", host.account],
    ["Last call", [when(host.called_at, now), `, from ${host.address}`]],
    ["Joined", date(host.created_at)],
    ["Credit", number(host.credit)],
    ["Processor", [count(its.cores ?? 1, "core"), its.cpu_model].filter(Boolean).join(", ")],
    ["Memory", its.ram_bytes && size(its.ram_bytes)],
    ["System", [its.os_name, its.os_version].filter(Boolean).join(" ")],
    ["Platforms", its.platforms?.join(", ")],
    ["Client", dotted(its.client)],
  );
}

function cardTable(gpus) {
  const columns = [
    { label: "Model", class: "name", cell: modelOf },
    { label: "Memory", class: "num", cell: (gpu) => size(gpu.vram_bytes) },
    { label: "Capability", class: "num", cell: (gpu) => dotted(gpu.capability) ?? "–" },
    { label: "Driver", class: "num", cell: (gpu) => dotted(gpu.driver) ?? "–" },
    { label: "APIs", cell: (gpu) => gpu.apis?.join(", ") ?? "–" },
  ];
  return table(columns, gpus, { key: (_, at) => at, none: "It reports none." });
}
