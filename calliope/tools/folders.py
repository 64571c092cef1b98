"""Lists the deployer's read-only folders."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from calliope.core.settings import Settings
from calliope.ingest.archives import is_litter

MOST_LISTED = 200


def folder_files(settings: Settings) -> dict[str, list[Path]]:
    """The first files of each folder, by its name."""

    def files(folder: Path) -> Iterator[Path]:
        for parent, _, names in islice(os.walk(folder), MOST_LISTED):
            yield from (Path(parent, name) for name in sorted(names) if not is_litter(name))

    return {name: list(islice(files(folder), MOST_LISTED)) for name, folder in settings.folders_json.items()}
