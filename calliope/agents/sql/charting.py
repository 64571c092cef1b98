"""Chooses a result's chart. The model only picks a specification, and whatever is lost on the way is told."""

import math
from dataclasses import dataclass

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from calliope.agents.sql.result import PERCENT, Result
from calliope.agents.sql.skills import SqlSkills
from calliope.charts import Chart, ChartSpec, default_spec, draw, parse_spec
from calliope.charts.default import on_fitting_axes
from calliope.charts.figure import chart_incomplete
from calliope.charts.formats import Format
from calliope.core.currencies import currencies_in
from calliope.core.errors import InvalidInput, ModelError, TooLarge
from calliope.runs.figures import values_in
from calliope.sql.words import stems

BY_RULE = "The chart was chosen from the result's columns alone, whatever the question says of its look."


@dataclass(frozen=True)
class Charter:
    skills: SqlSkills
    result: Result

    def by_rule(self, title: str | None) -> Chart:
        return self._draw(default_spec(self.result.frame, title or ""))

    def by_model(self, question: str | None) -> Chart:
        """When the model's pick does not fit the data, rules pick one. `question` is its title then."""
        frame = self.result.frame
        usual = default_spec(frame, question or "")
        try:
            spec = self._without_inventions(parse_spec(self.skills.chart(self.result.asked, frame), frame))
            is_plain = spec.kind in ("bar", "line") and not (spec.y2 or spec.stack or spec.horizontal or spec.panels)
            # On one axis, a count would lie flat beside an amount.
            return self._draw(on_fitting_axes(spec, frame, spec.measures) if is_plain and spec.y else spec)
        except (InvalidInput, TooLarge, ModelError) as error:
            if isinstance(error, ModelError) and error.code != "model_cut_off":
                raise
            chart = self._draw(usual)
            # Nothing is lost where nothing was asked, or where one number is all there is to show.
            if self.result.asked and frame.size > 1:
                told = f"The chart that was asked for could not be drawn, so this is a standard one. {error.message}"
                chart.warnings.insert(0, chart_incomplete(told))
            return chart

    def _without_inventions(self, spec: ChartSpec) -> ChartSpec:
        """A line at a number that nobody gave, or a unit that nothing names, would pass for a fact."""
        result = self.result
        given = values_in("\n".join([result.asked, result.notes, result.schema, result.sql, "0"]))
        for level in [each for each in spec.reference if not isinstance(each, str)]:
            in_result = any((values == level).any() for values in result.measures.values())
            if not (in_result or any(math.isclose(abs(level), each) for each in given)):
                spec.reference.remove(level)
                spec.left_out.append(f"No line is drawn at {level:,.15g}, as nothing gives that number.")
        for field, names in (("format", spec.measures), ("format2", spec.second_measures)):
            form = Format.read(text := getattr(spec, field) or "")
            makes_shares = spec.kind == "pie" or spec.stack == "percent"
            if currencies_in(text) - result.currencies:
                spec.left_out.append("The numbers have no currency, as nothing says which it is.")
                setattr(spec, field, None)
            elif form and form.percent and not (makes_shares or any(map(self._holds_shares, names))):
                spec.left_out.append("The numbers are not written as percents, as the result holds amounts.")
                setattr(spec, field, None)
        # A small model fills in every key that it is shown.
        if self.skills.model.model_profile.guided and stems(spec.missing).isdisjoint(stems(result.asked)):
            spec.missing = ""
        return spec

    def _holds_shares(self, name: str) -> bool:
        values = self.result.measures.get(name)
        return values is not None and (self.result.is_in(PERCENT, name) or not (abs(values) > 1).any())

    def _draw(self, spec: ChartSpec) -> Chart:
        in_percent = any(map(self.result.is_made_percent, spec.drawn_measures))
        return draw(spec, self.result.frame, ordered=not _groups_in_no_order(self.result.sql), in_percent=in_percent)


def _groups_in_no_order(sql: str) -> bool:
    """Whether the rows come as the engine happened to group them. A union's come in the order of its parts."""
    try:
        words = {token.token_type for token in sqlglot.tokenize(sql)}
    except TokenError:
        return False
    return TokenType.GROUP_BY in words and words.isdisjoint({TokenType.ORDER_BY, TokenType.UNION})
