"""With no model: how well joins are inferred, when the foreign keys that public databases declare are hidden."""

import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from benchmarks.common import arguments
from calliope.core.settings import DatasourceSettings
from calliope.sql.catalog import Datasources
from calliope.sql.profiles.files import ProfileFiles
from calliope.sql.profiles.profiler import Profiler
from calliope.sql.schema import ForeignKey

Join = tuple[str, ...]


def declared_and_inferred(database: Path) -> tuple[set[Join], set[Join]]:
    """A key to or from an empty table is left out, since no data could bear it out."""
    settings = DatasourceSettings(name="measured", url=f"sqlite:///{database}")
    with tempfile.TemporaryDirectory() as folder, closing(Datasources([settings], 30)) as sources:
        source = sources.get(None)
        tables, profiler = source.tables(), Profiler(source, ProfileFiles(Path(folder), source), 300)
        profiler.update([table.changed(foreign_keys=[]) for table in tables])
    filled = {name for name, profile in profiler.index.profiles.items() if profile.rows}

    def joins(keys: Iterable[tuple[str, list[ForeignKey]]]) -> set[Join]:
        return {
            (database.stem, name, *key.columns, key.table, *key.references)
            for name, own in keys
            for key in own
            if {name, key.table} <= filled
        }

    return joins((table.name, table.foreign_keys) for table in tables), joins(profiler.joins.items())


def main() -> None:
    data = arguments(__doc__).parse_args().data
    wide = sorted(data.glob("wide/databases/*.sqlite"))
    tuned = [*data.glob("databases/*.sqlite"), *data.glob("chinook/*.sqlite"), *wide[::3]]
    for label, databases in (("Tuned on", tuned), ("The rest", [each for each in wide if each not in tuned])):
        declared, inferred = (set().union(*each) for each in zip(*map(declared_and_inferred, databases), strict=True))
        both = len(declared & inferred)
        print(f"{label}: {len(databases)} databases, {len(declared)} declared, {len(inferred)} inferred, {both} both")


if __name__ == "__main__":
    main()
