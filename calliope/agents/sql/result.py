"""What a summary or a chart is held against: a result's figures, its labels, and what its query says of them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp
from sqlglot.errors import SqlglotError

from calliope.charts.columns import is_drawable, is_measure, is_numeric
from calliope.core.currencies import currencies_in
from calliope.core.numbers import names_scale

Values = NDArray[Any]
PERCENT = 1e-2
READ_ROWS = 1000


@dataclass
class Result:
    frame: pd.DataFrame
    sql: str = ""
    dialect: str | None = None
    asked: str = ""  # the user's words
    notes: str = ""  # what else the model was shown for this question: trained items, assumptions and earlier turns
    schema: str = ""

    @cached_property
    def measures(self) -> dict[str, Values]:
        """The columns of quantities. Years and ids name a row, unless they are all that there is."""
        numeric = [name for name in self.frame.columns if is_numeric(self.frame[name])]
        names = [name for name in numeric if is_measure(self.frame[name])]
        return {name: self.frame[name].astype("Float64").to_numpy(float, na_value=np.nan) for name in names or numeric}

    @cached_property
    def labels(self) -> dict[str, "pd.Series[str]"]:
        """Every other column, as text."""
        names = (name for name in self.frame.columns if name not in self.measures and is_drawable(self.frame[name]))
        return {name: self.frame[name].astype(str).fillna("").str.strip().reset_index(drop=True) for name in names}

    @cached_property
    def ranked_by(self) -> str | None:
        """The measure by which the query orders its rows first."""
        order = self._tree and self._tree.args.get("order")
        if not order:
            return None
        key = order.expressions[0].this
        for position, name in enumerate(self.frame.columns, 1):
            is_named = isinstance(key, exp.Column) and key.name.casefold() == name.casefold()
            if is_named or key == self._expressions.get(name) or (key.is_int and key.to_py() == position):
                return name if name in self.measures else None
        return None

    @cached_property
    def currencies(self) -> set[str]:
        """Those that the question, the query, the notes, the schema or the result speak of."""
        labels = (label for column in self.labels.values() for label in column[:READ_ROWS])
        return currencies_in("\n".join([self.asked, self.sql, self.notes, self.schema, *self.frame.columns, *labels]))

    def is_in(self, scale: float, name: str) -> bool:
        """Whether a column's numbers may already be percents, thousands or millions, so that 4 is "4%"."""
        said = "\n".join([name, *self._lines_about(name)])
        if scale != PERCENT:
            return names_scale(f"{said}\n{self.asked}", scale) or bool(self._scaled(self._tree, exp.Div, scale))
        expression = self._expressions.get(name)
        divides = bool(expression and expression.find(exp.Div))
        if expression and expression.find(exp.Count) and not divides:
            return False
        if self._scaled(self._tree, exp.Mul, 100):
            return True
        if not (np.abs(self.measures[name]) > 1).any():
            return names_scale(said, PERCENT) and not divides  # A quotient is a fraction, whatever it is called.
        return divides or names_scale(f"{said}\n{self.asked}", PERCENT) or not (expression and expression.find(exp.Sum))

    def is_made_percent(self, name: str) -> bool:
        """Whether the query itself multiplied the column by 100."""
        return self._scaled(self._expressions.get(name), exp.Mul, 100)

    @cached_property
    def _tree(self) -> exp.Expr | None:
        with suppress(SqlglotError):
            return sqlglot.parse_one(self.sql, read=self.dialect)
        return None

    @cached_property
    def _expressions(self) -> dict[str, exp.Expr]:
        selects = self._tree.selects if isinstance(self._tree, exp.Query) else []
        if len(selects) != len(self.frame.columns):
            return {}
        return {name: each.unalias() for name, each in zip(self.frame.columns, selects, strict=True)}

    def _lines_about(self, name: str) -> list[str]:
        """The lines of the notes and the schema that name the column, or one that it is made of."""
        expression = self._expressions.get(name)
        names = {name, *(column.name for column in (expression.find_all(exp.Column) if expression else ()))}
        lines = f"{self.notes}\n{self.schema}".splitlines()
        return [line for line in lines if any(each.casefold() in line.casefold() for each in names if each[1:])]

    @staticmethod
    def _scaled(node: exp.Expr | None, operation: type[exp.Expr], by: float) -> bool:
        literals = node.find_all(exp.Literal) if node else ()
        return any(each.is_number and float(each.this) == by and each.find_ancestor(operation) for each in literals)
