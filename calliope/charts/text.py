"""Users' values and names as text that Plotly shows unchanged."""

import re

import pandas as pd

from calliope.charts.columns import held, is_long, is_numeric
from calliope.charts.script import Call

# Only what Plotly would interpret (entities, tags, templates, TeX), so that "R&D" and "<18" stay as they are.
MARKUP = {r"&(?=#?\w+;)": "&amp;", r"<(?=[A-Za-z/])": "&lt;", r"%(?=\w*\{)": "&#37;", r"\$(?=[^$]*\$)": "&#36;"}


def literal(text: str) -> str:
    for pattern, entity in MARKUP.items():
        text = re.sub(pattern, entity, text)
    return text


def escaping(labels: pd.Series) -> list[Call]:
    """The calls that do to a column what `literal` does to one text."""
    text = "\n".join(labels.unique())
    return [Call("str.replace", *pair, regex=True) for pair in MARKUP.items() if re.search(pair[0], text)]


def labelling(column: pd.Series) -> list[Call]:
    """The calls that turn a column into labels. Values that differ get labels that differ."""
    calls = [] if column.dtype == "str" else [Call("astype", "str")]
    if isinstance(column.dtype, pd.DatetimeTZDtype) and not repeats_an_hour(column):
        calls.insert(0, Call("dt.tz_localize", None))
    # An exported notebook has decimals, and whole numbers with gaps, as floats: their labels must be the same there.
    if is_numeric(column) and (held(column) != "integer" or column.hasnans):
        if held(column) == "decimal" and column.dropna().astype(float).nunique() == column.nunique():
            calls[:0] = [] if is_long(column) else [Call("astype", "float64")]
        calls.append(Call("str.removesuffix", ".0"))
    taken = set(column.astype(str).unique()) if column.hasnans or held(column) in ("string", "categorical") else set()
    if "" in taken:  # A pie would label it with its row's number.
        calls.append(Call("replace", "", _unused("(empty)", taken)))
    if column.hasnans:
        calls.append(Call("fillna", _unused("(missing)", taken)))
    return calls


def repeats_an_hour(times: pd.Series) -> bool:
    """When summer time ends, two moments have one time on the clock, and only the offset tells them apart."""
    return isinstance(times.dtype, pd.DatetimeTZDtype) and times.dt.tz_localize(None).nunique() < times.nunique()


def _unused(label: str, taken: set[str]) -> str:
    while label in taken:
        label = f"({label})"
    return label
