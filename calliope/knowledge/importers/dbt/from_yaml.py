"""Reads a project from the files that its authors write."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from calliope.knowledge.importers.dbt.documents import Node
from calliope.knowledge.importers.dbt.project import Project, Relation, Rule

SECTIONS = ("models", "seeds", "snapshots", "sources", "semantic_models", "metrics")
DOCS_BLOCK = re.compile(r"\{%-?\s*docs\s+(\w+)\s*-?%\}(.*?)\{%-?\s*enddocs\s*-?%\}", re.DOTALL)
_DOC_CALL = re.compile(r"""\{\{-?\s*doc\(\s*(?:['"][^'"]*['"]\s*,\s*)?['"]([^'"]+)['"]\s*\)\s*-?\}\}""")
_CONFIG_CALL = re.compile(r"\{\{-?\s*config\s*\((.*?)\)\s*-?\}\}", re.DOTALL)
_SNAPSHOT = re.compile(r"\{%-?\s*snapshot\s+(\w+)")


def read_project(settings: Node, documents: list[Node], code: Mapping[str, str], docs: Mapping[str, str]) -> Project:
    """`settings` is dbt_project.yml, `code` the models' SQL by path within the project, and `docs` the doc blocks."""
    project = Project(settings["name"].text)
    paths = {(named[1] if (named := _SNAPSHOT.search(code[path])) else PurePosixPath(path).stem): path for path in code}
    for document in (Node(_with_docs(each.value, docs), each.file) for each in documents):
        for section in ("models", "seeds", "snapshots"):
            for model in document[section].each():
                path = paths.get(model.name, "")
                config = _config(settings[section], project.name, path or model.name, model, code.get(path, ""))
                if model.name and not config["enabled"].is_false:
                    _add_model(project, model, config)
        for source in document["sources"].each():
            for table in source["tables"].each():
                if not (source.option("enabled").is_false or table.option("enabled").is_false):
                    names = table["identifier"].name or table.name, source["schema"].name or source.name
                    _add(project, Relation((source.name, table.name), table.file, *names), table)
        project.semantic_models += document["semantic_models"].each()
        project.metrics += document["metrics"].each()
    for name, path in paths.items():  # A model that no YAML describes may still be referred to.
        if (name,) not in project.relations:
            config = _config(settings["models"], project.name, path, Node(), code[path])
            project.relations[name,] = Relation((name,), path, config["alias"].name or name, config["schema"].name)
    return project


def _with_docs(value: Any, docs: Mapping[str, str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _with_docs(each, docs, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_with_docs(each, docs) for each in value]
    if key == "description" and isinstance(value, str):
        return re.sub(r"\{%-?\s*(end)?raw\s*-?%\}", "", _DOC_CALL.sub(lambda call: docs.get(call[1], call[0]), value))
    return value


def _config(settings: Node, project: str, path: str, model: Node, sql: str) -> Node:
    """Merges a model's settings as dbt does: its folders', then its YAML's, then its SQL's."""
    levels = [settings, settings[project]]
    for step in PurePosixPath(path).with_suffix("").parts[1:] if "/" in path else [path]:
        levels.append(levels[-1][step])
    config = {key.lstrip("+"): each.value for level in (*levels, model["config"]) for key, each in level.pairs()}
    for call in _CONFIG_CALL.findall(sql):
        config |= {
            key: text or flag for key, text, flag in re.findall(r"""(\w+)\s*=\s*(?:['"](.*?)['"]|(False))""", call)
        }
    return Node(config)


def _add_model(project: Project, model: Node, config: Node) -> None:
    table = config["alias"].name or model.name
    if versions := model["versions"].each():
        numbers = sorted((each["v"].text for each in versions), key=lambda number: (len(number), number))
        latest = model["latest_version"].text or numbers[-1]
        version = next((each for each in versions if each["v"].text == latest), versions[-1])
        table = version.option("alias").name or f"{model.name}_v{latest}"
        dropped = {name.text for each in version["columns"].each() for name in each["exclude"].each()}
        columns = [each for each in (*model["columns"].each(), *version["columns"].each()) if each.name not in dropped]
        model = model.with_keys(columns=[each.value for each in columns])
    relation = Relation((model.name,), model.file, table, config["schema"].name or config["target_schema"].name)
    relation.is_ephemeral = config["materialized"].text == "ephemeral"
    _add(project, relation, model)
    semantic = model["semantic_model"]
    if (semantic and not semantic.is_false and not semantic["enabled"].is_false) or model["metrics"]:
        name = semantic["name"].text or model.name
        project.semantic_models.append(_as_semantic_model(model, name))
        project.metrics += [each.with_keys(semantic_model=name) for each in model["metrics"].each()]


def _add(project: Project, relation: Relation, node: Node) -> None:
    relation.description = node["description"].text
    for column, owner in [("", node), *((each.name, each) for each in node["columns"].each() if each.name)]:
        if column:
            relation.columns[column] = owner["description"].text
        relation.rules += _tests(owner, column)
        relation.add_constraints(owner, column)
    project.relations[relation.key] = relation


def _tests(owner: Node, column: str) -> Iterator[Rule]:
    for test in (*owner["tests"].each(), *owner["data_tests"].each()):
        name, options = (test["test_name"].text, test) if test["test_name"] else [*test.pairs(), (test.text, test)][0]
        yield Rule(name.rpartition(".")[2], column or options.option("column_name").text, options)


def _as_semantic_model(model: Node, name: str) -> Node:
    """Puts the newer form, in which a model's columns are its entities and dimensions, into the older."""

    def declared(kind: str, plural: str) -> list[Any]:
        own = [
            column[kind].with_keys(
                name=column[kind]["name"].text or column.name,
                type=column[kind].text or column[kind]["type"].text,
                expr=column.name,
            )
            for column in model["columns"].each()
            if column[kind]
        ]
        return [each.value for each in (*own, *model["derived_semantics"][plural].each())]

    fields = {
        "name": name,
        "model": f"ref('{model.name}')",
        "primary_entity": model["primary_entity"].value,
        "defaults": {"agg_time_dimension": model.option("agg_time_dimension").value},
        "entities": declared("entity", "entities"),
        "dimensions": declared("dimension", "dimensions"),
    }
    return Node(fields, model.file)
