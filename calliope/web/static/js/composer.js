// The box to ask in, with the request's options.

import { every } from "./api.js";
import { fill, h } from "./dom.js";
import { button, checkbox, filePicker, select } from "./widgets.js";

const AGENTS = [
  ["", "Any agent"],
  ["sql", "SQL"],
  ["codeact", "Python"],
];

export function composer(chat) {
  const text = h("textarea", {
    rows: 1,
    autofocus: true,
    placeholder: "Ask about your data, or drop a file",
    "aria-label": "Question",
  });
  const send = button("Send", submit, { kind: "primary", symbol: "send", bare: true });
  const stop = button("Stop", () => chat.stop(), { kind: "danger", symbol: "stop" });
  const sources = h("span");
  const look = { kind: "quiet", symbol: "attach", bare: true, multiple: true };
  const form = h(
    "form.composer",
    { onsubmit: (event) => event.preventDefault() },
    text,
    h(
      "div.actions",
      null,
      filePicker("Upload files", (files) => chat.upload(files), look),
      h(
        "div.actions.options",
        null,
        select("Agent", AGENTS, { name: "agent" }),
        sources,
        remembered("Approve code", "require_approval", false),
        remembered("Follow-ups", "followups", true),
      ),
      send,
      stop,
    ),
  );
  const draftName = () => `calliope-draft-${chat.sessionId ?? "new"}`;
  let keptAs = draftName();
  text.value = sessionStorage.getItem(keptAs) ?? "";
  text.oninput = keepDraft;
  send.disabled = true;
  stop.hidden = true;
  text.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!send.hidden) send.click();
  };
  offerDatasources(sources);

  async function submit() {
    const typed = text.value;
    if (!typed.trim()) return;
    await chat.ask(typed.trim());
    if (text.value.startsWith(typed)) text.value = text.value.slice(typed.length);
    keepDraft();
  }

  /** A half-typed question outlasts a reload, and a visit to another screen. */
  function keepDraft() {
    sessionStorage.removeItem(keptAs);
    keptAs = draftName();
    if (text.value) sessionStorage.setItem(keptAs, text.value);
  }

  return {
    element: form,
    keepDraft,
    /** Not on a touch screen, where the keyboard would cover the answer. */
    focus() {
      if (matchMedia("(hover: hover)").matches) text.focus();
    },
    wantsFollowups: () => form.elements.followups.checked,
    enable() {
      send.disabled = false;
    },
    setBusy(isBusy) {
      if (document.activeElement === (isBusy ? send : stop)) text.focus();
      send.hidden = isBusy;
      stop.hidden = !isBusy;
    },
    options() {
      const { agent, datasource, require_approval } = form.elements;
      return {
        agent: agent.value || undefined,
        datasource: datasource?.value || undefined,
        require_approval: require_approval.checked,
      };
    },
  };
}

function remembered(label, name, byDefault) {
  const key = `calliope-${name}`;
  const checked = (localStorage.getItem(key) ?? String(byDefault)) === "true";
  return checkbox(label, { name, checked, onchange: ({ target }) => localStorage.setItem(key, target.checked) });
}

async function offerDatasources(place) {
  const sources = await every("/sql/datasources", "datasources").catch(() => []);
  const choices = [["", "Any datasource"], ...sources.map(({ name }) => [name, name])];
  if (sources.length > 1) fill(place, select("Datasource", choices, { name: "datasource" }));
}
