"""A second try at a query that runs but looks wrong."""

from contextlib import suppress

from calliope.agents.sql.extract import extract_sql
from calliope.agents.sql.skills import SqlSkills
from calliope.core.errors import InvalidInput, ModelError
from calliope.sql.engines.base import Datasource
from calliope.sql.review import Review


def reconsider(
    skills: SqlSkills, source: Datasource, question: str, knowledge: str, first: Review, previous_sql: str | None = None
) -> Review:
    """The model gets the advice but not its query, which it would copy. Only a sounder query replaces the first."""
    with suppress(InvalidInput, ModelError):
        reply = skills.write_sql(question, knowledge, previous_sql, advice=first.advice)
        if sql := extract_sql(reply, source.dialect):
            second = skills.resources.review(source, question, sql)
            return second if len(set(second.doubts)) < len(set(first.doubts)) else first
    return first
