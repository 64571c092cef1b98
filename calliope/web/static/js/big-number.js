// A result that is one number, written to be read at a glance. exports/page.py does the same.

import { h } from "./dom.js";

const NUMERIC = new Set(["integer", "float", "decimal"]);
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d\d?)?$/;

/** Of what cells printed, or else of the table. Null unless that is one number. */
export function bigNumber(table, printed) {
  const isOneCell = table?.row_count === 1 && table.columns.length === 1 && NUMERIC.has(table.columns[0].type);
  const exact = printed.trim() || (isOneCell ? String(table.rows[0][0]) : "");
  if (!NUMBER.test(exact)) return null;
  const digits =
    Math.abs(exact) < 1
      ? { maximumSignificantDigits: 3 }
      : { minimumFractionDigits: 2, maximumFractionDigits: 2, trailingZeroDisplay: "stripIfInteger" };
  // A year has no comma.
  const text = new Intl.NumberFormat("en", { useGrouping: "min2", ...digits }).format(exact);
  const label = !printed.trim() && h("small", null, table.columns[0].name);
  return h("p.big-number", null, h("strong", { title: exact, style: `--length: ${text.length}` }, text), label);
}
