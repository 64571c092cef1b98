"""The files that an assistant may have uploaded: those in the folders that the person named."""

from collections.abc import Sequence
from pathlib import Path

from calliope.core.errors import Forbidden, StartupError
from calliope.core.settings import Settings


class Folders:
    def __init__(self, folders: Sequence[Path], settings: Settings) -> None:
        offered = {str(folder): folder for folder in folders}
        try:  # They must be as safe as the folders that a cell reads.
            checked = Settings(
                api_keys_json=None,
                public_url=None,
                calliope_host="127.0.0.1",
                data_dir=settings.data_dir,
                sql_datasources_json=settings.sql_datasources_json,
                folders_json=offered,
            )
        except StartupError as error:
            raise StartupError(str(error).replace("FOLDERS_JSON", "--folder", 1)) from None
        self._folders = list(checked.folders_json.values())

    def describe(self) -> str:
        if not self._folders:
            return "No folder is offered, so no path can be read. The user can add --folder to `calliope-agents mcp`."
        return f"Only files that are not hidden, in these folders, can be read: {', '.join(map(str, self._folders))}"

    def find(self, name: str) -> Path:
        """Links are followed first. The refusal is the same whether or not the file exists."""
        for folder in self._folders:
            try:
                path = (folder / Path(name).expanduser()).resolve()
                if not any(part.startswith(".") for part in path.relative_to(folder).parts) and path.is_file():
                    return path
            except (ValueError, OSError, RuntimeError):
                continue
        raise Forbidden("file_not_offered", f"{name!r} is not a file on offer. {self.describe()}")
