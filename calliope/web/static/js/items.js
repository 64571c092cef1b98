// Browses, searches, approves, restores and exports training items.

import { download, every, get, patch, path, remove } from "./api.js";
import { dialog } from "./dialog.js";
import { count, h } from "./dom.js";
import { itemCard } from "./item-card.js";
import { editItem, KINDS } from "./item-form.js";
import { showHistory } from "./item-history.js";
import { importItems } from "./item-import.js";
import { askingToReplace } from "./replacing.js";
import { button, empty, load, notice, select } from "./widgets.js";

const PAGE = 25;
const TYPING_MS = 200;
const STATUSES = [
  ["", "Active or pending"],
  ["active", "Active"],
  ["pending", "Pending"],
  ["retired", "Retired"],
];

async function askToDelete(route) {
  const dependents = await every(`${route}/dependents`, "dependents");
  const line = ({ kind, name, question, content }) =>
    h("li", null, `${KINDS[kind].label}: ${name ?? question ?? content}`);
  const content = [
    dependents.length > 0 && [
      notice("warning", `${count(dependents.length, "item")} cannot be used without it:`),
      h("ul.notes", null, dependents.map(line)),
    ],
    h("p", null, "An admin can bring it back from History."),
  ];
  return dialog({ title: "Delete this item?", content, submit: "Delete", onSubmit: () => remove(route), danger: true });
}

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
    const activate = thenRefresh(() => askingToReplace((replace) => patch(route, { status: "active", replace })));
    const edit = thenRefresh(() => editItem(sources, item));
    const destroy = thenRefresh(() => askToDelete(route));
    return [
      item.status !== "active" && button(isNew ? "Approve" : "Restore", activate, { symbol: "check" }),
      button("History", () => showHistory(item).then(() => refresh()), { kind: "quiet" }),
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
