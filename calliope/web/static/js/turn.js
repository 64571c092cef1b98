// A question, and its run from the first step to the answer.

import { events, get, path, post } from "./api.js";
import { approvalCard, refusalCard } from "./approval.js";
import { ownQueryPinButton, pinButton } from "./boards.js";
import { chartView } from "./chart.js";
import { fill, h } from "./dom.js";
import { feedback } from "./feedback.js";
import { fileView } from "./files.js";
import { followups } from "./followups.js";
import { assumptions, otherReadings } from "./readings.js";
import { proposedRule } from "./rule.js";
import { sqlEditor } from "./sql.js";
import { liveSteps, stepList } from "./steps.js";
import { tableView } from "./table.js";
import { button, code, folded, notice, toast } from "./widgets.js";

const PAUSE_MS = 2000;
const pause = () => new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
const idOf = (run, kind, index) => `${kind}-${index}-of-${run.run_id}`;
const isWorking = (run) => run.status === "queued" || run.status === "running";
const isCorrectable = (run) =>
  (run.agent === "sql" || (run.agent === "codeact" && run.code)) && ["completed", "failed"].includes(run.status);

export function question(text) {
  return h("div.question", null, text);
}

/** `sql` is as it was typed, and `runId` names the answer that it is an edit of. */
export function ownQuery(chat, table, sql, runId) {
  const editor = h(
    "div.workings",
    null,
    sqlEditor(chat, { ...table, sql }, { open: true, runId }),
    ownQueryPinButton(table, sql, runId),
  );
  return h("article.stack.turn", null, h("p.muted", null, "Your query"), tableView(table, { chartable: true }), editor);
}

/** A later message sends it `superseded`, which ends the offer to approve or retry, and the wait for follow-ups. */
export function runTurn(chat, first, isLatest = true, suggests = first.status !== "completed") {
  const element = h("article.stack.turn");
  const route = path`/runs/${first.run_id}`;
  const steps = liveSteps(first.steps);
  const superseded = new AbortController();
  let [current, lastEvent, isFollowing] = [first, 0, false];

  function show(run) {
    const wantsFollowups = suggests && isLatest && chat.wantsFollowups();
    current = run;
    chat.setWorking(run.run_id, isWorking(run));
    if (isWorking(run)) {
      fill(element, run.refusals.map(refusalCard), steps.element);
      if (!isFollowing) followToItsEnd();
    } else {
      const signal = wantsFollowups && AbortSignal.any([chat.signal, superseded.signal]);
      fill(element, outcome(chat, run, isLatest, resume), followups(chat, run, signal));
      if (run.status === "needs_approval") watchForAnAnswer(run);
    }
  }

  async function resume(action, body) {
    chat.focus();
    try {
      const run = await post(`${route}/${action}`, { ...body, background: true });
      if (run.run_id === first.run_id) return show(run);
    } catch (error) {
      if (error.status !== 409) throw error;
      toast("This has moved on, perhaps in another tab.");
      show(await get(route));
    }
    await chat.catchUp();
  }

  async function followToItsEnd() {
    isFollowing = true;
    try {
      const run = await follow().finally(() => {
        isFollowing = false;
      });
      if (run) show(run);
    } catch (error) {
      chat.setWorking(first.run_id, false);
      fill(element, notice("error", error.message));
    }
  }

  async function follow() {
    while (!chat.signal.aborted) {
      try {
        for await (const event of events(first.run_id, lastEvent, chat.signal)) {
          lastEvent = event.id;
          if (event.type === "done") return event.data;
          steps.add(event);
        }
        return await get(route);
      } catch (error) {
        if (error.status >= 400 && error.status < 429) throw error;
        // A server that restarts takes its runs up again.
        steps.say("Reconnecting to the server");
        await pause();
      }
    }
  }

  /** Another tab may give it. This asks now and then, as an open stream would hold one of a browser's six connections. */
  async function watchForAnAnswer(waiting) {
    const asked = (run) => String(run.approvals.map(({ id }) => id));
    for (await pause(); current === waiting && !chat.signal.aborted; await pause()) {
      try {
        const run = document.hidden ? waiting : await get(route);
        if (current !== waiting || asked(run) === asked(waiting)) continue;
        show(run);
        await chat.catchUp();
      } catch (error) {
        if (error.status >= 400 && error.status < 429) return;
      }
    }
  }

  element.addEventListener("superseded", () => {
    isLatest = false;
    superseded.abort();
    if (current.status === "needs_approval") show({ ...current, status: "cancelled", approvals: [] });
    else element.querySelector(".retry")?.remove();
  });
  show(first);
  return element;
}

function outcome(chat, run, isLatest, resume) {
  const query = run.tables.findLast((table) => table.sql) ?? run;
  const pin = pinButton(run);
  const offerPin = (verdict = "right") => pin?.toggleAttribute("hidden", verdict !== "right");
  offerPin(run.feedback?.verdict);
  return [
    run.refusals.map(refusalCard),
    headline(run, isLatest && (() => resume("retry", { or_ask_again: true }))),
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
      run.sql && sqlEditor(chat, query, { runId: run.run_id }),
      run.code && folded("Python", code(run.code)),
      run.stdout && run.stdout !== run.answer && folded("Output", code(run.stdout)),
      stepList(run),
      pin,
    ),
    run.proposed_rule && proposedRule(run.proposed_rule),
    isCorrectable(run) && feedback(chat, run, offerPin),
  ];
}

/** If the answer links to some, those come with their queries, and the rest are folded away. */
function tables(chat, run) {
  const [cited, others] = [[], []];
  run.tables.forEach((table, index) => {
    const [id, view] = [idOf(run, "table", index), tableView(table, { chartable: !run.charts.length })];
    if (!run.answer_html?.includes(`href="#${id}"`)) others.push(view);
    else cited.push(h("div.stack", { id }, view, table.sql && sqlEditor(chat, table, { runId: run.run_id })));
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
  const again = retry && h("span.retry", null, button("Retry", retry));
  if (run.status === "cancelled") return notice("info", h("p", null, "Stopped."), again);
  if (run.error) return notice("error", h("p", null, run.error.message), again);
  if (!run.answer) return null;
  // The server makes answer_html, with no tag, image or outside link of the model's. No other markup is let in.
  if (run.answer === run.stdout) return code(run.stdout);
  return h("div.stack.answer", { innerHTML: run.answer_html, onclick: followLink });
}

function planStep({ step, done }) {
  return h(done ? "li.done" : "li", null, step);
}
