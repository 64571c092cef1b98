"""Doubts a comparison of a day with a moment, in which the day stands only for its midnight."""

import re
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.expressions import bare, conditions, label, with_each
from calliope.sql.checks.grains import DAY_LENGTH, grain_of, stored_dates, written_day
from calliope.sql.checks.nullability import is_same
from calliope.sql.checks.subject import Subject
from calliope.sql.checks.text_dates import ISO_DATE
from calliope.sql.dialects import traits_of

Kind = type[exp.Expr]

_TURNED: dict[Kind, Kind] = {exp.GT: exp.LT, exp.LT: exp.GT, exp.GTE: exp.LTE, exp.LTE: exp.GTE}
_TESTS: tuple[Kind, ...] = (exp.EQ, exp.NEQ, exp.In, exp.Between, *_TURNED)


def day_against_moment(subject: Subject) -> Iterator[Doubt]:
    for test in subject.tree.find_all(*_TESTS):
        for moment, days, kind in _readings(test):
            if bare(moment).is_string or not days or not _is_finer(subject, moment, days):
                continue
            # "The last seven days" has no plain first day.
            is_after_the_clock = kind is exp.GT and not _span(days[0]) and not days[0].find(exp.Column)
            is_from_the_clock = kind in (exp.GT, exp.LTE) and not moment.find(exp.Column) and _is_shifted(moment)
            is_meant = _spans_whole_months(test, moment) or _looks_up_a_moment(test, moment, days[0], kind)
            if not (is_after_the_clock or is_from_the_clock or is_meant):
                yield _doubt(subject, test, moment, days, kind)


def time_in_another_form(subject: Subject) -> Iterator[Doubt]:
    """As text, '2026-03-31' is less than '2026-03-31 00:00:00', and '2026-03-31T09:00' more than '2026-03-31 23:59'."""
    for test in subject.tree.find_all(*_TESTS):
        sides = [bare(each) for each in test.iter_expressions()]
        times = [each for each in sides if each.is_string and ISO_DATE.fullmatch(each.name) and not written_day(each)]
        column = next((each for each in sides if not each.is_string), None)
        stored = stored_dates(subject, column) if times and column else []
        if len(gaps := {text[DAY_LENGTH : DAY_LENGTH + 1] for text in stored}) != 1:
            continue
        reform = partial(_as_stored, gaps.pop())
        if times := [each for each in times if reform(each) != each]:
            name = label(subject.schema, test)
            yield Doubt(
                "time_in_another_form",
                f"The {name} is kept as text, and is compared with a time that is written in another form.",
                with_each(subject, times, reform),
                f"The {name} is kept as text, so a time that was written in another form was put in the same one.",
            )


def _as_stored(gap: str, time: exp.Expr) -> exp.Expr:
    day, clock = time.name[:DAY_LENGTH], time.name[DAY_LENGTH + 1 :]
    return exp.Literal.string(f"{day}{gap}{clock}" if gap else time.name if clock.strip("0:.") else day)


def _doubt(subject: Subject, test: exp.Expr, moment: exp.Expr, days: list[exp.Expr], kind: Kind) -> Doubt:
    name = label(subject.schema, moment if moment.find(exp.Column) else days[0])
    is_text = traits_of(subject.dialect).dates_are_text or bool(stored_dates(subject, moment))
    counter = subject.rewritten(test, partial(_by_whole_days, str(moment.arg_key), kind, is_text))
    span = _span(days[0])
    last_day = span and span[1] - timedelta(days=1)
    if kind is exp.GT:
        day = last_day or "the day that it is compared with"
        return Doubt(
            "first_day_kept",
            f'"{name}" has a time of day, so {day} itself counts as after it.',
            counter,
            f"For {name}, 'after' starts on the day that follows {day}.",
            as_written=f"For {name}, {day} itself is included, from just after midnight.",
        )
    if kind in (exp.LTE, exp.Between):
        last = f"its last day, {last_day}" if last_day else "its last day"
        risk = f'"{name}" has a time of day, so the range leaves out most of {last}.'
        return Doubt("last_day_dropped", risk, counter, f'The range of "{name}" includes the whole of {last}.')
    risk = f'"{name}" has a time of day, so only entries at exactly midnight may have counted as on that day.'
    return Doubt("day_against_moment", risk, counter, f'For "{name}", the whole day counts, whatever the time.')


