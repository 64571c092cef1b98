"""Changes a frame, and writes down each step as the line of pandas that does the same."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import pandas as pd


@dataclass(frozen=True, repr=False)
class Column:
    """Stands for a column of `data` among a call's keyword arguments."""

    name: str

    def __repr__(self) -> str:
        return f"data[{self.name!r}]"


class Call:
    """A method call that can be made and also printed. Users' text reaches the code only through `repr`."""

    def __init__(self, method: str, /, *args: object, **kwargs: object) -> None:
        self.method, self.args, self.kwargs = method, args, kwargs

    def on(self, target: object, *first: object) -> Any:
        return attrgetter(self.method)(target)(*first, *self.args, **self.kwargs)

    def with_columns_of(self, data: pd.DataFrame) -> "Call":
        kwargs = {key: data[each.name] if isinstance(each, Column) else each for key, each in self.kwargs.items()}
        return Call(self.method, *self.args, **kwargs)

    def code(self, *first: str) -> str:
        arguments = [*first, *map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f".{self.method}({', '.join(arguments)})"


class Script:
    """`data` is what `lines` make of the frame `df`."""

    def __init__(self, frame: pd.DataFrame, columns: list[str]) -> None:
        self.data = frame[columns].reset_index(drop=True)
        self.lines = [f"data = df[{columns!r}].reset_index(drop=True)"]

    def change(self, *calls: Call) -> None:
        for call in calls:
            self.data = call.on(self.data)
        self.lines.append("data = data" + "".join(call.code() for call in calls))

    def change_column(self, name: str, *calls: Call, into: str | None = None) -> None:
        column = self.data[name]
        for call in calls:
            column = call.on(column)
        self._set(into or name, column, f"data[{name!r}]" + "".join(call.code() for call in calls))

    def join(self, names: list[str]) -> str:
        """Adds a column that holds these text columns side by side, and gives its name."""
        joined = self.free_name(", ".join(names))
        code = " + ', ' + ".join(f"data[{name!r}]" for name in names)
        self._set(joined, self.data[names[0]].str.cat(self.data[names[1:]], sep=", "), code)
        return joined

    def number_repeats(self, name: str, within: list[str]) -> None:
        """The second "Smith" becomes "Smith (2)"."""
        while self.data.duplicated(within).any():
            turn = self.data.groupby(within).cumcount().add(1).astype("str")
            self.lines.append(f"turn = data.groupby({within!r}).cumcount().add(1).astype('str')")
            numbered = self.data[name].where(turn == "1", self.data[name] + " (" + turn + ")")
            self._set(name, numbered, f"data[{name!r}].where(turn == '1', data[{name!r}] + ' (' + turn + ')')")

    def free_name(self, name: str) -> str:
        while name in self.data:
            name += "_"
        return name

    def _set(self, name: str, column: pd.Series, code: str) -> None:
        self.data[name] = column
        self.lines.append(f"data[{name!r}] = {code}")
