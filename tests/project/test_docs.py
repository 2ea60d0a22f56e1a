"""The examples in docstrings, the README and the manual."""

import ast
import doctest
import inspect
import re

import jax
import jax.numpy as jnp
import pytest

import poolnn
from tests.support.helpers import ROOT, output_of, start_python
from tests.support.public import LAYERS, POOLINGS, declared, parameters, resolved

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
REFERENCE = "".join(page.read_text() for page in ROOT.glob("docs/reference/*.md"))
SOURCES = [path for path in sorted(ROOT.glob("poolnn/**/*.py")) if ">>>" in path.read_text()]
OPTIONAL = {
    "keras": r"import keras\b",
    "matplotlib": r"poolnn\.plot\.\w+\(",
    "flatbuffers": "serialize",
}


def skip_without_its_packages(code):
    for package, use in OPTIONAL.items():
        if re.search(use, code):
            pytest.importorskip(package)


def run_session(text, namespace, name):
    skip_without_its_packages(text)
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    test.globs["_eval_shape"] = jax.eval_shape
    for example in test.examples if "rngs" not in text else []:
        # Where only a shape is shown, nothing need be compiled.
        if call := re.fullmatch(r"([^=\n(]+\(.*\))\.shape( +#.*)?\n", example.source):
            example.source = f"_eval_shape(lambda: {call[1]}).shape\n"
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(), {"__name__": "page"}
    for language, code in re.findall(r"```(python|pycon)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            skip_without_its_packages(code)
            exec(code, namespace)
        else:
            run_session(code, namespace, page.name)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_every_public_name_has_an_example_and_is_in_the_reference():
    for name, value in public_names():
        family = re.sub(r"[123]d$", "", name)
        assert ">>>" in value.__doc__, name
        assert f"`{family}" in REFERENCE, name


def test_the_references_signatures_have_the_real_defaults():
    window = re.search(r"`WINDOW` stands for `(.*?)`", (ROOT / "docs/api.md").read_text(), re.S)[1]
    shown = re.findall(
        r"(?:\| |, )`([a-z_]+)(\(x.*?\)|\((?:values|features|lengths).*?\))`", REFERENCE
    )
    assert {name for name, _ in shown} == {*POOLINGS}
    for name, text in shown:
        stated = declared(text.replace("WINDOW", window))
        if name == "output_lengths":
            del stated["implementation"]
        assert stated.items() <= parameters(resolved(name)).items(), name


@pytest.mark.parametrize("name", [*POOLINGS, *LAYERS])
def test_help_gives_every_argument_and_an_example_of_that_very_name(name):
    value = resolved(name)
    arguments = [*inspect.signature(value).parameters]
    if inspect.isclass(value):
        arguments += inspect.signature(value.__call__).parameters
        if "rngs" not in arguments:  # Only shapes are shown, so nothing need be compiled.
            jax.eval_shape(lambda: run_session(value.__doc__, {"poolnn": poolnn, "jnp": jnp}, name))
    for argument in set(arguments) - {"self", "name", "parent"}:
        assert f"\n    {argument}: " in inspect.getdoc(value)
    assert re.search(rf">>> .*poolnn\.{name}(2d)?\(", value.__doc__)


def test_import_and_tracing_start_no_backend_and_load_no_extra():
    script = """
import sys, jax, poolnn
step = jax.grad(lambda x: poolnn.max_pool(x, 3, 2, padding=1).sum())
jax.eval_shape(step, jax.ShapeDtypeStruct((1, 8, 8, 8), "float32"))
jax.config.update("jax_num_cpu_devices", 2)  # Refused once a backend has started.
extras = {"flax.nnx", "keras", "matplotlib", "mlxtend", "onnx", "pooch", "torch"}
print(jax.device_count(), extras & set(sys.modules))
"""
    assert output_of(start_python("-c", script)) == "2 set()\n"
