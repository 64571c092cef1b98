"""Tells which currency a text speaks of, by its sign, its code or its name."""

import re
import unicodedata

# A sign's codes and names. Currencies that share a sign are not told apart.
_NAMES = {
    "$": "usd|cad|aud|nzd|sgd|hkd|mxn|brl|d[oó]ll?ar(?:e?s|i)?|доллар\\w*|美元|ドル|달러",
    "€": "eur|euros?|евро|欧元|ユーロ|유로",
    "£": "gbp|sterling|英镑",
    "¥": "jpy|cny|rmb|yen|yuan|日元|人民币|[円￥]|(?<![美欧])元",
    "₹": "inr|rupees?",
    "₽": "rub|ro?ubles?|руб\\w*",
    "₩": "krw",
    "CHF": "chf|francs?|franken",
}
_NAMED = {sign: re.compile(rf"(?<![a-z])(?:{names})(?![a-z])", re.IGNORECASE) for sign, names in _NAMES.items()}
_JSON_PATH = re.compile(r"\$[.\[]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def currencies_in(text: str) -> set[str]:
    """Each by its sign."""
    text = _HUMP.sub(" ", _JSON_PATH.sub("", unicodedata.normalize("NFKC", text)))
    signs = {letter for letter in set(text) if unicodedata.category(letter) == "Sc"}
    return signs | {sign for sign, named in _NAMED.items() if named.search(text)}
