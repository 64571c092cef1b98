"""Copies of files, each stored once under the SHA-256 of its content, in a folder that no cell can reach."""

import hashlib
import re
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import IO

from calliope.store.disk import sync_to_disk

DIGEST = r"^[0-9a-f]{64}$"
_PIECE_BYTES = 2**20


class Copies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes_used: int | None = None

    def keep(self, source: IO[bytes], size: int, most_bytes: float) -> str | None:
        """Gives the digest of the first `size` bytes, or None if they would take the folder past `most_bytes`."""
        self._folder.mkdir(exist_ok=True)
        if self._bytes_used is None:
            # Less drafts, one of which a crash may have left.
            self._bytes_used = sum(path.stat().st_size for path in self._folder.iterdir() if not path.suffix)
        draft, digest, left = self._folder / f"{uuid.uuid4().hex}.partial", hashlib.sha256(), size
        try:
            with draft.open("xb") as target:
                while piece := source.read(min(left, _PIECE_BYTES)):
                    digest.update(piece)
                    left -= target.write(piece)
            if not (copy := self._folder / digest.hexdigest()).exists():
                if self._bytes_used + size > most_bytes:
                    return None
                sync_to_disk(draft)
                sync_to_disk(draft.replace(copy))
                self._bytes_used += size
            return copy.name
        finally:
            draft.unlink(missing_ok=True)

    def find(self, digest: str | None) -> Path | None:
        is_there = digest and re.fullmatch(DIGEST, digest) and (self._folder / digest).is_file()
        return self._folder / str(digest) if is_there else None

    def remove_all_but(self, digests: Collection[str | None]) -> None:
        for path in self._folder.glob("*"):
            if path.name not in digests:
                path.unlink()
