// Dropped files, and a conversation's files.

import { blob, download, every, filePath, path, remove } from "./api.js";
import { confirmDeletion, dialog } from "./dialog.js";
import { fill, h } from "./dom.js";
import { button, empty, load, toast } from "./widgets.js";

const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

export function acceptDrops(zone, onFiles) {
  zone.ondragover = ({ dataTransfer }) => {
    zone.classList.toggle("dropping", dataTransfer.types.includes("Files"));
  };
  zone.ondragleave = () => zone.classList.remove("dropping");
  zone.ondrop = async ({ dataTransfer }) => {
    zone.classList.remove("dropping");
    const dropped = [...dataTransfer.items].filter(({ kind }) => kind === "file");
    const entries = dropped.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    try {
      if (entries.length) await onFiles((await Promise.all(entries.map(filesIn))).flat());
    } catch (error) {
      toast(error.message, "error");
    }
  };
}

/** A file of a run, as that run left it. */
export function fileView(file) {
  const route = file.url.replace(/^\/api/, "");
  const picture = h("div");
  if (["image/png", "image/jpeg"].includes(file.media_type)) {
    blob(route).then(
      (content) => fill(picture, h("img", { src: URL.createObjectURL(content), alt: file.path })),
      (error) => fill(picture, h("small", null, error.message)),
    );
  }
  return h("div.card.file", null, picture, fileRow(route, file));
}

export function showFiles(sessionId, onDeleted) {
  const list = h("div.stack");
  const deleter = (file) => async () => {
    const action = () => remove(filePath(sessionId, file.path));
    if (await confirmDeletion(`Delete ${file.path}?`, "Its tables go with it.", action))
      await Promise.all([refresh(), onDeleted()]);
  };
  const refresh = () =>
    load(list, async () => {
      const files = await every(path`/sessions/${sessionId}/files`, "files");
      const look = { kind: "quiet", symbol: "trash", bare: true };
      if (!files.length) return empty("No files", "Drop one on the conversation.");
      files.sort((a, b) => inOrder(a.path, b.path));
      return files.map((file) =>
        fileRow(filePath(sessionId, file.path), file, button(`Delete ${file.path}`, deleter(file), look)),
      );
    });
  refresh();
  return dialog({ title: "Files", content: list });
}

function fileRow(route, file, extra) {
  const save = () => download(route, file.path.split("/").pop());
  const size = file.bytes < 1e6 ? `${Math.ceil(file.bytes / 1e3)} kB` : `${(file.bytes / 1e6).toFixed(1)} MB`;
  const saver = button(`Download ${file.path}`, save, { kind: "quiet", symbol: "download", bare: true });
  return h("div.file-row", null, h("span", null, file.path), h("small", null, size), saver, extra);
}

/** A folder gives all of its files but the hidden ones, each with the path of its `folder`. */
async function filesIn(entry) {
  if (entry instanceof File) return [entry];
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    return [Object.assign(file, { folder: entry.fullPath.split("/").slice(1, -1).join("/") })];
  }
  const [reader, inside] = [entry.createReader(), []];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) break;
    inside.push(...batch.filter(({ name }) => !/^(\.|~\$)/.test(name)));
  }
  inside.sort((a, b) => inOrder(a.name, b.name));
  return (await Promise.all(inside.map(filesIn))).flat();
}
