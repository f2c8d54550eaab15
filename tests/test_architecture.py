"""A part imports only from the parts before it, and no modules import one another in a circle."""

import ast
import graphlib
import inspect
import tomllib
from pathlib import Path

import pytest

import blockmatch as bm
from blockmatch.settings import SETTING_NAMES, SearchOptions

PACKAGE = Path(__file__).parents[1] / "blockmatch"
PARTS = [
    "util", "kernels", "ann", "pictures", "search", "motion", "io", "stream",
    "render", "drawing", "exporting", "scanning", "sweeping", "report",
]  # fmt: skip
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
}


def rank(module):
    part = module.split(".")[1]
    return -1 if (PACKAGE / f"{part}.py").exists() else PARTS.index(part)


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0
            yield from (
                n if (n := f"{node.module}.{each.name}") in MODULES else node.module for each in node.names
            )
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


@pytest.mark.parametrize("module", sorted(MODULES.keys() - {"blockmatch"}))
def test_import_order(module):
    imported = set(imports_of(module))
    assert "blockmatch" not in imported
    assert [each for each in imported & MODULES.keys() if rank(each) > rank(module)] == []
    assert not {"typer", "rich", "blockmatch_cli"} & {each.split(".")[0] for each in imported}


def test_no_import_circle():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_folders_stay_small_and_are_all_packaged():
    folders = [path.parent for path in MODULES.values()]
    assert folders.count(PACKAGE) <= 8
    assert max(map(folders.count, folders)) <= 20
    listed = tomllib.loads((PACKAGE.parent / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {name for name, path in MODULES.items() if path.stem == "__init__"} == set(listed) - {
        "blockmatch_cli"
    }


def test_public_functions_name_every_setting():
    assert set(SearchOptions.__annotations__) == {"preset", *SETTING_NAMES}
    for function in (bm.estimate, bm.flow, bm.predict, bm.overlay, bm.export):
        assert inspect.signature(function).parameters.keys() >= SearchOptions.__annotations__.keys()
