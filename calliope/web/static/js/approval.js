import { h } from "./dom.js";
import { button, code } from "./widgets.js";

export function approvalCard(asked, resume) {
  const reason = h("input", { placeholder: "If you refuse: what should it do instead?", "aria-label": "Reason" });
  const decide = (decision) => () => resume("approve", { approval_id: asked.id, ...decision });
  const refuse = () => decide({ approved: false, reason: reason.value.trim() || undefined })();
  return h(
    "section.card.stack.approval",
    { role: "alert" },
    h("h3", null, asked.tool ? `Allow this call to ${asked.tool}?` : "Run this code?"),
    code(visible(asked.code ?? JSON.stringify(asked.arguments ?? {}, null, 2))),
    reason,
    h(
      "div.actions",
      null,
      button("Approve", decide({ approved: true }), { kind: "primary", symbol: "check" }),
      button("Approve all in this answer", decide({ approved: true, rest_of_run: true })),
      button("Refuse", refuse, { symbol: "close" }),
    ),
  );
}

/** Control and direction characters could make the code read as something else. */
function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
}
