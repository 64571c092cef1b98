// One table of the Schema screen: its descriptions or their drafts, its joins and its profile.

import { count, fill, h } from "./dom.js";
import { button, notice } from "./widgets.js";

const VALUES_SHOWN = 8;

/** Its columns are drawn only while it is open, since a warehouse has thousands. Those that a search `found` are marked. */
export function tableCard(table, drafts, open, found) {
  let shown = found.length ? found : table.columns;
  const showAll = button(
    `Show all ${count(table.columns.length, "column")}`,
    () => {
      shown = table.columns;
      draw();
    },
    { kind: "quiet" },
  );
  const [summary, content] = [h("summary"), h("div")];
  const details = h("details", { open }, summary, content);
  function draw() {
    const hadFocus = content.contains(document.activeElement);
    fill(
      summary,
      heading(table, drafts.of(table).length),
      found.length > 0 && h("mark", null, `${found.length} found`),
    );
    fill(content, details.open && [body(table, drafts, shown, found), shown.length < table.columns.length && showAll]);
    if (hadFocus) summary.focus({ preventScroll: true });
  }
  details.ontoggle = () => content.childElementCount || draw();
  drafts.watch(table, draw);
  draw();
  return h("div.card.schema", null, details);
}

export function grid(labels, rows) {
  const head = labels.map((label) => h("th", { scope: "col" }, h("span", null, label)));
  const lines = rows.map((cells) =>
    h(
      "tr",
      null,
      cells.map((cell) => h("td", null, cell)),
    ),
  );
  return h(
    "div.grid",
    { tabIndex: 0 },
    h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, lines)),
  );
}

function heading({ name, kind, columns, profile }, drafts) {
  const rows = profile?.rows ?? null;
  return [
    h("b", null, name),
    kind !== "table" && h("span.tag", null, kind),
    h("small", null, rows !== null && `${count(rows, "row")} · `, count(columns.length, "column")),
    profile?.problem && h("span.tag", null, Object.keys(profile.columns).length ? "partial profile" : "no profile"),
    drafts > 0 && h("span.tag.pending", null, count(drafts, "draft")),
  ];
}

function body(table, drafts, shown, found) {
  const { profile } = table;
  const grain = profile?.keys[0];
  const hasData = Object.keys(profile?.columns ?? {}).length > 0 && profile.rows !== 0;
  const row = (column) => [
    [
      h("code", null, found.includes(column) ? h("mark", null, column.name) : column.name),
      h("small", null, column.type),
    ],
    [column.comment ? h("div", null, column.comment) : drafts.view(table, column), keys(table, column)],
    ...(hasData ? [Object.hasOwn(profile.columns, column.name) && facts(profile.columns[column.name])] : []),
  ];
  return [
    h(
      "div.stack.about",
      null,
      table.comment ? h("p", null, table.comment) : drafts.view(table),
      grain && profile.rows !== 0 && h("small", null, `One row for each ${grain.join(" and ")}.`),
      profile?.problem && notice("warning", profile.problem),
      !profile && table.kind !== "definition" && h("small", null, "Its profile is still being made."),
      h("div.actions", null, drafts.actions(table)),
    ),
    grid(["Column", "About", ...(hasData ? ["Data"] : [])], shown.map(row)),
  ];
}

function keys(table, { name }) {
  const links = table.foreign_keys
    .filter(({ columns }) => columns.includes(name))
    .map((key) => `refers to ${key.table}${key.inferred ? " (inferred from the data)" : ""}`);
  return h("small", null, [table.primary_key.includes(name) && "primary key", ...links].filter(Boolean).join(" · "));
}

function facts({ null_share: nulls, distinct, minimum, maximum, values, is_complete: isComplete, json_keys: keys }) {
  const numbers = [
    minimum !== null && maximum !== null && `${minimum} to ${maximum}`,
    distinct > 0 && `${distinct.toLocaleString("en")} distinct`,
    nulls > 0 && `${percent(nulls)} NULL`,
  ];
  const tags = (all) => all.map((value) => h("code.tag", null, value === "" ? "''" : `${value}`));
  const listed = isComplete ? tags(values) : [h("small", null, "such as"), tags(values.slice(0, VALUES_SHOWN))];
  return [
    h("small", null, numbers.filter(Boolean).join(" · ")),
    keys.length > 0
      ? h("div.values", null, h("small", null, "JSON keys"), tags(keys))
      : values.length > 0 && h("div.values", null, listed),
  ];
}

/** Rounding must not turn a few into none, or most into all. */
function percent(share) {
  if (share < 0.01) return "under 1%";
  return share > 0.99 && share < 1 ? "over 99%" : `${Math.round(share * 100)}%`;
}
