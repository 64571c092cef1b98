"""Checks the queries that other agents' models send to the `query` tool, and tells them what came of it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from calliope.agents.briefing import retrieve
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.writing import brief_for, prefers_other
from calliope.runs.context import Context
from calliope.runs.results import QueryResult
from calliope.sessions.conversation import Conversation
from calliope.sql.engines.base import Datasource


def run_checked(context: Context, sql: str, source: Datasource, params: Mapping[str, Any] | None) -> QueryResult:
    executed, checked = context.execute_checked(sql, source, params, partial(_prefers, context, source.name))
    return QueryResult(executed.table_id, context.resources.prompts.render("sql/checked", checked=checked).strip())


def _prefers(context: Context, datasource: str, safe: str, other: str) -> bool:
    """Chooses between two readings as the SQL agent does. A query in a loop costs one choice."""
    if (safe, other) not in context.choices:
        resources, question = context.resources, context.message
        conversation = Conversation.of(context.transcript.recall(None), context.options.instructions)
        brief = brief_for(resources, question, retrieve(resources, question, datasource, hint=conversation.hint))
        brief["readings"] = conversation.readings
        skills = SqlSkills(context.model(), resources, brief["database"], conversation.instructions)
        context.choices[safe, other] = prefers_other(skills, brief, question, safe, other)
    return context.choices[safe, other]
