// Trains on a file, and tells what that removed.

import { get, upload } from "./api.js";
import { dialog } from "./dialog.js";
import { count, fill, h } from "./dom.js";
import { checkbox, field, select, toast } from "./widgets.js";

const COPY_NUMBER = / \(\d+\)$/;

export async function importItems(datasources) {
  const { sources } = await get("/rag/sources");
  const [input, whichFile] = [h("input", { type: "file", name: "file", required: true }), h("div")];
  input.onchange = () => fill(whichFile, input.files.length > 0 && askWhichFile(input.files[0].name, sources));
  const choices = [["", "As the file says"], ...datasources.map((name) => [name, name])];
  return dialog({
    title: "Import",
    content: [
      field("File", input, "An export, Vanna's training data, or a .sql, .md, .txt, .json, .csv or .xlsx file."),
      whichFile,
      datasources.length > 1 && field("Datasource", select("Datasource", choices, { name: "datasource" })),
      checkbox("Leave out what the database refuses, and keep the rest", { name: "skip_invalid", value: "true" }),
    ],
    submit: "Import",
    onSubmit: async ({ file, ...fields }) => tell(await upload("/rag/import", file, fields)),
  });
}

/** A browser does not say which folder a file is from, so only the user can tell it from its namesakes. */
function askWhichFile(name, sources) {
  const namesakes = sources.filter((source) => source.split("/").at(-1).replace(COPY_NUMBER, "") === name);
  if (!namesakes.length) return null;
  let number = 2;
  while (sources.includes(`${name} (${number})`)) number += 1;
  const choices = [
    ...(namesakes.length > 1 ? [["", "Choose one"]] : []),
    ...namesakes.map((source) => [source, source]),
    [`${name} (${number})`, "Nothing: it only shares the name"],
  ];
  const help = "What the earlier version held, and this one does not, is retired.";
  return field("Replaces", select("Replaces", choices, { name: "source", required: true }), help);
}

function tell({ ids, removed, notes }) {
  const done = `Imported ${count(new Set(ids).size, "item")}`;
  const lines = [
    ...notes.map(({ message }) => message),
    ...removed.map((item) => `Retired: ${[item.question ?? item.name, item.content].filter(Boolean).join(" ")}`),
  ].map((line) => h("li", null, line));
  if (lines.length) dialog({ title: done, content: h("ul.notes", null, lines) });
  else toast(`${done}.`);
}
