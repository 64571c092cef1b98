import os
import sys
from pathlib import Path


def sync_to_disk(*paths: Path) -> None:
    """So that a file which a record points to outlasts a power cut, as the record does."""
    if sys.platform == "win32":  # It syncs neither a folder nor a file that is open for reading.
        return
    for path in {*paths, *(path.parent for path in paths)}:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
