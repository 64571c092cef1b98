"""Tells a text file's encoding, for the kernel and the server alike. It is here as a kernel sees only this folder."""

ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "cp1254"),
    *("cp932", "euc_jis_2004", "iso2022_jp_2", "cp949", "gb18030"),
)
# chardet takes a few Western words for one of these, so a short file is not tried in them.
LOOKALIKES = (
    *("cp1250", "iso8859-2", "cp1253", "cp1255", "cp1256", "cp1257", "cp874", "big5hkscs"),
    *("cp850", "mac-roman", "koi8-r", "cp866"),
)
SHORT_BYTES = 1000


def encoding_of(raw: bytes) -> str:
    import chardet  # Not at the top, as it would slow every kernel's start.

    among = ENCODINGS if len(raw) < SHORT_BYTES else ENCODINGS + LOOKALIKES
    shown = raw.removeprefix(b"BM")  # chardet takes "BMI,..." for a bitmap.
    found = chardet.detect(shown, max_bytes=len(raw) + 1, compat_names=False, include_encodings=among)
    return found["encoding"] or "utf-8"
