// A result: its first page, sortable, and all of it as a download.

import { download, path, post } from "./api.js";
import { chartView } from "./chart.js";
import { count, fill, h } from "./dom.js";
import { button, notice } from "./widgets.js";

const STEP_ROWS = 100;
const WRAPS_FROM = 50;
const NUMERIC = new Set(["integer", "float", "decimal"]);
const inWordOrder = new Intl.Collator(undefined, { numeric: true }).compare;

export function tableView(table, { chartable = false } = {}) {
  const [body, caption, chart] = [h("tbody"), h("small"), h("div")];
  const kinds = table.columns.map(({ type }) => (NUMERIC.has(type) ? ".number" : ""));
  const headers = table.columns.map(({ name, type }, index) => {
    const control = h("button", { type: "button", title: type, onclick: () => sortBy(index) }, name);
    return h(`th${kinds[index]}`, { scope: "col" }, control);
  });
  const grid = h("table", null, h("thead", null, h("tr", null, headers)), body);
  const scroller = h("div.grid", { tabIndex: 0, role: "region", "aria-label": "Result" }, grid);
  let rows = table.rows;

  function drawMore() {
    const cell = (value, index) => {
      const text = asText(value);
      return h(
        `td${kinds[index]}${value === null ? ".null" : ""}${text.length > WRAPS_FROM ? ".long" : ""}`,
        null,
        text,
      );
    };
    const next = rows.slice(body.childElementCount, body.childElementCount + STEP_ROWS);
    body.append(...next.map((row) => h("tr", null, row.map(cell))));
  }

  function sortBy(index) {
    const order = headers[index].ariaSort === "ascending" ? "descending" : "ascending";
    for (const header of headers) header.ariaSort = header === headers[index] ? order : null;
    const compare = kinds[index] ? byNumber : (a, b) => inWordOrder(asText(a), asText(b));
    const sign = order === "ascending" ? 1 : -1;
    rows = table.rows.toSorted(({ [index]: a }, { [index]: b }) =>
      a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b),
    );
    fill(body);
    drawMore();
    if (table.truncated) fill(caption, `${extent(table)}. Only these are sorted.`);
  }

  async function draw() {
    const { figure, warnings } = await post("/sql/generate_chart", { table_id: table.id });
    fill(chart, h("div.stack", null, ...warnings.map(({ message }) => notice("warning", message)), chartView(figure)));
  }

  const saver = (format) => () => download(path`/tables/${table.id}`, `result.${format}`, { format });
  scroller.onscroll = () => scroller.scrollTop > scroller.scrollHeight - 2 * scroller.clientHeight && drawMore();
  drawMore();
  const foot = h(
    "div.actions",
    null,
    fill(caption, extent(table)),
    chartable && rows.length > 1 && button("Chart", draw, { kind: "quiet", symbol: "chart" }),
    Object.entries({ CSV: "csv", XLSX: "xlsx", Parquet: "parquet" }).map(([label, format], position) =>
      button(label, saver(format), { kind: "quiet", symbol: !position && "download", title: "Download all rows" }),
    ),
  );
  return h("div.stack", null, h("div.card.result", null, scroller, foot), chart);
}

function extent({ rows, row_count, truncated }) {
  if (!truncated) return rows.length ? count(rows.length, "row") : "No rows";
  return `The first ${rows.length.toLocaleString("en")} of ${row_count === null ? "more rows" : count(row_count, "row")}`;
}

function asText(value) {
  if (value === null) return "NULL";
  // A float's last two digits are only the noise of binary arithmetic.
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(15)));
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, part) => (typeof part === "bigint" ? JSON.rawJSON(`${part}`) : part));
}

/** Decimals come as strings, and long integers as BigInt. */
function byNumber(first, second) {
  const [a, b] = [first, second].map((value) => (typeof value === "string" ? Number(value) : value));
  return Number.isNaN(a) - Number.isNaN(b) || (a > b) - (a < b);
}
