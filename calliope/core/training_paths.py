"""Which files of a folder can be trained on. The client sends only their content, and the server reads only theirs."""

from itertools import pairwise
from pathlib import PurePosixPath

SQL = (".sql", ".ddl")
PROSE = (".md", ".markdown", ".txt")
YAML = (".yml", ".yaml")
JSON = (".json", ".jsonl", ".ndjson")
TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*SQL, *PROSE, *YAML, *JSON, *TABLES)

_OTHERS_FOLDERS = {"dbt_packages", "dbt_modules", "dbt_internal_packages", "node_modules", "site-packages"}
_LITTER = {"__pycache__", "__MACOSX"}
_BUILT_FOLDERS = {("target", "compiled"), ("target", "run")}


def is_passed_over(path: str) -> bool:
    """Whether a path within a folder is hidden, installed or built, and so not worth a word."""
    parts = PurePosixPath(path).parts
    return (
        any(part.startswith((".", "~$")) or part in _OTHERS_FOLDERS | _LITTER for part in parts)
        or not _BUILT_FOLDERS.isdisjoint(pairwise(parts))
        or parts[-1:] == ("profiles.yml",)  # dbt keeps passwords there
    )


def is_readable(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)
