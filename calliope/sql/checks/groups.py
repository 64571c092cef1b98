"""One value in several spellings, which GROUP BY, DISTINCT and PARTITION BY take for several values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.comparisons import comparable
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.places import Place, as_text, evaluated, places_of, quoted
from calliope.sql.checks.spellings import MOST_SPELLED_OUT, STRIPPED, stripped
from calliope.sql.checks.subject import Subject
from calliope.sql.dialects import traits_of
from calliope.sql.probes import MOST_CANDIDATES
from calliope.sql.scopes import Schema, cte_of, own
from calliope.sql.values import holds_text
from calliope.sql.words import spelling_key

# Among more values than this, only case and stray spaces make a spelling: Georgetown is not George Town.
MANY_NAMES = 500

Merge = Callable[[exp.Expr], exp.Expr]


def doubt_groups(subject: Subject) -> Iterator[Doubt]:
    for select in subject.tree.find_all(exp.Select):
        for key in dict.fromkeys([*_mergeable(select, subject.schema), *_counted(select)]):
            places = places_of(key, subject.schema)
            is_free_text = all(holds_text(each.table, each.column) and not each.is_key for each in places)
            if places and is_free_text and (spellings := _spellings(places, subject)):
                yield _doubt(select, key, places[0], spellings, subject)


def _doubt(select: exp.Select, key: exp.Expr, place: Place, spellings: list[list[str]], subject: Subject) -> Doubt:
    several = [each for each in spellings if len(each) > 1]
    what = f"different spellings of one {place.noun} in {place.table.name}"
    what += f", such as {quoted(several[0])}," if subject.shows_values else ""
    risk = f"The {what} are counted as different values."
    if (merge := _merge(spellings, subject)) is None:
        return Doubt("spellings_apart", risk)

    def merged(node: exp.Expr) -> exp.Expr:
        return merge(as_text(node) if place.type == "ENUM" else node.copy())

    def label(node: exp.Expr) -> exp.Expr:
        # SQLite takes an ungrouped column from the row of the MIN or MAX, so there must not be another.
        if traits_of(subject.dialect).selects_ungrouped_columns and select.find(exp.Min, exp.Max):
            return node.copy()
        least, most = exp.Min(this=node.copy()), exp.Max(this=node.copy())
        if place.type == "ENUM" or not isinstance(merged(node), exp.Case) or all(min(x) == x[0] for x in several):
            return least
        # A group with one spelling keeps it, so that a result in which nothing was merged stays as it was.
        return exp.case().when(least.eq(most), least).else_(exp.Min(this=merged(node)))

    counter = subject.rewritten(select, partial(_regroup, key=key, merge=merged, label=label, schema=subject.schema))
    return Doubt("spellings_apart", risk, counter, f"Took {what} as the same.", f"Kept {what} apart.")


def _grouped(select: exp.Select, schema: Schema) -> list[exp.Expr]:
    """What tells the result's rows apart, with positions and aliases looked up."""
    selected: list[exp.Expr] = [each.unalias() for each in select.expressions]
    if any(each.find(exp.Columns) for each in selected):  # DuckDB's, which stands for any number of columns
        return []
    if not (group := select.args.get("group")):
        is_distinct = (distinct := select.args.get("distinct")) and not distinct.args.get("on")
        computes = any(each.find(exp.AggFunc, exp.Window) for each in selected)
        return selected if is_distinct and not (select.is_star or computes) else []
    if group.args.get("all"):
        return [each for each in selected if not each.find(exp.AggFunc)]
    aliases = {each.alias.casefold(): each.unalias() for each in select.expressions if each.alias}

    def meant(node: exp.Expr) -> exp.Expr:
        if node.is_int and not select.is_star and 0 < int(node.to_py()) <= len(selected):
            return selected[int(node.name) - 1]
        is_alias = isinstance(node, exp.Column) and not node.table and not schema.owners(node)
        return aliases.get(node.name.casefold(), node) if is_alias else node

    return [meant(each) for each in group.expressions]


def _counted(select: exp.Select) -> list[exp.Expr]:
    distincts = [count.this for count in own(select, exp.Count) if isinstance(count.this, exp.Distinct)]
    partitions = [each for window in own(select, exp.Window) for each in window.args.get("partition_by") or ()]
    return [each for distinct in distincts for each in distinct.expressions] + partitions


def _mergeable(select: exp.Select, schema: Schema) -> list[exp.Expr]:
    grouped, group = _grouped(select, schema), select.args.get("group")
    origins = filter(None, map(schema.origin, grouped))
    identified = {source.alias for source, table, column in origins if table.primary_key == [column]}
    if select.is_star or (group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets)) or _is_matched_again(select):
        return []
    return [key for key in grouped if not ((origin := schema.origin(key)) and origin[0].alias in identified)]


