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
# chardet's scores for a few short lines are too close to tell ñ from ń. The commonest encoding wins such a near tie.
WEIGHTS = {"cp1252": 1.5}


def encodings_of(raw: bytes) -> list[str]:
    """The encodings that `raw` may be in, the likeliest first. None at all for what is not text."""
    # chardet is not shown the first word, since it takes "BMI,..." for a bitmap and "ID3,..." for music.
    start = word.end() if (word := re.match(rb"[A-Za-z]{2,}", raw)) else 0
    shown = raw[start : ENOUGH_ASCII_BYTES if raw.isascii() else None]
    # With no byte-order mark, only many NULs are a sign of UTF-16: chardet would take a stray one for it.
    unlikely = RARE_ENCODINGS + ("utf-16-le", "utf-16-be") * (raw.count(0) * 10 < len(raw))
    found = chardet.detect_all(
        shown, ignore_threshold=True, max_bytes=len(raw) + 1, compat_names=False, exclude_encodings=unlikely
    )
    scores = {name: each["confidence"] * WEIGHTS.get(name, 1) for each in found if (name := each["encoding"])}
    return sorted(scores, key=scores.__getitem__, reverse=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding=next(iter(encodings_of(path.read_bytes())), "utf-8"))
    except UnicodeError:
        raise InvalidInput("unreadable_file", f"{path.name} is not text. Save it as UTF-8.") from None
