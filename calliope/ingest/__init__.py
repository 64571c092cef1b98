"""Reads files, as people save them, into typed tables. docs/files.md is the manual."""

from calliope.ingest.formats import read_tables
from calliope.ingest.reading import NamedTable, Reading, ReadOptions
from calliope.ingest.stacking import read_stacked

__all__ = ["NamedTable", "ReadOptions", "Reading", "read_stacked", "read_tables"]
