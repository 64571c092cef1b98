// A question, and its run from the first step to the answer.

import { events, get, path, post } from "./api.js";
import { approvalCard } from "./approval.js";
import { chartView } from "./chart.js";
import { fill, h } from "./dom.js";
import { feedback } from "./feedback.js";
import { fileView } from "./files.js";
import { assumptions, otherReadings } from "./readings.js";
import { proposedRule } from "./rule.js";
import { sqlEditor } from "./sql.js";
import { liveSteps, stepList } from "./steps.js";
import { tableView } from "./table.js";
import { button, code, folded, notice } from "./widgets.js";

const RECONNECT_MS = 2000;
const idOf = (run, kind, index) => `${kind}-${index}-of-${run.run_id}`;
const isWorking = (run) => run.status === "queued" || run.status === "running";
const isCorrectable = (run) =>
  (run.agent === "sql" || (run.agent === "codeact" && run.code)) && ["completed", "failed"].includes(run.status);

export function question(text) {
  return h("div.question", null, text);
}

export function ownQuery(chat, table) {
  const caption = h("p.muted", null, "Your query");
  return h("article.stack.turn", null, caption, tableView(table, { chartable: true }), sqlEditor(chat, table, true));
}

/** A later message sends it `superseded`, which ends the offer to approve or retry. */
export function runTurn(chat, first, isLatest = true) {
  const element = h("article.stack.turn");
  const steps = liveSteps(first.steps);
  let [current, lastEvent] = [first, 0];

  function show(run) {
    current = run;
    chat.setWorking(run.run_id, isWorking(run));
    if (isWorking(run)) {
      fill(element, steps.element);
      follow().catch((error) => {
        chat.setWorking(run.run_id, false);
        fill(element, notice("error", error.message));
      });
    } else fill(element, outcome(chat, run, isLatest, resume));
  }

  async function resume(action, body) {
    show(await post(path`/runs/${first.run_id}/${action}`, { ...body, background: true }));
  }

  async function follow() {
    while (!chat.signal.aborted) {
      try {
        for await (const event of events(first.run_id, lastEvent, chat.signal)) {
          lastEvent = event.id;
          if (event.type === "done") return show(event.data);
          steps.add(event);
        }
        return show(await get(path`/runs/${first.run_id}`));
      } catch (error) {
        if (error.status >= 400 && error.status < 429) throw error;
        // A server that restarts takes its runs up again.
        steps.say("Reconnecting to the server");
        await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
      }
    }
  }

  element.addEventListener("superseded", () => {
    isLatest = false;
    if (current.status === "needs_approval") show({ ...current, status: "cancelled", approvals: [] });
    else element.querySelector(".retry")?.remove();
  });
  show(first);
  return element;
}

function outcome(chat, run, isLatest, resume) {
  const query = run.tables.findLast((table) => table.sql) ?? run;
  return [
    headline(run, isLatest && (() => resume("retry"))),
    assumptions(run),
    run.warnings.map(({ message }) => notice("warning", message)),
    run.plan.length > 0 && h("ol.plan", null, run.plan.map(planStep)),
    run.charts.map(({ figure }, index) => Object.assign(chartView(figure), { id: idOf(run, "chart", index) })),
    tables(chat, run),
    run.status === "completed" && otherReadings(chat, run),
    run.files.map((file, index) => Object.assign(fileView(file), { id: idOf(run, "file", index) })),
    run.approvals.map((asked) => approvalCard(asked, resume)),
    h(
      "div.workings",
      null,
      run.sql && sqlEditor(chat, query),
      run.code && folded("Python", code(run.code)),
      run.stdout && run.stdout !== run.answer && folded("Output", code(run.stdout)),
      stepList(run),
    ),
    run.proposed_rule && proposedRule(run.proposed_rule),
    isCorrectable(run) && feedback(chat, run),
    run.followups.length > 0 &&
      h(
        "div.actions.followups",
        null,
        run.followups.map((text) => button(text, () => chat.ask(text), { kind: "chip" })),
      ),
  ];
}

/** If the answer links to some, those come with their queries, and the rest are folded away. */
function tables(chat, run) {
  const [cited, others] = [[], []];
  run.tables.forEach((table, index) => {
    const [id, view] = [idOf(run, "table", index), tableView(table, { chartable: !run.charts.length })];
    if (!run.answer_html?.includes(`href="#${id}"`)) others.push(view);
    else cited.push(h("div.stack", { id }, view, table.sql && sqlEditor(chat, table)));
  });
  return [cited, cited.length && others.length ? folded("Other tables", h("div.stack", null, others)) : others];
}

/** The address's own fragment names the screen, so a link in an answer must not change it. */
function followLink(event) {
  const link = event.target.closest("a");
  if (!link) return;
  event.preventDefault();
  document.getElementById(link.hash.slice(1))?.scrollIntoView({ block: "center" });
}

function headline(run, retry) {
  if (run.status === "cancelled") return notice("info", "Stopped.");
  if (run.error) {
    const again = retry && h("span.retry", null, button("Retry", retry));
    return notice("error", h("p", null, run.error.message), again);
  }
  if (!run.answer) return null;
  // The server makes answer_html, with no tag, image or outside link of the model's. No other markup is let in.
  if (run.answer === run.stdout) return code(run.stdout);
  return h("div.stack.answer", { innerHTML: run.answer_html, onclick: followLink });
}

function planStep({ step, done }) {
  return h(done ? "li.done" : "li", null, step);
}
