"""The rules of the package's layout, as `docs/architecture.md` gives them."""

import ast
import functools
import re

import pytest

from tests.support.helpers import ROOT

SOURCES = {
    p.relative_to(ROOT / "poolnn").as_posix(): p.read_text() for p in ROOT.glob("poolnn/**/*.py")
}
# Each part of the package may import only from itself and from those before it.
PARTS = ["_geometry", "_options", "_xla", "_windows", "_groups", "_layers", "_ops"]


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


@pytest.mark.parametrize("part", PARTS)
def test_imports_go_one_way(part):
    own = {name for name in SOURCES if name.startswith(f"{part}/")}
    allowed = "|".join([*PARTS[: PARTS.index(part) + 1], "_stored_names"])
    assert own
    assert not own & importers(rf"poolnn\.(?!{allowed})")


def test_one_file_knows_jaxs_interfaces_for_primitives():
    assert importers(r"jax\.(interpreters|extend|experimental)") == {"_xla/jax_compat.py"}


def test_nothing_imports_a_private_part_of_jax():
    files = [
        path
        for top in ("poolnn", "benchmarks", "examples", "tests")
        for path in (ROOT / top).rglob("*.py")
    ]
    assert not [
        p for p in files if any(name.startswith("jax._") for name in imports(p.read_text()))
    ]


def test_no_op_asks_whether_a_call_is_being_converted():
    """It names its `portable_form` instead."""
    assert importers(r"poolnn\._xla\.portable\.switch") == {"_xla/primitive.py"}
    assert {name for name, text in SOURCES.items() if '"converter"' in text} == {"_xla/targets.py"}
