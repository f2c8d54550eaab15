"""However a kernel's module imports another, an edit to that one changes its stamp."""

import importlib

import pytest

import blockmatch
from blockmatch.kernels.core import stamp


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A sub-package of blockmatch, two levels deep, named after the test's folder."""
    folder = tmp_path / tmp_path.name / "deep"
    folder.mkdir(parents=True)
    for name in ("../__init__", "__init__", "other", "leaf"):
        (folder / f"{name}.py").touch()
    (folder / "middle.py").write_text("from . import leaf, top\n")  # with a cycle
    monkeypatch.setattr(blockmatch, "__path__", [*blockmatch.__path__, str(tmp_path)])
    importlib.invalidate_caches()
    return folder, f"blockmatch.{tmp_path.name}.deep"


def stamp_of(folder, name):
    stamp._read.cache_clear()
    return stamp.source_stamp(stamp.Source(str(folder / "top.py"), name))


@pytest.mark.parametrize(
    "source",
    [
        "import {0}.middle",
        "import os, {0}.middle as other",
        "from {0}.middle import *",
        "from {0} import (\n    absent,  # a comment\n    middle as alias,\n)",
        "from .middle import leaf",
        "from ..deep import middle",
        "def early():\n    pass\n\n@early\ndef late():\n    from . import middle\n\ndef last():\n    pass\n",
    ],
)
def test_every_form_of_import_is_followed(package, source):
    folder, name = package
    (folder / "top.py").write_text(source.format(name))
    before = stamp_of(folder, name)
    (folder / "other.py").write_text("UNRELATED = 1")
    assert stamp_of(folder, name) == before
    (folder / "leaf.py").write_text("LIMIT = 2")
    assert stamp_of(folder, name) != before


def test_a_module_that_cannot_be_found_is_an_error(package):
    folder, name = package
    (folder / "top.py").write_text("from .absent import LIMIT")
    with pytest.raises(ImportError, match="absent"):
        stamp_of(folder, name)
