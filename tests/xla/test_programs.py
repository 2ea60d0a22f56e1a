"""What the traced and compiled programs hold: the lowering, the saved bytes and the size."""

import re

import jax
import numpy as np
import pytest

import poolnn
from benchmarks.suites.windows import saved_bytes
from poolnn._xla import targets
from tests.support.helpers import (
    WITHOUT_LLVMS_PASSES,
    assert_row,
    like,
    lowered,
    primitives,
    row,
    training_step,
)


@pytest.mark.parametrize("name", ["max_pool", "avg_pool", "lp_pool", "max_pool_with_argmax"])
def test_which_lowering_runs(implementation, name):
    def pool(x):
        return getattr(poolnn, name)(x, 3, 2, "same", implementation=implementation)

    used = "stablehlo.reduce_window" in lowered(pool, like(2, 8, 8, 16))
    assert used == (implementation == "reduce_window")


@pytest.mark.parametrize(("kernel", "bytes_each"), [(3, 1), (15, 1), (16, 2)])
def test_max_saves_only_its_winners_and_never_scatters(force, kernel, bytes_each):
    force(targets.ONE_CPU)
    layer, x = poolnn.MaxPool2d(kernel, 4, "same"), like(2, 32, 32, 8)
    assert saved_bytes(layer, x) == 2 * 8 * 8 * 8 * bytes_each
    assert not re.search(r"stablehlo\.\w*scatter", lowered(training_step(layer), x))


@pytest.mark.parametrize("duplicates", ["overwrite", "add"])
def test_unpooling_saves_only_its_indices(duplicates):
    indices = np.zeros((2, 6, 6, 8), np.int32)
    layer = poolnn.MaxUnpool2d(duplicates=duplicates)
    assert (
        saved_bytes(lambda x: layer(x, indices, (12, 12)), like(*indices.shape)) == indices.nbytes
    )


@pytest.mark.parametrize("pool", [poolnn.sum_pool, poolnn.avg_pool, poolnn.max_pool])
def test_mask_saves_no_array_of_zeros(pool):
    x, mask = like(2, 12, 12, 16), np.ones((2, 12, 12), bool)
    assert saved_bytes(lambda x: pool(x, 2, mask=mask), x) < x.size


def test_masked_max_takes_one_walk_over_the_mask_and_no_search_without_a_gradient():
    def walks(function):
        program = str(jax.make_jaxpr(function)(like(2, 8, 8, 8)))
        return re.findall(r"work=(maxima|search)\(", program)

    def pool(x):
        return poolnn.max_pool(x, 3, 2, mask=x > 0)

    assert walks(pool) == ["maxima", "maxima"]  # Of the input, and of the mask.
    assert walks(training_step(pool)) == ["search"]


def test_same_average_leaves_no_window_to_fold(implementation):
    layer = poolnn.AvgPool2d(3, 1, "same", implementation=implementation)
    text = lowered(layer, like(64, 32, 32, 64))
    assert text.count("stablehlo.reduce_window") == (implementation is not None)


def test_pooling_is_a_few_equations_until_it_is_lowered():
    step = training_step(poolnn.MaxPool2d(13, 1, "same"))
    assert len(primitives(step, like(2, 20, 20, 8))) < 10
    printed = str(jax.make_jaxpr(step)(like(2, 20, 20, 8)))
    assert "to_winners(axis 1 20->20 k13 s1 from -6, axis 2 20->20 k13 s1 from -6)" in printed


@pytest.mark.parametrize("platform", ["cpu", "cuda"])
def test_one_device_gathers_but_an_export_or_a_huge_array_does_not(platform):
    pool, x = jax.jit(poolnn.MaxPool2d(3, 2, padding=1).__call__), like(2, 8, 8, 16)
    assert "stablehlo.gather" in pool.trace(x).lower(lowering_platforms=(platform,)).as_text()
    others = [
        pool.trace(like(2**20, 8, 8, 16)).lower(lowering_platforms=(platform,)).as_text(),
        jax.export.export(pool, platforms=[platform])(x).mlir_module(),
    ]
    assert not any("stablehlo.gather" in text for text in others)


