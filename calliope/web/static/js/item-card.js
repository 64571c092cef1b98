// One training item, as every screen shows it.

import { h } from "./dom.js";
import { KINDS } from "./item-form.js";
import { code, notice } from "./widgets.js";

export function itemCard(item, actions) {
  const kind = KINDS[item.kind];
  const tags = [
    h("span.tag.kind", null, kind?.label ?? item.kind),
    h("span.tag", null, item.datasource ?? "every datasource"),
    item.always && h("span.tag", null, "in every prompt"),
    item.status !== "active" && h("span.tag.pending", null, item.superseded_by ? "superseded" : item.status),
    item.disputed && h("span.tag.pending", null, item.status === "retired" ? "by an admin" : "marked wrong"),
  ];
  return h(
    "article.card.stack.item",
    null,
    h("header", null, h("div.actions", null, tags), actions),
    (item.question ?? item.name) && h("h3", null, item.question ?? item.name),
    [item.hint, item.description].map((text) => text && h("p.muted", null, text)),
    kind?.isProse ? h("p", null, item.content) : code(item.content),
    Object.entries(item.details).map(([name, value]) => h("small", null, `${name}: ${[value].flat().join("; ")}`)),
    item.origin && h("small", null, originOf(item.origin)),
    item.superseded_by && notice("warning", `In use in its place: ${item.superseded_by.content}`),
    item.problem && notice("warning", `Not used: ${item.problem}`),
  );
}

function originOf({ user, created_at, files }) {
  const added = `Added by ${user} on ${new Date(created_at).toLocaleDateString()}`;
  return files.length ? `${added}, from ${files.join(", ")}` : added;
}
