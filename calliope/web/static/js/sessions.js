// The list of conversations, and what can be done to one as a whole.

import { download, get, patch, path, remove, upload } from "./api.js";
import { confirmDeletion, dialog } from "./dialog.js";
import { h } from "./dom.js";
import { choice, documentChoices } from "./exports.js";
import { button, field, filePicker, load } from "./widgets.js";

const PAGE = 50;
let limit = PAGE;

export const titleOf = (session) => session.title ?? "New conversation";

export function showSessions() {
  return load(document.getElementById("sessions"), async () => {
    const sessions = [];
    let total = 1;
    while (sessions.length < Math.min(limit, total)) {
      const page = await get("/sessions", { limit: PAGE, offset: sessions.length });
      sessions.push(...page.sessions);
      total = page.sessions.length ? page.total : 0;
    }
    const look = { kind: "quiet", symbol: "upload", bare: true, accept: ".zip" };
    return [
      h("div.heading", null, h("h2", null, "Conversations"), filePicker("Import a conversation", restore, look)),
      sessions.length ? sessions.map(link) : h("p.muted", null, "None yet."),
      sessions.length < total && button("Show older", showMore, { kind: "quiet" }),
    ];
  });
}

export async function rename(session) {
  const input = h("input", { name: "title", value: session.title ?? "", required: true });
  return dialog({
    title: "Rename",
    content: field("Title", input),
    submit: "Rename",
    onSubmit: (changes) => patch(path`/sessions/${session.session_id}`, changes),
  });
}

export function offerExports(id) {
  return dialog({
    title: "Export",
    content: [
      documentChoices(path`/sessions/${id}/export`, "conversation"),
      choice("Notebook", "A Jupyter notebook that reruns with no model, with the files that it reads.", () =>
        download(path`/sessions/${id}/notebook`, "notebook.zip", { with_files: true }),
      ),
      choice("Archive", "The whole conversation, to import on another server.", () =>
        download(path`/sessions/${id}/export`, "session.zip"),
      ),
    ],
  });
}

export async function destroy(id) {
  const text = "Its messages, results and files go with it. What it trained stays.";
  if (await confirmDeletion("Delete this conversation?", text, () => remove(path`/sessions/${id}`))) {
    location.hash = "#/chat";
  }
}

function link(session) {
  const href = `#/chat/${session.session_id}`;
  const title = titleOf(session);
  return h("a", { href, title, "aria-current": href === location.hash ? "page" : null }, h("span", null, title));
}

function showMore() {
  limit += PAGE;
  return showSessions();
}

async function restore([file]) {
  location.hash = `#/chat/${(await upload("/sessions/import", file)).session_id}`;
}
