import pytest

from calliope.core.training import TrainingItem
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.knowledge.trained_schema import trained_schema


@pytest.fixture
def open_layer(open_source):
    """Gives a datasource and its metrics. Each metric is a name, and its expression, table, filter and time."""

    def open_with(url, metrics, *, relationships=(), documentation=(), **options):
        source = open_source(url, **options)
        items = [TrainingItem(kind="relationship", datasource="shop", content=each) for each in relationships]
        items += [TrainingItem(kind="documentation", datasource="shop", content=each) for each in documentation]
        for name, (expression, *details) in metrics.items():
            details = dict(zip(("table", "filter", "time"), details, strict=False))
            items.append(TrainingItem(kind="metric", datasource="shop", name=name, content=expression, details=details))
        return source, MetricLayer.of(source, trained_schema(source.tables(), items, source.dialect), items)

    return open_with
