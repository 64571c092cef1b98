// "This is right" and "Correct it" train the SQL agent on the question. "This is wrong" sets its trained answer aside.

import { patch, path, post } from "./api.js";
import { dialog } from "./dialog.js";
import { fill, h, icon } from "./dom.js";
import { sqlBox } from "./sql.js";
import { button, field, toast } from "./widgets.js";

export function feedback(chat, run) {
  const place = h("div.actions.feedback");
  let status;
  let ids;
  const send = async (body) => {
    ({ status, ids } = await post(path`/runs/${run.run_id}/feedback`, body));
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
    const edited = place.parentElement.querySelector("textarea")?.value;
    const box = sqlBox("The right SQL", edited ?? "", { required: true });
    const help = "It is checked, learnt for this question, and run.";
    const onSubmit = () => send({ correct: false, sql: box.value });
    if (await dialog({ title: "Correct it", content: field("The right SQL", box, help), submit: "Save", onSubmit })) {
      learnt();
      if (run.datasource) await chat.runSql(box.value, run.datasource);
    }
  }

  function offer() {
    return fill(
      place,
      run.outcome === "answered" && button("This is right", confirm, { kind: "quiet", symbol: "check" }),
      run.used_items.length > 0 && button("This is wrong", dispute, { kind: "quiet", symbol: "close" }),
      button("Correct it", correct, { kind: "quiet", symbol: "edit" }),
    );
  }

  return offer();
}
