// Calls to the server, with the token. It comes in the address's fragment, which a browser never sends.

const PATIENCE_MS = 15000;
const KEY = `stoker.token ${location.pathname}`;
let token = recall(KEY);

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

function recall(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    value == null ? localStorage.removeItem(key) : localStorage.setItem(key, value);
  } catch {
    // Storage is switched off: it holds until the page is closed.
  }
}

export const hasToken = () => Boolean(token);
export const theToken = () => token;

export function setToken(value) {
  token = value && encodeURIComponent(value);
  remember(KEY, token);
}

export function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=(.+)$/);
  if (!given) return;
  setToken(given[1]);
  history.replaceState(null, "", "#/");
}

export function query(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== ""));
  return String(text) ? `?${text}` : "";
}

async function call(path, options) {
  const response = await fetch(path, { ...options, headers: { ...options.headers, Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Refused(response.status, (await response.text()).trim());
  return response;
}

// Paths are relative to the page, so that it works under a proxy's prefix.
export async function get(path, params = {}) {
  return (await call(path + query(params), { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await call(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