def _readings(test: exp.Expr) -> Iterator[tuple[exp.Expr, list[exp.Expr], Kind]]:
    """Each way to read a test as a moment, the days that it is held against, and how. `>=` and `<` are sound."""
    if isinstance(test, exp.Between):
        yield test.this, [test.args["high"]], exp.Between
        yield test.args["low"], [test.this], exp.LTE
    elif isinstance(test, exp.In):
        yield test.this, list(filter(None, [*test.expressions, test.args.get("query")])), exp.In
    else:
        kind = type(test)
        ways = [(test.this, test.expression, kind), (test.expression, test.this, _TURNED.get(kind, kind))]
        yield from ((moment, [day], how) for moment, day, how in ways if how not in (exp.GTE, exp.LT))


def _is_finer(subject: Subject, moment: exp.Expr, days: list[exp.Expr]) -> bool:
    if len(days) == 1 and _span(days[0]) and not written_day(days[0]):
        return not isinstance(moment.parent, exp.In) and bool(stored_dates(subject, moment))
    # A test against a word or a number is ruled out before any column is sampled.
    if any(isinstance(bare(each), exp.Literal) and not written_day(each) for each in (moment, *days)):
        return False
    return all(grain_of(subject, day) == "day" for day in days) and grain_of(subject, moment) == "moment"


def _by_whole_days(side: str, kind: Kind, is_text: bool, test: exp.Expr) -> exp.Expr | None:
    moment = test.args[side]
    other = test.args.get("high" if kind is exp.Between else "expression" if side == "this" else "this")
    # Where it can be, the column is left bare, so that an index on it still serves.
    if other and side != "low" and (span := _span(other)):
        first, after = map(exp.Literal.string, span)
        if kind in (exp.GT, exp.LTE):
            return moment >= after if kind is exp.GT else moment < after  # type: ignore[no-any-return]
        within = exp.paren(exp.and_(moment >= (test.args["low"] if kind is exp.Between else first), moment < after))
        return exp.paren(exp.Not(this=within)) if kind is exp.NEQ else within
    cut = exp.Substring(this=moment.copy(), start=exp.convert(1), length=exp.convert(DAY_LENGTH))
    test.set(side, cut if is_text else exp.cast(exp.paren(moment), "DATE"))
    return None


def _span(node: exp.Expr) -> tuple[date, date] | None:
    """The first day of a written day or month, and the day after its last."""
    is_a_month = node.is_string and re.fullmatch(r"\d{4}-\d\d", node.name)
    day = written_day(exp.Literal.string(f"{node.name}-01") if is_a_month else node)
    if day is None or day.year == date.max.year:
        return None
    return day, (day + timedelta(days=31)).replace(day=1) if is_a_month else day + timedelta(days=1)


def _is_shifted(clock: exp.Expr) -> bool:
    return isinstance(bare(clock), exp.Binary | exp.DateAdd | exp.DateSub) or len(bare(clock).expressions) > 1


def _looks_up_a_moment(test: exp.Expr, moment: exp.Expr, day: exp.Expr, kind: Kind) -> bool:
    """A day between two columns picks the row that held at its start. The whole day could pick two."""
    if kind not in (exp.LTE, exp.GT):
        return False
    ends = [test.args["high"]] if isinstance(test, exp.Between) else []
    opposite = (exp.GT, exp.GTE) if kind is exp.LTE else (exp.LT, exp.LTE)
    part = test
    while isinstance(around := part.parent, exp.Connector | exp.Paren):
        beside = [each for each in around.iter_expressions() if each is not part and isinstance(around, exp.And)]
        for other in (found for each in beside for found in each.find_all(*_TURNED)):
            ways = [(other.this, other.expression, type(other)), (other.expression, other.this, _TURNED[type(other)])]
            ends += [end for end, bound, how in ways if how in opposite and is_same(bare(bound), bare(day))]
        part = around

    def is_of_the_row(node: exp.Expr) -> bool:
        return any(column.parent_select is test.parent_select for column in node.find_all(exp.Column))

    return is_of_the_row(moment) and any(is_of_the_row(end) and not is_same(bare(end), bare(moment)) for end in ends)


def _spans_whole_months(test: exp.Expr, moment: exp.Expr) -> bool:
    """From 1 March to 1 April is a way to write March, and not a day more."""
    tests = [test] if isinstance(test, exp.Between) or type(test) in _TURNED else []
    if type(test) in _TURNED and test.parent_select:
        tests += [each for each in conditions(test.parent_select) if type(each) in _TURNED]
    about = [each for each in tests if any(is_same(bare(side), bare(moment)) for side in each.iter_expressions())]
    days = {day for each in about for side in each.iter_expressions() if (day := written_day(side))}
    return len(days) > 1 and all(day.day == 1 for day in days)
