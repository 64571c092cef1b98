// The list of boards, and pinning an answer to one.

import { every, get, path, post, remove } from "./api.js";
import { bigNumber } from "./big-number.js";
import { dialog } from "./dialog.js";
import { count, fill, h, icon } from "./dom.js";
import { button, empty, field, load, select, toast } from "./widgets.js";

const TITLES_SHOWN = 3;
const WIDE_FROM_COLUMNS = 6;
let lastPinnedTo = null;

export function nameInput(name, value = "") {
  return h("input", { name, value, required: true, maxLength: 200, autocomplete: "off" });
}

export function boardsScreen() {
  const list = h("div.board-list");
  load(list, async () => {
    const boards = await every("/boards", "boards");
    return boards.length ? boards.map(boardLink) : empty("No boards yet", "Ask a question, and pin its answer.");
  });
  const intro = h("p.muted", null, "Answers that you can share, and refresh with no model.");
  const heading = h("div", null, h("h1", null, "Boards"), intro);
  const header = h("header.actions", null, heading, button("New board", start, { kind: "primary", symbol: "plus" }));
  return h("div.scroller.boards", null, h("section.stack", null, header, list));
}

export function pinButton(run) {
  const isWorkedOut = run.outcome === "answered" && (run.sql || run.code);
  return isWorkedOut ? pinner(() => pin({ run_id: run.run_id, size: sizeFor(run) })) : null;
}

/** `runId` names the answer that `sql` is an edit of. Its correction is pinned under its question, so dates move. */
export function ownQueryPinButton(table, sql, runId) {
  return pinner(async () => {
    const run = runId && (await get(path`/runs/${runId}`));
    const isCorrection =
      run?.outcome === "answered" && run.feedback?.verdict === "corrected" && run.feedback.sql === sql;
    return pin({ ...(isCorrection ? { run_id: runId } : { table_id: table.id }), size: sizeFor({ tables: [table] }) });
  });
}

function pinner(action) {
  return button("Pin", action, { kind: "quiet", symbol: "pin", title: "Put this on a board" });
}

function boardLink({ board_id, title, cards, editable, owner, shared_with, schedule }) {
  const tags = [
    count(cards.length, "card"),
    editable ? shared_with.length > 0 && `Shared with ${count(shared_with.length, "user")}` : `From ${owner}`,
    schedule && "Scheduled",
  ];
  const titles = cards.slice(0, TITLES_SHOWN).map((card) => h("small", null, card.title));
  const labels = tags.map((text) => text && h("span.tag", null, text));
  const content = [h("h2", null, icon("board"), title), h("div.titles", null, titles), h("div.actions", null, labels)];
  return h("a.card.stack", { href: path`#/boards/${board_id}` }, content);
}

function start() {
  return dialog({
    title: "New board",
    content: field("Title", nameInput("title")),
    submit: "Create",
    async onSubmit(body) {
      location.hash = path`#/boards/${(await post("/boards", body)).board_id}`;
    },
  });
}

async function pin(card) {
  const own = (await every("/boards", "boards")).filter(({ editable }) => editable);
  const choices = [...own.map(({ board_id, title }) => [board_id, title]), ["", "A new board"]];
  const value = own.find(({ board_id }) => board_id === lastPinnedTo)?.board_id ?? choices[0][0];
  const [naming, newName] = [h("div"), field("Title of the new board", nameInput("board"))];
  const showNaming = () => fill(naming, !board.value && newName);
  const board = select("Board", choices, { value, onchange: showNaming });
  const title = Object.assign(nameInput("title"), card.run_id && { required: false, placeholder: "The question" });
  const help = card.table_id && "Any dates in this query stay as they are written.";
  showNaming();
  return dialog({
    title: "Pin to a board",
    content: [own.length > 0 && field("Board", board), naming, field("Title of the card", title, help)],
    submit: "Pin",
    async onSubmit(typed) {
      const id = board.value || (await post("/boards", { title: typed.board })).board_id;
      try {
        await post(path`/boards/${id}/cards`, { ...card, title: typed.title.trim() || null });
      } catch (error) {
        // With no reply at all, the card may be there.
        if (!board.value && error.status) await remove(path`/boards/${id}`);
        throw error;
      }
      lastPinnedTo = id;
      toast(["Pinned. ", h("a", { href: path`#/boards/${id}` }, "Open the board")]);
    },
  });
}

function sizeFor({ tables, charts = [], files = [], stdout = "" }) {
  const table = tables.at(-1);
  if (charts.length || files.length) return "medium";
  if (bigNumber(table, stdout)) return "small";
  return table?.columns.length >= WIDE_FROM_COLUMNS ? "large" : "medium";
}
