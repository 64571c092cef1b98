// The frame: which screen the address names, and the side bar.

import { whenKeyIsWanted } from "./api.js";
import { boardScreen } from "./board.js";
import { boardsScreen } from "./boards.js";
import { chatScreen } from "./chat.js";
import { fill, h, icon } from "./dom.js";
import { knowledgeScreen } from "./knowledge.js";
import { showSessions } from "./sessions.js";
import { askForKey, showTools } from "./tools.js";

// Each has the link of that id in the side bar.
const SCREENS = new Map([
  ["boards", (id, signal) => (id ? boardScreen(id, signal) : boardsScreen())],
  ["knowledge", knowledgeScreen],
]);
const byId = (id) => document.getElementById(id);
let leaving = new AbortController();

function showScreen() {
  leaving.abort();
  leaving = new AbortController();
  const [, screen, detail] = location.hash.split("/");
  openMenu(false);
  fill(byId("view"), (SCREENS.get(screen) ?? chatScreen)(detail, leaving.signal));
  for (const name of SCREENS.keys()) byId(name).ariaCurrent = name === screen ? "page" : null;
  if (matchMedia("(hover: hover)").matches) byId("view").querySelector("[autofocus]")?.focus();
  showSessions();
}

function openMenu(open) {
  document.body.classList.toggle("menu-open", open);
  byId("menu").ariaExpanded = String(open);
  byId("view").inert = open;
}

fill(byId("menu"), icon("menu")).onclick = () => openMenu(byId("menu").ariaExpanded !== "true");
fill(byId("new-chat"), icon("plus"), h("span", null, "New conversation"));
fill(byId("boards"), icon("board"), h("span", null, "Boards"));
fill(byId("knowledge"), icon("book"), h("span", null, "Knowledge"));
document.addEventListener("click", ({ target }) => {
  if (target === document.body || target.closest("#side a")) openMenu(false);
});
document.addEventListener("keydown", ({ key }) => key === "Escape" && openMenu(false));
matchMedia("(width < 52rem)").addEventListener("change", () => openMenu(false));
// A file that is dropped beside the conversation would take the page's place.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
addEventListener("hashchange", showScreen);
whenKeyIsWanted(askForKey);
showTools(byId("tools"));
showScreen();
