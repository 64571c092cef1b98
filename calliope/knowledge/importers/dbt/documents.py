"""Loads dbt's YAML and JSON, and reads values of any shape from them without failing."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from calliope.core.text_files import read_text
from calliope.knowledge.importers.findings import refusal

MOST_YAML_VALUES = 1_000_000
MOST_YAML_MB = 10
_SETTING = re.compile(r"""\{\{\s*(?:env_var|var)\(\s*['"][^'"]*['"]\s*,\s*['"]([^'"]*)['"]\s*\)\s*\}\}""")


@dataclass(frozen=True)
class Node:
    """A value of a document. A key that is missing, or of the wrong shape, gives an empty one."""

    value: Any = None
    file: str = ""

    def __bool__(self) -> bool:
        return self.value not in (None, "", [], {})

    def __getitem__(self, key: str) -> "Node":
        return replace(self, value=self.value.get(key) if isinstance(self.value, dict) else None)

    def each(self) -> list["Node"]:
        """The members of a list. A single value counts as a list of one."""
        values = self.value if isinstance(self.value, list) else [self.value]
        return [node for value in values if (node := replace(self, value=value))]

    def pairs(self) -> list[tuple[str, "Node"]]:
        return [(str(key), self[key]) for key in self.value] if isinstance(self.value, dict) else []

    def option(self, key: str) -> "Node":
        """A key that dbt takes in several places, depending on its version."""
        places = (self["config"], self["arguments"], self["type_params"], self)
        return next((place[key] for place in places if place[key]), self[key])

    def with_keys(self, **values: Any) -> "Node":
        return replace(self, value=(self.value if isinstance(self.value, dict) else {}) | values)

    @property
    def text(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return "" if self.value is None or isinstance(self.value, dict | list) else str(self.value).strip()

    @property
    def name(self) -> str:
        """dbt takes both `orders` and `{name: orders}`. A variable in a name stands for its default."""
        return _SETTING.sub(r"\1", self.text or self["name"].text)

    @property
    def is_true(self) -> bool:
        return self.text.lower() in ("true", "yes", "on")

    @property
    def is_false(self) -> bool:
        return self.text.lower() in ("false", "no", "off")


class _TextLoader(yaml.SafeLoader):
    """Keeps scalars as they were typed. YAML would make a boolean of the country NO, and 8 of the code 010."""

    yaml_implicit_resolvers = {  # noqa: RUF012 - PyYAML's own attribute
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def load_yaml(path: Path, name: str) -> list[Node]:
    if path.stat().st_size > MOST_YAML_MB << 20:
        raise refusal(f"It is larger than {MOST_YAML_MB} MB. Split it.")
    try:
        loader, documents = _TextLoader(read_text(path)), []
        while loader.check_node():
            if _size(root := loader.get_node(), {}) > MOST_YAML_VALUES:
                raise refusal(f"Its anchors expand to over {MOST_YAML_VALUES:,} values.")
            documents.append(Node(loader.construct_document(root), name))
    except yaml.MarkedYAMLError as error:
        line = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
        raise refusal(f"{line} is not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError):  # The last three come from a tag such as !!int.
        raise refusal("It is not valid YAML.") from None
    except RecursionError:
        raise refusal("It is nested too deeply, or an anchor holds itself.") from None
    return documents


def load_json(path: Path, name: str) -> Node:
    try:
        return Node(json.loads(read_text(path)), name)
    except json.JSONDecodeError as error:
        raise refusal(f"Line {error.lineno} is not valid JSON ({error.msg}).") from None
    except (RecursionError, ValueError):
        raise refusal("It is nested too deeply, or holds too long a number.") from None


def _size(node: Any, sizes: dict[int, int]) -> int:
    """Counts the values that a node would expand to, without expanding it."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if id(node) not in sizes:
        members = [each for pair in node.value for each in pair] if isinstance(node, yaml.MappingNode) else node.value
        sizes[id(node)] = 1 + sum(_size(member, sizes) for member in members)
    return sizes[id(node)]
