import io
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calliope.core.errors import InvalidInput, NotFound
from calliope.sandbox.workspace import FileInfo, Workspace

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks and FIFOs")


@pytest.fixture(params=["dir_fd", "paths"])
def workspace(request, tmp_path, monkeypatch):
    if request.param == "paths":  # As on Windows.
        monkeypatch.setattr("calliope.sandbox.workspace._HAS_DIR_FD", False)
    return Workspace(tmp_path / "session")


def save(workspace, name, content=b"data"):
    return workspace.save(name, io.BytesIO(content))


def read(workspace, path):
    with workspace.open(path) as file:
        return file.read()


def paths(workspace):
    return [file.path for file in workspace.list_files()]


def test_reading_an_unused_workspace_makes_no_folder(workspace):
    assert workspace.list_files() == []
    with pytest.raises(NotFound):
        workspace.open("a.csv")
    workspace.destroy()
    assert not workspace.root.exists()


def test_files_are_listed_in_order_and_inputs_are_not(workspace):
    save(workspace, "z.CSV", b"a,b")
    (workspace.files_dir / "out").mkdir()
    (workspace.files_dir / "out" / "plot.png").write_bytes(b"p")
    (workspace.inputs_dir / "t.parquet").write_bytes(b"t")
    assert workspace.list_files() == [
        FileInfo(path="out/plot.png", media_type="image/png", bytes=1),
        FileInfo(path="z.CSV", media_type="text/csv", bytes=3),
    ]
    assert read(workspace, "out/plot.png") == b"p"
    workspace.delete("out/plot.png")
    assert paths(workspace) == ["z.CSV"]


@pytest.mark.parametrize(
    ("sent", "first", "second"),
    [
        ("销售 Q1.v2.csv", "销售 Q1.v2.csv", "销售 Q1.v2 (2).csv"),
        ("C:\\fakepath\\a.csv", "a.csv", "a (2).csv"),
        ("../../a.csv.gz", "a.csv.gz", "a (2).csv.gz"),
        ("README", "README", "README (2)"),
        (".env", ".env", ".env (2)"),
    ],
)
def test_save_keeps_the_name_and_never_overwrites(workspace, sent, first, second):
    assert [save(workspace, sent, content).path for content in (b"1", b"2")] == [first, second]
    assert (read(workspace, first), read(workspace, second)) == (b"1", b"2")


def test_simultaneous_saves_of_one_name_are_all_kept(workspace):
    contents = [str(number).encode() for number in range(12)]
    with ThreadPoolExecutor(6) as pool:
        saved = list(pool.map(lambda content: save(workspace, "a.txt", content), contents))
    assert [read(workspace, file.path) for file in saved] == contents


@pytest.mark.parametrize("name", ["", " ", ".", "..", "a/", "a\x00b", "a\nb", "é" * 200, "\udcff.csv"], ids=ascii)
def test_an_unusable_name_is_refused(workspace, name):
    with pytest.raises(InvalidInput):
        save(workspace, name)


def test_a_broken_upload_leaves_nothing(workspace):
    class Broken(io.BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise ConnectionError
            return super().read(2)

    with pytest.raises(ConnectionError):
        workspace.save("a.csv", Broken(b"a,b\n1,2"))
    assert [path for path in workspace.root.rglob("*") if path.is_file()] == []


@posix_only
def test_links_and_fifos_are_never_followed(workspace, tmp_path):
    secret = tmp_path / "outside" / "secret.txt"
    secret.parent.mkdir()
    secret.write_text("secret")
    files = workspace.files_dir
    (files / "link.txt").symlink_to(secret)
    (files / "folder").symlink_to(secret.parent)
    (files / "dangling.txt").symlink_to(secret.parent / "new.txt")
    (files / "real").mkdir()
    os.mkfifo(files / "fifo")
    assert (files / "folder" / "secret.txt").read_text() == "secret"

    assert workspace.list_files() == []
    for path in ("link.txt", "folder/secret.txt", "fifo", "fifo/x", "real", "../../outside/secret.txt", str(secret)):
        for action in (workspace.open, workspace.delete):
            with pytest.raises(NotFound):
                action(path)
    assert [save(workspace, name).path for name in ("link.txt", "dangling.txt")] == ["link (2).txt", "dangling (2).txt"]
    workspace.destroy()
    assert not workspace.root.exists()
    assert {path.name: path.read_text() for path in secret.parent.iterdir()} == {"secret.txt": "secret"}


@posix_only
def test_very_deep_and_locked_folders_can_be_listed_and_destroyed(tmp_path):
    workspace = Workspace(tmp_path / "session")
    save(workspace, "top.txt")
    (workspace.files_dir / "locked").mkdir(mode=0)
    fd = os.open(workspace.files_dir, os.O_RDONLY)
    for _ in range(1100):
        os.mkdir("d", dir_fd=fd)
        fd, parent = os.open("d", os.O_RDONLY, dir_fd=fd), fd
        os.close(parent)
    os.close(fd)
    assert paths(workspace) == ["top.txt"]
    workspace.destroy()
    assert not workspace.root.exists()


PIECES = ["..", ".", "/", "//", "\\", "files", "inputs", "secret", "link", "a", " ", "\x00", ".csv", "é", "\udcff"]


@posix_only
@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_no_path_reaches_outside_the_folder(path):
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder) / "session")
        secrets = {workspace.inputs_dir / "secret", workspace.root / "secret", Path(folder) / "secret"}
        for secret in secrets:
            secret.write_bytes(b"secret")
        (workspace.files_dir / "link").symlink_to(workspace.root)

        for attempt in (path, f"{path}/secret"):
            for action in (workspace.open, workspace.delete):
                with pytest.raises(NotFound):
                    action(attempt)
        try:
            saved = save(workspace, path)
        except InvalidInput:
            assert workspace.list_files() == []
        else:
            assert workspace.list_files() == [saved]
            assert read(workspace, saved.path) == b"data"
            workspace.delete(saved.path)
        assert {
            Path(top, name) for top, _, names in os.walk(folder) for name in names if name != "naming.lock"
        } == secrets
        assert {secret.read_bytes() for secret in secrets} == {b"secret"}
