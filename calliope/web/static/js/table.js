// A result: its first page, sortable, and all of it as a download.

import { download, path, post } from "./api.js";
import { chartView } from "./chart.js";
import { count, fill, h } from "./dom.js";
import { button, notice, stoppable } from "./widgets.js";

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
  let { rows, row_count: total } = table;
  let isCapped = table.snapshot === "capped";
  let isSorted = false;
  let kept = null;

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
    isSorted = true;
    describe();
  }

  function describe() {
    const notes = [table.truncated && isSorted && "Only these are sorted", isCapped && "Not all of them were stored"];
    return fill(caption, [extent(table, total), ...notes].filter(Boolean).join(". "));
  }

  /** A large result is shown before all of it is read. */
  async function countAll() {
    ({ row_count: total, capped: isCapped } = await post(path`/tables/${table.id}/count`));
    describe();
  }

  async function draw() {
    if (isCapped)
      throw new Error("A chart of only the stored rows would mislead. Narrow the query, or group its rows.");
    showChart(
      await stoppable(chart, "Choosing a chart", (signal) => post(path`/tables/${table.id}/chart`, {}, signal)),
    );
  }

  function showChart(drawn) {
    kept = drawn ?? kept;
    if (!kept) return;
    const warnings = kept.warnings.map(({ message }) => notice("warning", message));
    fill(chart, h("div.stack", null, warnings, chartView(kept.figure)));
  }

  function save(format) {
    const name = `${isCapped ? "part of the result" : "result"}.${format}`;
    return download(path`/tables/${table.id}`, name, { format, allow_partial: isCapped || undefined });
  }

  scroller.onscroll = () => scroller.scrollTop > scroller.scrollHeight - 2 * scroller.clientHeight && drawMore();
  drawMore();
  showChart(table.chart);
  if (total === null) countAll().catch(() => {}); // The caption then goes on saying that there are more.
  const foot = h(
    "div.actions",
    null,
    describe(),
    chartable && rows.length > 1 && button("Chart", draw, { kind: "quiet", symbol: "chart" }),
    table.id &&
      Object.entries({ CSV: "csv", XLSX: "xlsx", Parquet: "parquet" }).map(([label, format], position) =>
        button(label, () => save(format), {
          kind: "quiet",
          symbol: !position && "download",
          title: "Download all stored rows",
        }),
      ),
  );
  return h("div.stack", null, h("div.card.result", null, scroller, foot), chart);
}

function extent({ rows, truncated }, total) {
  if (!truncated) return rows.length ? count(rows.length, "row") : "No rows";
  return `The first ${rows.length.toLocaleString("en")} of ${total === null ? "more rows" : count(total, "row")}`;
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
