"""Reads the groups, conditions and order of a request for metrics."""

import re
from collections.abc import Mapping, Sequence

from sqlglot import exp

from calliope.core.metrics import Value, Where
from calliope.knowledge.metrics.fragments import Fragment, fragment, refusal
from calliope.knowledge.metrics.scan import unused
from calliope.knowledge.metrics.timing import GRAINS
from calliope.sql.schema import quote


def name_parts(name: str) -> list[str]:
    return [part.strip(' "`[]') for part in re.findall(r'"[^"]*"|`[^`]*`|[^.]+', name)] or [name]


def grain_of(group: str) -> str | None:
    return word if (word := "_".join(group.casefold().split())) in GRAINS else None


def column_names(group_by: Sequence[str], metrics: Sequence[str]) -> dict[str, str]:
    """The groups as they were written, by the names of their result columns: the column's own, unless that clashes."""
    groups = list(dict.fromkeys(group_by))
    short = [grain_of(group) or name_parts(group)[-1] for group in groups]
    taken = [name.casefold() for name in (*short, *metrics)]
    named: dict[str, str] = {}
    for group, name in zip(groups, short, strict=True):
        whole = name if taken.count(name.casefold()) == 1 else "_".join(name_parts(group))
        named[unused(whole, [*named, *metrics])] = group
    return named


def conditions(where: Where, dialect: str) -> list[Fragment]:
    if isinstance(where, dict):
        return [fragment(_is_one_of(name, wanted, dialect), dialect) for name, wanted in where.items()]
    return [fragment(text, dialect) for text in ([where] if isinstance(where, str) else where or [])]


def ordering(order_by: Sequence[str], groups: Mapping[str, str], values: Sequence[str]) -> dict[str, bool]:
    """Whether each column to order by descends. The groups settle ties."""
    columns = {said.casefold(): name for name, said in groups.items()}
    columns |= {name.casefold(): name for name in (*groups, *values)}
    order: dict[str, bool] = {}
    for term in order_by:
        said = re.sub(r"^[-+] *| +(asc|desc)$", "", term.casefold())
        if said not in columns:
            raise refusal(f"order_by: there is no column {said!r}. There are: {', '.join([*groups, *values])}.")
        order.setdefault(columns[said], term.startswith("-") or term.casefold().endswith(" desc"))
    return order | {name: False for name in groups if name not in order}


def _is_one_of(name: str, wanted: Value | list[Value], dialect: str) -> str:
    column = ".".join(quote(part, dialect) for part in name_parts(name))
    values = wanted if isinstance(wanted, list) else [wanted]
    if not values:
        raise refusal(f"where: the list for {name} is empty.")
    literals = [exp.convert(value).sql(dialect) for value in values if value is not None]
    tests = [
        f"{column} IN ({', '.join(literals)})" if len(literals) > 1 else f"{column} = {each}" for each in literals[:1]
    ]
    return " OR ".join([*tests, *([f"{column} IS NULL"] if None in values else [])])
