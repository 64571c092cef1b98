"""The start that routing and every SQL step give their prompts.

They share it because Ollama caches only the last prompt: a router prompt of its own would evict the schema.
"""

from calliope.agents.choosing import choose
from calliope.agents.conversation import Conversation
from calliope.compose.context import Backends, Context
from calliope.core.errors import Unavailable
from calliope.models.gateway import ModelGateway, estimate_tokens
from calliope.models.prompts import Messages
from calliope.rag.retrieval import Retrieved


def retrieve(
    backends: Backends, question: str, datasource: str | None, current: str | None = None, *, hint: str = ""
) -> Retrieved:
    """Finds what the model is to be shown. `datasource` is the caller's choice, and `current` the conversation's."""
    if datasource is None:
        source = backends.retriever.likely_datasources(question, current)[0]
    else:
        source = backends.datasources.get(datasource)
    return backends.retriever.retrieve(question, source, prompt_budget(backends), hint)


def retrieve_if_reachable(context: Context, conversation: Conversation) -> Retrieved | None:
    """For a message that may be about a file, and so does not need the database."""
    if not context.backends.datasources:
        return None
    chosen, current = context.options.datasource, conversation.datasource
    try:
        return retrieve(context.backends, conversation.message, chosen, current, hint=conversation.hint)
    except Unavailable:
        return None


def choose_datasource(backends: Backends, model: ModelGateway, question: str, current: str | None = None) -> str:
    """The model is asked only about a close call."""
    likely = backends.retriever.likely_datasources(question, current)
    names = [source.name for source in likely]
    if len(likely) == 1:
        return names[0]
    candidates = [backends.retriever.retrieve(question, source, prompt_budget(backends)) for source in likely]
    task = backends.prompts.render("sql/choose_datasource", question=question, candidates=candidates)
    return choose(model, [*_preamble(backends), ("user", task)], names) or names[0]


def prompt_budget(backends: Backends) -> int:
    """The tokens that the preamble leaves."""
    budget = min(backends.models.for_role(role).prompt_budget for role in ("router", "sql"))
    return budget - sum(estimate_tokens(text) for _, text in _preamble(backends))


def describe_database(backends: Backends, retrieved: Retrieved | None) -> str:
    """The same for every question, as long as the whole schema fits."""
    return backends.prompts.render("database", retrieved=retrieved)


def briefed(backends: Backends, database: str, task: str) -> Messages:
    return [*_preamble(backends), ("user", database), ("assistant", "Ready."), ("user", task)]


def _preamble(backends: Backends) -> Messages:
    return backends.prompts.render_turns("preamble", agents=backends.routed_agents)
