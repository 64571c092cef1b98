// The changes to the training, or to one item, and the step that undoes one.

import { get, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { count, h } from "./dom.js";
import { button, code, empty, folded, load, toast } from "./widgets.js";

const PAGE = 25;
const ACTIONS = {
  train: "Trained",
  forget: "Dropped a file",
  edit: "Edited",
  confirm: "Confirmed",
  retire: "Retired",
  delete: "Deleted",
  feedback: "Gave feedback",
  undo: "Undid a change",
};

export function historyTab() {
  return changeList("/rag/changes", false);
}

export function showHistory(item) {
  return dialog({ title: "History", content: changeList(path`/rag/items/${item.id}/changes`, true) });
}

function changeList(route, isOfOneItem) {
  const list = h("div.stack");

  async function undo(change) {
    const { notes } = await post(path`/rag/changes/${change.id}/undo`);
    toast(["Undone.", ...notes.map(({ message }) => message)].join(" "));
    await refresh(0);
  }

  const refresh = (offset) =>
    load(list, async () => {
      const { changes, total } = await get(route, { limit: PAGE, offset });
      if (!total) return empty("No changes are logged");
      const pager = h(
        "div.actions",
        null,
        offset > 0 && button("Later", () => refresh(offset - PAGE)),
        offset + PAGE < total && button("Earlier", () => refresh(offset + PAGE)),
      );
      return [changes.map((change) => changeCard(change, () => undo(change), isOfOneItem)), pager];
    });

  refresh(0);
  return list;
}

function changeCard(change, undo, open) {
  const title = `${ACTIONS[change.action] ?? change.action}: ${count(change.item_count, "item")}`;
  const from = [...change.files, ...(change.run_id ? [`run ${change.run_id}`] : [])].join(", ");
  const more = change.item_count - change.items.length;
  const versions = [change.items.map(bothVersions), more > 0 && h("small", null, `And ${more} more.`)];
  return h(
    "article.card.stack.item.change",
    null,
    h("header", null, h("div.actions", null, h("h3", null, title)), button("Undo", undo)),
    h("small", null, `By ${change.user}, ${new Date(change.created_at).toLocaleString()}${from && `, from ${from}`}`),
    folded("Before and after", h("div.stack", null, versions), { open }),
  );
}

function bothVersions({ before, after }) {
  const said = (item) => {
    if (!item) return "nothing";
    const parts = [item.name, item.question, item.description, item.content, ...Object.values(item.details).flat()];
    return `(${item.status}) ${parts.filter(Boolean).join(" · ")}`;
  };
  return code(`Before: ${said(before)}\nAfter: ${said(after)}`);
}
