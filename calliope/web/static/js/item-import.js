// Trains on a file or a folder, and tells what that took, left and removed.

import { get, upload } from "./api.js";
import { dialog } from "./dialog.js";
import { count, fill, h } from "./dom.js";
import { checkbox, field, select, toast } from "./widgets.js";
import { zip } from "./zip.js";

const COPY_NUMBER = / \(\d+\)$/;
// As core/training_paths.py has them. The server decides; these only keep secrets and bulk from being sent.
const PASSED_OVER = /\/(\.|(dbt_packages|node_modules|site-packages|target\/(compiled|run))\/|profiles\.yml$)/;
const READABLE = /\.(sql|ddl|md|markdown|txt|ya?ml|jsonl?|ndjson|[ct]sv|xls[xm]?|ods)$/i;

export async function importItems(datasources) {
  const { sources } = await get("/rag/sources");
  const [file, folder] = [h("input", { type: "file", required: true }), h("input", { type: "file" })];
  const whichFile = h("div");
  folder.webkitdirectory = true;
  file.onchange = () => {
    [folder.value, file.required] = ["", true];
    fill(whichFile, file.files.length > 0 && askWhichFile(file.files[0].name, sources));
  };
  folder.onchange = () => {
    [file.value, file.required] = ["", folder.files.length === 0];
    fill(whichFile);
  };
  const choices = [["", "As the file says"], ...datasources.map((name) => [name, name])];
  return dialog({
    title: "Import",
    content: [
      field("File", file, "A data dictionary, SQL, Markdown, dbt's manifest.json, an export, or a zip."),
      field("Or a folder", folder, "A dbt project, saved queries, or all that you have."),
      whichFile,
      datasources.length > 1 && field("Datasource", select("Datasource", choices, { name: "datasource" })),
      checkbox("Leave out what the database refuses, and keep the rest", { name: "skip_invalid", value: "true" }),
    ],
    submit: "Import",
    onSubmit: async (fields) => tell(await upload("/rag/import", file.files[0] ?? (await pack(folder.files)), fields)),
  });
}

/** A file of a kind that is not read goes in empty, so that the server can list it as left. */
async function pack(files) {
  const members = [...files]
    .filter((file) => !PASSED_OVER.test(file.webkitRelativePath.replace(/^(target)\//, "/$1/")))
    .map((file) => [file.webkitRelativePath, READABLE.test(file.name) ? file : new Blob()]);
  return new File([await zip(members)], "folder.zip");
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

function tell({ ids, taken, removed, notes }) {
  const done = `Imported ${count(new Set(ids).size, "item")}`;
  const kinds = (counts) => Object.entries(counts).map(([kind, number]) => `${number} ${kind.replace("_", " ")}`);
  const isPlain = taken.length === 1 && kinds(taken[0].counts).length === 1; // The title then says it all.
  const lines = [
    ...(isPlain ? [] : taken.map(({ source, counts }) => `${source}: ${kinds(counts).join(", ")}`)),
    ...notes.map(({ message }) => message),
    ...removed.map((item) => `Retired: ${[item.question ?? item.name, item.content].filter(Boolean).join(" ")}`),
  ].map((line) => h("li", null, line));
  if (lines.length) dialog({ title: done, content: h("ul.notes", null, lines) });
  else toast(`${done}.`);
}
