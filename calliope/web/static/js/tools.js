// The foot of the side bar: the server's health, the theme and the API key.

import { get, useKey } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { button, field, notice } from "./widgets.js";

const THEME = "calliope-theme";
const HEALTH_MS = { ok: 60_000, other: 5000 };

function isDark() {
  const chosen = document.documentElement.dataset.theme;
  return chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

export function askForKey(wasRefused) {
  const input = h("input", { type: "password", name: "key", autocomplete: "off" });
  return dialog({
    title: "API key",
    content: [
      wasRefused && notice("warning", "The server no longer accepts your key."),
      field("Key", input, "From whoever runs this server. It is kept until you close this tab, or enter none."),
    ],
    submit: "Use key",
    onSubmit: ({ key }) => useKey(key.trim()),
  });
}

export function showTools(place) {
  if (localStorage.getItem(THEME)) document.documentElement.dataset.theme = localStorage.getItem(THEME);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => dispatchEvent(new Event("theme")));
  const status = h("button.quiet.health", { type: "button" });
  fill(
    place,
    status,
    button("Switch between light and dark", switchTheme, { kind: "quiet", symbol: "theme", bare: true }),
    button("API key", () => askForKey(false), { kind: "quiet", symbol: "key", bare: true }),
  );
  watchHealth(status);
}

function switchTheme() {
  const theme = isDark() ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  localStorage.setItem(THEME, theme);
  dispatchEvent(new Event("theme"));
}

async function watchHealth(status) {
  const health = await get("/health").catch((error) => ({ status: "away", problem: error.message }));
  const labels = { ok: "Ready", away: "No server" };
  const label = labels[health.status] ?? (health.model?.status === "loading" ? "Loading the model" : "Needs attention");
  fill(status, h(`span.dot.${health.status}`), label);
  status.onclick = () => dialog({ title: "Server", content: describe(health) });
  setTimeout(() => watchHealth(status), HEALTH_MS[health.status] ?? HEALTH_MS.other);
}

function describe({ problem, status, version, model, store, workers, sandbox, retrieval, datasources }) {
  if (!model) return h("p", null, problem ?? `Its status is ${status}.`);
  const rows = [
    ["Version", version],
    ["Model", model.provider, model.name, model.status, model.message],
    ["Store", store.status, store.message],
    ...(workers ? [["Workers", workers.status, workers.message]] : []),
    ["Sandbox", sandbox.mode, sandbox.message],
    ["Retrieval", retrieval.mode, retrieval.message],
    ...datasources.map((source) => [source.name, source.dialect, source.status, source.message]),
  ];
  const pairs = rows.map(([name, ...facts]) => [h("dt", null, name), h("dd", null, facts.filter(Boolean).join(" · "))]);
  return h("dl", null, pairs);
}
