"""Run poolnn's column of the porting page's tables, and compare it with the other column.

The tests have JAX, Flax, Equinox, NumPy and SciPy, so their column is run too. What the others
computed is recorded; see conformance/README.md.
"""

import re

import jax
import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
from flax.linen import pooling as flax_pooling
from numpy.lib.stride_tricks import sliding_window_view

import poolnn
from tests.conformance import porting_page as page
from tests.support.helpers import normal

ENTRIES = page.recorded()
LIVE = {"Equinox", "Flax", "jax.ops", "NumPy", "SciPy's filters"}
# These tables are not run, nor are those of `porting-more.md`. `test_conformance.py` and
# `tests/compat` cover some of the libraries.
NOT_RUN = {"Detectron2", "Keras", "ONNX"}
RECORDED = [name for name in page.SECTIONS if name not in {"Defaults that differ", *LIVE, *NOT_RUN}]
ROWS = [(library, *row) for library in RECORDED for row in page.rows(library)]


def rows(heading):
    found = page.rows(heading)
    assert found
    return pytest.mark.parametrize(("theirs", "ours"), found, ids=[row[0] for row in found])


def run(code, module, **names):
    return eval(code, vars(module) | {"inf": np.inf, "nan": np.nan} | names)


def assert_same(got, want, tolerance=2e-6):
    np.testing.assert_allclose(got, want, 1e-5, tolerance, strict=True)


def how_to_record(library):
    command = f'python -m tests.conformance.record_porting "{library}"'
    return f"Where {library} is installed, run: {command}"


def replay(library, code, names):
    names = {n: eval(v) if str(v).startswith("lambda") else v for n, v in names.items()}
    for name, text in re.findall(r"`(steps|ends|skipna)`\sis\s`([^`]+)`", page.SECTIONS[library]):
        names[name] = run(text, np, **names)
    if "with_prompt" in names:
        code = code.replace("weights=mask", "weights=with_prompt")
    result = run(code, poolnn, **names)
    return jax.tree.leaves(result(names["x"]) if callable(result) else result)


@pytest.mark.parametrize(("library", "theirs", "ours"), ROWS, ids=[f"{r[0]}: {r[1]}" for r in ROWS])
def test_row_gives_what_its_library_gave(library, theirs, ours):
    entries = [entry for entry in ENTRIES if entry["library"] == library]
    calls = [entry for entry in entries if entry.get("row") == theirs]
    assert calls, f"This row is not recorded. {how_to_record(library)}"
    for call in calls:
        results = replay(library, ours, entries[0]["inputs"] | call["inputs"])
        for got, want in zip(results, call["results"], strict=True):
            # SpeechBrain adds noise.
            assert_same(got, want, 1e-4 if theirs.startswith("StatisticsPooling") else 2e-6)


def test_all_that_is_recorded_or_excused_is_on_the_page():
    shown = {row[:2] for row in ROWS}
    for entry in ENTRIES:
        library = entry["library"]
        assert "versions" in entry or (library, entry["row"]) in shown, how_to_record(library)
    assert page.SECTIONS.keys() >= NOT_RUN
    assert page.RANDOM in page.TEXT


@rows("Flax")
@pytest.mark.parametrize(("batch", "i"), [((), False), ((2, 4), True)], ids=str)
def test_flax(theirs, ours, batch, i):
    names = {"k": 3, "s": 2, "a": 1, "b": 2, "i": i}
    x = normal(*batch, 7, 6, 3)
    images = x.reshape(-1, 7, 6, 3)  # Flax takes explicit padding only with one batch axis.
    ours = ours if batch else f"{ours[:-1]}, data_format='channels_last')"
    want = jax.jit(lambda x: run(theirs, flax_pooling, x=x, **names))(images)
    assert_same(run(ours, poolnn, x=x, **names), np.reshape(want, (*batch, *want.shape[1:])))


@rows("Equinox")
def test_equinox(theirs, ours):
    """Rounding up adds a row of windows, and no column."""
    eqx = pytest.importorskip("equinox")
    x, names = normal(2, 6, 7), {"k": 3, "s": 2, "p": 1}
    layer = eqx.nn.Lambda(run(ours, poolnn, **names))
    assert_same(layer(x), jax.jit(lambda x: run(theirs, eqx.nn, **names)(x))(x))


@rows("jax.ops")
def test_jax_ops(theirs, ours):
    """Segments 1 and 3 are empty, and two rows belong to none."""
    x, names = normal(6, 2, 3), {"ids": np.array([2, 0, -1, 2, 4, 0]), "n": 4}
    want = jax.jit(lambda x: run(theirs, jax.ops, x=x, **names))(x)
    assert_same(run(ours, poolnn, x=x, **names), want)


@rows("SciPy's filters")
def test_scipy(theirs, ours):
    """An even size shows where the window lies, and which of the middle values is the median."""
    names = {"x": normal(6, 7), "k": 4, "r": 5, "np": np}
    names |= {"labels": np.arange(42).reshape(6, 7) % 5, "n": 5}
    assert_same(run(ours, poolnn, **names), run(theirs, scipy.ndimage, **names))


@rows("NumPy")
@pytest.mark.filterwarnings("ignore:All-NaN slice")
def test_numpy(theirs, ours):
    x = np.round(normal(8, 5) * 2)
    x[2, 3] = x[:, 1] = np.nan if "nan" in theirs else 0
    names = {"x": x, "k": 4, "q": 0.37, "windows": sliding_window_view(x, 4, 0)}
    want = run(theirs, np, mode=scipy.stats.mode, sliding_window_view=sliding_window_view, **names)
    assert_same(run(ours, poolnn, **names), np.float32(want))
