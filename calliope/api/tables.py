from typing import IO, Literal

from flask import Response, send_file
from pydantic import BaseModel, Field

from calliope.api.current import principal, services, until_hung_up
from calliope.api.routes import Routes
from calliope.charts import Chart
from calliope.core.fields import MaxRows, Offset, Query
from calliope.core.table import DEFAULT_PAGE_ROWS, Table
from calliope.exports.table_file import export_table

blueprint = Routes("tables", __name__)

MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "parquet": "application/vnd.apache.parquet",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class TableQuery(Query):
    format: Literal["json", "csv", "parquet", "xlsx"] = Field("json", description="A file holds all of the rows.")
    max_rows: MaxRows = DEFAULT_PAGE_ROWS
    offset: Offset = 0
    allow_partial: bool = Field(False, description="Accept a file of a result that was capped.")


class Counted(BaseModel):
    row_count: int | None = Field(description="Null if the result is capped, and the database could not count it.")
    capped: bool


@blueprint.post("/tables/<table_id>/count", waits=True)
def count_rows(table_id: str) -> Counted:
    """Count all the rows of a result, also those beyond what is stored"""
    total = services().afterwards.count(principal(), table_id)
    return Counted(row_count=total, capped=services().tables.get(principal(), table_id, 0).snapshot == "capped")


@blueprint.post("/tables/<table_id>/chart", waits=True)
def keep_chart(table_id: str) -> Chart:
    """Draw a result, and keep the chart with it; hanging up stops this"""
    return services().afterwards.chart(principal(), table_id, until_hung_up())


@blueprint.get("/tables/<table_id>", waits=True)
def get_table(table_id: str, query: TableQuery) -> Table | Response:
    """Get a page of a result, or all of it as a file"""
    if query.format == "json":
        return services().tables.get(principal(), table_id, query.max_rows, query.offset)
    file = export_table(services().tables, principal(), table_id, query.format, allow_partial=query.allow_partial)
    return attachment(file, table_id, query.format)


def attachment(file: IO[bytes], name: str, file_format: str) -> Response:
    response = send_file(file, MEDIA_TYPES[file_format], as_attachment=True, download_name=f"{name}.{file_format}")
    response.headers["Content-Security-Policy"] = "sandbox"  # An exported page never runs with this server's origin.
    return response
