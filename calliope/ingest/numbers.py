"""Reads a column of text as numbers, however they are spelt."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from calliope.ingest.grid import matches

_WORDS = ("na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing")
_SPREADSHEET_ERRORS = ("#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = (
    *(":", ": c", ": z", "...", "…", "/", "*", "(D)", "(NA)", "(X)", "[c]", "[x]", "[z]", "k.A.", "n.d."),  # statistics
    *("", "-", "--", "–", "—", "?", ".", "..", "NaN", "NaT", "<NA>", "\\N", "0000-00-00", "0000-00-00 00:00:00"),
    *(spelling for word in _WORDS for spelling in (word, word.upper(), word.title())),
    *_SPREADSHEET_ERRORS,
)

# These patterns are read by both Python and RE2.
SPACE = "[ \u00a0\u202f\u2009]"
UNIT = (
    r"(?:R|US|CA|AU?|NZ|HK|C)?\$|[€£¥￥₹₩₽₺₪₫฿₴₦₱円元원%]|zł|Kč|kr\.?|Rs\."
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|NZD|SGD|HKD|MXN|ZAR|HUF|CZK|AED|KRW"
)
_DECORATION = rf"(?:{UNIT}|{SPACE}|[-+−()])*"
NUMBER_LIKE = rf"{_DECORATION}[.,]?[0-9](?:[0-9.,'’]|{SPACE})*(?:[eE][-+]?[0-9]+)?{_DECORATION}"
FLAG = rf"{SPACE}?(?:[*†‡]+|\[\w\]|\(\w\))|{SPACE}[bcdefnprsuz]{{1,3}}"  # 45*, or 12.3 p for provisional.
ZERO_DASH = rf"(?:{UNIT}){SPACE}*[-–—]|[-–—]{SPACE}*(?:{UNIT})"  # Zero, in a spreadsheet's accounting format.
TWO_WAYS = r"[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*"


@dataclass(frozen=True)
class Numbers:
    values: pa.ChunkedArray
    unit: str = ""
    respelt: bool = False
    had_dashes: bool = False


def are_codes(values: pa.ChunkedArray) -> bool:
    """Whether these only look like numbers: postcodes with leading zeros, telephone numbers, IP addresses."""
    suspects = values.filter(pc.and_not(pc.less(values, "1"), pc.starts_with(values, "0.")))  # Spares the regex.
    if pc.any(matches(suspects, r"-?0[0-9][0-9 .]*|\+[0-9 ]{10,}")).as_py():
        return True
    return bool(pc.all(matches(values[:100], r"(?:(?:1?[1-9]?[0-9]|10[0-9]|2[0-5][0-9])(?:\.|$)){4}")).as_py())


def may_be_codes(values: pa.ChunkedArray) -> bool:
    """Whether numbers would lose what was written: bins such as 2E3, sections 1.1 and 1.10, or the month 2026.10."""
    if pc.all(matches(values, r"(?:19|20)\d\d\.(?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])\.(?:19|20)\d\d")).as_py():
        return bool(pc.any(pc.ends_with(values, "0")).as_py())
    if pc.any(matches(values, r"[0-9]+[eE][0-9]+")).as_py():
        return bool(pc.all(matches(values, r"[0-9]+(?:[eE][0-9]+)?")).as_py())
    dotted = pc.unique(values.filter(matches(values, r"[0-9]+\.[0-9]*[1-9]0*")))
    return len(pc.unique(pc.utf8_rtrim(dotted, "0"))) < len(dotted)


def without_flags(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(values, f"(?:{FLAG})$", "")


def read_numbers(values: pa.ChunkedArray, decimal: str) -> Numbers | None:
    """All of `values` as numbers with this decimal mark, or None."""
    if decimal == "." and (plain := _cast(values)) is not None:
        return Numbers(plain)
    if had_dashes := not pc.all(is_number := matches(values, NUMBER_LIKE)).as_py():
        if not pc.all(matches(values.filter(pc.invert(is_number)), ZERO_DASH)).as_py():
            return None
        values = pc.if_else(is_number, values, pc.replace_substring_regex(values, "[-–—]", "0"))
    units = pc.unique(pc.struct_field(pc.extract_regex(values, f"(?P<unit>{UNIT})"), "unit")).to_pylist()
    unit, *other_units = [unit for unit in units if unit] or [""]
    bare = pc.replace_substring_regex(values, f"{SPACE}*(?:{UNIT}){SPACE}*", "") if unit else values
    if other_units or (unit == "%" and not pc.all(pc.match_substring(values, "%")).as_py()):
        return None
    bare = pc.replace_substring_regex(bare, rf"^(?:\({SPACE}*(.*?){SPACE}*\)|−(.*)|(.*)-)$", r"-\1\2\3")
    group = f"(?:[{',' if decimal == '.' else '.'}'’]|{SPACE})"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}}"
    if not pc.all(matches(bare, rf"[-+]?(?:{whole})?(?:[{decimal}][0-9]*)?(?:[eE][-+]?[0-9]+)?")).as_py():
        return None
    digits = pc.replace_substring(pc.replace_substring_regex(bare, rf"^\+|{group}", ""), decimal, ".")
    numbers = _cast(pc.binary_join_element_wise(digits, "e-2", "") if unit == "%" else digits)
    return None if numbers is None else Numbers(numbers, unit, not digits.equals(values), had_dashes)


def _cast(values: pa.ChunkedArray) -> pa.ChunkedArray | None:
    try:
        floats = values.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.all(pc.equal(pc.floor(floats), floats)).as_py():
        try:
            return pc.utf8_ltrim(values, "+").cast(pa.int64())
        except pa.ArrowInvalid:
            pass
    huge = values.filter(pc.greater_equal(pc.abs(floats), 2.0**53))
    # A float would round a long id, and turn a code such as 12E345 into infinity.
    return None if pc.any(matches(huge, r"[-+]?[0-9]+(?:[eE][0-9]+)?")).as_py() else floats
