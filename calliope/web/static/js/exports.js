// The ways to take a conversation or a board away.

import { download } from "./api.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

export function choice(label, text, action) {
  return h("div.actions.choice", null, h("p", null, text), button(label, action, { symbol: "download" }));
}

export function documentChoices(route, name) {
  const saver = (format) => () => download(route, `${name}.${format}`, { format });
  return [
    choice("HTML", "One file to send or print. It opens offline, with its charts.", saver("html")),
    choice("XLSX", "An Excel workbook, with a sheet for each table.", saver("xlsx")),
  ];
}
