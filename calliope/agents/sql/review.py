"""What a program can do for a model's query before it runs: check it, mend it, and say what looks wrong."""

from dataclasses import dataclass, field
from functools import partial

from sqlglot import exp

from calliope.agents.sql.doubts import doubts_about
from calliope.agents.sql.probes import Probes
from calliope.agents.sql.repair import Repair, repair_structure
from calliope.agents.sql.repair.change import Change
from calliope.agents.sql.repair.literals import mend_literals
from calliope.compose.context import Backends
from calliope.core.errors import InvalidInput
from calliope.core.notice import Notice
from calliope.datasources.base import Datasource
from calliope.datasources.guard import check_query
from calliope.datasources.rewriting import apply_edits, is_compared_value
from calliope.datasources.schema import quote
from calliope.datasources.scopes import Schema


@dataclass
class Review:
    sql: str
    repairs: list[Repair] = field(default_factory=list)
    doubts: list[Notice] = field(default_factory=list)

    @property
    def warnings(self) -> list[Notice]:
        changes = (repair.change for repair in self.repairs)
        return [Notice(code=each.warning, message=each.message) for each in changes if each.warning] + self.doubts

    def add(self, *repairs: Repair) -> None:
        self.repairs += repairs
        self.sql = repairs[-1].sql if repairs else self.sql


def review(backends: Backends, source: Datasource, question: str, sql: str) -> Review:
    """Raises what the guard or the engine says of the query as written, if it cannot be mended."""
    schema, reviewed = backends.retriever.schema(source), Review(sql)
    try:
        reviewed.add(*_without_retyped_definitions(reviewed.sql, schema, source.dialect))
        reviewed.add(*_with_names_in_backticks(reviewed.sql, schema, source.dialect))
        backends.queries.check(source, reviewed.sql)
    except InvalidInput as error:
        if error.code != "sql_invalid":
            raise
        repairs = repair_structure(reviewed.sql, schema, source.dialect, partial(backends.queries.check, source))
        if not repairs:
            raise
        reviewed.add(*repairs)

    query, probes = check_query(reviewed.sql, source.dialect), Probes(source)
    reviewed.sql = query.sql
    # A mended literal is a cell value, and the SQL goes into later prompts.
    if not source.private:
        mended, changes, reviewed.doubts = mend_literals(query, schema, probes, backends.retriever.values(source.name))
        reviewed.add(*(Repair(change, mended) for change in changes))
    reviewed.doubts += doubts_about(query.tree, question, schema, probes)
    return reviewed


def _without_retyped_definitions(sql: str, schema: Schema, dialect: str) -> list[Repair]:
    """A CTE of the model's own, under a definition's name, would take the place of the trained logic."""
    tree = check_query(sql, dialect).tree
    retyped = [cte for cte in tree.find_all(exp.CTE) if (t := schema.named(cte.alias)) and t.kind == "definition"]
    for cte in retyped:
        (cte.parent if cte.parent and len(cte.parent.expressions) == 1 else cte).pop()
    names = ", ".join(cte.alias for cte in retyped)
    return [Repair(Change("definition", f"Used the trained {names}."), tree.sql(dialect))] if retyped else []


def _with_names_in_backticks(sql: str, schema: Schema, dialect: str) -> list[Repair]:
    """MySQL would run `SELECT "unit price"`, and give that text in every row."""
    if dialect != "mysql" or '"' not in sql:
        return []
    columns = {column.name.casefold() for table in schema.tables.values() for column in table.columns}
    edits = [
        (start, literal.meta["end"] + 1, quote(literal.name, dialect))
        for literal in check_query(sql, dialect).tree.find_all(exp.Literal)
        if sql[start := literal.meta.get("start", 0)] == '"'
        and literal.name.casefold() in columns
        and not is_compared_value(literal)
    ]
    return [Repair(Change("dialect", "Quoted its names as MySQL does."), apply_edits(sql, edits))] if edits else []
