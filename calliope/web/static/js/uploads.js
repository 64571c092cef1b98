// Sends a conversation's files, and keeps a card for each upload in the server's record.

import { every, path, upload } from "./api.js";
import { dialog } from "./dialog.js";
import { count, fill, h } from "./dom.js";
import { drawUpload } from "./upload-card.js";
import { loading, notice } from "./widgets.js";

const MOST_NAMED = 8;

export class Uploads {
  #cards = new Map();
  #chat;
  #append;

  /** `append` puts a card at the end of the conversation. */
  constructor(chat, append) {
    this.#chat = chat;
    this.#append = append;
  }

  /** Each card, with the time that gives its place. */
  async history() {
    return (await this.#records()).map((record) => ({ created_at: record.created_at, element: this.#draw(record) }));
  }

  /** Brings the cards in line with the record. */
  async catchUp() {
    for (const record of await this.#records()) {
      const element = this.#draw(record);
      if (!element.parentNode) this.#append(element);
    }
  }

  async send(files) {
    const route = path`/sessions/${this.#chat.sessionId}/files`;
    const replaced = await toReplace(files, await every(route, "files"));
    if (!replaced) return;
    for (const file of files) {
      const element = fill(newCard(), loading(`Uploading ${pathOf(file)}`));
      this.#append(element);
      try {
        this.#draw(await upload(route, file, { folder: file.folder, replace: replaced.delete(pathOf(file)) }), element);
      } catch (error) {
        fill(element, h("h3", null, pathOf(file)), notice("error", error.message));
        // The server keeps a file that it could not read.
        const latest = error.status === 422 && (await this.#records()).at(-1);
        if (latest?.refusal && !this.#cards.has(keyOf(latest))) this.#draw(latest, element);
      }
    }
    await this.catchUp();
  }

  #records() {
    return every(path`/sessions/${this.#chat.sessionId}/uploads`, "uploads");
  }

  /** A card whose record has not changed is left alone, with what is open in it. */
  #draw(record, place) {
    const known = this.#cards.get(keyOf(record));
    const element = known?.element ?? place ?? newCard();
    if (place !== element) place?.remove();
    const version = JSON.stringify([record.state, record.options, record.refusal, record.tables.map(({ id }) => id)]);
    if (known?.version !== version) drawUpload(element, this.#chat.sessionId, record, (next) => this.#draw(next));
    this.#cards.set(keyOf(record), { element, version });
    return element;
  }
}

const newCard = () => h("section.card.stack.upload", { tabIndex: -1 });
const keyOf = (record) => `${record.created_at} ${record.path}`;
const pathOf = (file) => (file.folder ? `${file.folder}/${file.name}` : file.name);

/** Asks about names that are taken. Gives the paths to replace, or null if the user has cancelled. */
async function toReplace(files, present) {
  const taken = new Set(present.filter((file) => !file.refusal).map((file) => file.path));
  const clashes = [...taken.intersection(new Set(files.map(pathOf)))];
  let chosen = clashes.length ? null : new Set();
  if (chosen) return chosen;
  const more = clashes.length > MOST_NAMED ? `, and ${clashes.length - MOST_NAMED} more` : "";
  await dialog({
    title: `Replace ${clashes.length > 1 ? count(clashes.length, "file") : clashes[0]}?`,
    content: [
      h("p", null, `This conversation already has ${clashes.slice(0, MOST_NAMED).join(", ")}${more}.`),
      h("p", null, "A file's tables are replaced with it, and so are any changes that code has made to them."),
    ],
    submit: "Replace",
    alternative: "Keep both",
    onSubmit: ({ alternative }) => {
      chosen = new Set(alternative ? [] : clashes);
    },
  });
  return chosen;
}