def _is_matched_again(query: exp.Expr, seen: frozenset[int] = frozenset()) -> bool:
    """Whether its rows are joined or compared with others, which would then miss the spellings that were merged."""
    node = query
    while outer := node.parent:
        if isinstance(outer, exp.CTE):
            uses = [table for table in outer.root().find_all(exp.Table) if cte_of(table) is outer]
            return id(outer) in seen or any(_is_matched_again(use, seen | {id(outer)}) for use in uses)
        is_compared = isinstance(outer, exp.SetOperation) and outer.args.get("distinct")
        if is_compared or isinstance(outer, exp.Predicate) or outer.args.get("joins"):
            return True
        node = outer
    return False


def _by_key(values: Iterable[object]) -> list[list[str]]:
    found, texts = defaultdict(list), dict.fromkeys(each for each in values if isinstance(each, str) and each.strip())
    for text in texts:
        found[" ".join(text.casefold().split()) if len(texts) > MANY_NAMES else spelling_key(text)].append(text)
    return list(found.values()) if any(len(each) > 1 for each in found.values()) else []


def _spellings(places: list[Place], subject: Subject) -> list[list[str]]:
    """Each value's spellings, as the engine tells them apart, commonest first. Empty if the sample has one of each."""
    sampled = [
        evaluated(place.shaped, value) or value
        for place in places
        for value in subject.probes.sample(place.table, place.column).values
        if isinstance(value, str)
    ]
    if not _by_key(sampled):
        return []
    queries = [place.select(comparable(place)).distinct().limit(MOST_CANDIDATES) for place in places]
    rows = [row[0] for query in queries for row in subject.probes.rows(query)]
    known = set(rows if len(rows) < MOST_CANDIDATES else sampled)
    return _by_key([*(value for value in sampled if value in known), *rows])


def _merge(spellings: list[list[str]], subject: Subject) -> Merge | None:
    """How to write a value so that its spellings are equal, and no others become so."""
    several = [each for each in spellings if len(each) > 1]

    def listing(node: exp.Expr) -> exp.Expr:
        branches = [exp.If(this=node.isin(*each), true=exp.Literal.string(each[0])) for each in several]
        return exp.Case(ifs=branches, default=node)

    if subject.shows_values and sum(map(len, several)) <= MOST_SPELLED_OUT:
        return listing
    best, fewest = None, sum(map(len, spellings))
    for characters in STRIPPED:
        table = str.maketrans("", "", characters)
        merged = [{_lowered(value.strip(" ").translate(table)) for value in each} for each in spellings]
        if (count := sum(map(len, merged))) < fewest and count == len(set().union(*merged)):
            best, fewest = partial(stripped, characters=characters), count
    return best


def _lowered(text: str) -> str:
    """As every engine can."""
    return "".join(letter.lower() if letter.isascii() else letter for letter in text)


def _regroup(select: exp.Select, key: exp.Expr, merge: Merge, label: Merge, schema: Schema) -> None:
    """Groups by the merged value, and shows one of its spellings."""

    def is_key(node: exp.Expr) -> bool:
        if isinstance(node, exp.Column) and isinstance(key, exp.Column) and node.name.casefold() == key.name.casefold():
            return not (node.table and key.table) or node.table.casefold() == key.table.casefold()
        return node == key

    if any(map(is_key, _mergeable(select, schema))):
        grouped = _grouped(select, schema)
        group = exp.Group(expressions=[merge(each) if is_key(each) else each.copy() for each in grouped])
        if not select.args.get("group"):
            select.set("distinct", None)
        select.set("group", None)
        aliases = {each.alias.casefold() for each in select.expressions}
        clauses = [*select.expressions, *filter(None, map(select.args.get, ("having", "qualify", "order")))]
        for node in [node for clause in clauses for node in clause.walk(prune=_is_apart) if is_key(node)]:
            if (
                isinstance(node.parent, exp.Ordered)
                and node.parent.parent in clauses
                and node.name.casefold() in aliases
            ):
                continue
            is_named = node.parent is select and isinstance(node, exp.Column)
            node.replace(label(node).as_(node.this.copy()) if is_named else label(node))
        select.set("group", group)
    for node in filter(is_key, _counted(select)):
        node.replace(merge(node))


def _is_apart(node: exp.Expr) -> bool:
    """Whether what is inside it is not read once for each group."""
    is_aggregate = isinstance(node, exp.AggFunc | exp.Filter) and not isinstance(node.parent, exp.Window)
    return is_aggregate or isinstance(node, exp.Query)
