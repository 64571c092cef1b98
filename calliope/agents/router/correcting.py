"""Proposes a rule when a message has corrected the answer before it. The new answer is complete by then."""

import logging

from langgraph.graph import MessagesState
from langgraph.runtime import Runtime

from calliope.agents.rule_wording import Correction, RuleWriter, compare
from calliope.core.errors import Cancelled, explained
from calliope.knowledge.rules.proposing import propose
from calliope.knowledge.store import TrainingStore
from calliope.runs.context import Context
from calliope.sessions.conversation import Conversation, Turn, turn_of
from calliope.sql.words import words

log = logging.getLogger(__name__)


def may_be_a_correction(state: MessagesState, context: Context) -> bool:
    """Goes by the two queries, with no model call."""
    try:
        return _writer(state, context) is not None
    except Exception as error:  # Nothing here may cost the user the answer.
        _note(error)
        return False


def propose_rule(training: TrainingStore, state: MessagesState, runtime: Runtime[Context]) -> None:
    context, said = runtime.context, turn_of(state["messages"][-1]).rule
    try:
        if (writer := _writer(state, context)) and (said or writer.is_correction()):
            text = (writer.usable(said) if said else writer.by_model()) or writer.changed.in_words
            with training.change(context.principal, "feedback", context.run_id) as change:
                rule = propose(change, context.principal, writer.as_item(text))
            if rule:
                context.report.proposed_rule(rule)
    except Cancelled:
        raise
    except Exception as error:
        _note(error)
        known = explained(error)
        context.report.step_failed("no_rule", f"No rule could be proposed. {known.message if known else ''}".strip())


def _writer(state: MessagesState, context: Context) -> RuleWriter | None:
    *earlier, reply = state["messages"]
    conversation, turn = Conversation.of(earlier, None), turn_of(reply)
    if (previous := conversation.last_question) is None:
        return None
    sql, datasource = _last_query(turn, context)
    before = previous.sql or next((each.sql for each in reversed(previous.queries)), None)
    if not (sql and before and datasource == previous.datasource and datasource in context.resources.datasources):
        return None
    model, source = context.model("sql"), context.resources.datasources.get(datasource)
    # A capable model has said so with its query, and a guided one has rewritten a question that follows up.
    is_rewritten = words(turn.question) != words(conversation.message)
    if turn.sql and not (is_rewritten if model.model_profile.guided else turn.rule):
        return None
    changed = compare(context.resources, source, previous.question, before, sql)
    is_likely = turn.rule or (not changed.only_picks_another_value if turn.sql else changed.only_adds_tests)
    correction = Correction(previous.question, before, sql, conversation.message)
    return RuleWriter(context.resources, model, source, correction, changed) if changed and is_likely else None


def _last_query(turn: Turn, context: Context) -> tuple[str | None, str | None]:
    """The SQL agent's own, or the last that another agent ran, with its datasource."""
    if turn.sql or not (table_id := context.latest_result.get("id")):
        return turn.sql, turn.datasource
    table = context.resources.results.get(context.principal, table_id, 0)
    return table.sql, table.datasource


def _note(error: Exception) -> None:
    if not explained(error):
        log.error("A rule could not be proposed", exc_info=error)
