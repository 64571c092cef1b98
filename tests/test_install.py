import subprocess
import sys
import venv
import zipfile

import pytest

from tests.harness import python, server_process, sql
from tests.models.ollama_stand_in import OllamaStandIn
from tests.support import ROOT

pytestmark = [pytest.mark.install, pytest.mark.timeout(1800)]


def test_the_wheel_serves_both_agents_from_a_new_environment(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    top_level = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert {name for name in top_level if not name.endswith(".dist-info")} == {"calliope"}
    venv.create(tmp_path / "env", with_pip=True, symlinks=True)
    programs = tmp_path / "env" / "bin"
    subprocess.run([programs / "pip", "install", "-q", "-c", ROOT / "requirements.txt", wheel], check=True)

    with OllamaStandIn() as ollama:
        settings = {"DATA_DIR": tmp_path / "data", "LLM_PROVIDER": "ollama", "OLLAMA_BASE_URL": ollama.url}
        with server_process([programs / "calliope-agents", "serve"], settings, tmp_path) as (api, _):
            ollama.script("sql", sql("SELECT COUNT(*) FROM categories"), "Five.")
            run = api.chat("How many categories?")
            assert run["tables"][0]["rows"] == [[5]]

            ollama.script("codeact", python("print(sql_result.iloc[0, 0] * 2)"), "Ten.")
            assert api.chat("Double it", session_id=run["session_id"])["stdout"].strip() == "10"
