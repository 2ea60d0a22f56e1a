"""The examples in docstrings, the README and the manual."""

import ast
import doctest
import inspect
import re

import jax.numpy as jnp
import pytest

import poolnn
from tests.helpers import ROOT, output_of, start_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = [path for path in sorted(ROOT.glob("poolnn/**/*.py")) if ">>>" in path.read_text()]


def run_session(text, namespace, name):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    result = doctest.DocTestRunner().run(test, clear_globs=False)
    namespace.update(test.globs)
    assert not result.failed


def public_names(module=poolnn, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        yield prefix + name, value
        if inspect.ismodule(value):
            yield from public_names(value, f"{prefix}{name}.")


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_docstring_examples(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            run_session(ast.get_docstring(node) or "", {"poolnn": poolnn, "jnp": jnp}, path.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "page"}
    for language, code in re.findall(r"```(python|pycon)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        else:
            run_session(code, namespace, page.name)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_every_public_name_has_an_example_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    for name, value in public_names():
        family = re.sub(r"[123]d$", "", name)
        assert (">>>" if family == name else family) in value.__doc__, name
        assert f"`{family}" in reference, name


def test_import_starts_no_backend_and_loads_no_extra():
    script = """
import sys, jax, poolnn
jax.config.update("jax_num_cpu_devices", 2)  # Refused once a backend has started.
print(jax.device_count(), {"matplotlib", "mlxtend", "onnx", "pooch", "torch"} & set(sys.modules))
"""
    assert output_of(start_python("-c", script)) == "2 set()\n"
