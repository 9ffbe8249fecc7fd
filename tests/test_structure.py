"""What import-linter's layers don't hold: no files import each other in a circle, and no two classes share a name."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import grimp

import testgen


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("testgen", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(graph.modules) > 100


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in Path(testgen.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(path.name)
    assert len(places) > 100 and {name: files for name, files in places.items() if files[1:]} == {}
