// Asks before a change to the training takes another item's place.

import { dialog } from "./dialog.js";
import { h } from "./dom.js";

/** `save` sends the change with the `replace` that it is given. Resolves to whether it was stored. */
export async function askingToReplace(save) {
  try {
    await save(false);
    return true;
  } catch (error) {
    if (error.code !== "would_replace") throw error;
    const content = [
      h("p", null, error.message.replace(/ Nothing was stored\.$/, "")),
      h("p.muted", null, "The old one is kept under Retired, from where it can be restored."),
    ];
    return dialog({ title: "Replace it?", content, submit: "Replace", onSubmit: () => save(true) });
  }
}
