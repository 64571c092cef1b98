// "This is right" and "Correct it" train the SQL agent on the question. "This is wrong" sends it for review.
// A correction, of a Python answer too, also proposes a rule. The run keeps what was said, and the server tells its effect.

import { get, path, post, remove } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h, icon } from "./dom.js";
import { proposedRule } from "./rule.js";
import { sqlBox } from "./sql.js";
import { button, code, field, folded, load, toast } from "./widgets.js";

const MARKS = { right: "Marked as right.", wrong: "Marked as wrong.", corrected: "Corrected." };
const SHARED = "Admins can see this question, its SQL or Python, and your feedback. The rest stays yours.";

/** `onVerdict` is told each verdict, and is called with none when there is none. */
export function feedback(chat, run, onVerdict) {
  const place = h("div.stack");
  const route = path`/runs/${run.run_id}/feedback`;
  const isSql = run.agent === "sql";
  const quiet = (label, action, symbol) => button(label, action, { kind: "quiet", symbol });
  const shown = (label, content) => h("div.stack.field", null, h("span", null, label), content);
  const question = () => isSql && run.question && shown("The question", h("p.trained-question", null, run.question));

  async function confirm() {
    if (await hasFeedback()) return refresh();
    const content = [question(), shown("Its SQL", code(run.sql)), h("small", null, SHARED)];
    const onSubmit = () => judge(true);
    if (await dialog({ title: "Learn this answer?", content, submit: "Learn it", onSubmit })) await refresh();
  }

  /** A verdict must not take the place of a correction that another tab has made meanwhile. */
  async function judge(correct) {
    if (await hasFeedback()) toast("This answer was already marked, perhaps in another tab.");
    else await post(route, { correct });
  }

  async function dispute() {
    await judge(false);
    await refresh();
  }

  async function undo() {
    const { notes } = await remove(route);
    for (const { message } of notes) toast(message);
    await refresh();
  }

  async function correct() {
    const written = (isSql ? run.sql : run.code) ?? "";
    const label = isSql ? "The right SQL" : "The right Python";
    const box = sqlBox(label, (isSql && chat.edits.get(run.run_id)) || written);
    const words = h("textarea", { rows: 2, placeholder: "Leave out test accounts" });
    const help = isSql
      ? "If it differs from the answer's, it is checked, learnt for this question, and run."
      : "It is not run.";
    let right;
    let learnt;
    async function onSubmit() {
      const comment = words.value.trim() || undefined;
      right = box.value.trim() === written.trim() ? undefined : box.value.trim() || undefined;
      if (!comment && !right) throw new Error("Say what was wrong, or correct it.");
      learnt = await post(route, { correct: false, comment, [isSql ? "sql" : "code"]: right });
    }
    const content = [question(), field(label, box, help), field("What was wrong (optional)", words, SHARED)];
    if (!(await dialog({ title: "Correct it", content, submit: "Save", onSubmit }))) return;
    await refresh();
    if (isSql && right) {
      if (run.datasource) await chat.runSql(right, run.datasource, undefined, run.run_id);
    } else if (!learnt.proposed_rule) toast("That holds no new rule.");
  }

  function offer() {
    onVerdict();
    return h(
      "div.actions.feedback",
      null,
      isSql && run.outcome === "answered" && quiet("This is right", confirm, "check"),
      isSql && run.question && button("This is wrong", dispute, { kind: "quiet", symbol: "close", title: SHARED }),
      quiet("Correct it", correct, "edit"),
    );
  }

  async function mark() {
    const { verdict, effect, sql, proposed_rule, in_review: inReview } = await get(route);
    onVerdict(verdict);
    const [tab, label] = inReview ? ["review", "See what was sent"] : ["items", "See Knowledge"];
    const link = h("a", { href: `#/knowledge/${tab}` }, label);
    const words = h("p", null, h("strong", null, MARKS[verdict]), ` ${effect} `, link);
    return [
      h("div.learnt", { role: "status" }, icon("check"), words),
      verdict === "corrected" && sql && folded("The right SQL", code(sql)),
      h("div.actions.feedback", null, quiet("Undo", undo), quiet("Correct it", correct, "edit")),
      proposed_rule && proposedRule(proposed_rule),
    ];
  }

  const hasFeedback = async () => (await get(path`/runs/${run.run_id}`)).feedback !== null;
  const refresh = () => load(place, async () => ((await hasFeedback()) ? mark() : offer()));
  if (run.feedback) load(place, mark);
  else fill(place, offer());
  return place;
}
