"""What a tool that reads the source shows, and the generated files that this takes."""

import ast
import collections
import inspect
import re
import typing

import pytest

import poolnn
from poolnn._options import spellings
from tests.support.helpers import ROOT, normal
from tests.support.public import FUNCTIONS, LAYERS, POOLINGS, declared, parameters, resolved
from tools.generated_files import generated

# How many wordings an argument has, where its meaning depends on the family.
WORDINGS = {"x": 3, "output_size": 5, "data_format": 4, "lengths": 2, "boxes": 2}
WORDINGS |= dict.fromkeys(["p", "padding", "border", "index_mode", "spatial_dims", "axis"], 2)
WORDINGS["fill_value"] = 2


def test_the_generated_files_are_current():
    files = generated().items()
    stale = [name for name, text in files if (ROOT / "poolnn" / name).read_text() != text]
    assert not stale, "Run `make stubs`."


@pytest.fixture(scope="module")
def shown_by_jedi(tmp_path_factory):
    jedi = pytest.importorskip("jedi")
    jedi.settings.cache_directory = tmp_path_factory.mktemp("jedi")
    options = {"project": jedi.Project(ROOT), "environment": jedi.InterpreterEnvironment()}

    def shown(code):
        return jedi.Script(f"import poolnn\npoolnn.{code}(", **options).get_signatures()[0]

    return shown


def stands_for_its_family(name):
    """A family's ranks inherit one constructor. `by_pyright.py` reads every class."""
    is_nnx, rank = name.startswith("nnx."), re.search("[123]d$", name)
    return rank[0] == ("1d" if is_nnx else "2d") if rank else f"{name}2d" not in LAYERS


def assert_shows(signature, function):
    text = signature.to_string()
    assert [*declared(text[text.index("(") :]).items()] == [*parameters(function).items()]


@pytest.mark.slow_but_for("max_pool", "RoIAlign")
@pytest.mark.parametrize("name", [*FUNCTIONS, *filter(stands_for_its_family, LAYERS)])
def test_jedi_shows_the_real_parameters_and_a_docstring(name, shown_by_jedi):
    value, signature = resolved(name), shown_by_jedi(name)
    assert_shows(signature, value)
    assert signature.docstring(raw=True).splitlines()[0] == value.__doc__.splitlines()[0]
    if inspect.isclass(value):
        assert_shows(shown_by_jedi(f"{name}()"), value.__call__)
    else:
        assert signature.docstring(raw=True) == inspect.getdoc(value)


def test_getsource_finds_every_definition():
    for name in [*FUNCTIONS, *LAYERS, "MaxWithIndices"]:
        (definition,) = ast.parse(inspect.getsource(resolved(name))).body
        assert definition.name == name.rpartition(".")[2]


