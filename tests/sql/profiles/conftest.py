import pytest

from calliope.sql.profiles.files import ProfileFiles
from calliope.sql.profiles.profiler import Profiler


@pytest.fixture
def profiled(open_source, tmp_path):
    """Profiles a database as a newly started server would. `ran` has the queries that it took."""

    def profile(url, budget=600, **options):
        source = open_source(url, **options)
        profiler = Profiler(source, ProfileFiles(tmp_path / "profiles", source), budget)
        profiler.source, profiler.ran, run = source, [], source.rows
        source.rows = lambda sql, *rest: profiler.ran.append(sql) or run(sql, *rest)
        profiler.update(source.tables())
        profiler.tables = {table.name: table for table in source.tables()}
        return profiler

    return profile
