// Controls for the reader's options. Each edits one shared draft, so two controls for an option always agree.

import { h } from "./dom.js";
import { checkbox, field } from "./widgets.js";

const choices = (label, ...values) => ({ label, values });
// An option has `values` with their words, or is typed in as text, a `number`, or a list of either.
const OPTIONS = {
  encoding: { label: "Encoding", hint: "utf-8, cp1252" },
  separator: choices("Separator", [",", "Comma"], [";", "Semicolon"], ["\t", "Tab"], ["|", "Bar"], [" ", "Space"]),
  quote: choices("Quotes", ["'", "Single quotes"], ["", "Ordinary text"]),
  sheet: { label: "Only this sheet" },
  header_row: { label: "Header row", number: true, hint: "0 for none", word: (row) => (row ? `Row ${row}` : "None") },
  header_rows: choices("Rows in the header", ...[1, 2, 3, 4].map((rows) => [rows, String(rows)])),
  keep_footer: choices("Totals and footnotes", [true, "Keep as data"]),
  fill_merged: choices("Merged labels", [false, "First row only"]),
  fill_down: { label: "Columns to fill down", list: true, tick: "Repeat each label in the cells under it" },
  skip_hidden: choices("Hidden rows", [true, "Leave out"]),
  skip_rows: {
    label: "Rows to leave out",
    list: true,
    number: true,
    hint: "7, 12, Sales!3",
    tick: "Leave these rows out",
  },
  decimal: choices("Decimal mark", [".", "Point: 1,234.5"], [",", "Comma: 1.234,5"]),
  negative: choices("Negative amounts", ["Dr", "Dr is negative"], ["Cr", "Cr is negative"]),
  day_first: choices("Order of dates", [true, "Day first"], [false, "Month first"]),
  year_first: choices("Two-digit years", [true, "Year first"], [false, "Year last"]),
  last_year: { label: "Latest two-digit year", number: true },
  text_columns: { label: "Columns to keep as text", list: true, hint: "zip, phone", tick: "Keep these as written" },
  number_columns: { label: "Columns to read as numbers", list: true, tick: "Read these as numbers" },
};
// What the reader does with the option unset, where that is fixed.
const DEFAULTS = { quote: '"', keep_footer: false, fill_merged: true, skip_hidden: false };

export class OptionsDraft {
  #shows = [];
  #onChange;

  constructor(options, onChange) {
    this.options = options;
    this.#onChange = onChange;
  }

  /** The control that settles a note's doubt. */
  forDoubt({ option, values }) {
    const { label = option, list, tick, word = String, values: known = [] } = OPTIONS[option] ?? {};
    if (list) return this.#tick(option, tick, values.at(-1));
    const words = new Map(known);
    const offered = values.filter((value) => value !== null && value !== DEFAULTS[option]);
    const named = [...new Set(offered)].map((value) => [value, words.get(value) ?? word(value)]);
    return h("label.check", null, label, this.#select(option, named));
  }

  all() {
    const fields = Object.entries(OPTIONS).map(([option, { label, values }]) =>
      field(label, values ? this.#select(option, values) : this.#input(option)),
    );
    return h("div.read-options", null, fields);
  }

  /** What is set, in words. */
  summary() {
    const said = Object.entries(this.options).map(([option, value]) => {
      const { label = option, values } = OPTIONS[option] ?? {};
      return `${label}: ${new Map(values).get(value) ?? [value].flat().join(", ")}`;
    });
    return said.join(" · ");
  }

  reset(options) {
    this.options = options;
    for (const show of this.#shows) show();
  }

  #set(option, value) {
    const { [option]: _, ...others } = this.options;
    const isUnset = value === undefined || (Array.isArray(value) && !value.length);
    this.reset(isUnset ? others : { ...others, [option]: value });
    this.#onChange();
  }

  #bound(control, show) {
    this.#shows.push(show);
    show();
    return control;
  }

  #select(option, values) {
    const control = h("select", { "aria-label": OPTIONS[option]?.label ?? option });
    control.onchange = () => this.#set(option, control.value ? JSON.parse(control.value) : undefined);
    return this.#bound(control, () => {
      const now = this.options[option];
      const others = now === undefined || new Map(values).has(now) ? [] : [[now, String(now)]];
      const offered = [...values, ...others].map(([value, text]) => new Option(text, JSON.stringify(value)));
      control.replaceChildren(new Option("Automatic", ""), ...offered);
      control.value = JSON.stringify(now) ?? "";
    });
  }

  #tick(option, label, items) {
    const now = () => this.options[option] ?? [];
    const onchange = ({ target }) =>
      this.#set(option, [...now().filter((item) => !items.includes(item)), ...(target.checked ? items : [])]);
    const control = checkbox(label, { onchange });
    return this.#bound(control, () => {
      control.control.checked = items.every((item) => now().includes(item));
    });
  }

  #input(option) {
    const { list, number, hint } = OPTIONS[option];
    const control = h("input", { placeholder: hint });
    // What is not a number goes as it was typed, for the server to say so.
    const typed = (text) => (number && /^\d+$/.test(text) ? Number(text) : text);
    control.onchange = () => {
      const parts = (list ? control.value.split(",") : [control.value]).map((part) => part.trim()).filter(Boolean);
      this.#set(option, list ? parts.map(typed) : parts.map(typed)[0]);
    };
    return this.#bound(control, () => {
      control.value = [this.options[option] ?? []].flat().join(", ");
    });
  }
}

/** A failed request's message. One about an option opens with its control's label. */
export function refusalOf({ message, field }) {
  return inPlainWords(Object.hasOwn(OPTIONS, field) ? message.replace(/^[^:]+/, OPTIONS[field].label) : message);
}

/** A message of the reader, with each option and its value called what the control calls them. */
export function inPlainWords(message) {
  return message.replace(/`(\w+)`(?: to true or false| to ("")(?!"))?/g, (whole, option, empty) => {
    if (!Object.hasOwn(OPTIONS, option)) return whole;
    const { label, values } = OPTIONS[option];
    return `“${label}”${empty ? ` to “${new Map(values).get("")}”` : ""}`;
  });
}
