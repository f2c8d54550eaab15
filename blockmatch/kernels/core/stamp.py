"""A hash of the source that a kernel is compiled from."""

import ast
import functools
import hashlib
import importlib.util
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_PACKAGE = __name__.partition(".")[0]
_DEFINITION = re.compile(rb"\n\r?\n(?:def |class |@)")


class Source(NamedTuple):
    path: str
    package: str | None  # where its relative imports start


def source_stamp(source: Source) -> str:
    """Covers a module and every module of this package that it imports, however indirectly."""
    reached, waiting = {source}, [source]
    while waiting:
        new = _read(waiting.pop())[1] - reached
        reached |= new
        waiting += new
    return hashlib.sha256(b"".join(sorted(_read(each)[0] for each in reached))).hexdigest()


@functools.cache
def _read(source: Source) -> tuple[bytes, frozenset[Source]]:
    """The hash of a module, and what it imports from this package."""
    text = Path(source.path).read_bytes()
    # What follows the word's last use holds no import, and parsing it would only slow every start.
    rest = _DEFINITION.search(text, text.rfind(b"import"))
    tree = ast.parse(text[: rest.start()] if rest else text, source.path)
    imported: set[Source] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported.update(each for alias in node.names for each in _sources(alias.name, []))
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), source.package)
            imported.update(_sources(module, [alias.name for alias in node.names]))
    return hashlib.sha256(text).digest(), frozenset(imported)


def _sources(module: str, members: list[str]) -> Iterator[Source]:
    """The module, and those of its members that are modules too."""
    if module.partition(".")[0] != _PACKAGE:
        return
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ImportError(f"the kernel cache cannot find the source of {module}")
    yield Source(spec.origin, spec.parent)
    for member in members if spec.submodule_search_locations else ():
        if importlib.util.find_spec(name := f"{module}.{member}"):
            yield from _sources(name, [])
