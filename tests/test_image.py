"""Follows the Dockerfile with no Docker: its absolute paths go under a temporary folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemons import free_port
from tests.harness import python, server_process
from tests.models.ollama_stand_in import OllamaStandIn
from tests.support import ROOT

pytestmark = [pytest.mark.install, pytest.mark.timeout(1800)]
KEY = "a-key-for-the-image"


def instructions(root):
    text = (ROOT / "Dockerfile").read_text(encoding="utf-8").replace("\\\n", "")
    text = re.sub(r"(?<=[ =])/(?=opt/|var/|home/)", f"{root}/", text)
    return [line.split(maxsplit=1) for line in text.splitlines() if line and not line.startswith("#")]


def build(root):
    """Gives the image's environment, its last folder, and the commands that it declares."""
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    folder, commands = root, {}
    sent = [line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line.startswith("!")]
    for word, rest in instructions(root):
        if word == "WORKDIR":
            (folder := Path(rest)).mkdir(parents=True)
        elif word == "COPY" and rest.startswith("--from"):
            assert Path(rest.split()[1]).is_dir()
        elif word == "COPY":
            *sources, target = rest.split()
            for source in sources:
                assert source in sent
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, folder / target)
        elif word == "RUN" and not rest.startswith("useradd"):
            subprocess.run(["sh", "-ec", rest], cwd=folder, env=os.environ | environment, check=True)
        elif word == "ENV":
            environment |= dict(pair.split("=") for pair in rest.replace("$PATH", os.defpath).split())
        elif word in ("ENTRYPOINT", "CMD", "HEALTHCHECK"):
            commands[word] = json.loads(rest[rest.index("[") :])
    return environment, folder, commands


def test_the_dockerfiles_steps_give_a_server_that_is_healthy_and_runs_code_under_landlock(tmp_path):
    environment, folder, commands = build(tmp_path)
    shutil.rmtree(tmp_path / "opt" / "source")  # The last stage does not have it.
    environment |= {"CALLIOPE_HOST": "127.0.0.1", "PORT": str(free_port()), "CODE_SANDBOX": "landlock"}

    def is_healthy():
        return subprocess.run(commands["HEALTHCHECK"], env=environment, capture_output=True).returncode == 0

    assert not is_healthy()
    with OllamaStandIn() as ollama:
        settings = environment | {"DATA_DIR": Path(environment["DATA_DIR"]), "EMBEDDING_PROVIDER": "none"}
        settings |= {"LLM_PROVIDER": "ollama", "OLLAMA_BASE_URL": ollama.url}
        settings["API_KEYS_JSON"] = json.dumps([{"user": "ops", "key": KEY}])
        with server_process([*commands["ENTRYPOINT"], *commands["CMD"]], settings, folder) as (api, _):
            assert is_healthy()
            api.http.headers["Authorization"] = f"Bearer {KEY}"
            ollama.script(python("print(6 * 7)"), "It is 42.")
            assert api.chat("Multiply", agent="codeact")["stdout"] == "42\n"
