// Views are plain records, and `patch` makes the document match them. Strings only ever become text nodes, and an
// element that is still wanted stays in place, so a refresh keeps focus, selection, scroll and what is being typed.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap(); // element -> the view it last matched

// h("td.num", {title: "…", onclick, key, style: {width: "40%"}}, children…). The properties may be left out.
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const props = rest[0]?.constructor === Object && !rest[0].tag ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return { tag, props, children: flat(rest) };
}

// Commands come between backticks.
export const withCode = (words) => words.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));

// A line must not break after the dashes of a flag.
const code = (command) =>
  h("code", command.split(/(?<=^| )(--?[\w-]+)/).map((part, index) => (index % 2 ? h("span.whole", part) : part)));

export function patch(parent, ...views) {
  const focused = document.activeElement;
  const selection = getSelection();
  patchChildren(parent, flat(views), selection.isCollapsed ? null : selection.getRangeAt(0));
  if (focused?.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
}

function flat(views) {
  const shown = views.flat(Infinity).filter((view) => view != null && view !== false && view !== "");
  return shown.map((view) => (view.tag ? view : String(view)));
}

function identity(view) {
  return view?.tag ? `${view.tag} ${view.props.key ?? ""}` : "#text";
}

function patchChildren(parent, views, selected) {
  const spare = new Map();
  for (const node of parent.childNodes) {
    const name = drawn.has(node) ? identity(drawn.get(node)) : node.nodeName;
    spare.has(name) ? spare.get(name).push(node) : spare.set(name, [node]);
  }
  const nodes = views.map((view) => spare.get(identity(view))?.shift() ?? create(view, parent));
  for (const left of spare.values()) left.forEach((node) => node.remove());
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, views[index], selected);
  });
}

function create(view, parent) {
  if (!view.tag) return document.createTextNode(view);
  const inSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  return inSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

function update(node, view, selected) {
  if (!view.tag) {
    if (node.data !== view && !selected?.intersectsNode(node)) node.data = view;
    return;
  }
  const before = drawn.get(node)?.props ?? {};
  drawn.set(node, view);
  const follows = view.props.follow && node.scrollHeight - node.scrollTop - node.clientHeight < 24;
  patchChildren(node, view.children, selected);
  for (const name of Object.keys({ ...before, ...view.props })) {
    if (before[name] !== view.props[name]) set(node, name, view.props[name], before[name]);
  }
  if (follows) node.scrollTop = node.scrollHeight;
}

function set(node, name, value, before) {
  if (name === "key" || name === "follow") return;
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "style") {
    for (const rule of Object.keys({ ...before, ...value })) node.style.setProperty(rule, value?.[rule] ?? "");
  } else if (name === "value" && node.matches("input")) {
    if (document.activeElement !== node) node.value = value ?? "";
  } else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
