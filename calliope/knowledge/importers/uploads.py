"""Lays out an upload, a file or a zip of a folder, and settles the names under which its files are known."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from calliope.core.training_paths import is_passed_over, is_readable
from calliope.ingest.archives import suffix_of, zip_members
from calliope.knowledge.changes import SAME_FILE_SHARE
from calliope.knowledge.importers.dbt.folders import project_in

MOST_FILES = 20_000


@dataclass(frozen=True)
class Upload:
    path: Path
    name: str
    source: str | None = None  # its full path, where the sender knows it


@dataclass
class Tree:
    """An upload's files, by their names within it. One of a kind that is not read has no path."""

    files: dict[str, Path | None]
    root: str | None  # the folder's or the file's source; None for content with no file behind it
    is_folder: bool

    @classmethod
    def of(cls, upload: Upload, folder: Path) -> "Tree":
        """Puts the files into `folder`, under numbers: a name that was sent never becomes a path."""
        folder.mkdir()
        if (suffix := suffix_of(upload.name)) != ".zip":
            # Content with no file behind it comes as "file", "upload" or "blob", and is not one file each time.
            is_read = is_readable(suffix) or not suffix
            path = upload.path.replace(folder / f"upload{suffix or '.jsonl'}") if is_read else None
            return cls({upload.name: path}, upload.source or (upload.name if suffix else None), is_folder=False)
        files: dict[str, Path | None] = {}
        for name, member in zip_members(upload.path, _is_wanted, MOST_FILES):
            if not is_passed_over(name := _relative(name)):
                files[name] = member and Path(shutil.move(member, folder / f"upload{len(files)}{suffix_of(name)}"))
        root = upload.name[: -len(suffix)]
        if len(tops := {name.partition("/")[0] for name in files}) == 1 and all("/" in name for name in files):
            (root,), files = tops, {name.partition("/")[2]: path for name, path in files.items()}
        return cls(files, upload.source or root, is_folder=True)

    def source_of(self, name: str) -> str | None:
        """A dbt project is known by its name too, wherever it is and whichever of its files it is read from."""
        if self.is_folder:
            return f"{self.root}/{name}"
        return f"{self.root}/{name.rpartition('/')[2]}" if self.root and project_in(name) else self.root

    def supersede(self, names: Collection[str], unread: Collection[str], known: Collection[str]) -> set[str]:
        """Returns the known sources that this folder no longer has, now that it holds `names`. The `unread` stay.

        A folder that was uploaded is known by its name only. It is the same as one with a longer path, if half of
        the files are the same, and the longer name then stands for both.
        """
        if not self.is_folder or not self.root:
            return set()

        def within(root: str) -> set[str]:
            return {each.removeprefix(f"{root}/") for each in known if each.startswith(f"{root}/")}

        roots = {each.removesuffix(f"/{name}") for name in names for each in known if each.endswith(f"/{name}")}
        shares = {
            root: len(within(root).intersection(names)) / len(within(root))
            for root in sorted(roots)
            if root.endswith(f"/{self.root}") or self.root.endswith(f"/{root}")
        }
        earlier = self.root
        if not within(self.root) and max(shares.values(), default=0) >= SAME_FILE_SHARE:
            earlier = max(shares, key=shares.__getitem__)
            self.root = max(self.root, earlier, key=len)
        present = {*names, *self.files} if earlier == self.root else set(unread)
        # A project whose settings or manifest cannot be read does not tell its name.
        keeps_projects = any(name.endswith("dbt:") for name in unread)
        return {
            f"{earlier}/{name}"
            for name in within(earlier)
            if present.isdisjoint(map(str, (name, *PurePosixPath(name).parents)))  # A zip in it holds files too.
            and not (is_passed_over(name) or (keeps_projects and project_in(name)))
        }


def _is_wanted(name: str) -> bool:
    return is_readable(name) and not is_passed_over(_relative(name))


def _relative(name: str) -> str:
    return "/".join(part for part in PurePosixPath(name.replace("\\", "/")).parts if part.strip("/") not in ("", ".."))
