"""Turns a list or a DataFrame into one prompt for each row."""

from collections.abc import Iterable, Mapping
from string import Formatter
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

ITEM = "item"


def frame_and_prompts(template: str, rows: "pd.DataFrame | Iterable[Any]") -> "tuple[pd.DataFrame, list[str]]":
    import pandas as pd

    if isinstance(rows, str | bytes | Mapping):
        raise TypeError(f"map takes a list or a DataFrame, not a {type(rows).__name__}.")
    if isinstance(rows, pd.Series):
        rows = rows.to_frame(ITEM if rows.name is None else rows.name)
    if isinstance(rows, pd.DataFrame):
        frame = values = rows.copy()
    else:
        records = [dict(row) if isinstance(row, Mapping) else {ITEM: row} for row in rows]
        # The prompts get the values as they were given: beside a gap, pandas would turn the id 7 into 7.0.
        frame, values = pd.DataFrame(records), pd.DataFrame(records, dtype=object)
    names = list(map(str, values.columns))
    # Not `str.format`, which reads a dot or a bracket in a column's name as Python.
    try:
        parts = list(Formatter().parse(template))
    except ValueError as error:
        raise ValueError(f"The prompt is not a template ({error}). Write a brace as {{{{ or }}}}.") from None
    for _, name, _, _ in parts:
        if name is not None and names.count(name) != 1 and len(frame):
            raise ValueError(
                f"{{{name}}} in the prompt must name one of the columns: {', '.join(names)}. "
                "Write a brace as {{ or }}."
            )

    def shown(value: object, form: str | None) -> str:
        return "" if pd.api.types.is_scalar(value) and pd.isna([value])[0] else format(value, form or "")

    def fill(row: dict[str, object]) -> str:
        return "".join(text + ("" if name is None else shown(row[name], form)) for text, name, form, _ in parts)

    return frame, [fill(dict(zip(names, row, strict=True))) for _, *row in values.itertuples(name=None)]
