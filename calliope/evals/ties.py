"""Finds the rows that a gold query's LIMIT cut off although they tie with its last."""

from itertools import groupby

import sqlglot
from sqlglot import exp

from calliope.evals.scoring import Rows

_SQLGLOT_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "awsathena": "athena"}


def ranking_query(gold_sql: str, engine: str, names: list[str], most_rows: int) -> tuple[str, list[int]] | None:
    """The gold query with a wider limit and its sort keys selected, and where those keys are in its rows.

    `names` are the gold result's columns. It is None for a query that does not both sort and limit its result.
    """
    dialect = sqlglot.Dialect.get(_SQLGLOT_NAMES.get(engine, engine))
    try:
        query = sqlglot.parse_one(gold_sql, dialect).unnest()
    except sqlglot.errors.SqlglotError:
        return None
    if not isinstance(query, exp.Query) or not (query.args.get("order") and query.args.get("limit")):
        return None
    folded, places = [name.casefold() for name in names], []
    added: list[exp.Expr] = []
    for key in (ordered.this for ordered in query.args["order"].expressions):
        if key.is_int:
            places.append(int(key.name) - 1)
        elif isinstance(key, exp.Column) and not key.table and key.name.casefold() in folded:
            places.append(folded.index(key.name.casefold()))
        else:
            places.append(len(names) + len(added))
            added.append(key.copy())
    return query.select(*added).limit(most_rows).sql(dialect), places


def ranks_of(rows: Rows, key_places: list[int], gold: Rows) -> list[Rows]:
    """Splits the ranking query's rows into runs that tie, as far as the run that holds the gold's last row."""
    ranks: list[Rows] = []
    count = 0
    for _, tied in groupby(rows, key=lambda row: [row[place] for place in key_places]):
        ranks.append([row[: len(gold[0])] for row in tied])
        if (count := count + len(ranks[-1])) >= len(gold):
            break
    return ranks
