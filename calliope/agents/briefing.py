"""The start that routing and every SQL step give their prompts.

They share it because Ollama caches only the last prompt: a router prompt of its own would evict the schema.
"""

from datetime import datetime

from calliope.compose.context import Backends
from calliope.models.gateway import estimate_tokens
from calliope.models.prompts import Messages
from calliope.rag.retrieval import Retrieved


def retrieve(backends: Backends, question: str, datasource: str | None, current: str | None = None) -> Retrieved:
    """`datasource` is the caller's choice, and `current` the conversation's."""
    if datasource is None:
        source = backends.retriever.choose_datasource(question, current)
    else:
        source = backends.datasources.get(datasource)
    return backends.retriever.retrieve(question, source, prompt_budget(backends))


def prompt_budget(backends: Backends) -> int:
    """The tokens that the preamble leaves."""
    budget = min(backends.models.for_role(role).prompt_budget for role in ("router", "sql"))
    return budget - sum(estimate_tokens(text) for _, text in _preamble(backends))


def describe_database(backends: Backends, retrieved: Retrieved | None) -> str:
    """The same for every question, as long as the whole schema fits."""
    return backends.prompts.render("database", retrieved=retrieved, today=datetime.now().astimezone().date())


def briefed(backends: Backends, database: str, task: str) -> Messages:
    return [*_preamble(backends), ("user", database), ("assistant", "Ready."), ("user", task)]


def _preamble(backends: Backends) -> Messages:
    return backends.prompts.render_turns("preamble", agents=backends.agents)
