import re
from pathlib import Path

import chardet

from calliope.core.errors import InvalidInput

ENOUGH_ASCII_BYTES = 200_000
# A short file that seems to be in one of these is far more likely to be in a common one.
RARE_ENCODINGS = (
    *("cp720", "cp737", "cp775", "cp855", "cp856", "cp860", "cp861", "cp862", "cp863", "cp864", "cp865", "cp869"),
    *("cp1006", "cp1125", "hp-roman8", "koi8-t", "kz1048", "ptcp154", "johab"),
    *("mac-iceland", "mac-turkish", "mac-latin2", "mac-greek", "iso8859-3", "iso8859-4", "iso8859-10", "iso8859-14"),
)


def encoding_of(raw: bytes) -> str | None:
    """None for what is not text."""
    # chardet is not shown the first word, since it takes "BMI,..." for a bitmap and "ID3,..." for music.
    start = word.end() if (word := re.match(rb"[A-Za-z]{2,}", raw)) else 0
    shown = raw[start : ENOUGH_ASCII_BYTES if raw.isascii() else None]
    return chardet.detect(shown, max_bytes=len(raw) + 1, compat_names=False, exclude_encodings=RARE_ENCODINGS)[
        "encoding"
    ]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding=encoding_of(path.read_bytes()))
    except UnicodeError:
        raise InvalidInput("unreadable_file", f"{path.name} is not text. Save it as UTF-8.") from None
