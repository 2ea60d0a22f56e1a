"""Each work-around does its job, as far as a program compiled for this CPU shows.

Those for the GPU are checked by `make gpu-check`. `max_with_nan` is in `test_extrema.py`, and
`within_32_bits` in `test_unpool.py`.
"""

import re

import jax
import numpy as np
import pytest

import poolnn
from poolnn._xla import slow_paths
from tests.support.helpers import like, lowered, normal, scratch, training_step

pytestmark = [
    pytest.mark.optimized,
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="These concern the CPU."),
]
X = like(4, 48, 48, 16)
BYTES = 4 * X.size


def compiled(function, *arguments):
    return jax.jit(function).lower(*arguments).compile()


def steps(function, *arguments):
    """The lines of the compiled program's entry, each of which is at most one loop."""
    entry = compiled(function, *arguments).as_text().split("\nENTRY ")[1]
    return [re.sub(r", metadata=.*", "", line) for line in entry.splitlines()[1:]]


def test_fence_makes_each_pass_finish():
    assert scratch(poolnn.MaxPool2d(7, 1), X) > BYTES / 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("layer", [poolnn.MaxPool2d(2), poolnn.MaxPool2d(3, 2, "same")], ids=repr)
def test_maxima_and_winners_come_from_one_reading_of_the_input(layer, dtype):
    lines = steps(training_step(layer), X.update(dtype=dtype))
    (x,) = (line.split()[0] for line in lines if " parameter(0)" in line)
    assert sum(bool(re.search(rf"{re.escape(x)}[,)]", line)) for line in lines) == 1


@pytest.mark.skipif(
    jax.__version_info__ < (0, 12), reason="JAX 0.10's compiler widens what it slices by itself."
)
def test_search_writes_no_float32_copy_of_a_bfloat16_input():
    step = training_step(poolnn.MaxPool2d(3, 2))
    assert scratch(step, X.update(dtype="bfloat16")) < BYTES / 2


def test_bfloat16_maxima_are_rounded_if_xla_keeps_more_digits():
    x = normal(2, 6, 6, 8).astype("bfloat16")
    searched = jax.jit(lambda x: poolnn.max_pool_with_argmax(x * 1.37, 1)[0])(x)
    np.testing.assert_array_equal(searched, jax.jit(lambda x: x * 1.37)(x))


def test_digits_that_bfloat16_rounds_away_break_no_tie():
    x = np.array([1.5, 1.5078125], "bfloat16").reshape(1, 2, 1)
    result = jax.jit(lambda x: poolnn.max_pool_with_argmax(x + 4, 2))(x)
    assert (result.values.item(), result.indices.item()) == (5.5, 0)


def test_winners_are_tied_to_the_forward_pass():
    text = lowered(training_step(poolnn.MaxPool2d(2)), X)
    assert re.search(r"optimization_barrier.*xf32>, tensor<.*xui8>", text)


def test_spread_of_two_results_writes_out_no_taps():
    assert scratch(training_step(poolnn.MaxPool2d(7, 1, "same")), X) < 2 * BYTES


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX 0.10 repeats a division as well.")
@pytest.mark.parametrize("name", ["AvgPool2d", "MaxPool2d", "LpPool2d"])
def test_second_reader_of_a_result_or_gradient_writes_out_no_taps(name):
    def read_twice(function):
        return lambda x: [(2 * result, abs(result)) for result in jax.tree.leaves(function(x))]

    layer = getattr(poolnn, name)(3, 1, "same")
    assert scratch(read_twice(layer), X) < BYTES / 2
    room = 5 if name == "LpPool2d" else 3  # A norm's gradient keeps two arrays of float64.
    assert scratch(read_twice(training_step(layer)), X) < room * BYTES


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX 0.10 shares a loop's work anyway.")
def test_loop_over_pieces_is_not_one_kernel_for_one_core():
    text = compiled(lambda x, boxes: poolnn.roi_align(x, boxes, 7), X, like(4, 50, 4)).as_text()
    with_sums = [line for line in text.splitlines() if f"f32[{200 * 7 * 7},16]" in line]
    assert any(" while(" in line for line in with_sums)
    assert not any("small_call" in line for line in with_sums)


def test_index_along_one_axis_is_no_constant():
    program = jax.jit(poolnn.AdaptiveAvgPool1d(7).__call__).trace(like(4, 48, 16))
    text = program.lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("stablehlo.iota") == text.count('"stablehlo.gather"') > 0


@pytest.mark.usefixtures("compiled_afresh")
def test_short_loop_over_channels_is_vectorized(tmp_path):
    program = jax.jit(training_step(poolnn.MaxPool2d(3, 2, "same"))).lower(like(4, 48, 48, 8))
    program.compile({"xla_dump_to": str(tmp_path), "xla_dump_emitter_re": "llvm"})
    code = "".join(path.read_text() for path in tmp_path.glob("*ir-with-opt.ll"))
    additions = re.findall(r"= fadd [^%]*float", code)
    assert additions and all(" x float" in addition for addition in additions)


def test_gather_moves_no_axis():
    assert scratch(training_step(poolnn.MaxPool2d(3, 2, "same")), X) < BYTES / 2


def test_gradient_of_an_average_divides_nothing_of_the_outputs_size(monkeypatch):
    monkeypatch.setattr(slow_paths, "merged_once", lambda merged, _: merged)

    def divided_sizes(function):
        return re.findall(r"stablehlo.divide.*tensor<(4x.*)xf32>", lowered(function, X))

    layer = poolnn.AvgPool2d(3, 1, "same")
    assert divided_sizes(layer) == ["4x48x48x16"]
    assert divided_sizes(jax.grad(lambda x: layer(x).sum())) == []


def test_table_of_counts_is_hidden_and_its_reciprocals_are_a_constant(monkeypatch):
    monkeypatch.setattr(slow_paths, "merged_once", lambda merged, _: merged)
    layer = poolnn.AvgPool2d(3, 1, "same")
    assert re.search(r"optimization_barrier.*<1x48x48x1xf32>", lowered(layer, X))
    assert "stablehlo.divide" not in lowered(jax.grad(lambda x: layer(x).sum()), X)


def test_gradient_of_a_sliding_average_multiplies_once():
    layer = poolnn.AvgPool2d(3, 1, "same", count_include_pad=True)
    gradient = compiled(lambda x: jax.vjp(layer, x)[1](x), X).as_text()
    assert re.search(r"ROOT \S+ = f32\[4,48,48,16\]\S* multiply", gradient)
