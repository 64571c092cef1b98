"""The system prompt that routing and every SQL step share, so that a provider reads the schema once and caches it."""

from dataclasses import dataclass

from calliope.compose.context import Backends
from calliope.rag.retrieval import Retrieved


@dataclass(frozen=True)
class Briefing:
    system: str
    knowledge: str  # what was retrieved for this question; it goes last, as it changes each time
    retrieved: Retrieved | None


def retrieve(backends: Backends, question: str, datasource: str | None, current: str | None = None) -> Retrieved:
    """`datasource` is the caller's choice, and `current` the conversation's."""
    if datasource:
        source = backends.datasources.get(datasource)
    else:
        source = backends.retriever.choose_datasource(question, current)
    budget = min(backends.models.for_role(role).prompt_budget for role in ("router", "sql"))
    return backends.retriever.retrieve(question, source, budget)


def brief(backends: Backends, retrieved: Retrieved | None) -> Briefing:
    render = backends.prompts.render
    return Briefing(render("database", retrieved=retrieved), render("knowledge", retrieved=retrieved), retrieved)
