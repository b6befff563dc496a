// The shell: routing by the fragment, live refresh, the token form, the theme, and what to show when contact is lost.
//
//   start({ pages: [{ path: "jobs", label: "Jobs", load: async (params) => data, view: (data, params) => views }] })
//
// The first page's path is "". One without a `label` is not in the menu, and may name the page that it is `under`.
// `heading(data)` gives the words beside the logo, `tokenHelp` those of the token form, and `lostHelp` those for when
// stoker does not answer. A page is refreshed `every` so many seconds while the tab is seen.

import { Refused, hasToken, query, remember, setToken, takeTokenFromAddress } from "./api.js";
import { h, patch, withCode } from "./dom.js";
import { clock } from "./format.js";

const THEMES = ["auto", "light", "dark"];
const NOTE_MS = 6000;
const LOADING_MS = 300;
const state = { shown: null, heading: "", lost: null, problem: null, refused: false, note: null };
let app,
  timer,
  noteTimer,
  turn = 0;

export function start(options) {
  app = { every: 2, ...options };
  addEventListener("hashchange", arrive);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  arrive();
}

export const link = (path, params = {}) => `#/${path}${query(params)}`;

// Changes some of this page's parameters, without a new entry in the history.
export function change(params) {
  const here = route();
  history.replaceState(null, "", link(here.page.path, { ...here.params, ...params }));
  refresh();
}

// Runs an order, says how it went, and refreshes. `work` may return the words to say.
export async function act(work) {
  try {
    const words = await work();
    if (typeof words === "string") say(words, "good");
  } catch (error) {
    say(error instanceof Refused ? error.message : "stoker did not answer, so this may not have been done.", "bad");
  }
  await refresh();
}

export async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const { page, params } = route();
  if (!hasToken()) return draw();
  const [outcome] = await Promise.allSettled([page.load(params)]);
  if (mine !== turn) return;
  outcome.status === "fulfilled" ? loaded(page, params, outcome.value) : failed(outcome.reason);
  timer = setTimeout(() => document.hidden || refresh(), 1000 * (page.every ?? app.every));
  draw();
}

function route() {
  const [, path, search] = location.hash.match(/^#\/([^?]*)\??(.*)$/) ?? [];
  const page = app.pages.find((each) => each.path === path) ?? app.pages[0];
  return { page, params: Object.fromEntries(new URLSearchParams(search)) };
}

async function arrive() {
  takeTokenFromAddress();
  const before = state.shown?.page;
  const slow = setTimeout(draw, LOADING_MS);
  await refresh();
  clearTimeout(slow);
  if (before && before !== route().page) {
    scrollTo(0, 0);
    if (!document.activeElement.closest("nav")) document.querySelector("main").focus({ preventScroll: true });
  }
}

function loaded(page, params, data) {
  Object.assign(state, { shown: { page, params, data }, lost: null, problem: null, refused: false });
  state.heading = app.heading?.(data) ?? state.heading;
}

function failed(error) {
  if (error.status === 401) {
    signOut(true);
  } else if (error instanceof Refused && error.status < 500) {
    Object.assign(state, { shown: null, lost: null, problem: error.message });
  } else {
    state.lost = { since: state.lost?.since ?? Date.now() / 1000, why: error instanceof Refused ? error.message : "" };
  }
}

function signOut(refused) {
  setToken(null);
  Object.assign(state, { shown: null, heading: "", lost: null, problem: null, refused });
}

function say(words, tone) {
  state.note = { words, tone };
  clearTimeout(noteTimer);
  noteTimer = setTimeout(() => ((state.note = null), draw()), NOTE_MS);
}

function draw() {
  const { page } = route();
  document.title = [hasToken() && page.label, state.heading, "stoker"].filter(Boolean).join(" · ");
  const skip = (event) => (event.preventDefault(), document.querySelector("main").focus());
  patch(
    document.body,
    h("a.skip", { href: "#", onclick: skip }, "Skip to the content"),
    header(page),
    state.lost && h("p.banner.bad", { role: "alert" }, withCode(lostWords())),
    h("main", { tabindex: -1, class: state.lost && "stale" }, content(page)),
    h("div.notes", { role: "status" }, state.note && h("p", { class: state.note.tone }, state.note.words)),
  );
}

function lostWords() {
  return `No contact with stoker since ${clock(state.lost.since)}. Trying again. ${state.lost.why || (app.lostHelp ?? "")}`;
}

function header(current) {
  const tab = (page) => {
    const here = page.path === (current.under ?? current.path);
    return h("a", { key: page.path, href: link(page.path), "aria-current": here && "page" }, page.label);
  };
  const theme = document.documentElement.dataset.theme ?? "auto";
  const nextTheme = () => {
    document.documentElement.dataset.theme = THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length];
    remember("stoker.theme", document.documentElement.dataset.theme);
    draw();
  };
  const listed = app.pages.filter((page) => page.label && (page.offered?.() ?? true));
  return h(
    "header.top",
    h("h1", h("img", { src: "static/icon.svg", alt: "" }), "stoker", h("span", state.heading)),
    hasToken() && h("nav", { "aria-label": "Pages" }, listed.map(tab)),
    h(
      "div.tools",
      h("button.quiet", { key: "theme", onclick: nextTheme }, `Theme: ${theme}`),
      hasToken() && h("button.quiet", { key: "out", onclick: () => (signOut(false), refresh()) }, "Sign out"),
    ),
  );
}

function content(page) {
  if (!hasToken()) return tokenForm();
  if (state.problem) return h("p.banner.warn", { role: "alert" }, state.problem);
  if (state.shown?.page !== page) return h("p.empty", "Loading…");
  return h("div.page", { key: page.path }, page.view(state.shown.data, state.shown.params));
}

function tokenForm() {
  const submit = (event) => {
    event.preventDefault();
    setToken(event.target.elements.token.value.trim().replace(/^.*#token=/, ""));
    refresh();
  };
  return h(
    "form.panel.signin",
    { onsubmit: submit },
    h("h2", "This dashboard needs its token"),
    h("p.muted", withCode(app.tokenHelp)),
    state.refused && h("p.banner.bad", { role: "alert" }, "That token was not accepted."),
    h("label", "Token", h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
    h("button.primary", "Open"),
  );
}
