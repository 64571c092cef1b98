// One datasource's drafts of descriptions: asking for them, and confirming, editing or rejecting them.

import { get, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { button, field } from "./widgets.js";

export class Drafts {
  #route;
  #byTable;
  #watchers = new Map();

  static async load(source) {
    const route = path`/sql/datasources/${source}/drafts`;
    return new Drafts(route, (await get(route)).drafts);
  }

  constructor(route, drafts) {
    this.#route = route;
    this.#byTable = Map.groupBy(drafts, ({ table }) => table);
  }

  of(table) {
    return this.#byTable.get(table.name) ?? [];
  }

  watch(table, draw) {
    this.#watchers.set(table.name, draw);
  }

  isLacking(table) {
    const undescribed = [table, ...table.columns].filter(({ comment }) => !comment);
    return table.kind !== "definition" && undescribed.length > this.of(table).length;
  }

  async write(table) {
    this.#keep(table, await post(this.#route, { table: table.name }));
  }

  /** The buttons for a whole table. */
  actions(table) {
    const all = this.of(table);
    return [
      all.length > 1 && button("Confirm all", () => this.#confirm(table, all), { symbol: "check" }),
      all.length > 1 && button("Reject all", () => this.#review(table, { reject: all.map(({ id }) => id) })),
      this.isLacking(table) && button("Draft descriptions", () => this.write(table)),
    ];
  }

  /** The drafts of a column, or with none, of the table. */
  view(table, column) {
    const small = (label, symbol, action) => button(label, action, { kind: "quiet", symbol, bare: true });
    const one = (draft) =>
      h(
        "div.draft",
        null,
        h("span", null, h("span.tag.pending", null, "draft"), " ", draft.description),
        small("Confirm", "check", () => this.#confirm(table, [draft])),
        small("Edit", "edit", () => this.#edit(table, draft)),
        small("Reject", "close", () => this.#review(table, { reject: [draft.id] })),
      );
    return this.of(table)
      .filter((draft) => draft.column === (column?.name ?? null))
      .map(one);
  }

  #edit(table, draft) {
    const box = h("textarea", { name: "description", value: draft.description, rows: 3, required: true });
    return dialog({
      title: [draft.table, draft.column].filter(Boolean).join("."),
      content: field("Description", box),
      submit: "Confirm",
      onSubmit: ({ description }) =>
        this.#review(table, { edit: { [draft.id]: description } }, [{ ...draft, description }]),
    });
  }

  #confirm(table, drafts) {
    return this.#review(table, { confirm: drafts.map(({ id }) => id) }, drafts);
  }

  async #review(table, verdicts, confirmed = []) {
    const reply = await post(`${this.#route}/review`, verdicts);
    for (const { column, description } of confirmed) {
      (table.columns.find(({ name }) => name === column) ?? table).comment = description;
    }
    this.#keep(table, reply);
  }

  #keep(table, { drafts }) {
    this.#byTable.set(
      table.name,
      drafts.filter((draft) => draft.table === table.name),
    );
    this.#watchers.get(table.name)?.();
  }
}
