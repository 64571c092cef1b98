// Finds the tables, columns and metrics that match what is typed on the Schema screen.

/** `risk_cd`, `Risk cd` and `"risk_cd"` are all the same words. So are `São` and `sao`. */
function words(text) {
  return (
    `${text ?? ""}`
      .toLowerCase()
      .normalize("NFD")
      .replace(/[\u0300-\u036f]/g, "")
      .match(/[\p{L}\p{M}\p{N}]+/gu)
      ?.join(" ") ?? ""
  );
}

/** Gives `{ tables: [{ table, columns }], metrics }`, where `columns` are those that match. Exact names come first. */
export function searchSchema(typed, tables, metrics) {
  const wanted = words(typed);
  if (!wanted) return { tables: tables.map((table) => ({ table, columns: [] })), metrics };
  const asTyped = (texts) => texts.some((text) => words(text).includes(wanted));
  const inAnyOrder = (texts) => wanted.split(" ").every((word) => words(texts.join(" ")).includes(word));
  const isExact = ({ table, columns }) =>
    [table.name, ...columns.flatMap(({ name }) => [name, `${table.name} ${name}`])].map(words).includes(wanted);

  function find(matches) {
    const found = tables
      .map((table) => ({ table, columns: table.columns.filter((column) => isMatch(table, column, matches)) }))
      .filter(({ table, columns }) => columns.length || matches([table.name, table.comment]));
    return {
      tables: [...found.filter(isExact), ...found.filter((each) => !isExact(each))],
      metrics: metrics.filter(({ name, description }) => matches([name, description])),
    };
  }

  const found = find(asTyped);
  return found.tables.length || found.metrics.length ? found : find(inAnyOrder);
}

/** A table's name alone does not pick out each of its columns. */
function isMatch(table, { name, comment }, matches) {
  const profiles = table.profile?.columns ?? {};
  const own = [name, comment, ...(Object.hasOwn(profiles, name) ? profiles[name].values : [])];
  return matches(own) || (!matches([table.name]) && matches([`${table.name} ${name}`, ...own]));
}
