// What a new conversation shows: questions to start with.

import { every, get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { button } from "./widgets.js";

const SUGGESTED = 6;

export async function welcome(chat) {
  const sources = await every("/sql/datasources", "datasources");
  const buttons = h("div.suggestions");
  // They may take a few queries, and nobody should wait for those to type a question.
  suggestions(sources.filter(({ status }) => status === "ok")).then((questions) =>
    fill(
      buttons,
      questions.map(({ text, name }) => button(text, () => chat.ask(text, name), { title: name })),
    ),
  );
  const names = new Intl.ListFormat("en", { type: "disjunction" }).format(sources.slice(0, 5).map(({ name }) => name));
  return h(
    "div.welcome",
    null,
    h("h1", null, "What would you like to know?"),
    h(
      "p.muted",
      null,
      sources.length ? `Ask about the ${names} database, or drop a file here.` : "Drop a file here, and ask about it.",
      " Each answer shows the SQL or Python behind it.",
    ),
    buttons,
  );
}

/** The datasources take turns, so that the first does not fill the list. */
async function suggestions(sources) {
  const lists = await Promise.all(
    sources.slice(0, SUGGESTED).map(async ({ name }) => {
      const { questions } = await get(path`/sql/datasources/${name}/questions`).catch(() => ({ questions: [] }));
      return questions.map((text, turn) => ({ text, name, turn }));
    }),
  );
  const inTurn = lists.flat().sort((one, other) => one.turn - other.turn);
  return [...Map.groupBy(inTurn, ({ text }) => text).values()].map(([first]) => first).slice(0, SUGGESTED);
}
