// The author's tools on a card: move, rename, resize and remove.

import { patch, remove } from "./api.js";
import { nameInput } from "./boards.js";
import { dialog } from "./dialog.js";
import { h, icon } from "./dom.js";
import { button, field, select, toast } from "./widgets.js";

const DRAGGED = "application/x-calliope-card";
const SIZES = Object.entries({ small: "Small", medium: "Medium", large: "Full width" });

export function arrangingTools(board, id, tile) {
  const order = () => board.record.cards.map(({ card_id }) => card_id);
  const card = () => board.record.cards.find(({ card_id }) => card_id === id);

  async function move(moved, place) {
    const others = order().filter((each) => each !== moved);
    if (place < 0 || place > others.length) return;
    await board.change({ order: others.toSpliced(place, 0, moved) });
    toast(`Moved to place ${place + 1} of ${others.length + 1}.`);
  }

  function edit() {
    const size = select("Size", SIZES, { name: "size", value: card().size });
    return dialog({
      title: "Edit card",
      content: [
        field("Title", nameInput("title", card().title)),
        field("Size", size, "Cards widen to fill their row."),
      ],
      submit: "Save",
      onSubmit: (changes) => board.changeCard(id, (route) => patch(route, changes)),
    });
  }

  async function destroy() {
    const neighbour = tile.nextElementSibling ?? tile.previousElementSibling;
    const content = h("p", null, card().title);
    const onSubmit = () => board.changeCard(id, remove);
    if (await dialog({ title: "Remove this card?", content, submit: "Remove", onSubmit, danger: true })) {
      neighbour?.querySelector("button").focus();
    }
  }

  const grip = h("span.grip", { draggable: true, title: "Drag to move" }, icon("menu"));
  grip.ondragstart = ({ dataTransfer }) => {
    dataTransfer.setData(DRAGGED, id);
    dataTransfer.setDragImage(tile, 20, 20);
  };
  tile.ondragover = (event) => {
    if (event.dataTransfer.types.includes(DRAGGED)) event.preventDefault();
  };
  tile.ondrop = ({ dataTransfer }) => {
    const moved = dataTransfer.getData(DRAGGED);
    if (moved && moved !== id) move(moved, order().indexOf(id)).catch((error) => toast(error.message, "error"));
  };
  const tool = (label, symbol, action) => button(label, action, { kind: "quiet", symbol, bare: true });
  return h(
    "div.tools",
    null,
    grip,
    tool("Move earlier", "left", () => move(id, order().indexOf(id) - 1)),
    tool("Move later", "right", () => move(id, order().indexOf(id) + 1)),
    tool("Edit card", "edit", edit),
    tool("Remove card", "trash", destroy),
  );
}
