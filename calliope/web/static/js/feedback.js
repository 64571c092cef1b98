// "This is right" and "Correct it" train the SQL agent on the question. "This is wrong" sets its trained answer aside.
// A correction, of a Python answer too, also proposes a rule.

import { patch, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h, icon } from "./dom.js";
import { proposedRule } from "./rule.js";
import { sqlBox } from "./sql.js";
import { button, field, toast } from "./widgets.js";

export function feedback(chat, run) {
  const place = h("div.actions.feedback");
  const proposal = h("div");
  const isSql = run.agent === "sql";
  let status;
  let ids;
  const send = async (body) => {
    const reply = await post(path`/runs/${run.run_id}/feedback`, body);
    ({ status, ids } = reply);
    fill(proposal, reply.proposed_rule && proposedRule(reply.proposed_rule));
  };
  const tell = (words, ...actions) => {
    const link = h("a", { href: "#/knowledge/items" }, "See Knowledge");
    fill(place, h("span.actions.learnt", { role: "status" }, icon("check"), words, link), actions);
  };
  const learnt = () =>
    tell(status === "pending" ? "Proposed. It waits for an admin." : "Learnt. This question now runs that SQL.");

  async function confirm() {
    await send({ correct: true });
    learnt();
  }

  async function dispute() {
    await send({ correct: false });
    if (ids.length) tell("Set aside for review.", button("Undo", restore, { kind: "quiet" }));
    else toast("Nothing was set aside. To teach the right SQL, use Correct it.");
  }

  async function restore() {
    await patch(path`/rag/items/${ids[0]}`, { status: "active" });
    offer();
  }

  async function correct() {
    const written = (isSql ? run.sql : run.code) ?? "";
    const edited = isSql && place.closest(".turn").querySelector("textarea")?.value;
    const label = isSql ? "The right SQL" : "The right Python";
    const box = sqlBox(label, edited || written);
    const words = h("textarea", { rows: 2, placeholder: "Leave out test accounts" });
    const help = isSql ? "If you change it, it is checked, learnt for this question, and run." : "It is not run.";
    let right;
    function onSubmit() {
      const comment = words.value.trim() || undefined;
      right = comment && box.value.trim() === written.trim() ? undefined : box.value.trim() || undefined;
      if (!comment && !right) throw new Error("Say what was wrong, or correct it.");
      return send({ correct: false, comment, [isSql ? "sql" : "code"]: right });
    }
    const content = [field("What was wrong (optional)", words), field(label, box, help)];
    if (!(await dialog({ title: "Correct it", content, submit: "Save", onSubmit }))) return;
    if (isSql && right) {
      learnt();
      if (run.datasource) await chat.runSql(right, run.datasource);
    } else if (!proposal.childElementCount) toast("That holds no new rule.");
  }

  function offer() {
    return fill(
      place,
      isSql && run.outcome === "answered" && button("This is right", confirm, { kind: "quiet", symbol: "check" }),
      isSql && run.used_items.length > 0 && button("This is wrong", dispute, { kind: "quiet", symbol: "close" }),
      button("Correct it", correct, { kind: "quiet", symbol: "edit" }),
    );
  }

  return h("div", null, offer(), proposal);
}
