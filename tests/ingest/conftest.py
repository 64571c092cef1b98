import pytest

from calliope.ingest import ReadOptions, read_tables


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads content as an upload arrives: in a file whose own name says nothing."""
    path = tmp_path_factory.mktemp("ingest") / "upload"

    def read(content, name="table.csv", **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tables(path, name, ReadOptions(**options))

    return read
