"""What is stored of a pinned answer: all that it takes to work it out again, and none of its figures."""

from datetime import date
from typing import Any

from pydantic import BaseModel

from calliope.boards.dates import Anchors
from calliope.charts import Drawing
from calliope.core.metrics import MetricQuery
from calliope.core.notice import Notice
from calliope.store.sessions import Upload


class Query(BaseModel):
    """SQL as it was written, or the request that it was compiled from. Either follows today's training."""

    sql: str = ""
    metrics: MetricQuery | None = None
    datasource: str
    params: dict[str, Any] | None = None
    anchors: Anchors = {}
    result_id: str = ""  # cells that were handed the same result share it again, with what they did to it


class Correction(BaseModel):
    """A query that a cell sent, and the one that a check ran in its place."""

    sql: str
    params: dict[str, Any] | None
    datasource: str
    ran: str


class Cell(BaseModel):
    code: str
    datasource: str | None  # of its queries that name none
    handed: dict[str, Query]  # the results that it starts with, by variable
    corrections: list[Correction]
    is_shown: bool  # False for one that the answer only builds on
    saw_figures: bool  # a model wrote it after it had seen results, so its words may describe those
    anchors: Anchors = {}


class Inputs(BaseModel):
    """The files that the cells read, of which the card has copies."""

    files: list[str] = []
    uploads: list[Upload] = []  # the tables that those became
    downloads: dict[str, str] = {}  # the file that each URL was saved as


class Recipe(BaseModel):
    title: str
    asked_on: date
    datasources: list[str]  # all that it read. The first one's calendar counts
    query: Query | None = None
    drawing: Drawing | None = None
    cells: list[Cell] = []
    inputs: Inputs = Inputs()
    asked_for_approval: bool = False
    fixed_dates: list[str] = []
    stays_behind: bool = False  # the question may mean a period that moves, and the dates do not
    warnings: list[Notice] = []  # the run's. They may quote figures, so they are only for those with `rights`
    rights: str  # of its author, when it was pinned

    @property
    def steps(self) -> list[Query | Cell]:
        handed = (query for cell in self.cells for query in cell.handed.values())
        return [self.query] if self.query else [*handed, *self.cells]

    @property
    def code(self) -> str | None:
        return "\n\n".join(cell.code for cell in self.cells) or None
