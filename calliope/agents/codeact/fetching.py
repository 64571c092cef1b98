"""Brings tables from two datasources together, which no one query can."""

import re

from calliope.compose.context import Context


def fetch_named_tables(context: Context, request: str) -> dict[str, str]:
    """Reads each whole, within the limits of any result. Gives their ids, by the variable that will hold each."""
    if context.options.datasource or not context.backends.settings.sql_agent_enabled:
        return {}
    fetched = {}
    for source, table in context.backends.retriever.tables_across_datasources(request):
        source.refuse_if_private("joining it with another in Python")
        variable = re.sub(r"\W|^(?=\d)", "_", f"{source.name}_{table.name}")
        fetched[variable] = context.execute_sql(f"SELECT * FROM {table.sql_name}", source.name).table_id
    return fetched
