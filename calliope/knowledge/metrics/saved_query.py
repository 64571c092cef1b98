"""One saved query, taken apart into what it measures, the rows that it measures, and its period and groups."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.joins.flat import flattened, source_of
from calliope.sql.checks.joins.joined import sources_in
from calliope.sql.conditions import Reading, is_dated
from calliope.sql.scopes import Schema, conjuncts, own
from calliope.sql.words import stems

_CLAUSES = {"expressions", "from_", "joins", "where", "group", "order", "limit"}
_UNREADABLE = (exp.Window, exp.Placeholder, exp.Parameter, exp.Having, exp.Rollup, exp.Cube, exp.GroupingSets)
_TOTALS = (exp.Sum, exp.Count, exp.CountIf, exp.Avg, exp.Median)  # MAX is as often a way to show a name
_TRUNCATIONS = (exp.DateTrunc, exp.TimestampTrunc)
_DATE_PARTS = (*_TRUNCATIONS, exp.Date, exp.TsOrDsToDate, exp.TsOrDsToTimestamp, exp.Year, exp.Extract, exp.TimeToStr)
_BOUNDS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.EQ, exp.Like)
_EDGE_OF_A_MONTH = re.compile(r"\d{4}(-\d\d(-(01|3[01]|(?<=02-)2[89])([ T][\d:.]+)?)?)?-?%?")
_CHANGE_OF_UNIT = re.compile(r"(10*|60|3600|86400)(\.0*)?")


class SavedQuery:
    """Sources go by their aliases, in lower case."""

    def __init__(self, select: exp.Select, schema: Schema) -> None:
        self.select, self._schema = select, schema
        self._sources = {source.alias.casefold(): source for source in schema.sources(select)}
        joins = {join.this.alias_or_name.casefold(): join for join in select.args.get("joins") or []}
        self._outer = {alias: join.args.get("on") or exp.true() for alias, join in joins.items() if join.side}
        tests = [test for join in joins.values() if not join.side for test in conjuncts(join.args.get("on"))]
        tests += conjuncts(select.args.get("where"))
        self.period = [test for test in tests if _is_a_period(test)]
        self._tests = [test for test in tests if test not in self.period]
        self.groups: list[exp.Expr] = select.args["group"].expressions if select.args.get("group") else []
        aliases = {id(source.node): alias for alias, source in self._sources.items()}
        hops = Reading([select], schema).hops
        self._links = {
            (aliases[child], aliases[parent]): hop.link
            for child in hops
            for hop, parent in hops[child]
            if {child, parent} <= aliases.keys()
        }

    @classmethod
    def of(cls, tree: exp.Expr | None, schema: Schema) -> "SavedQuery | None":
        """None unless it is one SELECT with plain joins, all of whose columns are there."""
        if not isinstance(tree, exp.Select) or tree.find(*_UNREADABLE) or not (flat := flattened(tree, schema)):
            return None
        joins = flat.args.get("joins") or []
        is_plain = {key for key, value in flat.args.items() if value} <= _CLAUSES and all(
            join.side in ("", "LEFT") and not join.method for join in joins
        )
        named = (column for column in own(flat, exp.Column) if not column.find_ancestor(exp.Order))
        return cls(flat, schema) if is_plain and all(map(source_of, named)) else None

    def dates(self, known: set[tuple[str, str]]) -> list[exp.Column]:
        """The columns of its period, and the dates that it groups by. `known` are further columns that hold dates."""

        def is_a_date(column: exp.Column) -> bool:
            _, table, name = self._schema.origin(column) or (None, None, "")
            declared = table.column(name) if table else None
            return bool(
                table
                and declared
                and ((table.name, name) in known or re.match("DATE|TIMESTAMP", declared.type.upper()))
            )

        grouped = (column for group in self.groups for column in group.find_all(exp.Column))
        found = [column for test in self.period for column in test.find_all(exp.Column)]
        return list(
            dict.fromkeys(found + [each for each in grouped if is_a_date(each) or each.find_ancestor(*_DATE_PARTS)])
        )

    def measures(self, time: exp.Column | None) -> Iterator[tuple[str, exp.Expr]]:
        """Each named aggregate that means the same for any period."""
        rest = [*self._tests, *self._outer.values(), *self.groups, *(each.node for each in self._sources.values())]
        origin = self._schema.origin(time) if time else None
        is_of_snapshots = origin and origin[2] in origin[1].primary_key
        if is_of_snapshots or any(is_dated(each) or each.find(exp.Limit, exp.Fetch) for each in rest):
            return
        for output in (each for each in self.select.expressions if each.alias):
            value = output.this.this if isinstance(output.this, exp.Round) else output.this
            aggregates = list(value.find_all(exp.AggFunc))
            is_whole = all(column.find_ancestor(exp.AggFunc, exp.Filter) for column in value.find_all(exp.Column))
            # Dividing by 12 or by 30 gives a mean for that one period.
            divisors = (each.expression for each in value.find_all(exp.Div) if each.expression.is_number and time)
            is_general = not (is_dated(value) or value.find(exp.Query)) and all(
                _CHANGE_OF_UNIT.fullmatch(d.name) for d in divisors
            )
            if aggregates and all(isinstance(each, _TOTALS) for each in aggregates) and is_whole and is_general:
                yield output.alias, value

    def total(self, value: exp.Expr, time: exp.Column | None, called: str) -> exp.Select | None:
        """The query for one measure over all periods and groups. None where that might be another measure."""
        kept, tests = dict(self._sources), list(self._tests)
        needed = sources_in(value, *filter(None, [time]), *(test for test in tests if not _is_a_match(test)))
        grouped = sources_in(*self.groups)
        for alias in [*reversed(kept)] * len(kept):
            ties = [test for test in tests if alias in sources_in(test)]
            is_a_bridge = any(
                alias in sources_in(on) for other, on in self._outer.items() if other in kept.keys() - {alias}
            )
            children = [child for child, parent in self._links if parent == alias and child in kept]
            if (
                alias not in kept
                or alias in needed
                or is_a_bridge
                or len(sources_in(*ties) - {alias}) > 1
                or not children
            ):
                continue
            # A join may be how the query picks its rows, as in "insured visits" or where nothing else uses it.
            picks_rows = alias not in grouped or stems(self._links[children[0], alias].end) & stems(called)
            if alias not in self._outer and picks_rows:
                return None
            grouped |= set(children)
            del kept[alias]
            tests = [test for test in tests if test not in ties]
        first, *others = kept
        if first in self._outer or not self._keeps_its_meaning(value, set(kept), needed):
            return None
        total = exp.select(value).from_(kept[first].node.copy())
        for at, alias in enumerate(others, 2):
            on = [
                test
                for test in tests
                if _is_a_match(test) and sources_in(test) <= set(list(kept)[:at]) and alias not in self._outer
            ]
            tests = [test for test in tests if test not in on]
            tie = self._outer[alias].copy() if alias in self._outer else exp.and_(*on or [exp.true()])
            total.append(
                "joins", exp.Join(this=kept[alias].node.copy(), on=tie, side="LEFT" if alias in self._outer else None)
            )
        return total.where(*tests)

    def _keeps_its_meaning(self, value: exp.Expr, kept: set[str], needed: set[str]) -> bool:
        links = [pair for pair in self._links if set(pair) <= kept]
        parents, keyed = {parent for _, parent in links}, {alias for pair in links for alias in pair}
        finest = keyed - parents if len(kept) > 1 else kept
        summed = [sources_in(each) for each in value.find_all(exp.Sum, exp.Avg) if not each.find(exp.Distinct)]
        counts_rows = any(not sources_in(each) for each in value.find_all(exp.AggFunc))
        matched = (sources_in(test) for test in self._tests if _is_a_match(test))
        return (
            all(map(self._is_only_a_key, self._links))
            and all(pair in map(set, links) for pair in matched if pair <= keyed)  # any other match picks rows
            and len(finest) <= 1  # or two tables multiply each other's rows
            and not (counts_rows and finest & self._outer.keys())  # or a row with no match is counted too
            and not any(each and each <= parents for each in summed)
            and kept - parents <= needed | (finest if counts_rows else set())
            # A table that no key leads to may have a row for each group, such as a rate for each currency.
            and (kept - keyed).isdisjoint(sources_in(*self.groups) - sources_in(value) if len(kept) > 1 else ())
        )

    def _is_only_a_key(self, pair: tuple[str, str]) -> bool:
        link, tables = self._links[pair], self._schema.tables
        keys = [
            tables[link.end].primary_key,
            *(k.references for k in tables[link.start].foreign_keys if k.table == link.end),
        ]
        ties = [test for test in self._tests if sources_in(test) == set(pair) and _is_a_match(test)]
        return {far for _, far in link.columns} in map(set, keys) and len(ties) <= len(link.columns)


def _is_a_match(test: exp.Expr) -> bool:
    return isinstance(test, exp.EQ) and len(sources_in(test)) == 2 and all(map(sources_in, test.iter_expressions()))


def _is_a_period(test: exp.Expr) -> bool:
    """Whether it bounds one column by whole months or years. Other days are as a rule those of a rolling window."""
    if not isinstance(test, _BOUNDS) or test.args.get("negate"):
        return False
    column, *bounds = (
        _unwrapped(each) for each in (test.this, *(e for e in test.iter_expressions() if e is not test.this))
    )
    if not (
        isinstance(column, exp.Column)
        and all(isinstance(b, exp.Literal) and is_dated(b) and _EDGE_OF_A_MONTH.fullmatch(b.name) for b in bounds)
    ):
        return False
    is_one_day = len(bounds[0].name) > len("2025-01") and not test.find(*_TRUNCATIONS)
    if isinstance(test, exp.EQ):
        return column is not test.this and not is_one_day
    return column is not test.this or not bounds[0].name.isdigit()  # A bare 2000 may be an amount.


def _unwrapped(node: exp.Expr) -> exp.Expr:
    """What is inside the functions that give a date's year, month or day, and do not shift it."""
    while isinstance(node, (*_DATE_PARTS, exp.Cast, exp.Substring)) and not (node.args.get("zone") or node.expressions):
        node = (node.expression if isinstance(node, exp.Extract) else node.this) or exp.null()
    return node
