// Questions to ask next. They are asked for once the answer is shown, so that they cannot hold it back.

import { path, post } from "./api.js";
import { fill, h } from "./dom.js";
import { button, stoppable } from "./widgets.js";

/** Without `signal`, which ends the wait for new ones, only those that the run has are shown. */
export function followups(chat, run, signal) {
  const place = h("div.actions.followups");
  const offer = (questions) =>
    fill(
      place,
      questions.map((text) => button(text, () => chat.ask(text), { kind: "chip" })),
    );
  if (signal && !run.followups.length && run.agent === "sql" && run.outcome === "answered" && run.tables.length) {
    const suggest = (stopped) => post(path`/runs/${run.run_id}/followups`, {}, stopped);
    stoppable(place, "Suggesting follow-ups", suggest, signal).then(
      (reply) => offer(reply?.questions ?? []),
      (error) => fill(place, h("small", null, `No follow-ups could be suggested. ${error.message}`)),
    );
    return place;
  }
  return offer(run.followups);
}
