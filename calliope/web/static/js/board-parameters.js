// A board's parameters: the author defines them, and each viewer gives them values.

import { every, get, path } from "./api.js";
import { nameInput } from "./boards.js";
import { dialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { button, field, notice, select } from "./widgets.js";

const PERIODS = [
  "today",
  "last 7 days",
  "last 30 days",
  "this month",
  "last month",
  "last quarter",
  "this year",
  "last year",
];
const TYPES = Object.entries({ value: "A value, such as a region", period: "A period" });

const written = (value) => [value ?? []].flat().join("; ");
const parts = (text) =>
  text
    .split(";")
    .map((part) => part.trim())
    .filter(Boolean);

/** What was not retyped stays as it was, so a number keeps its type. */
function typedIn(input, before) {
  if (input.value === written(before)) return before;
  // A value that is offered may itself hold a semicolon.
  if ([...(input.list?.options ?? [])].some(({ value }) => value === input.value)) return input.value;
  const values = parts(input.value);
  return values.length > 1 ? values : (values[0] ?? null);
}

/** `find` is called when the input gets the focus. Suggestions are only a help, so its failure is not shown. */
function suggesting(input, find) {
  const list = h("datalist", { id: `list-${Math.random()}` });
  input.setAttribute("list", list.id);
  input.onfocus = async () =>
    fill(
      list,
      (await find().catch(() => [])).map((value) => h("option", { value })),
    );
  return [input, list];
}

async function columnsOf(datasource) {
  const name = datasource || (await every("/sql/datasources", "datasources"))[0].name;
  const { tables } = await get(path`/sql/datasources/${name}/schema`);
  return tables.flatMap((table) =>
    table.columns.map((column) => [`${table.name}.${column.name}`, table.profile?.columns[column.name]?.values ?? []]),
  );
}

async function knownValues({ type, columns, datasource }) {
  if (type === "period") return PERIODS;
  return [
    ...new Set((await columnsOf(datasource)).flatMap(([name, values]) => (columns.includes(name) ? values : []))),
  ];
}

export function valuesForm(board) {
  const { parameters, values } = board.record;
  const problem = h("div.problem");
  const inputs = parameters.map(({ name, type }) =>
    h("input", { value: written(values[name]), placeholder: type === "period" ? "All time" : "All, or one; another" }),
  );
  const set = (given) =>
    board.setValues(given).then(
      () => fill(problem),
      (error) => fill(problem, notice("error", error.message)),
    );
  const apply = button("Apply", () => {
    const typed = parameters.map((each, index) => [each, typedIn(inputs[index], values[each.name])]);
    // One that is left out follows its default, also when the author changes that.
    const own = typed.filter(([each, value]) => written(value) !== written(each.default));
    return set(Object.fromEntries(own.map(([{ name }, value]) => [name, value])));
  });
  const isChanged = parameters.some((each) => written(values[each.name]) !== written(each.default));
  const fields = parameters.map((each, index) =>
    field(
      each.name,
      suggesting(inputs[index], () => knownValues(each)),
    ),
  );
  const onsubmit = (event) => event.preventDefault();
  return h(
    "form.actions.values",
    { onsubmit, "aria-label": "Parameters" },
    fields,
    Object.assign(apply, { type: "submit" }),
    isChanged && button("Reset", () => set({}), { kind: "quiet" }),
    problem,
  );
}

export async function editParameters(board) {
  const sources = (await every("/sql/datasources", "datasources")).map(({ name }) => name);
  const [list, readers] = [h("div.stack"), new WeakMap()];

  function add(given = { type: "value", columns: [], default: null }) {
    const [name, type] = [nameInput("", given.name), select("Kind", TYPES, { value: given.type })];
    const source = select(
      "Datasource",
      sources.map((each) => [each, each]),
      { value: given.datasource ?? sources[0] },
    );
    const columns = h("input", { value: written(given.columns), required: true, placeholder: "table.column" });
    const usual = h("input", { value: written(given.default), placeholder: "All" });
    const read = () => ({
      name: name.value.trim(),
      type: type.value,
      datasource: source.value,
      columns: parts(columns.value),
      default: typedIn(usual, given.default),
    });
    const names = async () => (await columnsOf(source.value)).map(([each]) => each);
    const row = h(
      "div.card.parameter",
      { role: "group", "aria-label": "Parameter" },
      field("Name", name),
      field("Kind", type),
      sources.length > 1 && field("Datasource", source),
      field("Columns", suggesting(columns, names)),
      field(
        "Default",
        suggesting(usual, () => knownValues(read())),
      ),
      button("Remove", () => row.remove(), { kind: "quiet", symbol: "trash" }),
    );
    readers.set(row, read);
    list.append(row);
    name.focus();
  }

  for (const parameter of board.record.parameters) add(parameter);
  return dialog({
    title: "Parameters",
    content: [
      h("p", null, "A parameter narrows the cards by a column. Put a semicolon between several columns or values."),
      list,
      h(
        "div",
        null,
        button("Add a parameter", () => add(), { symbol: "plus" }),
      ),
    ],
    submit: "Save",
    onSubmit: () => board.change({ parameters: [...list.children].map((row) => readers.get(row)()) }),
  });
}
