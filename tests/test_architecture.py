"""A part imports only from the parts before it."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "blockmatch"
FOUNDATION = ("errors", "extras", "version", "luma", "mapping", "memory", "methods", "settings")
ORDER = ("foundation", "kernels", "ann", "search", "motion", "io", "pipeline", "report")
# Settings are checked against the index names and the SRS plan, which import only `errors`.
SHARED_WITH_FOUNDATION = ("blockmatch.ann.names", "blockmatch.srs_plan")


def rank(module):
    part = module.split(".")[1]
    if part in FOUNDATION or module in SHARED_WITH_FOUNDATION:
        return 0
    return ORDER.index(part if part in ORDER else "pipeline")


def imports_of(path):
    """Conveniences for notebooks and for rebuilding saved steps reach up, but only when they are called."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        is_convenience = isinstance(node, ast.FunctionDef) and node.name in ("_repr_png_", "steps")
        if is_convenience or (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
            node.body = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the kernel cache follows absolute imports only"
            yield from (
                [f"blockmatch.{each.name}" for each in node.names]
                if node.module == "blockmatch"
                else [node.module]
            )
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


@pytest.mark.parametrize(
    "path", sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}), ids=lambda path: path.stem
)
def test_import_order(path):
    module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    imported = list(imports_of(path))
    assert [each for each in imported if each.startswith("blockmatch.") and rank(each) > rank(module)] == []
    assert not {"typer", "rich", "blockmatch_cli"} & {each.split(".")[0] for each in imported}
