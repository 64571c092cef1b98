"""Settles each doubt about a query by running its counter-query, and comparing the two results."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from calliope.core.errors import CalliopeError, InvalidInput
from calliope.core.notice import Notice
from calliope.sql.checks import CHECKS, Check
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.subject import Subject
from calliope.sql.guard import check_query
from calliope.sql.probes import Unfinished
from calliope.sql.trial import Trial

log = logging.getLogger(__name__)

MOST_CHANGES = 12
UNFINISHED = Doubt("check_unfinished", "A check of this result could not be finished, so a mistake may have passed.")

# Given the safe reading and the other, whether the other is clearly the one that is meant.
Choose = Callable[[str, str], bool]


@dataclass
class Settled:
    sql: str
    tree: exp.Expr  # of `sql`
    changes: list[Doubt] = field(default_factory=list)  # whose counter was taken
    kept: list[Doubt] = field(default_factory=list)  # whose counter differs, and was not chosen
    facts: list[Doubt] = field(default_factory=list)
    open: list[Doubt] = field(default_factory=list)
    others: dict[str, "Settled"] = field(default_factory=dict)  # each reading that was not taken, by its sentence

    @property
    def assumptions(self) -> list[str]:
        said = [each.change for each in (*self.changes, *self.facts)] + [each.as_written for each in self.kept]
        return list(dict.fromkeys(filter(None, said)))

    @property
    def reading(self) -> str:
        """The choices that set this apart from `others`."""
        taken = [each.change for each in self.changes if each.as_written] + [each.as_written for each in self.kept]
        return " ".join(dict.fromkeys(taken))

    @property
    def warnings(self) -> list[Notice]:
        return list(
            {each.risk: Notice(code=each.code, message=each.risk) for each in self.open if not each.is_slight}.values()
        )

    @property
    def advice(self) -> list[str]:
        return list(dict.fromkeys(each.advice for each in self.open if each.advice))

    @property
    def ask(self) -> str:
        """What the user must be asked before there can be an answer. Empty if nothing."""
        return " ".join(dict.fromkeys(each.ask for each in self.open if each.ask and each.declines == self.declines))

    @property
    def declines(self) -> bool:
        """Whether `ask` says why the data cannot answer, and is no question."""
        return any(each.declines for each in self.open)


def settle(
    sql: str,
    subject: Subject,
    choose: Choose | None = None,
    checks: list[Check] = CHECKS,
    *,
    may_retry: bool = False,
    chooses_well: bool = True,
) -> Settled:
    """Gives the query to answer with, and what to say of it. Raises if a doubted query does not run itself.

    With `may_retry`, a doubt that has advice is left open for the model's second try, even if it has a counter.
    A model that does not choose well is not asked whether to depart from a rule.
    """
    as_written: dict[str, bool] = {}

    def decide(doubt: Doubt) -> bool:
        if doubt.risk not in as_written:
            if doubt.is_slight:
                as_written[doubt.risk] = not (choose and choose(doubt.as_written, doubt.change))
            else:
                may_depart = chooses_well or not doubt.is_a_rule
                as_written[doubt.risk] = bool(may_depart and choose and choose(doubt.change, doubt.as_written))
        return as_written[doubt.risk]

    settled = _Settling(sql, subject, checks, decide, may_retry).run()
    for fork in [*(each for each in settled.changes if each.as_written), *settled.kept]:
        # Settled afresh, so that the other reading has every other change too.
        flipped = as_written | {fork.risk: not as_written[fork.risk]}
        other = _Settling(sql, subject, checks, partial(_as_decided, flipped)).run()
        if other.sql != settled.sql and not other.ask:
            settled.others[fork.change if as_written[fork.risk] else fork.as_written] = other
    return settled


def _as_decided(as_written: dict[str, bool], doubt: Doubt) -> bool:
    return as_written.get(doubt.risk, doubt.is_slight)


class _Settling:
    def __init__(
        self, sql: str, subject: Subject, checks: list[Check], keeps: Callable[[Doubt], bool], may_retry: bool = False
    ) -> None:
        self._may_retry = may_retry
        self._subject, self._checks, self._keeps, self._probes = subject, checks, keeps, subject.probes
        self._settled = Settled(sql, subject.tree)
        self._decided: set[str] = set()

    def run(self) -> Settled:
        while self._take_a_counter():
            pass
        return self._settled

    def _take_a_counter(self) -> bool:
        """Goes through the doubts about the present query, until one changes its result."""
        self._settled.open, self._settled.facts, idle = [], [], []
        for doubt in self._doubts(self._subject):
            if doubt.counter is None:
                (self._settled.facts if doubt.change else self._settled.open).append(doubt)
            elif doubt.risk in self._decided:
                continue
            elif (differs := self._differs(doubt.counter, doubt.reorders)) is None:
                self._settled.open.append(replace(doubt, counter=None))
            elif not differs:
                idle += [] if doubt.as_written else [doubt]
            elif doubt.advice and self._may_retry:
                self._settled.open.append(doubt)
            elif doubt.as_written and self._keeps(doubt):
                self._settled.kept += [] if doubt.is_slight else [doubt]
                self._decided.add(doubt.risk)
            else:
                return self._take(doubt.counter, [doubt])
        return bool(idle) and self._take_together(idle)

    def _take_together(self, idle: list[Doubt]) -> bool:
        """Two faults can each hide the other, as when either one alone leaves no rows."""
        tree, taken, passed = self._subject.tree, [], {each.risk for each in self._settled.open}
        # One more than were idle, for a doubt that only their counters raise, as of a tie on a range's last day.
        for _ in range(len(idle) + 1):
            doubts = self._doubts(replace(self._subject, tree=tree))
            found = (each for each in doubts if each.counter and not each.as_written and each.risk not in passed)
            if (doubt := next(found, None)) is None or doubt.counter is None:
                break
            try:  # Checks expect a tree as the parser makes it.
                tree = check_query(self._probes.written(doubt.counter), self._subject.dialect).tree
            except (Unfinished, InvalidInput):
                break
            taken.append(doubt)
        differs = len(taken) > 1 and self._differs(tree, any(each.reorders for each in taken))
        return bool(differs) and self._take(tree, taken)

    def _take(self, counter: exp.Expr, doubts: list[Doubt]) -> bool:
        before, after = (self._probes.trial(sql) for sql in (self._settled.sql, self._probes.written(counter)))
        self._settled.sql = self._probes.written(_named_as_before(counter, before, after))
        self._settled.changes += doubts
        self._settled.tree = check_query(self._settled.sql, self._subject.dialect).tree
        self._subject = replace(self._subject, tree=self._settled.tree)
        return True

    def _differs(self, counter: exp.Expr, minds_order: bool) -> bool | None:
        """None if that cannot be told."""
        try:
            sql = self._probes.written(counter)
            if len(self._settled.changes) >= MOST_CHANGES:
                return None
            before = self._probes.trial(self._settled.sql)
            try:
                return before.differs_from(self._probes.trial(sql), minds_order=minds_order)
            except InvalidInput:
                return None
        except Unfinished:
            return None

    def _doubts(self, subject: Subject) -> Iterator[Doubt]:
        for check in self._checks:
            try:
                yield from check(subject)
            except Unfinished:
                yield UNFINISHED
            except CalliopeError:
                raise
            except Exception:
                # A query that a check cannot read is still answered.
                log.exception("The check %s failed.", check.__name__)
                yield UNFINISHED


def _named_as_before(counter: exp.Expr, before: Trial, after: Trial) -> exp.Expr:
    """An engine names a column that has no alias by its text, which a counter may have changed."""
    counter = counter.copy()
    outputs = list(counter.selects) if isinstance(counter, exp.Query) else []
    if len(outputs) == len(before.columns) == len(after.columns):
        for output, old, new in zip(outputs, before.columns, after.columns, strict=True):
            if old.name != new.name and not output.is_star and (output.alias or not isinstance(output, exp.Column)):
                output.replace(output.unalias().as_(old.name, quoted=True))
    return counter
