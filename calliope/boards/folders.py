"""Where a board's files are."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from calliope.sandbox.workspace import Workspace


@dataclass(frozen=True)
class CardFolder:
    """Holds a card's copies of the uploads that it reads."""

    root: Path

    def file(self, name: str) -> Path:
        return self.root / "files" / name

    def table(self, table_id: str) -> Path:
        return self.root / f"{table_id}.parquet"

    def remove(self) -> None:
        Workspace(self.root).destroy()


@dataclass(frozen=True)
class BoardFolder:
    root: Path

    def card(self, card_id: str) -> CardFolder:
        return CardFolder(self.root / "cards" / card_id)

    def lock(self, viewer: str) -> FileLock:
        """Held while cards are run for that viewer, by whichever process."""
        return FileLock(self._place(viewer).with_suffix(".lock"))

    def scratch(self, viewer: str) -> Workspace:
        """Where cells run for that viewer. It is always the same, so the next refresh clears what a crash left."""
        return Workspace(self._place(viewer))

    def remove(self) -> None:
        Workspace(self.root).destroy()

    def _place(self, viewer: str) -> Path:
        return self.root / hashlib.sha256(viewer.encode()).hexdigest()[:32]
