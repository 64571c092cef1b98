"""A sample of each table's short text values, so that the model can spell a filter as the database does."""

import logging
from collections.abc import Iterator

from pydantic import BaseModel
from sqlglot import exp

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError
from calliope.datasources.base import Datasource
from calliope.datasources.guard import check_query
from calliope.datasources.schema import TableSchema
from calliope.rag.words import search_terms, words

log = logging.getLogger(__name__)

SAMPLED_ROWS = 2000
LONGEST_VALUE = 60
MOST_MATCHES = 8
LONGEST_PHRASE = 8


class CellValue(BaseModel):
    table: str
    column: str
    value: str


class ValueIndex:
    def __init__(self, datasource: Datasource, tables: list[TableSchema]) -> None:
        self.tables = tables
        self._by_phrase: dict[tuple[str, ...], list[tuple[str, str, str]]] = {}
        # A view can be slow to read, and its values are in the tables.
        for table in (table for table in tables if table.kind == "table"):
            for column, value in _sample(datasource, table):
                if any(len(term) > 1 or not term.isascii() for term in search_terms(value) if not term.isdigit()):
                    self._by_phrase.setdefault(tuple(words(value)), []).append((table.name, column, value))

    def mentioned_in(self, question: str) -> list[CellValue]:
        """Longest first."""
        asked = words(question)
        phrases = dict.fromkeys(
            tuple(asked[start : start + length])
            for length in range(LONGEST_PHRASE, 0, -1)
            for start in range(len(asked) - length + 1)
        )
        found = [place for phrase in phrases for place in self._by_phrase.get(phrase, ())]
        return [CellValue(table=table, column=column, value=value) for table, column, value in found[:MOST_MATCHES]]


def _sample(datasource: Datasource, table: TableSchema) -> Iterator[tuple[str, str]]:
    select = exp.select("*").from_(exp.table_(table.name, quoted=True)).limit(SAMPLED_ROWS)
    seen: dict[tuple[str, str], None] = {}
    try:
        query = check_query(select.sql(datasource.dialect), datasource.dialect)
        names, batches = datasource.execute(query, None, CancelToken())
        for row in (row for batch in batches for row in batch):
            cells = zip(names, row, strict=True)
            seen |= {cell: None for cell in cells if isinstance(cell[1], str) and len(cell[1]) <= LONGEST_VALUE}
    except CalliopeError as error:
        log.warning("No values were sampled from %s.%s: %s", datasource.name, table.name, error.message)
    return iter(seen)
