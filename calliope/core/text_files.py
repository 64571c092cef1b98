from pathlib import Path

import chardet

from calliope.core.errors import InvalidInput


def read_text(path: Path) -> str:
    raw = path.read_bytes()
    try:
        return path.read_text(encoding=chardet.detect(raw, max_bytes=len(raw) + 1)["encoding"])
    except UnicodeError:
        raise InvalidInput("unreadable_file", f"{path.name} is not text. Save it as UTF-8.") from None
