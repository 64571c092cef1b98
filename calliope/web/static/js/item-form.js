// Adds or edits one training item.

import { patch, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { sqlBox } from "./sql.js";
import { checkbox, field, select, toast } from "./widgets.js";

// For each kind: its fields beside `content`, and how `POST /api/rag/train` takes it.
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

  async function onSubmit(typed) {
    const given = Object.fromEntries(Object.entries(typed).filter(([, text]) => text.trim()));
    if (kind.value === "documentation") given.always = "always" in typed;
    if (item) {
      const emptied = Object.keys(typed).filter((name) => !(name in given) && item[name]);
      return patch(path`/rag/items/${item.id}`, {
        ...given,
        ...Object.fromEntries(emptied.map((name) => [name, null])),
      });
    }
    const { removed } = await post("/rag/train", { datasource: given.datasource, ...KINDS[kind.value].asInput(given) });
    toast(removed.length ? "Added. What it replaces is under Retired." : "Added.");
  }

  const title = item ? "Edit item" : "Add an item";
  return dialog({ title, content: [field("Kind", kind), fields], submit: "Save", onSubmit });
}

function fieldsOf(kind, item, sources) {
  const { lines = {}, content, isProse } = KINDS[kind];
  const forAll = ["documentation", "ddl"].includes(kind) && !item?.datasource ? [["", "Every datasource"]] : [];
  const choices = [...forAll, ...sources.map((name) => [name, name])];
  const line = ([name, label]) => {
    const isName = name === "name"; // Other items refer to it, so it stays.
    return field(label, h("input", { name, value: item?.[name] ?? "", required: isName, disabled: isName && !!item }));
  };
  const props = { name: "content", required: true, rows: 5 };
  const text = item?.content ?? "";
  return [
    sources.length > 1 &&
      field("Datasource", select("Datasource", choices, { name: "datasource", value: item?.datasource })),
    Object.entries(lines).map(line),
    field(content, isProse ? h("textarea", { ...props, value: text }) : sqlBox(content, text, props)),
    kind === "documentation" && checkbox("Put it in every prompt", { name: "always", checked: item?.always }),
  ];
}
