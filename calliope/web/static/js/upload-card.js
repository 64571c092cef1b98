// An upload's card: its tables, what the reader inferred, and a way to read it otherwise.

import { download, filePath, get, path, post } from "./api.js";
import { count, fill, h } from "./dom.js";
import { inPlainWords, OptionsDraft, refusalOf } from "./read-options.js";
import { tableView } from "./table.js";
import { button, folded, load, notice, toast } from "./widgets.js";

// The notes that ask for a decision, since until then a result may be wrong.
const PRESSING = /^(ambiguous_|total_kept|labels_once|debit_credit|second_header|hidden_rows)/;
const ENDED = { deleted: "Deleted", replaced: "Replaced" };

/** Draws the server's record of an upload into `card`. `onReread` gets the record that follows it. */
export function drawUpload(card, sessionId, upload, onReread) {
  const name = h("h3", null, upload.path);
  card.classList.toggle("ended", upload.state !== "present");
  if (upload.state !== "present") {
    return fill(card, h("div.actions", null, name, h("span.tag", null, ENDED[upload.state])));
  }
  const route = filePath(sessionId, upload.path);
  const preview = h("div.stack.preview", { role: "group", "aria-label": "Preview" });
  const draft = new OptionsDraft(upload.options, showPreview);

  function showPreview() {
    const { options } = draft;
    load(fill(preview), async () => {
      const cancel = button("Cancel", giveUp);
      try {
        const seen = await post(`${route}/preview`, { options });
        const accept = button("Read it this way", () => reread(options), { kind: "primary" });
        return [previewOf(seen, upload), h("div.actions.end", null, cancel, accept)];
      } catch (error) {
        return notice("error", h("p", null, refusalOf(error)), cancel);
      }
    }).then(() => preview.scrollIntoView({ block: "nearest" }));
  }

  function giveUp() {
    draft.reset(upload.options);
    load(preview, () => null);
    card.focus({ preventScroll: true });
  }

  async function reread(options) {
    onReread(await post(`${route}/reread`, { options }));
    card.focus();
    toast(`${upload.path} was read again.`);
  }

  const save = () => download(route, upload.path.split("/").pop(), { original: true });
  const told = ({ message, doubt }) => [h("p", null, inPlainWords(message)), doubt && draft.forDoubt(doubt)];
  const { pressing = [], notes = [] } = Object.groupBy(upload.notes, ({ code }) =>
    PRESSING.test(code) ? "pressing" : "notes",
  );
  const options = folded("Read it another way", null, { open: Boolean(upload.refusal) });
  options.addEventListener("toggle", () => options.append(draft.all()), { once: true });
  return fill(
    card,
    h(
      "div.actions",
      null,
      name,
      button(`Download ${upload.path}`, save, { kind: "quiet", symbol: "download", bare: true }),
    ),
    upload.refusal && notice("error", inPlainWords(upload.refusal.message)),
    upload.tables.map(storedTable),
    draft.summary() && h("small", null, draft.summary()),
    pressing.map((note) => notice("warning", h("div", null, told(note)))),
    notes.length &&
      h(
        "ul.notes",
        null,
        notes.map((note) => h("li", null, told(note))),
      ),
    options,
    preview,
  );
}

function storedTable(table) {
  const rows = h("div", null, tableView(table));
  const element = folded(sizeOf(table), rows);
  const showMore = () => load(rows, async () => tableView(await get(path`/tables/${table.id}`)));
  if (table.truncated) element.addEventListener("toggle", showMore, { once: true });
  return element;
}

function previewOf(seen, stored) {
  const earlier = new Map(stored.tables.map((table) => [table.variable, table.row_count]));
  const tables = seen.tables.map((table, index) => {
    const before = earlier.get(table.variable) ?? table.row_count;
    const change = before !== table.row_count && ` (it has ${count(before, "row")} now)`;
    return folded([sizeOf(table), change], tableView(table), { open: !index || Boolean(change) });
  });
  const known = new Set(stored.notes.map(({ message }) => message));
  const notes = seen.notes.filter(({ message }) => !known.has(message));
  const items = notes.map(({ message }) => h("li", null, inPlainWords(message)));
  const cautions = [
    seen.tables.length > 1 && "Options apply to every table in the file.",
    earlier.size && `This replaces ${[...earlier.keys()].join(", ")}, with any changes that code has made.`,
  ];
  return [
    h("h4", null, "Preview"),
    tables,
    items.length && h("ul.notes", null, items),
    h("small", null, cautions.filter(Boolean).join(" ")),
  ];
}

function sizeOf({ variable, row_count, columns }) {
  return [h("code", null, variable), ` · ${count(row_count, "row")}, ${count(columns.length, "column")}`];
}
