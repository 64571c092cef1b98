"""`client.map`: an agent over many rows."""

import threading
import warnings
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, Self, Unpack

from calliope.client.batch_row import Row
from calliope.client.display import printable
from calliope.client.results import Result
from calliope.client.runs import ChatOptions, RunCalls
from calliope.client.templates import frame_and_prompts
from calliope.core.table_views import without_mathjax

if TYPE_CHECKING:
    import pandas as pd

# The server executes no more at once, and each row beyond them would only hold one of its waiting requests.
MOST_AT_ONCE = 16


class BatchCalls(RunCalls):
    def map(
        self,
        prompt: str,
        rows: "pd.DataFrame | Iterable[Any]",
        *,
        concurrency: int = 4,
        progress: bool = True,
        **options: Unpack[ChatOptions],
    ) -> "Batch":
        """Asks `prompt` for each row, in a session of its own. `{name}` is a column, and `{item}` a list's value."""
        if concurrency < 1:
            raise ValueError("concurrency must be 1 or more.")
        if refused := {"background", "check", "session_id", "stream"} & options.keys():
            raise TypeError(f"map takes no {min(refused)}: it waits for every row, each in a session of its own.")
        frame, prompts = frame_and_prompts(prompt, rows)
        return Batch(self, frame, list(map(Row, prompts)), options, min(concurrency, MOST_AT_ONCE), progress).retry()


@dataclass(repr=False, eq=False)
class Batch:
    """The rows of one `map`, in the input's order."""

    _client: RunCalls
    _frame: "pd.DataFrame"
    _rows: list[Row]
    _options: ChatOptions
    _concurrency: int
    _progress: bool

    @property
    def results(self) -> list[Result | None]:
        """None for a row that has no run."""
        return [row.result for row in self._rows]

    @property
    def df(self) -> "pd.DataFrame":
        """The input, with what came of each row. An input column that has one of those names gains `_input`."""
        import pandas as pd

        done = [row.result if row.status == "completed" else None for row in self._rows]
        added: dict[str, list[Any]] = {
            "answer": [run and run.answer for run in done],
            "output": [run and run.output for run in done],
            "status": [row.status for row in self._rows],
            "error": [row.error for row in self._rows],
            "run_id": [run and run.run_id for run in self.results],
        }
        frame = self._frame.rename(columns={name: f"{name}_input" for name in added})
        for name, values in added.items():
            frame[name] = pd.Series(values, index=frame.index, dtype=object if name == "output" else "str")
        return frame

    def retry(self) -> Self:
        """Takes up the rows that are not completed. An interrupt cancels those in flight, and still returns."""
        from tqdm.auto import tqdm

        left, stop = [row for row in self._rows if row.status != "completed"], threading.Event()
        threads = ThreadPoolExecutor(self._concurrency, "calliope-map")
        try:
            with tqdm(total=len(left), unit="row", disable=not (self._progress and left)) as bar:
                work = {threads.submit(row.compute, self._client, self._options, stop): row for row in left}
                failed = 0
                for ended in as_completed(work):
                    if work[ended].status == "failed":
                        bar.set_postfix(failed=(failed := failed + 1), refresh=False)
                    bar.update()
        except KeyboardInterrupt:
            # Raising would lose the finished rows, as the caller does not have this object yet.
            stop.set()
            with suppress(KeyboardInterrupt):
                with ThreadPoolExecutor(self._concurrency) as cancelling:
                    for row in left:
                        if row.in_flight:
                            cancelling.submit(row.cancel, self._client)
                threads.shutdown(cancel_futures=True)
            warnings.warn(f"Interrupted. {self._summary()}", stacklevel=2)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
        return self

    def __repr__(self) -> str:
        return printable(f"{self._summary()}\n{self.df!r}")

    def _repr_html_(self) -> str:
        table = self.df.to_html(max_rows=20, notebook=True, escape=True)
        return without_mathjax(f"<p>{escape(self._summary())}</p>{table}")

    def _summary(self) -> str:
        counts = Counter(row.status for row in self._rows)
        listed = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
        advice = " retry() takes up those that are not completed." * bool(counts.keys() - {"completed"})
        return f"Rows: {listed or 'none'}.{advice}"
