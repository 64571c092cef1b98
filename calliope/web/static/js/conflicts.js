// Training items that contradict each other, and the step that retires one.

import { every, path, post } from "./api.js";
import { h } from "./dom.js";
import { itemCard } from "./item-card.js";
import { button, empty, load, notice } from "./widgets.js";

export function conflictsTab() {
  const list = h("div.stack");

  function card(item) {
    const retire = () => post(path`/rag/items/${item.id}/retire`).then(refresh);
    return itemCard(item, button("Retire this one", retire));
  }

  const refresh = () =>
    load(list, async () => {
      const conflicts = await every("/rag/conflicts", "conflicts");
      if (!conflicts.length) return empty("No conflicts were found", "Items that contradict each other appear here.");
      return conflicts.map(({ reason, items }) => h("section.stack", null, notice("warning", reason), items.map(card)));
    });

  refresh();
  return list;
}