@pytest.mark.parametrize("pool", [poolnn.max_pool, poolnn.avg_pool, poolnn.lp_pool])
def test_no_derivative_scatters_on_a_gpu(pool):
    step = training_step(lambda x: pool(x, 3, 2, "same"))

    def derivatives(x):
        return jax.jvp(step, (x,), (x,)), jax.grad(lambda x: step(x)[1].sum())(x)

    program = jax.jit(derivatives).trace(like(2, 8, 8, 16)).lower(lowering_platforms=("cuda",))
    assert not re.search(r"stablehlo\.\w*scatter", program.as_text())


@pytest.mark.parametrize(
    "layer", [poolnn.MaxPool2d(3, 2, "same"), poolnn.AdaptiveAvgPool2d(7)], ids=repr
)
def test_program_does_not_grow_with_the_input(layer):
    small, large = (len(lowered(training_step(layer), like(1, n, n, 8))) for n in (400, 4000))
    assert large < 1.4 * small  # Far longer bins take one more pass.


@pytest.mark.slow_but_for("Adaptive*Avg*", "AvgPool2d(kernel_size=20000*")
@pytest.mark.optimized
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (poolnn.MaxPool1d(10_000, 1, "same"), (2, 50_000, 8)),
        (poolnn.MaxPool2d(63, 1, "same"), (2, 128, 128, 8)),
        (poolnn.AvgPool2d(63, 1, "same"), (2, 128, 128, 1)),
        (poolnn.AdaptiveMaxPool2d(333), (1, 1000, 1000, 1)),
        (poolnn.AdaptiveMaxPool2d((1000, 3)), (8, 3, 1000, 16)),
        (poolnn.AdaptiveAvgPool2d((3, 1000)), (8, 1000, 3, 16)),
        (poolnn.MaxPool2d(20000, padding=19999), (1, 8, 8, 1)),
        (poolnn.AvgPool2d(20000, padding=19999, implementation="reduce_window"), (1, 8, 8, 1)),
        (poolnn.MaxPool1d(10**7, 10**3, padding=10**7 - 1), (1, 10**4, 1)),
    ],
    ids=repr,
)
def test_large_windows_need_little_program_and_memory(layer, shape):
    program = jax.jit(training_step(layer)).lower(like(*shape))
    assert program.as_text().count("\n") < 5000
    memory = program.compile(WITHOUT_LLVMS_PASSES).memory_analysis()
    assert memory.temp_size_in_bytes < 8 * (
        memory.argument_size_in_bytes + memory.output_size_in_bytes
    )


@pytest.mark.slow_but_for("None")
@pytest.mark.optimized
def test_window_far_beyond_the_input_costs_no_more_than_the_input(implementation):
    x, options = row([1, 3, 2]), {"implementation": implementation}
    values, indices = poolnn.max_pool_with_argmax(
        x, 10**7 + 1, 1, "same", index_mode="window", **options
    )
    assert_row(values, [3, 3, 3])
    np.testing.assert_array_equal(indices.ravel(), 5 * 10**6 + np.array([1, 0, -1]))
    for layer, grad in [
        (poolnn.AvgPool1d(3, 1, "same", dilation=10**6, **options), [1, 1, 1]),
        (poolnn.MaxPool1d(2, 1, "same", dilation=10**6, **options), [0, 0, 0]),
        (poolnn.MaxPool1d(2, 10**7, ceil_mode="cover_all", **options), [0, 1, 0]),
        (poolnn.MaxPool1d(2, 10**7, "same", dilation=10**6, **options), [0, 0, 0]),
    ]:
        program = (
            jax.jit(jax.value_and_grad(lambda x, pool=layer: pool(x).sum())).lower(x).compile()
        )
        assert_row(program(x)[1], grad)
        assert program.memory_analysis().temp_size_in_bytes < 10_000
