// How a question was read, and the other ways to read it, each one click away.

import { h } from "./dom.js";
import { tableView } from "./table.js";
import { button } from "./widgets.js";

export function assumptions(run) {
  return run.assumptions.map((sentence) => h("p.assumption.muted", null, `Assumed: ${sentence}`));
}

export function otherReadings(chat, run) {
  return run.readings.map(
    ({ description, table, chosen }, index) =>
      !chosen &&
      h(
        "section.stack.reading",
        { "aria-label": "Another reading" },
        h("p", null, h("strong", null, "Another reading: "), description),
        tableView(table),
        h(
          "div.actions",
          null,
          button("Use this reading", () => chat.takeReading(run, index)),
        ),
      ),
  );
}
