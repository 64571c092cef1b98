// A failed request, in words for a person.

// The API opens a problem with its field's path, as in `definition.name: must be…`.
const PATH = String.raw`(?:[a-z_]+\.(?:\d+\.)?)*([a-z_]+)(?:\.\d+)?: `;
const EVERY_PATH = new RegExp(`(?:^|; )${PATH}`, "g");
const FIRST_NAME = /^([a-z_]+): /; // In other errors, what has a dot is a file's name.
const WORDS = {
  sql: "SQL",
  ddl: "DDL",
  always: "Put it in every prompt",
  params: "Parameters",
  session: "conversation",
};

export class ApiError extends Error {
  constructor(status, code, message) {
    const paths = ["invalid_request", "metric_invalid"].includes(code) ? EVERY_PATH : FIRST_NAME;
    super(message.replace(paths, (_, name, at) => `${at ? ". " : ""}${labelOf(name)}`));
    this.status = status;
    this.code = code;
    this.field = message.match(new RegExp(`^${PATH}`))?.[1];
  }
}

/** Nobody types an id, so it needs no label. */
function labelOf(name) {
  const words = name.split("_").filter((word) => word !== "id");
  const label = words.map((word) => (Object.hasOwn(WORDS, word) ? WORDS[word] : word)).join(" ");
  return label && `${label[0].toUpperCase()}${label.slice(1)}: `;
}
