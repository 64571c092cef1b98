"""A session's variables after its last cell. It outlives the kernel and the server, and no cell can write it."""

import uuid
from contextlib import suppress
from typing import Self

from pydantic import BaseModel, ValidationError

from calliope.core.notice import Notice
from calliope.sandbox.workspace import Workspace


class Ledger(BaseModel):
    variables: dict[str, str] = {}  # with a short description of each
    kept: dict[str, bool] = {}  # those that a new kernel gets back, and whether each is up to date
    tables: dict[str, str] = {}  # the file in `inputs_dir` that a variable was first read from
    forgotten: list[str] = []  # those that the kernel must drop before its next cell

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        with suppress(FileNotFoundError, ValidationError):
            return cls.model_validate_json(workspace.ledger_file.read_bytes())
        return cls()

    def save(self, workspace: Workspace) -> None:
        draft = workspace.root / f"{uuid.uuid4().hex}.partial"
        with suppress(FileNotFoundError):  # The session was deleted.
            draft.write_text(self.model_dump_json(), encoding="utf-8")
            draft.replace(workspace.ledger_file)

    def without(self, *names: str) -> "Ledger":
        maps = self.model_dump(exclude={"forgotten"})
        return Ledger(**{field: {k: v for k, v in each.items() if k not in names} for field, each in maps.items()})

    def forgetting(self, *names: str) -> "Ledger":
        return self.without(*names).model_copy(update={"forgotten": list({*self.forgotten, *names})})

    def during_cell(self, tables: dict[str, str]) -> "Ledger":
        """Until the cell's report comes, no kept frame is known to be up to date."""
        left = self.without(*(name for name, file in self.tables.items() if tables.get(name, file) != file))
        return Ledger(variables=left.variables, kept=dict.fromkeys(left.kept, False), tables=left.tables | tables)

    def after_cell(self, variables: dict[str, str], kept: dict[str, bool]) -> "Ledger":
        not_loaded = {name: text for name, text in self.variables.items() if name in kept}
        return Ledger(variables=not_loaded | variables, kept=kept, tables=self.tables)

    def restored(self) -> "Ledger":
        """As a new kernel finds it."""
        variables = {name: self.variables.get(name, "DataFrame") for name in self.kept}
        return Ledger(variables=variables, kept=dict.fromkeys(self.kept, True), tables=self.tables)

    def losses(self) -> Notice | None:
        """What a new kernel will lack."""
        lost = ", ".join(name for name in self.variables if name not in self.kept)
        older = ", ".join(name for name, is_current in self.kept.items() if not is_current)
        sentences = [
            f"These variables were lost, and so were imports: {lost}." if lost else "",
            f"These DataFrames are back, but may be older than the last cell: {older}." if older else "",
        ]
        message = " ".join(filter(None, sentences))
        return Notice(code="variables_lost", message=f"Python was restarted. {message}") if message else None
