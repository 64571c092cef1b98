"""What Prometheus is told of runs. No label names a user, a question or a stored agent."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server

from calliope.core.errors import StartupError
from calliope.core.runs import Usage

SECONDS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.executing = Gauge("calliope_runs_executing", "Runs that a thread has now", registry=registry)
        self.run_seconds = Histogram(
            "calliope_run_seconds", "Time to an ending or a pause", ["status"], buckets=SECONDS, registry=registry
        )
        self._calls = Counter("calliope_model_calls", "Model calls within runs", registry=registry)
        self._tokens = Counter("calliope_model_tokens", "Their tokens", ["direction"], registry=registry)

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        """Serves the metrics on a port of their own, for a worker, which has no API."""
        try:
            server, _ = start_http_server(port, host, self.registry)
        except OSError as error:
            raise StartupError(f"WORKER_METRICS_PORT: cannot listen on {host}:{port} ({error.strerror})") from None
        with server:
            try:
                yield
            finally:
                server.shutdown()

    def count(self, usage: Usage) -> None:
        self._calls.inc(usage.model_calls)
        self._tokens.labels("input").inc(usage.input_tokens)
        self._tokens.labels("output").inc(usage.output_tokens)
