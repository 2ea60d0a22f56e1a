"""Exports whose pooled axes may have any size."""

import random

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import poolnn
from poolnn._geometry.rules import PadMode, Rounding, WindowRule
from tests.support import reference
from tests.support.helpers import assert_row, normal, row, training_step

pytestmark = pytest.mark.usefixtures("strict")


def any_size(spec, **options):
    return jax.ShapeDtypeStruct(export.symbolic_shape(spec, **options), "float32")


def exported(function, spec, **options):
    pytest.importorskip("flatbuffers")
    stored = export.export(jax.jit(function))(any_size(spec, **options)).serialize()
    return export.deserialize(stored).call


def test_average_of_an_even_length():
    assert_row(exported(lambda x: poolnn.avg_pool(x, 2), "1, 2*n, 1")(row([1, 3, 5, 9])), [2, 7])


def test_no_constraint_is_needed_and_too_short_an_input_gives_no_windows():
    pool = exported(lambda x: poolnn.max_pool(x, 3, 2), "1, n, 1")
    assert_row(pool(row([1, 3, 2, 0, 1, 9])), [3, 2])
    assert pool(row([1, 3])).shape == (1, 0, 1)


def test_sizes_are_the_reference_for_every_rule():
    rng, like = random.Random(0), any_size("n,")
    for _ in range(12):
        k, s, d = rng.randint(1, 5), rng.randint(1, 6), rng.randint(1, 2)
        padding = tuple(rng.randrange((k - 1) * d + 1) for _ in range(2))
        mode, rounding = rng.choice([PadMode.VALID] * 3 + list(PadMode)), rng.choice(list(Rounding))
        axis = WindowRule(k, s, d, padding, mode, rounding).place(0, like.shape[0])
        sizes = export.export(jax.jit(lambda _, a=axis: jnp.array([a.count, a.before])))(like)
        ceil_mode = {Rounding.FLOOR: False, Rounding.CEIL: True}.get(rounding, "cover_all")
        n = rng.randint(axis.extent, 20)
        regions = reference.window_line(n, k, s, d, padding, mode, ceil_mode).regions
        assert sizes.call(np.zeros(n, "float32")).tolist() == [len(regions), -regions[0][0][1]]


@pytest.mark.parametrize("padding", ["VALID", "SAME", ((1, 1),)])
@pytest.mark.parametrize("spec", ["b, n, 1", "b, 2*n, 1", "b, n + 6, 1"])
def test_jax_can_tell_that_sizes_match_flaxs(spec, padding):
    x = any_size(spec)
    ours, flax = (
        jax.eval_shape(lambda x, each=each: each.max_pool(x, (7,), (2,), padding), x)
        for each in (poolnn.compat.flax, nn)
    )
    assert ours.shape == flax.shape


def test_result_adds_to_a_convolutions_and_has_the_announced_shape():
    layer, x = poolnn.AvgPool1d(3, 2, padding=1), any_size("b, n, 1")

    def block(x):
        numbers = ("NWC", "WIO", "NWC")
        return layer(x) + lax.conv_general_dilated(
            x, jnp.ones((3, 1, 1)), [2], [(1, 1)], dimension_numbers=numbers
        )

    assert jax.eval_shape(block, x).shape == layer.output_shape(x.shape)


def masked(layer):
    return lambda x: layer(x, mask=x.sum(-1) > -1)


