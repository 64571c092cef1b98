"""The earlier conversation as prompt text: whole turns as far as they fit, after a summary of the older ones."""

import hashlib
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

from calliope.agents.briefing import tokens_to_spare
from calliope.core.errors import ModelError, NotFound
from calliope.core.settings import Role
from calliope.core.table_views import row_as_text
from calliope.core.text import shorten
from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Messages
from calliope.models.tokens import estimate_tokens
from calliope.runs.context import Context
from calliope.runs.delegation import start_step
from calliope.sessions.conversation import Conversation, Turn

# Of a role's prompt budget, and of what the rest of the prompt leaves. A long last turn can nearly double the memory.
MEMORY_SHARE, SPARE_SHARE = 0.2, 0.4
LEAST_TOKENS = 200
# Of the memory. The last result's rows get whatever these leave.
TURNS_SHARE, SUMMARY_SHARE, LAST_TURN_SHARE = 0.6, 0.2, 1.25
LONGEST_SUMMARY_TOKENS = 1500


def recalled(context: Context, conversation: Conversation, role: Role, beside: Messages, *, rows: bool = True) -> str:
    """What the model of `role` is told of the earlier turns, sized to go `beside` a prompt. Empty on a first turn.

    Call it within a node: when the turns outgrow their room, it has that model summarise the older ones.
    """
    if not conversation.earlier:
        return ""
    render, model = context.resources.prompts.render, context.model(role)
    room = int(min(model.prompt_budget * MEMORY_SHARE, max(tokens_to_spare(model, beside) * SPARE_SHARE, LEAST_TOKENS)))
    turns = [render("memory/turn", turn=turn) for turn in conversation.earlier]
    least = _room_to_follow_up(conversation, turns, room * LAST_TURN_SHARE)
    most = max(least, room * TURNS_SHARE)
    # A summary covers more than it must, so that the next few turns need no new one.
    needed, goal = _overflow(turns, most), _overflow(turns, max(least, room * TURNS_SHARE / 2))
    summary, covered = _summary(context, role, turns[:goal], needed, room) if needed else ("", 0)
    if left_out := [turn.said for turn in conversation.earlier[covered:needed]]:  # The summary failed.
        summary = "\n".join([summary, "The user said:", *left_out]).strip()
    whole = fitted("\n\n".join(turns[max(covered, needed) :]), most)
    text = render("memory/recalled", summary=fitted(summary, room * (1 - TURNS_SHARE)), turns=whole)
    left = max(room - _size(text), room * SUMMARY_SHARE)
    return f"{text}\n\n{_last_result(context, conversation.earlier, left)}".strip() if rows else text


def with_memory(model: ModelGateway, prompt: Callable[[str], Messages], memory: str) -> Messages:
    """The prompt with as much of the memory as still fits, since look-ups, failures and outputs make it grow."""
    while memory and (spare := tokens_to_spare(model, prompt(memory))) < 0:
        memory = fitted(memory, estimate_tokens(memory) + spare)
    return prompt(memory)


def fitted(text: str, room: float) -> str:
    """The text with its middle cut to fit that many tokens, or nothing if none of it does."""
    cut, length = text, len(text)
    while cut and (tokens := estimate_tokens(cut)) > room:
        length = int(0.9 * length * room / max(tokens, 1))
        cut = shorten(text, length) if length > 1 else ""
    return cut


def earlier_evidence(context: Context, conversation: Conversation) -> str:
    """What the earlier turns vouch for. The memory will not do, as it repeats figures that nothing gave."""
    texts = [_last_result(context, conversation.earlier, math.inf)]
    for turn in conversation.earlier:
        answer = turn.answer
        for figure in sorted(turn.unverified, key=len, reverse=True):
            answer = re.sub(rf"(?<!\d)(?<!\d[.,]){re.escape(figure)}(?![.,]?\d)", "", answer)
        texts.append(context.resources.prompts.render("memory/turn", turn=replace(turn, question="", answer=answer)))
    return "\n".join(texts)


def _room_to_follow_up(conversation: Conversation, turns: list[str], most: float) -> float:
    """The room for the turn that a follow-up builds on and any "thanks" since, or failing that, for the last turn."""
    built_on = conversation.last_question
    start = next((n for n, turn in enumerate(conversation.earlier) if turn is built_on), -1)
    wanted = sum(map(_size, turns[start:]))
    return wanted if wanted <= most else min(_size(turns[-1]), most)


def _summary(context: Context, role: Role, turns: list[str], needed: int, room: int) -> tuple[str, int]:
    """A stored summary of the first `needed` turns or more, or else a new one of all, and how many it covers."""
    # Each is stored under a digest of what it covers, so it is not used once any of that is withheld.
    digests = list(accumulate(turns, _digest, initial=""))
    stored = context.transcript.summaries() | {"": ""}
    known = [count for count, digest in enumerate(digests) if digest in stored]
    covered = next((count for count in known if count >= needed), known[-1])
    summary, readable = stored[digests[covered]], context.model(role).prompt_budget // 2
    while covered < needed:
        end = covered + max(_how_many_fit(turns[covered:], readable), 1)
        work = partial(_summarise, context, role, summary, fitted("\n\n".join(turns[covered:end]), readable), room)
        if not (newer := start_step("summarize_conversation", work, digests[end]).result()):
            message = "The older turns could not be summarised, so the model saw only part of them."
            context.report.warning("memory_cut", f"{message} Repeat any instruction that it missed.")
            break
        summary, covered = newer, end
        context.transcript.keep_summary(digests[covered], summary)
    return summary, covered


def _summarise(context: Context, role: Role, summary: str, turns: str, room: int) -> str:
    """Empty if the model fails, or does not finish."""
    tokens = min(int(room * SUMMARY_SHARE), LONGEST_SUMMARY_TOKENS)
    task = context.resources.prompts.render("memory/summarize", summary=summary, turns=turns, words=tokens // 2)
    try:
        return str(context.model(role).invoke(task, max_tokens=2 * tokens).text.strip())
    except ModelError as error:
        context.report.step_failed(error.code, error.message)
        return ""


def _last_result(context: Context, turns: Sequence[Turn], room: float) -> str:
    turn = next((turn for turn in reversed(turns) if turn.table_id), None)
    try:
        table = turn and context.resources.results.get(context.principal, str(turn.table_id))
    except NotFound:  # It has expired.
        return ""
    if not table or not context.resources.datasources.may_show(context.principal, table.datasource):
        return ""
    describe = partial(context.resources.prompts.render, "memory/result", turn=turn, table=table)
    header, *rows = map(row_as_text, [[column.name for column in table.columns], *table.rows])
    shown = _how_many_fit(rows, room - estimate_tokens(describe(header=header, rows=[])))
    return describe(header=header, rows=rows[:shown]) if shown else ""


def _size(text: str) -> int:
    return estimate_tokens(text) + 1  # with the break after it


def _how_many_fit(texts: Sequence[str], room: float) -> int:
    return bisect_right(list(accumulate(map(_size, texts))), room)


def _overflow(turns: Sequence[str], room: float) -> int:
    """How many of the oldest turns must go for the rest to fit. The last one always stays."""
    return len(turns) - max(_how_many_fit(turns[::-1], room), 1)


def _digest(earlier: str, turn: str) -> str:
    return hashlib.sha256(ascii((earlier, turn)).encode()).hexdigest()[:16]
