import { fill, h } from "./dom.js";
import { button, notice } from "./widgets.js";

/** A modal form. It stays open, with what was typed, while `onSubmit` fails or gives false.
 *  Resolves to whether it was submitted. */
export function dialog({ title, content, submit, alternative, onSubmit, danger = false }) {
  const problem = h("div");
  const confirm = submit && h(`button.${danger ? "danger" : "primary"}`, { type: "submit" }, submit);
  // A second way to submit, which `onSubmit` finds among its fields.
  const other = alternative && h("button", { type: "submit", name: "alternative", value: alternative }, alternative);
  const cancel = button(submit ? "Cancel" : "Close", () => box.close());
  const body = h("div.dialog-body", null, content);
  const form = h("form", null, h("h2", null, title), body, problem, h("div.actions.end", null, cancel, other, confirm));
  const box = h("dialog", { "aria-label": title }, form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!confirm || confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    try {
      fill(problem);
      if ((await onSubmit(Object.fromEntries(new FormData(form, event.submitter)))) !== false) box.close("submitted");
    } catch (error) {
      fill(problem, notice("error", error.message));
      form.elements.namedItem(error.field ?? "")?.focus?.();
    } finally {
      confirm.ariaBusy = null;
    }
  };
  document.body.append(box);
  box.showModal();
  return new Promise((resolve) => {
    box.onclose = () => {
      box.remove();
      resolve(box.returnValue === "submitted");
    };
  });
}

export function confirmDeletion(title, text, onSubmit) {
  return dialog({ title, content: h("p", null, text), submit: "Delete", onSubmit, danger: true });
}
