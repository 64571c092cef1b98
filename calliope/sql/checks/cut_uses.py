"""What the rest of a query does with the rows that a cut keeps, and so whether it can take more of them."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.cuts import Cut, Ranking
from calliope.sql.checks.expressions import aggregates, is_within, outermost
from calliope.sql.checks.subject import Subject
from calliope.sql.scopes import Source, own

_PLACES = (exp.RowNumber, exp.Rank, exp.DenseRank)


def takes_many(query: exp.Expr, *, after_equals: bool = True) -> bool:
    """Whether the query stands where it could give more rows, and not for a single value."""
    place = outermost(query)
    if isinstance(place.parent, exp.EQ):
        return after_equals
    takers = (exp.Any, exp.Exists, exp.From, exp.Join, exp.CTE, exp.SetOperation)
    return place.parent is None or place.arg_key == "query" or isinstance(place.parent, takers)


def _readers(subject: Subject, query: exp.Expr) -> Iterator[tuple[exp.Select, Source]]:
    for select in subject.tree.find_all(exp.Select):
        for source in subject.schema.sources(select):
            if not is_within(select, query) and subject.schema.body_of(source) is query:
                yield select, source


def _users(subject: Subject, cut: Cut) -> list[exp.Expr]:
    """The queries that the kept rows go into, at any remove."""
    reached: list[exp.Expr] = [cut.query]
    for query in reached:
        users: list[exp.Expr | None] = [select for select, _ in _readers(subject, query)]
        holder = outermost(query).parent
        if holder and not isinstance(holder, exp.CTE | exp.From | exp.Join):
            users.append(holder if isinstance(holder, exp.SetOperation) else holder.parent_select)
        reached += [user for user in users if user and not any(user is each for each in reached)]
    return reached[1:]


def is_merged(subject: Subject, cut: Cut) -> bool:
    """Whether the kept rows go into one figure, such as the total of the top three, which more rows would falsify."""

    def merges(select: exp.Select) -> bool:
        if any(
            not isinstance(window.this, _PLACES) for window in own(select, exp.Window) if window.arg_key != "windows"
        ):
            return True
        return bool(aggregates(select) and (cut.numbering or not select.args.get("group")))

    return any(
        not takes_many(user, after_equals=False) or (isinstance(user, exp.Select) and merges(user))
        for user in _users(subject, cut)
    )


def alters_a_group(subject: Subject, cut: Cut, counter: exp.Expr) -> bool:
    """Tied rows may add groups to a result. If they change one that it had, they were merged into it."""
    if not any(user.args.get("group") for user in _users(subject, cut)):
        return False
    before, after = (set(map(repr, subject.probes.rows(query))) for query in (subject.tree, counter))
    return not before <= after


def used_columns(subject: Subject, cut: Cut, ranking: Ranking) -> list[int]:
    """The positions of the columns that the rest of the query uses. Rows that agree in those look the same."""
    numbered = cut.numbering.parent.alias if cut.numbering and cut.numbering.parent else None
    everything = [at for at, name in enumerate(ranking.names) if name.name != numbered]
    readers = list(_readers(subject, cut.query))
    used: set[int] = set()
    for select, source in readers:
        if select.is_star or not source.columns or any(join.args.get("using") for join in own(select, exp.Join)):
            return everything
        names = {
            source.spelling(column.name)
            for column in select.find_all(exp.Column)
            if any(owner.node is source.node for owner in subject.schema.owners(column))
        }
        used |= {at for at, name in enumerate(source.columns) if name in names}
    return [at for at in everything if at in used or not readers]
