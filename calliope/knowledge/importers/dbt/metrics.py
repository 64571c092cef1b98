"""Turns dbt's metrics into Calliope's. One that would not give the same figure is left, with the reason."""

import re
from dataclasses import dataclass, field
from typing import Any

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.core.text import joined
from calliope.knowledge.importers.dbt.documents import Node
from calliope.knowledge.importers.dbt.project import Project
from calliope.knowledge.importers.dbt.semantic import SemanticLayer, SemanticModel, parsed
from calliope.knowledge.importers.findings import Findings, refusal

DEEPEST = 12
MOST_PARTS = 100
LONGEST_NAME = 63
_AGGREGATES = {
    "sum": "SUM({})",
    "min": "MIN({})",
    "max": "MAX({})",
    "average": "AVG({})",
    "count": "COUNT({})",
    "count_distinct": "COUNT(DISTINCT {})",
    "sum_boolean": "SUM(CASE WHEN {} THEN 1 ELSE 0 END)",
}

Metric = dict[str, Any]


def read_metrics(project: Project, layer: SemanticLayer, dialect: str, found: Findings) -> None:
    metrics = {each.name: each for each in project.metrics if not each.option("enabled").is_false}
    measures = {}
    for model in project.semantic_models:
        for measure in model["measures"].each():
            measures[measure.name] = measure.with_keys(semantic_model=model.name)
            if measure["create_metric"].is_true:
                metrics.setdefault(measure.name, measures[measure.name].with_keys(type="simple"))
    used = {each.name for node in project.metrics for each in _inputs(node)}
    for name in sorted(measures.keys() - metrics.keys() - used):
        found.leave("No metric uses it. With create_metric it would be one.", f"measure {name}", measures[name].file)
    for name, node in metrics.items():
        translation = _Translation(layer, metrics, measures, dialect)
        try:
            metric = translation.metric(node, name, [])
        except InvalidInput as error:
            found.leave(error.message, f"metric {name}", node.file)
        else:
            for each in (*translation.parts, metric):
                found.take({"metric": each}, f"metric {each['name']}", node.file)


