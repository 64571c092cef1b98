// What a new conversation shows: questions to start with.

import { every, get, path } from "./api.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

const SUGGESTED = 4;

export async function welcome(chat) {
  const sources = await every("/sql/datasources", "datasources");
  const questions = await suggestions(sources.filter(({ status }) => status === "ok"));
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
    h(
      "div.suggestions",
      null,
      questions.map((text) => button(text, () => chat.ask(text))),
    ),
  );
}

/** Trained questions come first, since they need no model. */
async function suggestions(sources) {
  const { items } = await get("/rag/items", { kind: "sql", status: "active", limit: 50 });
  const usable = items.filter(
    (item) => item.question && !item.problem && !item.hint && sources.some(({ name }) => name === item.datasource),
  );
  const questions = usable.map(({ question }) => question);
  if (questions.length < SUGGESTED && sources.length) {
    const { tables } = await get(path`/sql/datasources/${sources[0].name}/schema`);
    questions.push(
      ...tables.slice(0, 2).map(({ name }) => `How many rows does ${name} have?`),
      ...tables.slice(0, 1).map(({ name }) => `Show ten rows of ${name}`),
      "Which tables are there, and what do they hold?",
    );
  }
  return [...new Set(questions)].slice(0, SUGGESTED);
}
