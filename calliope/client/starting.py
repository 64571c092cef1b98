"""What helps with a new datasource: questions to start with, and drafts of missing descriptions."""

from collections.abc import Mapping, Sequence
from typing import Any

from calliope.client.transport import Transport, route


class StartingCalls:
    _transport: Transport

    def starter_questions(self, datasource: str) -> list[str]:
        return list(self._transport.get(route("sql", "datasources", datasource, "questions"))["questions"])

    def drafts(self, datasource: str) -> list[dict[str, Any]]:
        return list(self._transport.get(route("sql", "datasources", datasource, "drafts"))["drafts"])

    def draft_descriptions(self, datasource: str, table: str | None = None) -> list[dict[str, Any]]:
        """Has the model draft what one table lacks, or each in turn. None is used until it is confirmed."""
        base = ("sql", "datasources", datasource)
        names = [table] if table else [each["name"] for each in self._transport.get(route(*base, "schema"))["tables"]]
        return [draft for name in names for draft in self._transport.post(route(*base, "drafts"), table=name)["drafts"]]

    def review_drafts(
        self,
        datasource: str,
        *,
        confirm: Sequence[str] = (),
        edit: Mapping[str, str] | None = None,
        reject: Sequence[str] = (),
    ) -> list[dict[str, Any]]:
        """Takes drafts' ids; `edit` maps one to the text to use instead. Returns the drafts that still wait."""
        path = route("sql", "datasources", datasource, "drafts", "review")
        return list(self._transport.post(path, confirm=[*confirm], edit=dict(edit or {}), reject=[*reject])["drafts"])
