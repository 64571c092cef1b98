// The test questions, which judge the agent and never teach it.

import { download, every, path, remove } from "./api.js";
import { confirmDeletion } from "./dialog.js";
import { count, h } from "./dom.js";
import { button, code, empty, load, notice } from "./widgets.js";

export function testsTab() {
  const list = h("div.stack");

  function card({ id, datasource, question, hint, sql, problem }) {
    const destroy = async () =>
      (await confirmDeletion("Delete this test question?", question, () => remove(path`/rag/questions/${id}`))) &&
      refresh();
    return h(
      "article.card.stack.item",
      null,
      h(
        "header",
        null,
        h("div.actions", null, h("span.tag", null, datasource)),
        button("Delete", destroy, { kind: "quiet", symbol: "trash", bare: true }),
      ),
      h("h3", null, question),
      hint && h("p.muted", null, hint),
      sql ? code(sql) : h("p", null, "The right reply is to decline."),
      problem && notice("warning", problem),
    );
  }

  const refresh = () =>
    load(list, async () => {
      const all = await every("/rag/questions", "questions");
      const tests = all.filter(({ origin }) => origin === "test");
      const save = button("Export", () => download("/rag/questions/export", "questions.jsonl"), { symbol: "download" });
      const about = `The export also holds ${count(all.length - tests.length, "confirmed answer")}.`;
      return [
        all.length > 0 && h("div.actions", null, save, h("small", null, about)),
        tests.length ? tests.map(card) : empty("No test questions yet", "Make one under Review."),
      ];
    });

  refresh();
  return list;
}
