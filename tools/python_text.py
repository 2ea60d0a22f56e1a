"""Pieces of Python source, laid out as ruff would have them."""

import ast
import functools
import inspect
import itertools
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

WIDTH = 100


class Imports:
    """The names that a file uses, by module."""

    def __init__(self) -> None:
        self.names: dict[str, set[str]] = defaultdict(set)

    def add(self, module: str, name: str) -> str:
        self.names[module].add(name)
        return name

    def of(self, value: Any) -> str:
        """Import a class, and return its name."""
        is_builtin = value.__module__ == "builtins"
        return value.__name__ if is_builtin else self.add(value.__module__, value.__name__)

    def annotation(self, function: Callable[..., object], name: str) -> str:
        """An annotation as the source has it. At run time, an alias has lost its name."""
        node, module = annotations(function)[name], inspect.unwrap(function).__module__
        for used in (each.id for each in ast.walk(node) if isinstance(each, ast.Name)):
            if used in vars(sys.modules[module]):
                self.add(origins(module).get(used, module), used)
        return ast.unparse(node)

    def text(self) -> str:
        """The statements, in ruff's order."""

        def section(module: str) -> tuple[bool, bool]:
            top = module.partition(".")[0]
            return top not in sys.stdlib_module_names, top == "poolnn"

        def statement(module: str) -> str:
            names = sorted(self.names[module], key=lambda name: (name[0].islower(), name.lower()))
            line = f"from {module} import {', '.join(names)}\n"
            return line if fits(line) else f"from {module} import (\n{listed(names)})\n"

        modules = sorted(self.names, key=lambda module: (section(module), module))
        sections = itertools.groupby(modules, section)
        return "\n".join("".join(map(statement, group)) for _, group in sections)


@functools.cache
def annotations(function: Callable[..., object]) -> dict[str, Any]:
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(node, ast.FunctionDef)
    found = {each.arg: each.annotation for each in (*node.args.args, *node.args.kwonlyargs)}
    return found | {"return": node.returns}


@functools.cache
def origins(module: str) -> dict[str, str]:
    """Where a module has imported each name from."""
    nodes = ast.parse(inspect.getsource(sys.modules[module])).body
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def fits(line: str) -> bool:
    return len(line.rstrip()) <= WIDTH


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def listed(items: Iterable[str]) -> str:
    return indented("".join(f"{item},\n" for item in items))


def docstring(*paragraphs: str) -> str:
    text = "\n\n".join(filter(None, paragraphs))
    return f'"""{text}\n"""\n' if "\n" in text else f'"""{text}"""\n'


def literal(value: object) -> str:
    """A default as ruff writes it: `"same"` for `'same'`, and `1e-6` for `1e-06`."""
    return f'"{value}"' if isinstance(value, str) else repr(value).replace("e-0", "e-")


def class_statement(name: str, bases: list[str], *members: str) -> str:
    header = f"class {name}({', '.join(bases)}):\n"
    header = header if fits(header) else f"class {name}(\n{listed(bases)}):\n"
    return header + indented("\n".join(members))