@dataclass
class _Translation:
    """One metric's translation. An input under a filter becomes a metric of its own, which is kept in `parts`."""

    layer: SemanticLayer
    metrics: dict[str, Node]
    measures: dict[str, Node]
    dialect: str
    parts: list[Metric] = field(default_factory=list)
    inputs_read: int = 0

    def metric(self, node: Node, name: str, filters: list[str], depth: int = 0) -> Metric:
        self.inputs_read += 1
        if depth > DEEPEST or self.inputs_read > MOST_PARTS:
            raise refusal("It is defined by itself, or by too many other metrics.")
        kind, filters = node["type"].text.lower() or "simple", [*filters, *_filters(node)]
        if node["calculation_method"] or node["sql"]:
            raise refusal("It is in the form of the dbt_metrics package, which dbt has dropped.")
        if kind == "simple":
            body = self._simple(node, filters)
        elif kind == "ratio":
            top, bottom = (
                self._input(node.option(side), name, side, filters, depth) for side in ("numerator", "denominator")
            )
            body = {"expression": f"{top} / {bottom}"}
        elif kind == "derived":
            body = {"expression": self._derived(node, name, filters, depth)}
        else:
            raise refusal(f"A {kind} metric cannot be kept exactly.")
        label, about = node["label"].text, node["description"].text
        if about.startswith("Metric created from measure"):  # dbt's own words, for one with no description
            about = ""
        about = about or self.measures.get(node.option("measure").name, Node())["description"].text
        description = joined([text for text in (label, about) if text and text != node.name])
        return {"name": name, **({"description": description} if description else {}), **body}

    def _simple(self, node: Node, filters: list[str]) -> Metric:
        given = node.option("measure")
        if given:
            measure = self.measures.get(given.name, Node())
        elif inline := node.option("metric_aggregation_params"):
            measure = inline.with_keys(name=node.name, expr=inline["expr"].value or node.option("expr").value)
        else:
            measure = node
        if (model := self.layer.models.get(measure["semantic_model"].text)) is None:
            raise refusal(f"The measure {given.name or node.name} is not defined, or its model is not in the database.")
        if measure["non_additive_dimension"]:
            raise refusal("A measure with a non-additive dimension cannot be kept exactly.")
        expression = _aggregate(measure, model)
        if filler := (given["fill_nulls_with"] or node.option("fill_nulls_with")).text:
            expression = f"COALESCE({expression}, {filler})"
        body = {"table": model.table.name, "expression": expression}
        time = measure["agg_time_dimension"].text or model.node["defaults"]["agg_time_dimension"].text
        if conditions := [self.layer.condition(each, model, time) for each in dict.fromkeys(filters + _filters(given))]:
            body["filter"] = " AND ".join(f"({each})" for each in conditions) if conditions[1:] else conditions[0]
        if time:
            body["time"] = model.sql_of(model.named("dimensions", time)["expr"].text or time)
        return body

    def _derived(self, node: Node, name: str, filters: list[str], depth: int) -> str:
        names = {}
        for each in (node.option("metrics") or node.option("input_metrics")).each():
            alias = each["alias"].text or each.name
            names[alias.casefold()] = self._input(each, name, alias, filters, depth)
        text = node.option("expr").text
        # Names are replaced in the text, so that the arithmetic stays as it was written.
        used = [column.this for column in parsed(text, self.dialect).find_all(exp.Column)]
        for word in sorted(used, key=lambda word: word.meta.get("start", 0), reverse=True):
            if word.name.casefold() not in names:
                raise refusal(f"Its expression uses {word.name}, which is not among its metrics.")
            text = text[: word.meta["start"]] + names[word.name.casefold()] + text[word.meta["end"] + 1 :]
        return text

    def _input(self, given: Node, owner: str, role: str, filters: list[str], depth: int) -> str:
        """Returns the name of the metric that stands for an input."""
        if given["offset_window"] or given["offset_to_grain"]:
            raise refusal("A metric with an offset in time cannot be kept exactly.")
        if not (node := self.metrics.get(given.name) or self.measures.get(given.name)):
            raise refusal(f"It needs the metric {given.name!r}, which is not defined.")
        filters = [*filters, *_filters(given)]
        is_as_defined = not filters and given.name in self.metrics
        name = given.name if is_as_defined else f"{owner[: LONGEST_NAME - len(role) - 1]}_{role}"
        while not is_as_defined and name in self.metrics:
            name += "_"
        kept = len(self.parts)
        try:
            part = self.metric(node, name, filters, depth + 1)
        except InvalidInput as error:
            raise (error if depth else refusal(f"It needs {given.name}. {error.message}")) from None
        if is_as_defined:
            del self.parts[kept:]  # It was read only to see that it can be kept.
        else:
            self.parts.append(part | {"description": f"A part of {owner}: {given.name}, as that filters it."})
        return name


def _inputs(metric: Node) -> list[Node]:
    conversion = metric.option("conversion_type_params")
    own = [metric.option(key) for key in ("measure", "numerator", "denominator")]
    return [*own, conversion["base_measure"], conversion["conversion_measure"]]


def _aggregate(measure: Node, model: SemanticModel) -> str:
    kind, options = measure["agg"].text.lower(), measure["agg_params"] or measure
    value = model.sql_of(measure["expr"].text or measure.name)
    if (kind, value) == ("sum", "1"):  # dbt's way to count rows
        return "COUNT(*)"
    if kind in _AGGREGATES:
        return _AGGREGATES[kind].format(value)
    if kind not in ("median", "percentile"):
        raise refusal(f"The aggregation {kind!r} is not known.")
    if options["use_approximate_percentile"].is_true:
        raise refusal("An approximate percentile cannot be kept exactly.")
    is_discrete = options["use_discrete_percentile"].is_true or options["percentile_type"].text == "discrete"
    share = "0.5" if kind == "median" else options["percentile"].text
    if not re.fullmatch(r"\d*\.?\d+", share):
        raise refusal("Its percentile is not a number.")
    if float(share) > 1:  # dbt's newer form is also written with 95 for 0.95.
        share = f"{float(share) / 100:g}"
    return f"PERCENTILE_{'DISC' if is_discrete else 'CONT'}({share}) WITHIN GROUP (ORDER BY {value})"


def _filters(node: Node) -> list[str]:
    given = node["filter"]
    return [
        each["where_sql_template"].text or each.text
        for each in (given["where_filters"] or given).each()
        if each.text or each["where_sql_template"]
    ]
