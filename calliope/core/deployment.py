"""Finds the deployer's settings and extensions."""

import io
import os
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from calliope.core.errors import StartupError
from calliope.core.settings import Settings
from calliope.core.text_files import read_text

CONFIG_VARIABLE = "CALLIOPE_CONFIG"


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    register: Callable[[Any], None] | None = None  # takes the registry


def load_deployment() -> Deployment:
    """A `config.py` is code, so it is run only when named: never because it, or a `.env`, lies in this folder."""
    named = os.environ.get(CONFIG_VARIABLE)
    config = Path(named).expanduser().resolve() if named else None
    _load_dotenv((config.parent if config else Path.cwd()) / ".env")
    if config is None:
        return Deployment(Settings())
    if not config.is_file():
        raise StartupError(f"{CONFIG_VARIABLE}: there is no file {config}")
    if str(config.parent) not in sys.path:
        sys.path.append(str(config.parent))  # Last, so that a file beside it hides no library.
    defined = runpy.run_path(str(config), run_name="calliope_config")
    return Deployment(defined.get("settings") or Settings(), defined.get("register"))


def peek_settings() -> Settings:
    """For a notebook, whose own environment must stay as it is."""
    before = set(os.environ)
    try:
        return load_deployment().settings
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]


def _load_dotenv(path: Path) -> None:
    if not path.is_file():
        return
    text = read_text(path)
    # The library skips what it cannot read, and a server would then start without its keys, or with nothing hidden.
    for setting in parse_stream(io.StringIO(text)):
        if setting.error:
            source, line = setting.original
            line += source.removesuffix(source.lstrip()).count("\n")
            advice = "Write NAME='value', and \\' for each quote inside the value."
            raise StartupError(f"{path}: the setting that starts on line {line} cannot be read. {advice}")
    for name, value in dotenv_values(stream=io.StringIO(text)).items():
        if value is not None and name != CONFIG_VARIABLE:
            os.environ.setdefault(name, value)
