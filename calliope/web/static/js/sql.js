import { h } from "./dom.js";
import { button, folded, notice } from "./widgets.js";

export function sqlBox(label, value, props) {
  const rows = Math.min(14, 1 + value.split("\n").length);
  return h("textarea.code", { value, rows, spellcheck: false, "aria-label": label, ...props });
}

/** Running it adds a turn, so the next question can build on the result. `runId` names the answer that it edits. */
export function sqlEditor(chat, { sql, datasource, params }, { open = false, runId } = {}) {
  const [box, problem] = [sqlBox("SQL", sql, { oninput: () => chat.edits.set(runId, box.value) }), h("div")];
  const rerun = async () => {
    problem.replaceChildren();
    await chat
      .runSql(box.value, datasource, params ?? undefined, runId)
      .catch((error) => problem.replaceChildren(notice("error", error.message)));
  };
  const run = button("Run", rerun, { symbol: "run", title: "Ctrl+Enter" });
  box.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run.click();
  };
  const actions = h("div.actions", null, run, h("small", null, `Reads ${datasource}. It cannot change it.`));
  return folded("SQL", h("div.stack", null, box, problem, actions), { open });
}
