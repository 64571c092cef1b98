// The only module that talks to the server.

import { h } from "./dom.js";
import { ApiError } from "./errors.js";

const KEY = "calliope-key";
let askForKey;
let asking = null;

/** `ask` resolves to whether a key was given. */
export function whenKeyIsWanted(ask) {
  askForKey = ask;
}

export function setKey(key) {
  if (key) sessionStorage.setItem(KEY, key);
  else sessionStorage.removeItem(KEY);
}

/** A template tag: each value stays one step of the path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function filePath(sessionId, name) {
  return path`/sessions/${sessionId}/files/` + name.split("/").map(encodeURIComponent).join("/");
}

export const get = (route, query) => json(request(withQuery(route, query)));
export const post = (route, body) => send("POST", route, body);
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

function send(method, route, body = {}) {
  const text = JSON.stringify(body, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value));
  return json(request(route, { method, body: text, headers: { "Content-Type": "application/json" } }));
}

function withQuery(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length ? `${route}?${new URLSearchParams(given)}` : route;
}

async function request(route, options = {}) {
  const key = sessionStorage.getItem(KEY);
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`api${route}`, { ...options, headers }).catch(() => {
    throw new ApiError(0, "server_unreachable", "The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  if (response.status === 401 && (key !== sessionStorage.getItem(KEY) || (await gotKey(key)))) {
    return request(route, options);
  }
  const { error } = await response.json().catch(() => ({}));
  throw new ApiError(response.status, error?.code, error?.message ?? `The server replied ${response.status}.`);
}

/** Requests that are refused together share one question. */
function gotKey(refused) {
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
