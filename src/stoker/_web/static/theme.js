// Runs before the first paint, so that a chosen theme does not flash the other one.
try {
  document.documentElement.dataset.theme = localStorage.getItem("stoker.theme") ?? "auto";
} catch {
  // Storage is switched off: the system's setting holds.
}
