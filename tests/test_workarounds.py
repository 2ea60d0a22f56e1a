"""Each work-around does its job, as far as a program compiled for this CPU shows.

Those for the GPU are checked by `make gpu-check`. `max_with_nan` is in `test_edges.py`, and
`within_32_bits` in `test_unpool.py`.
"""

import re

import jax
import pytest

import poolnn
from tests.helpers import like, lowered, training_step

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="These concern the CPU.")
X = like(4, 48, 48, 16)
BYTES = 4 * X.size


def compiled(function, *arguments):
    return jax.jit(function).lower(*arguments).compile()


def steps(function, *arguments):
    """The lines of the compiled program's entry, each of which is at most one loop."""
    entry = compiled(function, *arguments).as_text().split("\nENTRY ")[1]
    return [re.sub(r", metadata=.*", "", line) for line in entry.splitlines()[1:]]


def scratch(function, *arguments):
    return compiled(function, *arguments).memory_analysis().temp_size_in_bytes


def test_fence_makes_each_pass_finish():
    assert scratch(poolnn.MaxPool2d(7, 1), X) > BYTES / 2


@pytest.mark.parametrize("layer", [poolnn.MaxPool2d(2), poolnn.MaxPool2d(3, 2, "same")], ids=repr)
def test_maxima_and_winners_come_from_one_reading_of_the_input(layer):
    lines = steps(training_step(layer), X)
    (x,) = (line.split()[0] for line in lines if " parameter(0)" in line)
    assert sum(bool(re.search(rf"{re.escape(x)}[,)]", line)) for line in lines) == 1


def test_winners_are_tied_to_the_forward_pass():
    text = lowered(training_step(poolnn.MaxPool2d(2)), X)
    assert re.search(r"optimization_barrier.*xf32>, tensor<.*xui8>", text)


def test_spread_of_two_results_writes_out_no_taps():
    assert scratch(training_step(poolnn.MaxPool2d(7, 1, "same")), X) < 2 * BYTES


def test_large_index_table_is_set_apart():
    text = lowered(poolnn.MaxPool2d(3, 1, "same"), X)
    assert re.search(r"optimization_barrier.*<9x48x48xi32>", text)


def test_gather_moves_no_axis():
    assert scratch(training_step(poolnn.MaxPool2d(3, 2, "same")), X) < BYTES / 2


def test_gradient_of_an_average_divides_nothing_of_the_outputs_size():
    def divided_sizes(function):
        return re.findall(r"stablehlo.divide.*tensor<(4x.*)xf32>", lowered(function, X))

    layer = poolnn.AvgPool2d(3, 1, "same")
    assert divided_sizes(layer) == ["4x48x48x16"]
    assert divided_sizes(jax.grad(lambda x: layer(x).sum())) == []
