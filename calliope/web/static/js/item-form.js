// Adds or edits one training item.

import { patch, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { askingToReplace } from "./replacing.js";
import { sqlBox } from "./sql.js";
import { checkbox, field, select, toast } from "./widgets.js";

// For each kind: its fields beside `content`, those of them that are its `details`, and how `POST /api/rag/train` takes it.
export const KINDS = {
  sql: {
    label: "Question and SQL",
    content: "SQL",
    lines: { question: "Question", hint: "Hint (optional)" },
    asInput: ({ question, hint, content }) => ({ question, hint, sql: content }),
  },
  documentation: {
    label: "Documentation",
    content: "A rule or a term, in words",
    isProse: true,
    asInput: ({ content, always }) => ({ documentation: content, always }),
  },
  definition: {
    label: "Definition",
    content: "SQL, which later queries use like a table",
    lines: { name: "Name, such as active_customers", description: "Description (optional)" },
    asInput: ({ name, description, content }) => ({ definition: { name, description, sql: content } }),
  },
  relationship: {
    label: "Relationship",
    content: "A join, such as orders.customer_id = customers.id",
    asInput: ({ content }) => ({ relationship: content }),
  },
  column: {
    label: "Column description",
    content: "Description",
    isProse: true,
    lines: { name: "Column, as table.column" },
    asInput: ({ name, content }) => ({ column: { name, description: content } }),
  },
  table: {
    label: "Table description",
    content: "Description",
    isProse: true,
    lines: { name: "Table" },
    asInput: ({ name, content }) => ({ table: { name, description: content } }),
  },
  metric: {
    label: "Metric",
    content: "An aggregate such as SUM(amount), or with no table, arithmetic over other metrics",
    lines: {
      name: "Name, such as net_sales",
      description: "Description (optional)",
      table: "Table (optional)",
      filter: "The rows that count, as a SQL condition (optional)",
      time: "The column that puts a row in a period (optional)",
    },
    details: ["table", "filter", "time"],
    asInput: ({ name, description, table, filter, time, content }) => ({
      metric: { name, description, table, filter, time, expression: content },
    }),
  },
  unique_key: {
    label: "Unique key",
    content: "The columns that no two rows share, such as orders.id",
    asInput: ({ content }) => ({ unique_key: content }),
  },
  accepted_values: {
    label: "Accepted values",
    content: "The values, such as 'open', 'paid'",
    lines: { name: "Column, as table.column" },
    asInput: ({ name, content }) => ({ accepted_values: { name, values: content } }),
  },
  ddl: { label: "DDL", content: "A CREATE statement", asInput: ({ content }) => ({ ddl: content }) },
};

/** With no item, adds one. */
export function editItem(sources, item = null) {
  const fields = h("div.stack");
  const kinds = Object.entries(KINDS).map(([kind, { label }]) => [kind, label]);
  const kind = select("Kind", kinds, { value: item?.kind ?? "sql", disabled: Boolean(item) });
  const showFields = () => fill(fields, fieldsOf(kind.value, item, sources));
  kind.onchange = showFields;
  showFields();

  function onSubmit(typed) {
    const given = Object.fromEntries(Object.entries(typed).filter(([, text]) => text.trim()));
    for (const name of ["name", "content"]) given[name] = typed[name]?.trim(); // Even if blank, for the server to say so.
    if (kind.value === "documentation") given.always = "always" in typed;
    return askingToReplace(async (replace) => {
      if (item) return patch(path`/rag/items/${item.id}`, { ...changesTo(item, typed, given), replace });
      await post("/rag/train", { datasource: given.datasource, ...KINDS[kind.value].asInput(given), replace });
      return toast(replace ? "Added. What it replaces is under Retired." : "Added.");
    });
  }

  const title = item ? "Edit item" : "Add an item";
  return dialog({ title, content: [field("Kind", kind), fields], submit: "Save", onSubmit });
}

/** A field that was emptied is sent as null, which removes it. */
function changesTo(item, typed, given) {
  const { lines = {}, details = [] } = KINDS[item.kind];
  const sent = (names) => Object.fromEntries(names.map((name) => [name, given[name] ?? null]));
  const own = Object.keys(lines).filter((name) => name in typed && !details.includes(name));
  const { content, datasource, always } = given;
  return { ...sent(own), content, datasource, always, details: { ...sent(details), ...keptConditions(item, typed) } };
}

/** A box for each condition of a rule, so that one which its words no longer mean can be dropped. */
export function conditionBoxes(item) {
  const box = (clause, index) => checkbox(`Hold queries to: ${clause}`, { name: `condition${index}`, checked: true });
  return item?.details.conditions?.map(box);
}

export function keptConditions({ details: { conditions } }, typed) {
  if (!conditions) return {};
  const kept = conditions.filter((_, index) => `condition${index}` in typed);
  return { conditions: kept.length ? kept : null };
}

function fieldsOf(kind, item, sources) {
  const { lines = {}, content, isProse } = KINDS[kind];
  const forAll = ["documentation", "ddl"].includes(kind) && !item?.datasource ? [["", "Every datasource"]] : [];
  const choices = [...forAll, ...sources.map((name) => [name, name])];
  const line = ([name, label]) => {
    const isName = name === "name"; // Other items refer to it, so it stays.
    const value = item?.[name] ?? item?.details[name] ?? "";
    return field(label, h("input", { name, value, required: isName, disabled: isName && !!item }));
  };
  const props = { name: "content", required: true, rows: 5 };
  const text = item?.content ?? "";
  return [
    sources.length > 1 &&
      field("Datasource", select("Datasource", choices, { name: "datasource", value: item?.datasource })),
    Object.entries(lines).map(line),
    field(content, isProse ? h("textarea", { ...props, value: text }) : sqlBox(content, text, props)),
    kind === "documentation" && checkbox("Put it in every prompt", { name: "always", checked: item?.always }),
    conditionBoxes(item),
  ];
}
