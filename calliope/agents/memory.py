"""The earlier conversation as prompt text: whole turns as far as they fit, after a summary of the older ones."""

import csv
import hashlib
import io
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

from calliope.core.errors import ModelError, NotFound
from calliope.core.settings import Role
from calliope.core.table import Table
from calliope.core.text import shorten
from calliope.models.tokens import estimate_tokens
from calliope.runs.context import Context
from calliope.runs.delegation import start_step
from calliope.sessions.conversation import Conversation, Turn

# Of a role's prompt budget. The schema and the trained items may take three quarters.
MEMORY_SHARE = 0.2
# Of the memory. The last result's rows get whatever these leave.
TURNS_SHARE, SUMMARY_SHARE = 0.6, 0.2
LONGEST_SUMMARY_TOKENS = 1500
CELL_CHARACTERS = 300


def recalled(context: Context, conversation: Conversation, role: Role, *, rows: bool = True) -> str:
    """What the model of `role` is told of the earlier turns. It is empty on a first turn.

    Call it within a node: when the turns outgrow their room, it has that model summarise the older ones.
    """
    if not conversation.earlier:
        return ""
    render = context.resources.prompts.render
    room = int(context.model(role).prompt_budget * MEMORY_SHARE)
    turns = [render("memory/turn", turn=turn) for turn in conversation.earlier]
    summary, covered = _summary(context, role, turns, room)
    # Only if the summary failed is there more than fits. The user's words then matter most.
    lost = covered + _overflow(turns[covered:], room * TURNS_SHARE)
    if unsummarised := [turn.said for turn in conversation.earlier[covered:lost]]:
        summary = "\n".join([summary, "The user said:", *unsummarised]).strip()
    summary = _fitted(summary, room * (1 - TURNS_SHARE))
    whole = _fitted("\n\n".join(turns[lost:]), room - estimate_tokens(summary))
    text = render("memory/recalled", summary=summary, turns=whole)
    last = _last_result(context, conversation.earlier, room - estimate_tokens(text)) if rows else ""
    return f"{text}\n\n{last}".strip()


def _summary(context: Context, role: Role, turns: list[str], room: int) -> tuple[str, int]:
    """A summary of the turns that do not fit, and how many it covers."""
    if not (needed := _overflow(turns, room * TURNS_SHARE)):
        return "", 0
    # A summary is stored under a digest of what it covers, so it is not used once any of that is withheld.
    digests = list(accumulate(turns, _digest, initial=""))
    stored = context.transcript.summaries() | {"": ""}
    known = [count for count, digest in enumerate(digests[:-1]) if digest in stored]
    covered = next((count for count in known if count >= needed), known[-1])
    # It covers more than it must, so that the next few turns need no new one.
    goal = covered if covered >= needed else _overflow(turns, room * TURNS_SHARE / 2)
    summary, readable = stored[digests[covered]], context.model(role).prompt_budget // 2
    while covered < goal:
        batch = turns[covered:goal]
        batch = batch[: max(_how_many_fit(batch, readable), 1)]
        work = partial(_summarise, context, role, summary, _fitted("\n\n".join(batch), readable), room)
        if not (newer := start_step("summarize_conversation", work, digests[covered + len(batch)]).result()):
            message = "The older turns could not be summarised, so the model saw only part of them."
            context.report.warning("memory_cut", f"{message} Repeat any instruction that it missed.")
            break
        summary, covered = newer, covered + len(batch)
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


def _last_result(context: Context, turns: Sequence[Turn], room: int) -> str:
    turn = next((turn for turn in reversed(turns) if turn.table_id), None)
    try:
        table = turn and context.resources.results.get(context.principal, str(turn.table_id))
    except NotFound:  # It has expired.
        return ""
    if not table or not context.transcript.may_show(table.datasource):
        return ""
    describe = partial(context.resources.prompts.render, "memory/result", turn=turn, table=table)
    header, *rows = _as_csv(table)
    shown = _how_many_fit(rows, room - estimate_tokens(describe(header=header, rows=[])))
    return describe(header=header, rows=rows[:shown]) if shown else ""


def _as_csv(table: Table) -> list[str]:
    def line(cells: Sequence[object]) -> str:
        texts = ("NULL" if cell is None else shorten(" ".join(str(cell).split()), CELL_CHARACTERS) for cell in cells)
        csv.writer(written := io.StringIO(), lineterminator="").writerow(texts)
        return written.getvalue()

    return [line([column.name for column in table.columns]), *map(line, table.rows)]


def _how_many_fit(texts: Sequence[str], room: float) -> int:
    return bisect_right(list(accumulate(estimate_tokens(text) + 1 for text in texts)), room)


def _overflow(turns: Sequence[str], room: float) -> int:
    """How many of the oldest turns must go for the rest to fit. The last one always stays."""
    return len(turns) - max(_how_many_fit(turns[::-1], room), 1)


def _fitted(text: str, room: float) -> str:
    tokens = estimate_tokens(text)
    return text if tokens <= room else shorten(text, max(int(0.9 * len(text) * room / tokens), 2))


def _digest(earlier: str, turn: str) -> str:
    return hashlib.sha256(ascii((earlier, turn)).encode()).hexdigest()[:16]
