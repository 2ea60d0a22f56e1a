"""The TPU's form: the programs that a TPU would get, and their results on this device."""

import functools
import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from benchmarks.suites.windows import AVG, MAX, saved_bytes
from poolnn._xla import targets
from tests.support.comparison import check, window_case
from tests.support.forced import EMULATED_TPU, name_of
from tests.support.helpers import (
    assert_row,
    grad_of_sum,
    like,
    normal,
    row,
    traced_for,
    training_step,
)

pytestmark = pytest.mark.usefixtures("strict")
WINDOW_OPS = re.compile(r"stablehlo\.(reduce_window|select_and_scatter|pad|slice|gather|scatter)\b")
STEM = poolnn.MaxPool2d(3, 2, padding=1)


@pytest.fixture
def on_a_tpu():
    with traced_for("tpu"):
        yield


def for_tpu(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("op", [MAX, AVG], ids=lambda op: op.op)
@pytest.mark.parametrize(
    "window", [((2, 64, 8), 5, 2, 2), ((2, 9, 9, 8), 2, 2, 0), ((2, 20, 20, 20, 8), 13, 1, 6)]
)
def test_a_tpu_gets_the_window_operations_that_flax_gets(on_a_tpu, window, op, dtype):
    shape, k, s, p = window
    case = replace(op.on(shape, k=k, s=s, p=p), dtype=dtype)
    arguments = case.like("training")
    ours = for_tpu(case.function("training"), *arguments)
    with jax.numpy_dtype_promotion("standard"):
        flax = for_tpu(case.without_poolnn().function("training"), *arguments)
    assert sorted(WINDOW_OPS.findall(ours)) == sorted(WINDOW_OPS.findall(flax))
    assert "optimization_barrier" not in ours


def test_maximum_is_flaxs_own_operation_in_the_inputs_dtype():
    text = for_tpu(STEM, jax.ShapeDtypeStruct((2, 8, 8, 8), "bfloat16"))
    assert re.findall(r"stablehlo\.(\w+)", text).count("maximum") == 1
    assert "f32" not in text


@pytest.mark.parametrize("layer", [poolnn.GlobalMaxPool2d(), poolnn.GlobalAvgPool2d()], ids=repr)
def test_global_pooling_is_a_plain_reduction(on_a_tpu, layer):
    text = for_tpu(training_step(layer), like(2, 3, 3, 8))
    assert "stablehlo.reduce(" in text
    assert set(WINDOW_OPS.findall(text)) <= {"slice"}  # Of everything, which XLA drops.


def test_masks_and_indices_select_and_scatter_but_dilation_cannot(on_a_tpu):
    def selects(pool):
        return "select_and_scatter" in for_tpu(training_step(pool), like(2, 8, 8, 8))

    assert selects(lambda x: STEM(x, mask=x > 0))
    assert selects(lambda x: poolnn.max_pool_with_argmax(x, 3).values)
    assert not selects(STEM.clone(dilation=2))


def test_export_for_a_tpu_needs_the_option_where_nothing_names_one():
    for layer, selects in [(STEM, False), (STEM.clone(implementation="reduce_window"), True)]:
        step = jax.jit(training_step(layer))
        text = jax.export.export(step, platforms=["tpu"])(like(2, 8, 8, 8)).mlir_module()
        assert ("reduce_window" in text, "select_and_scatter" in text) == (True, selects)


@pytest.fixture
def platforms():
    """A function that sets JAX's list of platforms. The backend that runs stays as it is."""
    jax.devices()
    before = jax.config.jax_platforms
    yield functools.partial(jax.config.update, "jax_platforms")
    jax.config.update("jax_platforms", before)


@pytest.mark.parametrize(
    ("listed", "named", "saves_input"),
    [(None, None, False), ("cpu,tpu", None, False), ("tpu,cpu", None, True), ("tpu", "cpu", False)],
)
def test_the_mesh_or_else_the_first_platform_decides_what_is_saved(
    platforms, listed, named, saves_input
):
    platforms(listed)
    with traced_for(named):
        assert targets.expects_tpu(np.ones(2)) == saves_input


def test_an_arrays_own_mesh_overrules_the_first_platform(platforms):
    by_batch = jax.NamedSharding(jax.sharding.Mesh(jax.devices("cpu")[:1], "batch"), jax.P("batch"))
    x = jax.device_put(np.ones(2), by_batch)
    platforms("tpu,cpu")
    assert not targets.expects_tpu(x)


def test_where_a_tpu_is_expected_the_input_is_saved_and_other_devices_search_it(on_a_tpu):
    assert saved_bytes(STEM, like(2, 8, 8, 8)) == 4 * 2 * 8 * 8 * 8
    for masked in (False, True):
        case = window_case((2, 6, 7, 8), [3, 2], [2, 2], [1, 1], [(1, 1)] * 2, masked=masked)
        check("max", "max_pool", case, "plane")


@pytest.mark.parametrize("target", [targets.ONE_TPU, targets.SHARDED_TPU], ids=name_of)
def test_exactly_the_tpus_program_where_nothing_ties(force, target):
    """This device may break ties out of order if the operation itself pads."""
    x = normal(2, 9, 9, 3)
    x[0, 4, 4, 0] = np.nan
    want = jax.jit(training_step(STEM))(x)
    force(target)
    np.testing.assert_allclose(jax.jit(training_step(STEM))(x)[1], want[1], 1e-6)


def test_ties_go_to_the_first_cell_of_padded_windows():
    case = window_case((2, 9, 9, 3), [3, 2], [2, 2], [1, 1], [(1, 0)] * 2, seed=1)
    check("max", "max_pool", case, None, {"implementation": "reduce_window"})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_ranks_keep_the_extremes_apart(force, dtype):
    force(EMULATED_TPU)
    info = jnp.finfo(dtype)
    least = float(info.smallest_subnormal if dtype == "float16" else 2 * info.smallest_normal)
    ascending = [np.nan, -np.inf, info.min, -least, 0, least, info.max, np.inf, np.nan, np.nan]
    mask = np.arange(10)[None] > 0
    gradient = grad_of_sum(lambda x: poolnn.max_pool(x, 2, 1, mask=mask), row(ascending, dtype))
    assert_row(gradient, [0, 1, 1, 1, 1, 1, 1, 1, 2, 0])


@pytest.mark.parametrize("pool", [poolnn.max_pool, poolnn.sum_pool])
def test_gradients_are_summed_in_float32(pool):
    x = row([0] * 599 + [1] + [0] * 599, "bfloat16")
    gradient = grad_of_sum(lambda x: pool(x, 600, 1, implementation="reduce_window"), x)
    assert gradient[0, 599, 0] == 600  # In bfloat16, counting stops at 256.


@pytest.mark.optimized
def test_nan_survives_a_large_window_operation():
    x = normal(4, 64, 64, 64)
    x[:, ::2, ::2] = np.nan
    assert np.isnan(poolnn.max_pool(x, 2, implementation="reduce_window")).all()
