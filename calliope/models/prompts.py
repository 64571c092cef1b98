"""Renders the Jinja templates in `prompts/`."""

import re
from pathlib import Path

import jinja2

from calliope.core.errors import StartupError

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries the templates inside the package; a checkout has them beside it.
BUILT_IN = _PACKAGE / "prompts" if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent / "prompts"

Messages = list[tuple[str, str]]


class Prompts:
    def __init__(self, overrides: Path | None) -> None:
        if overrides and not overrides.is_dir():
            raise StartupError(f"PROMPTS_DIR: {overrides} is not a folder")
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([overrides, BUILT_IN] if overrides else BUILT_IN, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=overrides is not None,
        )
        for name in self._environment.list_templates(extensions=["jinja"]) if overrides else ():
            if not (BUILT_IN / name).is_file():
                raise StartupError(f"PROMPTS_DIR: {name} replaces no built-in prompt; see {BUILT_IN}")
            try:
                self._environment.get_template(name)
            except (jinja2.TemplateSyntaxError, UnicodeDecodeError) as error:
                raise StartupError(f"PROMPTS_DIR: {name}: {error}") from None

    def render(self, template: str, /, **values: object) -> str:
        return self._environment.get_template(f"{template}.jinja").render(values).strip()

    def render_turns(self, template: str, /, **values: object) -> Messages:
        """A system message, then a turn for each `### user` or `### assistant` line. Pass it no user's text."""
        parts = ["system", *re.split(r"^### (user|assistant)$", self.render(template, **values), flags=re.MULTILINE)]
        return [(role, text.strip()) for role, text in zip(parts[::2], parts[1::2], strict=True)]
