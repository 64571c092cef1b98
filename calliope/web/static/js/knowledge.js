// What the SQL agent knows, in tabs.

import { every } from "./api.js";
import { conflictsTab } from "./conflicts.js";
import { h } from "./dom.js";
import { historyTab } from "./item-history.js";
import { itemsTab } from "./items.js";
import { retrievalTab } from "./retrieval.js";
import { reviewTab } from "./review.js";
import { schemaTab } from "./schema.js";
import { testsTab } from "./test-questions.js";
import { load } from "./widgets.js";

const TABS = new Map([
  ["items", ["Training", itemsTab]],
  ["review", ["Review", reviewTab]],
  ["tests", ["Tests", testsTab]],
  ["conflicts", ["Conflicts", conflictsTab]],
  ["history", ["History", historyTab]],
  ["schema", ["Schema", schemaTab]],
  ["retrieval", ["Try a question", retrievalTab]],
]);

export function knowledgeScreen(named) {
  const current = TABS.has(named) ? named : "items";
  const links = [...TABS].map(([name, [label]]) =>
    h(
      "a",
      { href: `#/knowledge/${name}`, autofocus: name === current, ariaCurrent: name === current ? "page" : null },
      label,
    ),
  );
  const content = h("div.stack");
  load(content, async () => {
    const sources = await every("/sql/datasources", "datasources");
    return TABS.get(current)[1](sources.map(({ name }) => name));
  });
  const intro = h("p.muted", null, "What the SQL agent is told about your databases. It learns only what you confirm.");
  const tabs = h("nav.tabs", { "aria-label": "Knowledge" }, links);
  return h("div.scroller", null, h("section.knowledge", null, h("h1", null, "Knowledge"), intro, tabs, content));
}
