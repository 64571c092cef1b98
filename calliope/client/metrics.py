"""The business's metrics, which the server compiles to SQL with no model."""

from collections.abc import Sequence
from typing import Any

from calliope.client.results import ResultTable
from calliope.client.transport import Transport
from calliope.core.metrics import MetricTable


class MetricResult(MetricTable, ResultTable):
    """A table, with the `definitions` that it used."""


class MetricCalls:
    _transport: Transport

    def metrics(self, metrics: str | Sequence[str], group_by: str | Sequence[str] = (), **options: Any) -> MetricResult:
        """The options are `where`, `period`, `compare`, `order_by`, `limit`, `datasource` and `max_rows`."""
        lists = {"metrics": metrics, "group_by": group_by, "order_by": options.pop("order_by", None) or ()}
        lists = {name: [each] if isinstance(each, str) else list(each) for name, each in lists.items()}
        return MetricResult.of(self._transport, self._transport.post("/sql/metrics", **lists, **options))

    def list_metrics(self, datasource: str | None = None) -> list[dict[str, Any]]:
        """Each with its definition, and the columns that it can be grouped by."""
        return self._transport.every("/sql/metrics", "metrics", datasource=datasource)
