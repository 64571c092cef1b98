// Each datasource's metrics and tables, as the agent sees them.

import { every, get, path, post } from "./api.js";
import { count, fill, h } from "./dom.js";
import { Drafts } from "./drafts.js";
import { searchSchema } from "./schema-search.js";
import { grid, tableCard } from "./schema-table.js";
import { button, checkbox, empty, folded, load, notice, select } from "./widgets.js";

const MOST_SHOWN = 500;
const MOST_OPEN = 3;
const MOST_OPEN_AT_A_COLUMN = 20;

export function schemaTab(sources) {
  if (!sources.length) return empty("No datasource", "SQL_DATASOURCES_JSON names the server's databases.");
  const [holder, progress, list] = [h("div"), h("div"), h("div.stack")];
  const choices = sources.map((name) => [name, name]);
  const source = select("Datasource", choices, { onchange: () => read(get, "schema") });
  const search = h("input", { type: "search", placeholder: "Find a table, column or metric", "aria-label": "Find" });
  const withDrafts = checkbox("With drafts", { onchange: draw });
  let [tables, metrics, drafts] = [[], [], null];

  function draw() {
    const onlyDrafts = withDrafts.control.checked;
    const among = onlyDrafts ? tables.filter((table) => drafts.of(table).length) : tables;
    const { tables: found, metrics: figures } = searchSchema(search.value, among, onlyDrafts ? [] : metrics);
    if (!found.length && !figures.length) {
      return fill(list, empty(tables.length ? "Nothing matches" : "This datasource has no tables"));
    }
    const cards = found.slice(0, MOST_SHOWN).map(({ table, columns }, place) => {
      const open = found.length <= MOST_OPEN || (columns.length > 0 && place < MOST_OPEN_AT_A_COLUMN);
      return tableCard(table, drafts, open, columns);
    });
    const cut = found.length > MOST_SHOWN ? `The first ${MOST_SHOWN} of ` : "";
    const first =
      figures.length > 0 && metricsCard(figures, Boolean(search.value.trim()) && figures.length <= MOST_OPEN);
    return fill(list, first, cards, h("small", null, cut + count(found.length, "table")));
  }

  function read(call, route) {
    return load(fill(holder), async () => {
      const name = source.value;
      const schema = await call(path`/sql/datasources/${name}/${route}`);
      const [figures, waiting] = await Promise.all([
        every("/sql/metrics", "metrics", { datasource: name }),
        Drafts.load(name),
      ]);
      if (name === source.value) [tables, metrics, drafts] = [schema.tables, figures, waiting];
      return draw();
    });
  }

  /** One table at a time, so that each can be reviewed while the next is written. */
  async function draftAll() {
    const [own, lacking] = [drafts, tables.filter((table) => drafts.isLacking(table))];
    let stopped = false;
    const stop = button("Stop after this one", () => {
      stopped = true;
    });
    const failures = [];
    try {
      for (const [done, table] of lacking.entries()) {
        if (stopped || !progress.isConnected) break;
        fill(
          progress,
          h("div.actions", { role: "status" }, `Drafting ${table.name}: ${done + 1} of ${lacking.length}`, stop),
        );
        await own.write(table).catch((error) => {
          if (error.code !== "invalid_output") throw error;
          failures.push(table.name);
        });
      }
    } finally {
      fill(
        progress,
        !lacking.length && h("p.muted", null, "Every table and column has a description or a draft."),
        failures.length > 0 && notice("warning", `The model wrote nothing usable for ${failures.join(", ")}.`),
      );
    }
  }

  search.oninput = draw;
  read(get, "schema");
  const commands = h(
    "div.actions",
    null,
    button("Draft all descriptions", draftAll, { title: "The model drafts those that are missing, for you to review" }),
    button("Read again", () => read(post, "refresh")),
  );
  const filters = h("div.actions.filters", null, search, source, withDrafts);
  return [h("div.actions.toolbar", null, filters, commands), progress, holder];
}

function metricsCard(metrics, open) {
  const row = ({ name, definition }) => [h("code", null, name), definition];
  const summary = [h("b", null, "Metrics"), h("small", null, count(metrics.length, "metric"))];
  return h(
    "div.card.schema.metrics",
    null,
    folded(summary, grid(["Metric", "Definition"], metrics.map(row)), { open }),
  );
}
