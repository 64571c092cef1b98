import re
from collections.abc import Sequence


def shorten(text: str, most: int) -> str:
    """Cuts the middle, and says so. The end of an output or a traceback matters as much as its start."""
    if len(text) <= most:
        return text
    return f"{text[: most // 2]} [... {len(text) - most:,} characters cut ...] {text[-(most // 2) :]}"


def listed(names: Sequence[str], most: int) -> str:
    """The first few, and how many more there are."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def joined(texts: list[str]) -> str:
    """Puts texts one after another as sentences, less any whose words another holds."""
    words = {" " + " ".join(re.findall(r"\w+", text.casefold())) + " ": text for text in reversed(texts)}
    kept = [words[each] for each in reversed(words) if not any(each in other for other in words if other != each)]
    kept.sort(key=texts.index)
    return " ".join([*(text if text[-1] in ".!?;:。" else f"{text}." for text in kept[:-1]), *kept[-1:]])
