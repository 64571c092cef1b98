import re
from pathlib import Path

import chardet

from calliope.core.errors import InvalidInput

ENOUGH_ASCII_BYTES = 200_000


def encoding_of(raw: bytes) -> str | None:
    """None for what is not text."""
    # chardet is not shown the first word, since it takes "BMI,..." for a bitmap and "ID3,..." for music.
    start = word.end() if (word := re.match(rb"[A-Za-z]{2,}", raw)) else 0
    shown = raw[start : ENOUGH_ASCII_BYTES if raw.isascii() else None]
    return chardet.detect(shown, max_bytes=len(raw) + 1, compat_names=False)["encoding"]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding=encoding_of(path.read_bytes()))
    except UnicodeError:
        raise InvalidInput("unreadable_file", f"{path.name} is not text. Save it as UTF-8.") from None
