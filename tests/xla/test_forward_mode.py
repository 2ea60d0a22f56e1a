"""Forward mode runs the hand-written transpose of each backward rule."""

import re

import jax
import numpy as np
import pytest

import poolnn
from poolnn._xla import targets
from tests.support.comparison import adaptive_case, check, window_case
from tests.support.each import in_turns
from tests.support.forced import name_of
from tests.support.helpers import grad_of_sum, like, lowered, normal


def forward_mode(pool):
    return lambda x, tangent: jax.jvp(pool, (x,), (tangent,))[1]


@in_turns(
    0, lambda call: not re.search("segment|unpool|roi|^quantile_pool, long", call.name), quick=6
)
@pytest.mark.parametrize("target", [targets.ONE_CPU, targets.SHARDED_GPU], ids=name_of)
def test_no_gather_becomes_a_scatter(force, target, call):
    force(target)
    assert "stablehlo.scatter" not in lowered(forward_mode(call), call.x, call.x)


@pytest.mark.parametrize("pool", [poolnn.SumPool2d(3, 2, "same"), poolnn.BlurPool2d()], ids=repr)
def test_a_linear_pool_runs_itself_on_the_tangent(pool):
    x = like(2, 6, 7, 8)
    names = re.findall(r"work=(\w+)", str(jax.make_jaxpr(forward_mode(pool))(x, x)))
    assert names == [names[0]] * 2


CASES = {
    "selected": window_case((2, 7, 6, 2), [2, 3], [2, 1], [1, 1], [(0, 0)] * 2),
    "padded": window_case((2, 7, 6, 2), [2, 3], [2, 1], [2, 1], [(2, 1)] * 2, masked=True),
    "large": window_case((2, 7, 8, 2), [5, 6], [2, 1], [1, 1], [(1, 0)] * 2, masked=True),
    "bins": adaptive_case((2, 7, 5, 2), [3, 2], masked=True),
}


@pytest.mark.parametrize(
    ("target", "case"),
    [
        (targets.ONE_CPU, "selected"),
        (targets.SHARDED_CPU, "padded"),
        (targets.SHARDED_CPU, "large"),
        (targets.SHARDED_CPU, "bins"),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_each_way_to_read_a_tangent_at_the_winners(force, target, case):
    force(target)
    check("max", "adaptive_" * (case == "bins") + "max_pool", CASES[case])


SYMBOLIC = {
    "max": poolnn.MaxPool1d(3, 2, "same"),
    "after a window that may not fit": lambda x: poolnn.global_max_pool(poolnn.max_pool(x, 4)),
    "median": poolnn.MedianPool1d(3, 2, "same"),
}


@pytest.mark.parametrize("pool", SYMBOLIC.values(), ids=SYMBOLIC)
def test_a_symbolic_length(pool):
    x, tangent, run = normal(2, 9, 3), normal(2, 9, 3, seed=1), jax.jit(forward_mode(pool))
    shape = like(*jax.export.symbolic_shape("2, n, 3"))
    result = jax.export.export(run)(shape, shape).call(x, tangent)
    np.testing.assert_allclose(result, run(x, tangent), rtol=1e-5)


NORMS = {
    "global": poolnn.GlobalLpPool1d(p=3),
    "large windows side by side": poolnn.LpPool1d(32, padding=[(0, 24)], p=3),
}


@pytest.mark.slow_but_for("global")
@pytest.mark.parametrize("pool", NORMS.values(), ids=NORMS)
def test_a_norms_forward_mode_can_be_differentiated_in_shard_map_and_with_a_symbolic_batch(pool):
    """A norm grows in proportion to its input, so its derivative along that input is itself."""
    x, mesh = normal(2, 40, 2), jax.sharding.Mesh(jax.devices()[:1], "batch")
    second = jax.jit(jax.grad(lambda x: forward_mode(pool)(x, x).sum()))
    sharded = jax.shard_map(second, mesh=mesh, in_specs=jax.P("batch"), out_specs=jax.P("batch"))
    exported = jax.export.export(second)(like(*jax.export.symbolic_shape("b, 40, 2")))
    want = grad_of_sum(pool, x)
    for result in (jax.jit(sharded)(x), exported.call(x)):
        np.testing.assert_allclose(result, want, rtol=1e-4, atol=1e-5)
