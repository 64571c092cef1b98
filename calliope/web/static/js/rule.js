// The rule that a correction proposed, with the steps to confirm, reword or reject it.

import { get, patch, path, remove } from "./api.js";
import { dialog } from "./dialog.js";
import { h } from "./dom.js";
import { conditionBoxes, keptConditions } from "./item-form.js";
import { button, field, load } from "./widgets.js";

const STATES = { active: "This rule is in use", retired: "This rule was retired" };

export function proposedRule({ id, needs_review: needsReview }) {
  const place = h("div.card.stack.item.rule");
  const route = path`/rag/items/${id}`;
  const thenRefresh = (action) => async () => (await action()) && refresh();

  function reword(item) {
    const box = h("textarea", { name: "content", required: true, rows: 3, value: item.content });
    const onSubmit = (typed) =>
      patch(route, {
        content: typed.content,
        ...(!needsReview && { status: "active", details: keptConditions(item, typed) }),
      });
    const content = [field("The rule", box), !needsReview && conditionBoxes(item)];
    return dialog({ title: "Reword the rule", content, submit: needsReview ? "Save" : "Confirm", onSubmit });
  }

  function steps(item) {
    const confirm = thenRefresh(() => patch(route, { status: "active", content: item.content }));
    const change = thenRefresh(() => reword(item));
    const reject = thenRefresh(() => remove(route));
    return h(
      "div.actions",
      null,
      needsReview
        ? h("small", null, "Sent for review. It waits for an admin.")
        : button("Confirm", confirm, { symbol: "check" }),
      button("Reword", change, { kind: "quiet", symbol: "edit" }),
      button("Reject", reject, { kind: "quiet", symbol: "close" }),
    );
  }

  // The run tells what was proposed. What became of it is the item's to tell.
  const refresh = () =>
    load(place, async () => {
      const item = await get(route).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      if (!item) return h("small", { role: "status" }, "The proposed rule was rejected.");
      return [
        h("h3", null, STATES[item.status] ?? "Make this a rule?"),
        h("p", null, item.content),
        item.details.conditions?.map((clause) => h("small", null, `Queries are then held to: ${clause}`)),
        item.status === "pending" && steps(item),
      ];
    });

  refresh();
  return place;
}
