// What the model would be shown for a question.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { itemCard } from "./item-card.js";
import { code, empty, load, select } from "./widgets.js";

export function retrievalTab(sources) {
  const found = h("div.stack", null, empty("See what a question retrieves", "No model is called, and no query runs."));
  const form = h(
    "form.actions.filters",
    null,
    h("input", { name: "question", required: true, placeholder: "Type a question", "aria-label": "Question" }),
    sources.length > 1 &&
      select("Datasource", [["", "Any datasource"], ...sources.map((name) => [name, name])], { name: "datasource" }),
    h("button.primary", { type: "submit" }, "Retrieve"),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    const { question, datasource } = Object.fromEntries(new FormData(form));
    load(fill(found), async () => describe(await post("/rag/search", { question, datasource: datasource || null })));
  };
  return [form, found];
}

function describe({ datasource, tables, values, items, shown_whole: whole, text }) {
  const tags = (texts) =>
    h(
      "div.actions",
      null,
      texts.map((text) => h("code.tag", null, text)),
    );
  const part = (title, list, show) => [h("h2", null, title), list.length ? show(list) : h("p.muted", null, "None.")];
  const cells = values.map(({ table, column, value }) => `${table}.${column} = ${value}`);
  const unmatched = whole.filter(({ id }) => !items.some((item) => item.id === id));
  return [
    part(`Tables of ${datasource}, the best first`, tables, tags),
    part("Values that the question names", cells, tags),
    h("h2", null, "What the model is told, word for word"),
    h("div.told", null, code(text)),
    part("Training items, the best first", [...items, ...unmatched], (list) => list.map((item) => itemCard(item))),
  ];
}