CALLS = {
    "ceil average": poolnn.AvgPool1d(3, 2, padding=1, ceil_mode=True, count_include_pad=True),
    "empty windows": poolnn.MaxPool1d(2, 4, dilation=2, padding=1, ceil_mode="cover_all"),
    "blocks and a rest": poolnn.AvgPool1d(17, 1, "same"),
    "masked indices": masked(poolnn.MaxPoolWithArgmax1d(3, 2, "same", index_mode="sample")),
    "masked average": masked(poolnn.AvgPool2d(2, ceil_mode=True)),
    "border": poolnn.MaxPoolWithArgmax2d((3, 2), 2, "same", border="reflect"),
    "causal border": poolnn.AvgPool1d(9, 2, "causal", border="wrap"),
    "zeros": poolnn.MaxPool1d(3, 2, "same", border="zeros"),
    "blur": poolnn.BlurPool2d(),
    "median": masked(poolnn.MedianPool2d((3, 1), 2, "same", border="symmetric")),
    "median of what may be empty": lambda x: poolnn.median_pool(poolnn.avg_pool(x, 2), 2),
    "segments": lambda x: poolnn.segment_max_pool(
        x, (x[..., 0] > 0).astype(int), 2, spatial_dims=2
    ),
    "Lp": poolnn.LpPool1d(2, 2, "same_lower", implementation="reduce_window"),
    "Lp with a border": poolnn.LpPool1d(2, 2, "same", border="edge"),
    "native max": poolnn.MaxPool2d(3, 2, padding=1, implementation="reduce_window"),
    "native average": poolnn.AvgPool2d(6, padding=((1, 0), 3), implementation="reduce_window"),
    "masked global average": masked(poolnn.GlobalAvgPool2d()),
    "one bin": poolnn.AdaptiveMaxPool2d(1),
    "one bin for each row": poolnn.AdaptiveAvgPool2d((None, 1)),
    "indices for each column": lambda x: poolnn.adaptive_max_pool_with_argmax(x, (1, None)),
}
# After an unpadded window, JAX cannot tell that an axis holds a cell.
AFTER_A_WINDOW = {
    "edge": poolnn.AvgPool2d((2, 1), 1, "same", border="edge"),
    "wrap": poolnn.MaxPoolWithArgmax2d((1, 3), 2, "same", border="wrap"),
    "weighted deviation": lambda x: poolnn.global_std_pool(x, weights=x * x + 1),
    "first": poolnn.GlobalFirstPool(),
    "masked last": masked(poolnn.GlobalLastPool()),
    "last of each row": masked(poolnn.GlobalLastPool(axis=2)),
    "segments of each row": lambda x: poolnn.segment_max_pool(
        x, (x[..., 0] > 0).astype(int), 2, spatial_dims=1
    ),
    "attention": lambda x: poolnn.global_std_pool(x, logits=x / 2),
    "log-sum-exp": masked(poolnn.GlobalLogSumExpPool2d(average=True)),
    "global quantile": poolnn.GlobalQuantilePool2d(0.3),
    "top k": poolnn.GlobalTopKPool2d(3),
    "GeM": poolnn.GlobalGeMPool2d(),
    "global max": poolnn.GlobalMaxPool2d(),
    "mode": poolnn.ModePool2d(2, 1, "same"),
    "quantile of each row": poolnn.QuantilePool1d(3, 2, "same", q=0.3),
    "segment deviation": lambda x: poolnn.segment_std_pool(
        x, (x[..., 0] > 0).astype(int), 2, spatial_dims=1
    ),
    "lengths": lambda x: poolnn.adaptive_avg_pool(x, 1, lengths=[[2], [1]], spatial_dims=1),
}


def after_a_window(pool):
    return lambda x: pool(poolnn.max_pool(x, 2))


CALLS |= {f"{name} after a window": after_a_window(pool) for name, pool in AFTER_A_WINDOW.items()}
PADDING_VARIES = {"ceil average", "empty windows", "border", "causal border", "zeros"}
PADDING_VARIES |= {"masked average", "blur", "Lp"}


@pytest.mark.slow_but_for(
    "ceil average",
    "empty windows",
    "border",
    "zeros",
    "Lp*",
    "one bin for each row",
    "last of each row after *",
)
@pytest.mark.parametrize("name", CALLS)
def test_values_and_derivatives_are_those_of_a_fixed_size(name):
    def step(x):
        def values_first(x):
            values, *indices = jax.tree.leaves(CALLS[name](x))
            return values, indices

        y, pull, indices = jax.vjp(values_first, x, has_aux=True)
        # `test_forward_mode.py` has the tangents of windows.
        slope = () if name in PADDING_VARIES else jax.jvp(values_first, (x,), (x + 1,), True)[1]
        return y, indices, pull(y.clip(-9, 9)), slope

    call = exported(step, "2, h, w, 3")
    # The other remainders move the padding, which the values and indices alone show.
    for size, outputs in [((6, 9), 4), ((7, 6), 2)][: 1 + (name in PADDING_VARIES)]:
        x = np.round(normal(2, *size, 3) * 2)
        results = (jax.jit(lambda x, f=f, n=outputs: f(x)[:n])(x) for f in (call, step))
        for got, want in zip(*map(jax.tree.leaves, results), strict=True):
            np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize(
    ("pool", "want"),
    [
        (poolnn.BlurPool1d(), []),
        (poolnn.GlobalStdPool1d(), [0]),
        (poolnn.GlobalLastPool(), [0]),
        (poolnn.GlobalQuantilePool1d(0.3), [0]),
        (poolnn.GlobalTopKPool1d(2), [0, 0]),
        (poolnn.GlobalLogSumExpPool1d(), [0]),
        (lambda x: poolnn.adaptive_max_pool_with_argmax(x, 1).indices, [-1]),
    ],
)
def test_axis_that_turns_out_empty_has_no_cell_that_counts(pool, want):
    assert exported(after_a_window(pool), "1, n, 1")(row([7])).ravel().tolist() == want


