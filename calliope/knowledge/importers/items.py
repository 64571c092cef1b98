"""Reads files that list training items: Calliope's own export, Vanna's, and tables of questions and SQL."""

from pathlib import Path

from calliope.ingest.objects import Fields, read_objects
from calliope.knowledge.importers.findings import Findings, refusal
from calliope.knowledge.importers.queries import with_plain_spaces
from calliope.knowledge.kinds import KINDS

CONTENT_COLUMNS = (*(name for name, kind in KINDS.items() if not kind.content_as), "training_data_type")
_COLUMNS = ("question", "hint", *CONTENT_COLUMNS, "datasource", "id", "content")


def read_items(path: Path, found: Findings) -> None:
    found.is_all_or_none = True
    objects = list(read_objects(path, _COLUMNS, found.leave))
    if objects and all(each.keys().isdisjoint({*KINDS, "question", "training_data_type"}) for each in objects):
        raise refusal(f"It holds no training items, which have fields such as {', '.join(CONTENT_COLUMNS[:3])}.")
    for number, fields in enumerate(map(_as_input, objects), 1):
        queries = {key: with_plain_spaces(text) for key in ("sql", "ddl") if isinstance(text := fields.get(key), str)}
        found.take(fields | queries, f"Item {number} of {len(objects)}")


def _as_input(fields: Fields) -> Fields:
    """Puts a row in the form that training takes. Vanna's rows have `content` and `training_data_type`."""
    if "training_data_type" not in fields:
        return {name: value for name, value in fields.items() if name != "id"}
    kind = str(fields["training_data_type"]).strip().lower()
    if kind not in ("sql", "ddl", "documentation"):
        raise refusal(f"training_data_type must be sql, ddl or documentation, and one is {kind!r}.")
    return {kind: fields.get("content")} | ({"question": fields.get("question") or None} if kind == "sql" else {})
