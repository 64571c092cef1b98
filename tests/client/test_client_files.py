import pytest

import calliope


@pytest.fixture
def client(server):
    with calliope.Client(server.url) as opened:
        yield opened


def test_a_doubt_is_previewed_and_settled(client, tmp_path):
    (file := tmp_path / "due.csv").write_text("In EUR\n\nday,n\n03/04/2026,1\n05/06/2026,2\n")
    notes = {note.code: note for note in client.upload(file).notes}
    assert (notes["title_rows"].lines, notes["ambiguous_dates"].doubt.option) == (["In EUR"], "day_first")
    seen = client.reread("due.csv", preview=True, day_first=True)
    assert "2026-04-03" in repr(seen)
    with pytest.raises(calliope.NotFound, match="preview is not stored"):
        seen.tables[0].to_pandas()
    assert client.variable("due").day[0] == "03/04/2026"

    assert client.reread("due.csv", day_first=False).tables[0].df.day[0].month == 3
    (listed,) = client.files()
    assert (listed.options, listed.notes[0].lines, len(listed.tables[0].df)) == ({"day_first": False}, ["In EUR"], 2)
    with pytest.raises(calliope.InvalidInput, match=r"due\.csv: Row 9"):
        client.reread("due.csv", header_row=9)


def test_a_folder_can_keep_its_subfolders(client, tmp_path):
    for year in ("2025", "2026"):
        (folder := tmp_path / "shop" / year).mkdir(parents=True)
        (folder / "sales.csv").write_text("n\n1\n")
    for _ in range(2):
        uploaded = client.upload(tmp_path / "shop", keep_folders=True, replace=True)
        assert uploaded.paths == ["shop/2025/sales.csv", "shop/2026/sales.csv"]
        assert uploaded.variables == ["sales_2025", "sales_2026"]
