// Browses, searches, approves, imports and exports training items.

import { download, get, patch, path, remove, upload } from "./api.js";
import { confirmDeletion, dialog } from "./dialog.js";
import { count, h } from "./dom.js";
import { editItem, KINDS } from "./item-form.js";
import { button, checkbox, code, empty, field, load, notice, select, toast } from "./widgets.js";

const PAGE = 25;
const TYPING_MS = 200;
const STATUSES = [
  ["", "Any status"],
  ["active", "Active"],
  ["pending", "Pending"],
];

export function itemsTab(sources) {
  const list = h("div.stack");
  const filters = h(
    "form.actions.filters",
    { onsubmit: (event) => event.preventDefault() },
    h("input", { type: "search", name: "search", placeholder: "Search", "aria-label": "Search" }),
    select("Kind", [["", "Any kind"], ...Object.entries(KINDS).map(([kind, { label }]) => [kind, label])], {
      name: "kind",
    }),
    select("Status", STATUSES, { name: "status" }),
    sources.length > 1 &&
      select("Datasource", [["", "Any datasource"], ...sources.map((name) => [name, name])], { name: "datasource" }),
  );
  const chosen = () => Object.fromEntries(new FormData(filters));
  let [offset, typing] = [0, null];

  const refresh = (from = offset) =>
    load(list, async () => {
      const { items, total } = await get("/rag/items", { ...chosen(), limit: PAGE, offset: from });
      offset = from;
      if (!items.length && from) refresh(Math.max(0, from - PAGE));
      if (items.length) return [items.map((item) => itemCard(item, actions(item))), pager(items, total)];
      if (Object.values(chosen()).some(Boolean)) return empty("Nothing matches", "Try fewer words, or another filter.");
      return empty("Nothing is trained yet", "Add a rule or an example, or mark an answer as right in a conversation.");
    });
  const thenRefresh = (action) => async () => (await action()) && refresh();

  function actions(item) {
    const route = path`/rag/items/${item.id}`;
    const approve = thenRefresh(() => patch(route, { status: "active" }));
    const edit = thenRefresh(() => editItem(sources, item));
    const destroy = thenRefresh(() =>
      confirmDeletion("Delete this item?", "This cannot be undone.", () => remove(route)),
    );
    return [
      item.status === "pending" && button("Approve", approve, { symbol: "check" }),
      button("Edit", edit, { kind: "quiet", symbol: "edit", bare: true }),
      button("Delete", destroy, { kind: "quiet", symbol: "trash", bare: true }),
    ];
  }

  function pager(items, total) {
    return h(
      "div.actions",
      null,
      h("small", null, total > PAGE ? `${offset + 1} to ${offset + items.length} of ${total}` : count(total, "item")),
      offset > 0 && button("Previous", () => refresh(offset - PAGE)),
      offset + PAGE < total && button("Next", () => refresh(offset + PAGE)),
    );
  }

  filters.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => refresh(0), TYPING_MS);
  };
  refresh();
  const [add, importFile] = [editItem, importItems].map((action) => thenRefresh(() => action(sources)));
  const exportFile = () => download("/rag/export", "training.jsonl", { datasource: chosen().datasource });
  const commands = h(
    "div.actions",
    null,
    button("Add", add, { kind: "primary", symbol: "plus" }),
    button("Import", importFile, { symbol: "upload" }),
    button("Export", exportFile, { symbol: "download" }),
  );
  return [h("div.toolbar", null, filters, commands), list];
}

export function itemCard(item, actions) {
  const kind = KINDS[item.kind];
  const tags = [
    h("span.tag.kind", null, kind?.label ?? item.kind),
    h("span.tag", null, item.datasource ?? "every datasource"),
    item.always && h("span.tag", null, "in every prompt"),
    item.status === "pending" && h("span.tag.pending", null, "pending"),
  ];
  return h(
    "article.card.item",
    null,
    h("header", null, h("div.actions", null, tags), actions),
    (item.question ?? item.name) && h("h3", null, item.question ?? item.name),
    [item.hint, item.description].map((text) => text && h("p.muted", null, text)),
    kind?.isProse ? h("p", null, item.content) : code(item.content),
    item.problem && notice("warning", `Not used: ${item.problem}`),
  );
}

function importItems(sources) {
  const input = h("input", { type: "file", name: "file", required: true });
  const choices = [["", "As the file says"], ...sources.map((name) => [name, name])];
  return dialog({
    title: "Import",
    content: [
      field("File", input, "An export, Vanna's training data, or a .sql, .md, .txt, .json, .csv or .xlsx file."),
      sources.length > 1 && field("Datasource", select("Datasource", choices, { name: "datasource" })),
      checkbox("Leave out what the database refuses, and keep the rest", { name: "skip_invalid", value: "true" }),
    ],
    submit: "Import",
    async onSubmit({ file, ...fields }) {
      const { ids, notes } = await upload("/rag/import", file, fields);
      const done = `Imported ${count(new Set(ids).size, "item")}`;
      const lines = notes.map(({ message }) => h("li", null, message));
      if (notes.length) dialog({ title: done, content: h("ul.notes", null, lines) });
      else toast(`${done}.`);
    },
  });
}
