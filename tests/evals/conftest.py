from functools import partial

import pytest
from click.testing import CliRunner

from calliope.cli import main


@pytest.fixture
def command(server, tmp_path, monkeypatch):
    """Runs a command against the server, in an empty folder. Keyword arguments are its environment."""
    monkeypatch.chdir(tmp_path)
    environment = {"CALLIOPE_URL": server.url, "DATA_DIR": str(tmp_path / "unused"), "LLM_PROVIDER": "ollama"}
    environment["OLLAMA_BASE_URL"] = server.url
    return lambda *arguments, **changes: CliRunner().invoke(main, arguments, env=environment | changes)


@pytest.fixture
def run_eval(command):
    return partial(command, "eval")
