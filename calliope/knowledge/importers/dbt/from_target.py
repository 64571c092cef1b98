"""Reads a project from what dbt writes into `target/`."""

from calliope.knowledge.importers.dbt.documents import Node
from calliope.knowledge.importers.dbt.project import Key, Project, Relation, Rule, key_in


def read_target(manifest: Node, semantic: Node, catalog: Node) -> Project:
    """Any of the three may be empty. The catalog's comments stand in for descriptions that are missing."""
    project = Project(manifest["metadata"]["project_name"].text)
    by_id: dict[str, Relation] = {}
    nodes = [*manifest["nodes"].pairs(), *manifest["sources"].pairs()]
    for node_id, node in nodes:
        is_table = node["resource_type"].text in ("model", "seed", "snapshot", "source")
        if is_table and node["version"].text == node["latest_version"].text:
            by_id[node_id] = _relation(node)
    for _, node in nodes:
        if (test := node["test_metadata"]) and (relation := _tested(node, by_id)):
            options = test["kwargs"].with_keys(config=node["config"].value)
            relation.rules.append(Rule(test.name, node["column_name"].text or options["column_name"].text, options))
    for node_id, node in (*catalog["nodes"].pairs(), *catalog["sources"].pairs()):
        about, key = node["metadata"], tuple(node_id.split(".")[2:])
        relation = by_id.setdefault(node_id, Relation(key, node.file, about.name, about["schema"].text))
        relation.description = relation.description or about["comment"].text
        described = {name.casefold() for name, text in relation.columns.items() if text}
        comments = {name: column["comment"].text for name, column in node["columns"].pairs()}
        relation.columns |= {name: text for name, text in comments.items() if text and name.casefold() not in described}
    project.relations = {relation.key: relation for relation in by_id.values()}

    if manifest["semantic_models"] or not semantic:
        project.semantic_models = [node for _, node in manifest["semantic_models"].pairs()]
        project.metrics = [node for _, node in manifest["metrics"].pairs()]
    else:
        project.semantic_models, project.metrics = semantic["semantic_models"].each(), semantic["metrics"].each()
    return project


def _relation(node: Node) -> Relation:
    key: Key = (node["source_name"].text, node.name) if node["source_name"] else (node.name,)
    table = node["alias"].text or node["identifier"].text or node.name
    relation = Relation(key, node.file, table, node["schema"].text, node["description"].text)
    relation.is_ephemeral = node["config"]["materialized"].text == "ephemeral"
    relation.add_constraints(node)
    for name, column in node["columns"].pairs():
        relation.columns[name] = column["description"].text
        relation.add_constraints(column, name)
    return relation


def _tested(test: Node, by_id: dict[str, Relation]) -> Relation | None:
    """A test of a source, or one from an older dbt, says only in its arguments which table it is on."""
    if test["attached_node"]:
        return by_id.get(test["attached_node"].text)
    key = key_in(test["test_metadata"]["kwargs"]["model"].text)
    needed = [by_id[each.text] for each in test["depends_on"]["nodes"].each() if each.text in by_id]
    return next((each for each in needed if each.key == key), None)
