"""A metric's expression: whether it is sound, which metrics it is made of, and its arithmetic as SQL."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.knowledge.metrics.fragments import Fragment, fragment, is_aggregate, refusal
from calliope.knowledge.metrics.metric import Metric
from calliope.sql.scopes import Schema

MOST_LISTED = 40
MOST_TERMS = 500


class Formulas:
    def __init__(self, metrics: Mapping[str, Metric], schema: Schema, dialect: str) -> None:
        self._metrics = {name.casefold(): metric for name, metric in metrics.items()}
        self._schema, self._dialect = schema, dialect

    def named(self, name: str) -> Metric:
        if metric := self._metrics.get("_".join(name.casefold().split())):
            return metric
        names = [metric.name for metric in self._metrics.values()]
        listed = list(dict.fromkeys([*get_close_matches(name, names), *names]))[:MOST_LISTED]
        instead = f"There are: {', '.join(listed)}." if names else "None has been trained for this datasource."
        raise InvalidInput("metric_not_found", f"There is no metric {name!r}. {instead}")

    def expression(self, metric: Metric) -> Fragment:
        return fragment(metric.expression, self._dialect)

    def used_by(self, metrics: Iterable[Metric]) -> list[Metric]:
        """These metrics and all that they are made of, each once. Raises if one of them is not sound."""
        used: list[Metric] = []

        def visit(metric: Metric, above: Sequence[str]) -> None:
            if metric.name in above:
                raise refusal(f"A metric is made of itself: {' -> '.join([*above, metric.name])}.")
            if len(used) > MOST_TERMS or len(above) > MOST_LISTED:
                raise refusal(f"{above[0] if above else metric.name} is made of too many metrics.")
            used.append(metric)
            for part in self._parts(metric):
                visit(part, [*above, metric.name])

        for metric in metrics:
            visit(metric, [])
        return list(dict.fromkeys(used))

    def sql(self, metric: Metric, value_of: Callable[[Metric], str]) -> str:
        """`value_of` gives the SQL for a metric that has rows of its own."""

        def operand(column: exp.Column) -> str:
            part = self.named(column.name)
            sql = self.sql(part, value_of)
            if part.rows and self.is_total(part):
                return f"COALESCE({sql}, 0)"
            return sql if isinstance(self.expression(part).node, exp.AggFunc) else f"({sql})"

        return value_of(metric) if metric.rows else self.expression(metric).written(self._schema, operand, exact=True)

    def is_total(self, metric: Metric, kinds: tuple[type[exp.Expr], ...] = (exp.Sum, exp.CountIf, exp.Count)) -> bool:
        """Whether it is made of sums and counts in such a way that no rows mean 0."""
        expression = self.expression(metric)
        divisors = [division.expression for division in expression.node.find_all(exp.Div)]
        is_ratio = any(is_aggregate(node) for divisor in divisors for node in divisor.walk())
        return bool(metric.rows) and not is_ratio and all(isinstance(each, kinds) for each in expression.aggregates)

    def _parts(self, metric: Metric) -> list[Metric]:
        expression = self.expression(metric)
        columns = [each for each in expression.columns(self._schema) if expression.is_own(each)]
        if any(map(expression.is_own, expression.node.find_all(exp.Window))):
            raise refusal(f"{metric.name} uses OVER, but a metric must give one value for any group of rows.")
        if metric.rows:
            if not expression.aggregates or not all(map(_is_aggregated, columns)):
                raise refusal(f"{metric.name} must be an aggregate such as SUM(amount), and {expression.text} is not.")
            return []
        if expression.aggregates or not columns or expression.node.find(exp.Select) or any(c.table for c in columns):
            raise refusal(f"{metric.name} needs a table. Without one, its expression is arithmetic over other metrics.")
        return [self.named(column.name) for column in columns]


def _is_aggregated(node: exp.Expr | None) -> bool:
    while node and not (is_aggregate(node) or isinstance(node, exp.Filter | exp.WithinGroup)):
        node = node.parent
    return node is not None
