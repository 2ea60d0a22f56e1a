"""The rules of the package's layout, as `docs/architecture.md` gives them."""

import ast
import collections
import functools
import re

import pytest

from tests.support.helpers import ROOT

SOURCES = {
    p.relative_to(ROOT / "poolnn").as_posix(): p.read_text() for p in ROOT.glob("poolnn/**/*.py")
}
MACHINERY = r"_geometry|_lowering\.(?!windows|families|converters)"
# What the files of each folder may import from the package.
ALLOWED = {
    "_geometry": "_geometry",
    "_options": "_geometry|_options",
    "_lowering": MACHINERY,
    "_lowering/windows": rf"{MACHINERY}|_lowering\.windows",
    "_lowering/families": rf"{MACHINERY}|_lowering\.(windows|families)",
    "_lowering/families/order": rf"{MACHINERY}|_lowering\.(windows|families)",
    "_lowering/converters": "_geometry|_lowering",
    "_ops": rf"{MACHINERY}|_lowering\.families|_options|_ops|_stored_names",
    "_boxes": rf"{MACHINERY}|_options|_boxes|_layers\.(base|interfaces\.base)",
}
ASKS = re.compile("portable|converting", re.IGNORECASE)
# The switch, its target, the replacements, and the two files that offer them to users.
CONVERTERS = "_lowering/converters/", "_lowering/portability.py", "_lowering/targets.py"
CONVERTERS += "__init__.py", "keras.py"
# How often each other file reads `target.portable`.
ASKS_IF_PORTABLE = {
    "_boxes/pieces.py": 1,
    "_lowering/windows/gathers.py": 1,
    "_lowering/windows/schedule.py": 1,
}


def identifiers(source):
    """Every name in the code, and each string that could be one, as for `getattr`."""
    for node in ast.walk(ast.parse(source)):
        for _, value in ast.iter_fields(node):
            if isinstance(value, str) and value.isidentifier():
                yield value


@functools.cache
def imports(source):
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            found += (prefix + alias.name for alias in node.names)
    return found


def importers(pattern):
    return {
        name for name, text in SOURCES.items() if any(re.match(pattern, i) for i in imports(text))
    }


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_go_one_way(folder):
    own = {name for name in SOURCES if name.rpartition("/")[0] == folder}
    assert own
    assert not own & importers(rf"poolnn\.(?!{ALLOWED[folder]})")


def test_one_file_knows_jaxs_interfaces_for_primitives():
    assert importers(r"jax\.(interpreters|extend|experimental)") == {"_lowering/jax_compat.py"}


def test_nothing_imports_a_private_part_of_jax():
    files = [
        path
        for top in ("poolnn", "benchmarks", "examples", "tests")
        for path in (ROOT / top).rglob("*.py")
    ]
    assert not [
        p for p in files if any(name.startswith("jax._") for name in imports(p.read_text()))
    ]


def test_only_the_named_files_ask_whether_a_call_is_being_converted():
    asking = collections.Counter(
        file
        for file, text in SOURCES.items()
        if not file.startswith(CONVERTERS) and ASKS.search(text)
        for name in identifiers(text)
        if ASKS.search(name)
    )
    assert dict(asking) == ASKS_IF_PORTABLE
