"""Whether a training item fits its datasource as that is now."""

import re
from collections.abc import Mapping

from calliope.core.errors import InvalidInput
from calliope.core.training import Item
from calliope.knowledge.trained_schema import find_column, read_relationship
from calliope.sql.engines.base import Datasource
from calliope.sql.guard import check_query
from calliope.sql.rewriting import with_definitions
from calliope.sql.scopes import Schema


def check_item(item: Item, source: Datasource, schema: Schema, definitions: Mapping[str, str]) -> None:
    """Raises InvalidInput with the reason. No query is run."""
    match item.kind:
        case "sql" | "definition":
            source.check(with_definitions(check_query(item.content, source.dialect), definitions, source.dialect)[0])
        case "relationship":
            read_relationship(item.content, schema)
        case "column":
            find_column(str(item.name), schema)
    if item.kind == "definition" and str(item.name).casefold() in {t.name.casefold() for t in source.known.tables}:
        raise InvalidInput("invalid_request", f"definition.name: {source.name} already has a table {item.name!r}.")


def tells_of_hidden_data(item: Item, source: Datasource) -> bool:
    """DDL and examples often come from a dump, written before anything was hidden."""
    if item.kind == "documentation" or not source.known.hidden_names:
        return False
    visible = {name.casefold() for t in source.known.tables for name in (t.bare_name, *(c.name for c in t.columns))}
    hidden = {name.casefold() for name in source.known.hidden_names} - (set() if item.kind == "ddl" else visible)
    return any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", item.content.casefold()) for name in hidden)