def described(function):
    """The entries under "Args:" in a docstring, each on one line."""
    section = inspect.getdoc(function).partition("\nArgs:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    \**(\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}


def test_every_docstring_describes_its_arguments_in_order():
    for function in map(resolved, FUNCTIONS):
        assert [*described(function)] == [*parameters(function)], function


def test_an_argument_is_described_in_the_same_words_everywhere():
    wordings = collections.defaultdict(set)
    for function in map(resolved, POOLINGS):
        for name, text in described(function).items():
            wordings[name].add(text)
    assert {name: len(texts) for name, texts in wordings.items() if len(texts) > 1} == WORDINGS


@pytest.mark.parametrize(
    ("option", "alias", "layer"),
    [
        ("pad_mode", spellings.PadModeName, poolnn.MaxPool(2)),
        ("border", spellings.BorderName, poolnn.MaxPool(2)),
        ("data_format", spellings.DataFormat, poolnn.MaxPool(2)),
        ("implementation", spellings.Implementation, poolnn.MaxPool(2)),
        ("index_mode", spellings.WindowIndexMode, poolnn.MaxPoolWithArgmax(2)),
        ("index_mode", spellings.FlatIndexMode, poolnn.MaxUnpool()),
        ("duplicates", spellings.Duplicates, poolnn.MaxUnpool()),
        ("method", spellings.QuantileMethod, poolnn.QuantilePool(2)),
        ("order", spellings.TopKOrder, poolnn.GlobalTopKPool(2)),
    ],
)
def test_the_literals_are_the_strings_that_are_accepted(option, alias, layer):
    annotation = inspect.signature(type(layer)).parameters[option].annotation
    assert annotation in (alias, alias | None)
    with pytest.raises(ValueError, match="be one of") as caught:
        layer.clone(**{option: "?"})
    accepted = re.findall(r"'(\w+)'", str(caught.value))
    assert {text.lower() for text in typing.get_args(alias)} == {text.lower() for text in accepted}
    for text in typing.get_args(alias):
        assert getattr(layer.clone(**{option: text.swapcase()}), option) == text.swapcase()


X = normal(1, 4, 4, 2)


@pytest.mark.parametrize("module", [poolnn, poolnn.nnx], ids=["linen", "nnx"])
@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("max_pool(X, window_shape=(2, 2))", "kernel_size=(2, 2) in place of window_shape. The st"),
        ("avg_pool(X, 2, strides=[1, 1])", "Write stride=[1, 1] in place of strides."),
        (
            "AvgPool2d(pool_size=2, strides=1)",
            "kernel_size=2 in place of pool_size. Write stride=1",
        ),
        ("BlurPool(window_shape=3)", "Write kernel_size=3 in place of window_shape."),
        ("MaxPool2d(2, return_indices=True)", "use MaxPoolWithArgmax2d."),
        ("MaxPool(2, return_indices=False)", "Leave out return_indices."),
        ("max_pool(X, 2, return_indices=True)", "use max_pool_with_argmax."),
        ("AdaptiveMaxPool1d(2, return_indices=True)", "use adaptive_max_pool_with_argmax."),
        ("FractionalMaxPool(2, 2, return_indices=True)", "use fractional_max_pool_with_argmax."),
        ("MaxPoolWithArgmax3d(2, return_indices=True)", "always returned"),
        ("AvgPool2d(2, divisor_override=3)", "divisor=3"),
        ("global_max_pool(X, dim=1, keepdim=True)", "axis=1 in place of dim. Write keepdims=True"),
        ("GlobalAvgPool()(X, attention_mask=X > 0)", "mask=... in place of attention_mask"),
        ("GlobalAvgPool(mask=X > 0)", "layer(x, mask=...)"),
        ("MaxUnpool2d(kernel_size=2)", "Unpooling takes no window."),
        ("MaxUnpool2d(2)", "Unpooling takes no window."),
        ("AvgPool2d(3, 2, 1, True)", "padding and the options after it by keyword. PyTorch and"),
        ("GlobalMaxPool()(X, X > 0)", "Pass mask and the options after it by keyword."),
        ("FractionalMaxPool2d(2, output_ratio=0.5)", "Write output_size"),
        ("FractionalMaxPool2d(2, 3, _random_samples=X)", "layer(x, samples=...)"),
        ("avg_pool(X, window_shape=(2, 2))", "count_include_pad=True"),
        ("max_pool(X, 2, strides=None)", "In Flax it stands for 1."),
        ("StdPool1d(3, ddof=1)", "Write correction=1 in place of ddof."),
        ("sliding_windows(X, 2, mask=X > 0)", "take the windows of jnp.broadcast_to(mask"),
        ("MaxPool2d()", "missing a required argument: 'kernel_size'"),
        ("global_avg_pool(X, strides=2)", "unexpected keyword argument 'strides'."),
    ],
)
def test_another_librarys_keyword_gets_ours(code, hint, module):
    with pytest.raises(TypeError) as caught:
        eval(code, vars(poolnn) | vars(module) | {"X": X})
    assert str(caught.value).startswith(code[: code.index("(")] + "() ")
    assert hint in str(caught.value)
