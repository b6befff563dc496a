// Amounts and times, worded as the command line words them. What is not known is a dash.

const known =
  (format) =>
  (value, ...rest) =>
    value == null ? "–" : format(value, ...rest);

export const number = known((value, digits = 0) => value.toLocaleString("en-US", { maximumFractionDigits: digits }));
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = known((fraction) => {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  if (fraction < 1 && fraction > 0.999) return ">99.9%";
  return `${number(100 * fraction, fraction > 0.99 || fraction < 0.01 ? 1 : 0)}%`;
});
export const capital = (words) => words.charAt(0).toUpperCase() + words.slice(1);
export const sentence = (clause) => capital(clause ?? "").replace(/([^.])$/, "$1.");
export const spelt = (state) => state.replace("_", " ");
export const roughly = (seconds) => (Math.abs(seconds) < 90 ? Math.round(seconds) : 60 * Math.round(seconds / 60));

export const size = known((bytes) => {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(bytes) / 10)));
  return `${number(bytes / 1024 ** power, power > 2 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
});

export const duration = known((seconds) => {
  if (seconds > 0 && seconds < 0.1) return `${number(seconds * 1000)} ms`;
  if (seconds < 10) return `${number(seconds, 1)} s`;
  const whole = Math.round(seconds);
  const parts = [
    [whole / 86400, "d"],
    [(whole / 3600) % 24, "h"],
    [(whole / 60) % 60, "min"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([amount]) => amount >= 1);
  const shown = parts.slice(first, first + 2).filter(([amount]) => amount >= 1);
  return shown.map(([amount, unit]) => `${Math.floor(amount)} ${unit}`).join(" ");
});

// These take seconds since 1970, and show the browser's time zone.
export const clock = known((time) => new Date(time * 1000).toLocaleTimeString("en-GB"));
export const date = known((time) =>
  new Date(time * 1000).toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" }),
);
export const relative = known((time, now) =>
  time > now ? `in ${duration(roughly(time - now))}` : `${duration(roughly(now - time))} ago`,
);
