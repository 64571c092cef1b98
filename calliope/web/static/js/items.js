// Browses, searches, approves, restores and exports training items.

import { download, get, patch, path, remove } from "./api.js";
import { confirmDeletion } from "./dialog.js";
import { count, h } from "./dom.js";
import { editItem, KINDS } from "./item-form.js";
import { importItems } from "./item-import.js";
import { button, code, empty, load, notice, select } from "./widgets.js";

const PAGE = 25;
const TYPING_MS = 200;
const STATUSES = [
  ["", "Active or pending"],
  ["active", "Active"],
  ["pending", "Pending"],
  ["retired", "Retired"],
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
    const isNew = item.status === "pending" && !item.disputed;
    const activate = thenRefresh(() => patch(route, { status: "active" }));
    const edit = thenRefresh(() => editItem(sources, item));
    const destroy = thenRefresh(() =>
      confirmDeletion("Delete this item?", "This cannot be undone.", () => remove(route)),
    );
    return [
      item.status !== "active" && button(isNew ? "Approve" : "Restore", activate, { symbol: "check" }),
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
  return [h("div.actions.toolbar", null, filters, commands), list];
}

export function itemCard(item, actions) {
  const kind = KINDS[item.kind];
  const tags = [
    h("span.tag.kind", null, kind?.label ?? item.kind),
    h("span.tag", null, item.datasource ?? "every datasource"),
    item.always && h("span.tag", null, "in every prompt"),
    item.status !== "active" && h("span.tag.pending", null, item.status),
    item.disputed && h("span.tag.pending", null, "marked wrong"),
  ];
  return h(
    "article.card.stack.item",
    null,
    h("header", null, h("div.actions", null, tags), actions),
    (item.question ?? item.name) && h("h3", null, item.question ?? item.name),
    [item.hint, item.description].map((text) => text && h("p.muted", null, text)),
    kind?.isProse ? h("p", null, item.content) : code(item.content),
    item.problem && notice("warning", `Not used: ${item.problem}`),
  );
}
