// Buttons, fields and the empty, loading and error states that every screen shares.

import { fill, h, icon } from "./dom.js";

const TOAST_MS = 6000;

export function toast(message, kind = "info") {
  const note = h(`div.toast.${kind}`, { role: kind === "error" ? "alert" : "status" }, message);
  note.onclick = () => note.remove();
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), kind === "error" ? 2 * TOAST_MS : TOAST_MS);
}

/** It ignores clicks while its action runs, and tells of a failure. It is not disabled, so it keeps the focus. */
export function button(label, action, { kind = "plain", symbol, bare = false, title } = {}) {
  const element = h(
    `button.${kind}`,
    { type: "button", title: title ?? (bare ? label : undefined), "aria-label": bare ? label : undefined },
    symbol && icon(symbol),
    !bare && label,
  );
  element.onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, "error");
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

export function filePicker(label, onFiles, { multiple = false, accept, ...look }) {
  const input = h("input", { type: "file", hidden: true, multiple, accept });
  input.onchange = async () => {
    const files = [...input.files];
    input.value = "";
    await Promise.resolve(files.length && onFiles(files)).catch((error) => toast(error.message, "error"));
  };
  return [button(label, () => input.click(), look), input];
}

export function field(label, control, help) {
  return h("label.stack.field", null, h("span", null, label), control, help && h("small", null, help));
}

export function checkbox(label, props) {
  const input = h("input", { type: "checkbox", ...props });
  return h("label.check", null, input, label);
}

/** `options` maps each value to its label. */
export function select(label, options, props = {}) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === props.value }, text));
  return h("select", { "aria-label": label, ...props }, choices);
}

export function notice(kind, ...content) {
  return h(`div.notice.${kind}`, { role: kind === "error" ? "alert" : undefined }, content);
}

export function empty(title, text) {
  return h("div.empty", null, h("h3", null, title), text && h("p", null, text));
}

export function loading(text = "Loading") {
  return h("div.loading", { role: "status" }, h("span.spinner"), text);
}

/** Shows that `work` is under way, with a Stop. Gives its result, or null if that or `signal` has stopped it. */
export async function stoppable(place, text, work, signal) {
  const stopper = new AbortController();
  const stopped = signal ? AbortSignal.any([signal, stopper.signal]) : stopper.signal;
  const stop = button("Stop", () => stopper.abort(), { kind: "quiet", symbol: "stop" });
  fill(place, h("div.actions.progress", null, loading(text), stop));
  try {
    return await work(stopped);
  } catch (error) {
    if (stopped.aborted) return null;
    throw error;
  } finally {
    fill(place);
  }
}

const latest = new WeakMap();

/** Fills `place` with what `make` gives. Of several loads under way, the last one counts. */
export async function load(place, make) {
  latest.set(place, make);
  if (!place.childElementCount) fill(place, loading());
  let content;
  try {
    content = await make();
  } catch (error) {
    const again = button("Try again", () => load(fill(place), make));
    content = notice("error", h("p", null, error.message), again);
  }
  if (latest.get(place) === make) fill(place, content);
}

export function folded(summary, content, { open = false } = {}) {
  return h("details", { open }, h("summary", null, summary), content);
}

export function code(text) {
  return h("pre", { tabIndex: 0 }, text);
}
