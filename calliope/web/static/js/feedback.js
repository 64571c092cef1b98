// "This is right" and "Correct it". Both train the SQL agent on the question.

import { path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h, icon } from "./dom.js";
import { sqlBox } from "./sql.js";
import { button, field } from "./widgets.js";

export function feedback(chat, run) {
  const place = h("div.actions.feedback");
  let status;
  const send = async (body) => {
    ({ status } = await post(path`/runs/${run.run_id}/feedback`, body));
  };
  const learnt = () => {
    const link = h("a", { href: "#/knowledge/items" }, "See Knowledge");
    const words =
      status === "pending" ? "Proposed. It waits for an admin." : "Learnt. This question now runs that SQL.";
    fill(place, h("span.learnt", { role: "status" }, icon("check"), words, link));
  };

  async function confirm() {
    await send({ correct: true });
    learnt();
  }

  async function correct() {
    const edited = place.parentElement.querySelector("textarea")?.value;
    const box = sqlBox("The right SQL", edited ?? "", { required: true });
    const help = "It is checked, learnt for this question, and run.";
    const onSubmit = () => send({ correct: false, sql: box.value });
    if (await dialog({ title: "Correct it", content: field("The right SQL", box, help), submit: "Save", onSubmit })) {
      learnt();
      if (run.datasource) await chat.runSql(box.value, run.datasource);
    }
  }

  return fill(
    place,
    run.outcome === "answered" && button("This is right", confirm, { kind: "quiet", symbol: "check" }),
    button("Correct it", correct, { kind: "quiet", symbol: "edit" }),
  );
}
