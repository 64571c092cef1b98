// The only module that talks to the server.

import { h } from "./dom.js";
import { ApiError } from "./errors.js";

const KEY = "calliope-key";
let askForKey;
let asking = null;

/** `ask` resolves only if no key was given, since a new key starts the page afresh. */
export function whenKeyIsWanted(ask) {
  askForKey = ask;
}

/** Checks a key, and loads the page again with it, so that nothing of the last key's stays. Never resolves. */
export async function useKey(key) {
  if (/[^!-~]/.test(key)) throw new Error("A key has no spaces or accented letters. Copy it again.");
  if (key) {
    const response = await call("/sessions?limit=1", {}, key);
    if (response.status === 401) throw new Error("The server did not accept that key.");
  }
  const last = sessionStorage.getItem(KEY);
  if (last && last !== key) {
    sessionStorage.clear();
    history.replaceState(null, "", "#/chat");
  }
  sessionStorage.setItem(KEY, key);
  location.reload();
  await new Promise(() => {});
}

/** A template tag: each value stays one step of the path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function filePath(sessionId, name) {
  return path`/sessions/${sessionId}/files/` + name.split("/").map(encodeURIComponent).join("/");
}

export const get = (route, query) => json(request(withQuery(route, query)));
export const post = (route, body, signal) => send("POST", route, body, signal);
export const patch = (route, body) => send("PATCH", route, body);
export const remove = (route) => send("DELETE", route);
export const blob = async (route, query) => (await request(withQuery(route, query))).blob();

export async function every(route, plural, query) {
  const found = [];
  for (;;) {
    const page = await get(route, { ...query, limit: 1000, offset: found.length });
    found.push(...page[plural]);
    if (found.length >= page.total || !page[plural].length) return found;
  }
}

export function upload(route, file, fields = {}) {
  const body = new FormData();
  body.append("file", file, file.name);
  for (const [name, value] of Object.entries(fields)) if (value) body.append(name, value);
  return json(request(route, { method: "POST", body }));
}

/** Through fetch and not a link, which could not carry the key. */
export async function download(route, name, query) {
  const href = URL.createObjectURL(new Blob([await blob(route, query)], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function* events(runId, after, signal) {
  const response = await request(path`/runs/${runId}/events`, { signal, headers: { "Last-Event-ID": after } });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = chunk.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) if (line.startsWith("data: ")) yield parse(line.slice(6));
  }
}

function send(method, route, body = {}, signal = undefined) {
  const text = JSON.stringify(body, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value));
  return json(request(route, { method, signal, body: text, headers: { "Content-Type": "application/json" } }));
}

function withQuery(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `${route}?${new URLSearchParams(given)}` : route;
}

function call(route, options, key) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  return fetch(`api${route}`, { ...options, headers }).catch(() => {
    throw new ApiError(0, "server_unreachable", "The server does not answer. Is it still running?");
  });
}

async function request(route, options = {}) {
  const key = sessionStorage.getItem(KEY);
  const response = await call(route, options, key);
  if (response.ok) return response;
  if (response.status === 401) await askOnce(key);
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error?.code, error?.message ?? `The server replied ${response.status}.`);
}

/** Requests that are refused together share one question. */
function askOnce(refused) {
  asking ??= askForKey(Boolean(refused)).finally(() => {
    asking = null;
  });
  return asking;
}

async function json(pending) {
  return parse(await (await pending).text());
}

/** A JavaScript number would round a long id. */
function parse(text) {
  return JSON.parse(text, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}
