"""What a dbt project says, in one form for its YAML and for its manifest."""

import re
from dataclasses import dataclass, field

from calliope.knowledge.importers.dbt.documents import Node

Key = tuple[str, ...]  # a model's name, or a source's and its table's


@dataclass
class Rule:
    """A test or a constraint."""

    name: str
    column: str
    options: Node


@dataclass
class Relation:
    """A model, a seed, a snapshot or a source's table."""

    key: Key
    file: str
    table: str  # its name in the database
    namespace: str = ""
    description: str = ""
    columns: dict[str, str] = field(default_factory=dict)  # with their descriptions
    rules: list[Rule] = field(default_factory=list)
    is_ephemeral: bool = False

    @property
    def title(self) -> str:
        return f"{'source' if len(self.key) > 1 else 'model'} {'.'.join(self.key)}"

    def add_constraints(self, owner: Node, column: str = "") -> None:
        self.rules += [Rule(each["type"].text, column, each) for each in owner["constraints"].each()]


@dataclass
class Project:
    name: str = ""
    relations: dict[Key, Relation] = field(default_factory=dict)
    semantic_models: list[Node] = field(default_factory=list)  # in the form that has measures
    metrics: list[Node] = field(default_factory=list)


def key_in(text: str) -> Key | None:
    """Reads `ref('orders')`, `ref('package', 'orders', v=2)` or `source('shop', 'orders')`."""
    if not (call := re.search(r"\b(ref|source)\s*\((.*?)\)", text, re.DOTALL)):
        return None
    names = re.findall(r"""['"]([^'"]+)['"]""", re.sub(r"\b(v|version)\s*=.*", "", call[2]))
    return tuple(names[-1:] if call[1] == "ref" else names)
