"""What the agent is given of the datasources: a schema to query, or tables from two, which no one query can join."""

import re

from calliope.agents.briefing import retrieve_if_reachable
from calliope.core.words import search_terms
from calliope.knowledge.retrieval import Retrieved
from calliope.runs.context import Context
from calliope.sessions.conversation import Conversation


def describe_database(context: Context, conversation: Conversation, *, only_if_named: bool) -> str | None:
    """The SQL agent's own retrieval. A schema is long, so a request that is about files goes without."""
    if (retrieved := retrieve_if_reachable(context, conversation)) is None:
        return None
    if retrieved.datasource.private or (only_if_named and not _is_named(context, conversation.message, retrieved)):
        return None
    context.report.used_items(item.id for item in (*retrieved.always, *retrieved.items))
    return context.resources.prompts.render("codeact/database", retrieved=retrieved)


def _is_named(context: Context, message: str, retrieved: Retrieved) -> bool:
    """By the request's field, or by its own name or a table's, in words that no DataFrame accounts for."""
    if context.options.datasource:
        return True
    frames = context.session.frames()
    at_hand = [name for frame in frames for name in (frame.variable, *(each.name for each in frame.table.columns))]
    words = set(search_terms(message)) - set(search_terms(" ".join(at_hand)))
    names = ["database", "sql", retrieved.datasource.name, *(table.bare_name for table in retrieved.tables)]
    return any(terms and terms <= words for terms in map(set, map(search_terms, names)))


def fetch_named_tables(context: Context, request: str) -> dict[str, str]:
    """Reads each whole, within the limits of any result. Gives their ids, by the variable that will hold each."""
    if context.options.datasource or not context.resources.settings.sql_agent_enabled:
        return {}
    fetched = {}
    for source, table in context.resources.retriever.tables_across_datasources(request):
        source.refuse_if_private("joining it with another in Python")
        variable = re.sub(r"\W|^(?=\d)", "_", f"{source.name}_{table.name}")
        fetched[variable] = context.execute_sql(f"SELECT * FROM {table.sql_name}", source.name).table_id
    return fetched
