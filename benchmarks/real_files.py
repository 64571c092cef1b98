"""Whether real files load with no options, and hold the values of their published answers."""

import csv
import json
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import arguments, share
from calliope.core.errors import CalliopeError
from calliope.ingest import ReadOptions, read_tables


def comparable(value: Any) -> object:
    """The same for one value, however it is spelt."""
    text = "" if value is None else str(value).strip()
    with suppress(ValueError):
        return round(float(text), 9)
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        if text[:4].isdigit():
            return pd.Timestamp(text)
    return text.casefold()


def expected_values(path: Path) -> Iterator[Any]:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".json":
        return (value for record in json.loads(text) for value in record.values())
    return (value for row in list(csv.reader(text.splitlines(keepends=True)))[1:] for value in row)


def problem_with(path: Path, answer: Path | None, sheet: str | None) -> str | None:
    try:
        tables = read_tables(path, path.name, ReadOptions(sheet=sheet)).tables
    except CalliopeError as error:
        return f"refused: {error.message}"
    if not tables:
        return "no table"
    if answer is None:
        return None
    ours = Counter(comparable(value) for column in tables[0].data.columns for value in column.to_pylist())
    theirs = Counter(map(comparable, expected_values(answer)))
    return None if ours == theirs else f"lacks {list(theirs - ours)}, and has {list(ours - theirs)}"


def main() -> None:
    data = arguments(__doc__).parse_args().data
    cases = [(path, None, None) for path in sorted((data / "tables").iterdir())]
    for entry in json.loads((data / "files" / "manifest.json").read_text(encoding="utf-8")):
        answer = data / "files" / entry["expected"] if "expected" in entry else None
        # Which sheet is meant is the one option that no reader could infer.
        cases.append((data / "files" / entry["input"], answer, entry.get("options", {}).get("sheet")))
    problems = {case[0]: problem for case in cases if (problem := problem_with(*case))}
    for path, problem in problems.items():
        print(f"{path.relative_to(data)}: {problem}")
    print(f"With no difference: {share(len(cases) - len(problems), len(cases))}")


if __name__ == "__main__":
    main()
