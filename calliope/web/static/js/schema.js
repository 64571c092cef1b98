// Each datasource's tables, as the agent sees them.

import { get, path, post } from "./api.js";
import { count, fill, h } from "./dom.js";
import { button, empty, folded, load, select } from "./widgets.js";

const MOST_SHOWN = 200;

export function schemaTab(sources) {
  if (!sources.length) return empty("No datasource", "SQL_DATASOURCES_JSON names the server's databases.");
  const [holder, list] = [h("div"), h("div.stack")];
  const choices = sources.map((name) => [name, name]);
  const source = select("Datasource", choices, { onchange: () => read(get, "schema") });
  const search = h("input", { type: "search", placeholder: "Find a table or column", "aria-label": "Find" });
  let tables = [];

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const found = tables.filter((table) =>
      [table, ...table.columns].some(({ name }) => name.toLowerCase().includes(wanted)),
    );
    if (!found.length) return fill(list, empty(tables.length ? "Nothing matches" : "This datasource has no tables"));
    const cards = found.slice(0, MOST_SHOWN).map((table) => tableCard(table, found.length <= 3));
    const cut = found.length > MOST_SHOWN ? `The first ${MOST_SHOWN} of ` : "";
    return fill(list, cards, h("small", null, cut + count(found.length, "table")));
  }

  function read(call, route) {
    return load(fill(holder), async () => {
      const name = source.value;
      const schema = await call(path`/sql/datasources/${name}/${route}`);
      if (name === source.value) tables = schema.tables;
      return draw();
    });
  }

  search.oninput = draw;
  read(get, "schema");
  const refresh = button("Read again", () => read(post, "refresh"));
  return [h("div.actions.toolbar", null, h("div.actions.filters", null, search, source), refresh), holder];
}

function tableCard(table, open) {
  const row = ({ name, type, comment }) => {
    const links = table.foreign_keys
      .filter(({ columns }) => columns.includes(name))
      .map((key) => `refers to ${key.table}`);
    const about = [table.primary_key.includes(name) && "primary key", ...links, comment].filter(Boolean).join(" · ");
    return h("tr", null, h("td", null, h("code", null, name)), h("td.null", null, type), h("td", null, about));
  };
  const head = h(
    "tr",
    null,
    ["Column", "Type", "About"].map((label) => h("th", { scope: "col" }, h("span", null, label))),
  );
  const grid = h("table", null, h("thead", null, head), h("tbody", null, table.columns.map(row)));
  const summary = [
    h("b", null, table.name),
    table.kind !== "table" && h("span.tag", null, table.kind),
    h("small", null, count(table.columns.length, "column")),
  ];
  const content = [table.comment && h("p.muted", null, table.comment), h("div.grid", { tabIndex: 0 }, grid)];
  return h("div.card.schema", null, folded(summary, content, { open }));
}
