import re
from graphlib import TopologicalSorter

import grimp

from tests.support import ROOT


def files_with(pattern):
    package = ROOT / "calliope"
    found = (file for file in package.rglob("*.py") if re.search(pattern, file.read_text(encoding="utf-8")))
    return {file.relative_to(package).as_posix() for file in found}


def test_there_is_no_circle_of_files():
    """Imports inside functions, and those only for type checking, count too."""
    graph = grimp.build_graph("calliope", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_one_file_reads_whether_a_datasource_is_private():
    assert files_with(r"\.private\b") - {"core/settings.py"} == {"sql/access/privacy.py"}


def test_no_file_branches_on_the_name_of_a_dialect():
    branching = files_with(r"""(?<!for )dialect (==|!=|(not )?in) [("']""")
    # A translation sets the engines' ways of saying one thing side by side, and an engine without any still works.
    assert {name for name in branching if not name.startswith("sql/repair/translation/")} == set()