@pytest.mark.parametrize(("spec", "size"), [("2, 5, w, 3", (2, 1)), ("2, h, 7, 3", (None, 3))])
def test_bins_on_a_fixed_axis_beside_a_symbolic_one(spec, size):
    def step(x):
        indices = poolnn.adaptive_max_pool_with_argmax(x, size).indices
        return indices, *training_step(poolnn.AdaptiveAvgPool2d(size))(x)

    x = np.round(normal(2, 5, 7, 3))
    for got, want in zip(exported(step, spec)(x), jax.jit(step)(x), strict=True):
        np.testing.assert_allclose(got, want, 1e-5, 1e-6, strict=True)


@pytest.mark.slow_but_for("RoIAlign*")
@pytest.mark.parametrize(
    "layer", [poolnn.RoIAlign(2, sampling_ratio=1), poolnn.RoIMaxPool(2)], ids=repr
)
def test_a_map_and_boxes_that_may_be_empty_get_the_constraints_to_add(layer):
    @jax.jit
    def model(x, boxes):
        return layer(poolnn.max_pool(x, 3, 1), boxes[:, 1:])

    def with_constraints(constraints):
        shapes = "b, h, w, 3", "b, r, 4"
        sizes = export.symbolic_args_specs(arrays, shapes, constraints=constraints)
        return export.export(model)(*sizes)

    arrays, constraints = (normal(1, 7, 6, 3), np.float32([[(0, 0, 2, 1.5)] * 2])), []
    for _ in range(2):
        with pytest.raises(ValueError, match=r'Pass constraints=\[".*"\]') as caught:
            with_constraints(constraints)
        constraints += str(caught.value).split('"')[1::2]
    got = with_constraints(constraints).call(*arrays)
    np.testing.assert_allclose(got, model(*arrays), 1e-5, 1e-6)


@pytest.mark.slow
def test_boxes_after_a_strided_window_show_a_constraint_that_works():
    model = after_a_window(lambda x: poolnn.roi_align(x, np.float32([[(0, 0, 2, 1.5)]]), 2))
    with pytest.raises(ValueError, match=r'Pass constraints=\[".*"\]') as caught:
        exported(model, "1, h, 6, 3")
    call = exported(model, "1, h, 6, 3", constraints=str(caught.value).split('"')[1::2])
    np.testing.assert_allclose(call(x := normal(1, 7, 6, 3)), jax.jit(model)(x), 1e-5, 1e-6)


def test_where_a_constraint_is_needed_the_error_shows_it():
    def round_trip(x):
        return poolnn.max_unpool(*poolnn.max_pool_with_argmax(x, 2), x.shape[1])

    with pytest.raises(ValueError, match=r'Pass constraints=\[".*"\]') as caught:
        exported(round_trip, "1, n, 1")
    call = exported(round_trip, "1, n, 1", constraints=[str(caught.value).split('"')[1]])
    assert_row(call(row([1, 5, 3, 2, 9])), [0, 5, 3, 0, 0])


def test_bins_need_a_fixed_size():
    with pytest.raises(TypeError, match="axis 1 must be fixed, unless output_size is 1"):
        exported(lambda x: poolnn.adaptive_avg_pool(x, 3), "1, n, 1")


@pytest.mark.parametrize("rounding", Rounding)
@pytest.mark.parametrize("mode", PadMode)
def test_each_mode_places_windows_as_it_does_on_a_fixed_size(mode, rounding):
    """The size is symbolic, but its remainder is known, so the padding is a plain number."""
    (n,) = export.symbolic_shape("n")
    for kernel, remainder in [(2, 0), (4, 1), (4, 2), (5, 0)]:
        rule = WindowRule(kernel, 3, 1, (int(mode is PadMode.VALID), 0), mode, rounding)
        symbolic, fixed = rule.place(0, 3 * n + 9 + remainder), rule.place(0, 9 + remainder)
        assert (symbolic.before, symbolic.count - n) == (fixed.before, fixed.count)
