"""What both converters are given. `make convert-check` runs the files beside this one."""

import functools
import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import digits
import mnist
import poolnn
from tests.support.helpers import ROOT, normal

IMAGE, SEQUENCE, VOLUME = (2, 9, 8, 3), (2, 9, 3), (2, 4, 5, 4, 3)
SQUARE = (2, 4, 8, 8)  # Pooled by 2, it has the same shape with its channels first or last.


def masked(layer, per_channel=False):
    return lambda x: layer(x, mask=x > -0.5 if per_channel else x.sum(-1) > -1)


def in_dtype(dtype, layer):
    return lambda x: layer((x * 9).astype(dtype)).astype("float32")


MAX_POOLS = {
    "tiling": poolnn.MaxPool2d(2),
    "same": poolnn.MaxPool2d(3, 2, "same"),
    "ceil mode that pads as same does": poolnn.MaxPool2d(2, ceil_mode=True),
    "as large as the input": poolnn.MaxPool2d((9, 8)),
    "drop-in": lambda x: poolnn.compat.flax.max_pool(x, (3, 3)),
    "jitted": jax.jit(lambda x: poolnn.max_pool(x, 2)),
}
AVERAGE_POOLS = {
    "tiling": poolnn.AvgPool2d(2),
    "overlapping": poolnn.AvgPool2d(3, 2),
    "same": poolnn.AvgPool2d(3, 2, "same"),
    "even bins": poolnn.AdaptiveAvgPool2d((3, 4)),
}
# These convert with a symbolic batch too.
OTHERS = {
    "uneven padding": (poolnn.MaxPool2d(3, 2, padding=((2, 0), (0, 1))), IMAGE),
    "same_lower": (poolnn.MaxPool2d(2, 1, "same_lower"), IMAGE),
    "ceil mode": (poolnn.MaxPool2d(3, 3, padding=1, ceil_mode=True), IMAGE),
    "dilated max": (poolnn.MaxPool2d(3, 2, padding=1, dilation=2), IMAGE),
    "channels first": (poolnn.MaxPool2d(2, data_format="NCHW"), IMAGE),
    "1-D": (poolnn.MaxPool1d(3, 2), SEQUENCE),
    "3-D": (poolnn.MaxPool3d(2, ceil_mode=True), VOLUME),
    "min": (lambda x: poolnn.min_pool(x, 3, 2, padding=1), IMAGE),
    "sum": (lambda x: poolnn.sum_pool(x, 3, 2, padding=1), IMAGE),
    "uneven average": (poolnn.AvgPool2d(3, 2, padding=((2, 0), (0, 1))), IMAGE),
    "average in ceil mode": (
        poolnn.AvgPool2d(3, 3, padding=1, ceil_mode=True, count_include_pad=True),
        IMAGE,
    ),
    "drop-in average": (lambda x: poolnn.compat.flax.avg_pool(x, (3, 3), padding="SAME"), IMAGE),
    "dilated average": (poolnn.AvgPool1d(2, padding=1, dilation=2), SEQUENCE),
    "3-D average": (poolnn.AvgPool3d(2), VOLUME),
    "masked max": (masked(poolnn.MaxPool2d(2)), IMAGE),
    "masked average": (masked(poolnn.AvgPool2d(3, 2, "same"), per_channel=True), IMAGE),
    "masked global max": (masked(poolnn.GlobalMaxPool1d()), SEQUENCE),
    "masked global average": (masked(poolnn.GlobalAvgPool1d()), SEQUENCE),
    "global max": (poolnn.GlobalMaxPool2d(), IMAGE),
    "global average": (poolnn.GlobalAvgPool2d(keepdims=True), IMAGE),
    "adaptive max": (poolnn.AdaptiveMaxPool2d((5, None)), IMAGE),
    "adaptive average": (poolnn.AdaptiveAvgPool2d((4, 3)), IMAGE),
    "Lp": (poolnn.LpPool1d(3, 2, padding=1, p=3), SEQUENCE),
    "global Lp": (poolnn.global_lp_pool, IMAGE),
    "axis": (poolnn.MaxPool(3, 2, axis=-1), IMAGE),
    "causal": (poolnn.MaxPool1d(3, 1, "causal"), SEQUENCE),
    "reflected max": (poolnn.MaxPool2d(3, 2, "same", border="reflect"), IMAGE),
    "max with zeros": (poolnn.MaxPool2d(3, 2, padding=1, border="zeros"), IMAGE),
    "edge average": (poolnn.AvgPool1d(5, 1, "same", border="edge"), SEQUENCE),
    "integer mask": (lambda x: poolnn.global_sum_pool(x, mask=(x > 0).astype("int32")), IMAGE),
    "blur": (poolnn.BlurPool2d(), IMAGE),
    "median": (poolnn.MedianPool2d(3, 1, "same", border="reflect"), IMAGE),
    "padded median": (poolnn.MedianPool1d(3, 1, "same"), SEQUENCE),
    "GeM": (poolnn.GlobalGeMPool2d(), IMAGE),
    "GeM by channel": (poolnn.GlobalGeMPool2d([2.5, 3, 1]), IMAGE),
    "deviation": (poolnn.GlobalStdPool1d(correction=1), SEQUENCE),
    "masked deviation": (masked(poolnn.GlobalStdPool1d()), SEQUENCE),
    "weighted deviation": (lambda x: poolnn.global_std_pool(x, weights=x * x), SEQUENCE),
    "masked weights": (lambda x: poolnn.global_avg_pool(x, weights=x * x, mask=x < 0), SEQUENCE),
    "weighted average": (lambda x: poolnn.global_avg_pool(x, weights=x * x), SEQUENCE),
    "first": (poolnn.GlobalFirstPool(), SEQUENCE),
    "masked last": (masked(poolnn.GlobalLastPool()), SEQUENCE),
    "int32": (in_dtype("int32", poolnn.MaxPool2d(3, 2, "same")), IMAGE),
    "int8": (in_dtype("int8", poolnn.MaxPool2d(3, 2, "same")), IMAGE),
    "average that stops short": (poolnn.AvgPool2d((2, 1), (1, 3), "same"), IMAGE),
    "max that stops short": (poolnn.MaxPool2d((2, 1), (1, 4), "same"), IMAGE),
    "taps that only read padding": (lambda x: poolnn.sum_pool(x, 2, 9, "same", dilation=2), IMAGE),
    "window with no cell": (poolnn.MaxPool2d(2, 4, ceil_mode="cover_all"), IMAGE),
    "min with no cell": (lambda x: poolnn.min_pool(x, 2, 4, ceil_mode="cover_all"), IMAGE),
    "channels-first average": (poolnn.AvgPool2d(2, data_format="NCHW"), SQUARE),
    "padded channels-first average": (
        poolnn.AvgPool2d(3, 2, padding=1, data_format="NCHW"),
        SQUARE,
    ),
    "transposed average": (lambda x: poolnn.avg_pool(x.transpose(0, 2, 3, 1), 2), SQUARE),
    "transposed sum": (lambda x: poolnn.avg_pool(x.transpose(0, 2, 3, 1), 2, divisor=4), SQUARE),
    "float16": (in_dtype("float16", poolnn.MaxPool2d(2)), IMAGE),
}
# Each of these needs a fixed batch in at least one converter.
FIXED_BATCH = {
    "indices": (lambda x: poolnn.max_pool_with_argmax(x, 3, 2, padding=1).indices, IMAGE),
    "adaptive indices": (lambda x: poolnn.adaptive_max_pool_with_argmax(x, 4).indices, SEQUENCE),
    "many bins": (poolnn.AdaptiveAvgPool1d(300), (2, 710, 3)),
    "mostly padding": (poolnn.MaxPool1d(90, padding=89), SEQUENCE),
    "border longer than the input": (poolnn.MaxPool1d(12, 1, "causal", border="wrap"), SEQUENCE),
    "fractional": (lambda x: poolnn.fractional_max_pool(x, 2, 5, samples=0.7), IMAGE),
}


def _ids(x):
    return (x[..., 0] * 2).astype("int32")


def _lengths(x):
    return (x.mean((1, 2)) * 9).astype("int32") + 9


# A converter gets each of these right, or makes no model that loads.
STATISTICS = {
    "attention": lambda x: poolnn.global_avg_pool(x, logits=x.sum(-1), mask=x.max(-1) < 1),
    "attentive deviation": lambda x: poolnn.global_std_pool(x, logits=x * x),
    "sharp attention, with empty rows": lambda x: poolnn.global_avg_pool(
        x, logits=x * 90, mask=x > 0.5
    ),
    "log-sum-exp": poolnn.GlobalLogSumExpPool1d(temperature=[0.1, 1, 3]),
    "masked log-mean-exp": lambda x: poolnn.global_logsumexp_pool(x, average=True, mask=x > 0.5),
    "quantile": poolnn.QuantilePool1d(4, 1, "same", q=0.3),
    "masked quantile": masked(poolnn.QuantilePool1d(4, 2, q=0.6), per_channel=True),
    "long quantile": lambda x: poolnn.quantile_pool(jnp.tile(x, (1, 30, 1)), 70, 1, q=0.3),
    "global quantile": masked(poolnn.GlobalQuantilePool1d(0.3)),
    "long global quantile": lambda x: masked(poolnn.GlobalQuantilePool1d(0.3))(
        jnp.tile(x, (1, 7, 1))
    ),
    "mode": lambda x: poolnn.mode_pool(x.round(), 4, 2, "same"),
    "long mode": lambda x: poolnn.mode_pool(jnp.tile(x.round(), (1, 7, 1)), 30),
    "top k": poolnn.GlobalTopKPool1d(3),
    "masked top k": masked(poolnn.GlobalTopKPool1d(10, order="value"), per_channel=True),
    "top k, indices": lambda x: poolnn.global_top_k_pool_with_indices(x, 6, mask=x < 0).indices,
    "sliding deviation": lambda x: poolnn.std_pool(x + 99, 4, 2, "same", correction=1, mask=x < 0),
    "wide sliding deviation": lambda x: poolnn.std_pool(jnp.tile(x, (1, 9, 1)), 40, 20),
    "windows": lambda x: poolnn.sliding_windows(x, 4, 2, "same", fill_value=-2),
    "wide windows": lambda x: poolnn.sliding_windows(x, 130, 4, "same", border="reflect"),
    "filled windows": lambda x: poolnn.max_pool(x, 2, mask=x > 0, fill_value=np.nan),
    "filled weights": lambda x: poolnn.global_avg_pool(x, weights=x > 0.9, fill_value=7),
    "lengths, one bin": lambda x: poolnn.adaptive_avg_pool(x, 1, lengths=_lengths(x)),
    "lengths, average": lambda x: poolnn.adaptive_avg_pool(x, 4, lengths=_lengths(x)),
    "lengths, max": lambda x: poolnn.adaptive_max_pool(x, 4, lengths=_lengths(x), mask=x < 0),
    "lengths, indices": lambda x: (
        poolnn.adaptive_max_pool_with_argmax(x, 4, lengths=_lengths(x)).indices
    ),
    **{
        f"segment {op}": lambda x, op=op: getattr(poolnn, f"segment_{op}_pool")(
            x, _ids(-x), 4, mask=x < 0
        )
        for op in ("sum", "avg", "max", "min", "std", "first", "last", "logsumexp", "quantile")
    },
    "segment attention": lambda x: poolnn.segment_avg_pool(x, _ids(-x), 4, logits=x[..., 1]),
    "segment indices": lambda x: poolnn.segment_max_pool_with_argmax(x, _ids(-x), 4).indices,
}


def in_boxes(layer, maps=lambda x: x, boxes=lambda boxes: boxes):
    """The boxes come from the input, so that the converter cannot work them out."""
    return lambda x: layer(maps(x), boxes(3 * x[:, :2, :4, 0] + np.float32([[[3, 3, 7, 8]]])))


def with_angles(layer):
    return lambda x, boxes: layer(x, boxes, angles=boxes[..., 0] - 0.3)


def widened(x):
    """So many channels that a box is cut into strips."""
    return x[..., :1] * np.linspace(-1, 1, 512, dtype=np.float32)


BOXES = {
    "align": in_boxes(poolnn.RoIAlign((2, 3), sampling_ratio=2)),
    "pyramid": in_boxes(
        poolnn.MultiScaleRoIAlign(
            2, (1, 0.5), sampling_ratio=1, canonical_size=4, canonical_level=1
        ),
        lambda x: [x, x[:, ::2, ::2]],
    ),
    "many samples": in_boxes(poolnn.RoIAlign(2, sampling_ratio=5)),
    "adaptive": in_boxes(poolnn.RoIAlign(2)),
    "sequence": in_boxes(poolnn.RoIAlign(3), lambda x: x[:, 2], lambda boxes: boxes[..., ::2]),
    "volume": in_boxes(
        poolnn.RoIAlign((1, 2, 2), sampling_ratio=1),
        lambda x: jnp.stack([x, -2 * x], 1),
        lambda boxes: jnp.concatenate([boxes[..., :2], boxes[..., :1] / 8, boxes[..., 1:]], 2),
    ),
    "turned": in_boxes(with_angles(poolnn.RoIAlign((2, 3), sampling_ratio=2, box_gradient=True))),
    "turned, adaptive": in_boxes(with_angles(poolnn.RoIAlign(2))),
    "strips": in_boxes(poolnn.RoIAlign((67, 64), sampling_ratio=1)),
    "wide, adaptive": in_boxes(poolnn.RoIAlign(14), widened),
    "max": in_boxes(poolnn.RoIMaxPool((2, 3))),
    "wide, max": in_boxes(poolnn.RoIMaxPool(14), widened),
}


def check(convert, pool, shape, any_batch=False):
    """Convert, compare the runtime's result with poolnn's own, and return the model's nodes."""
    with poolnn.portable():
        nodes, run = convert(lambda x: pool(x), shape, any_batch)
    # Mostly negative, so that padding with zeros would show.
    x = normal(shape[0] + 3 * any_batch, *shape[1:]) - 0.5
    np.testing.assert_allclose(run(x), pool(x), 1e-5, 1e-6, strict=True)
    return nodes


def check_or_fails(convert, name, any_batch, failing):
    """Check one of `STATISTICS`. If `failing` matches its name, no model of it may load."""
    if not re.match(failing, name):
        return check(convert, STATISTICS[name], SEQUENCE, any_batch)
    with (
        poolnn.portable(),
        pytest.raises(Exception, match=r"for jax2onnx|Symbolic dim|error: |failed to prepare"),
    ):
        convert(lambda x: STATISTICS[name](x), SEQUENCE, any_batch)[1](normal(*SEQUENCE))


def check_same_windows_that_stop_short(convert):
    with poolnn.portable():
        _, run = convert(lambda x: poolnn.avg_pool(x, (2, 1), (1, 3), "same"), (1, 2, 3, 1), False)
    assert run(np.float32([[1, 2, 3], [1, 2, 3]]).reshape(1, 2, 3, 1)).ravel().tolist() == [1, 1]


def check_sums_of_large_integers(convert):
    with poolnn.portable():
        _, run = convert(lambda x: poolnn.sum_pool(x.astype("int32"), 2), (1, 2, 1), False)
    assert run(np.float32([[[2**24], [1]]])).item() == 2**24 + 1


def random_window(seed):
    """A seeded call on an `IMAGE`. Its strides are often longer than its kernel."""
    rng = random.Random(seed)
    pool = [poolnn.max_pool, poolnn.avg_pool, poolnn.min_pool, poolnn.sum_pool, poolnn.lp_pool]
    kernel, stride = ([rng.randint(1, most) for _ in "hw"] for most in (4, 5))
    options = {
        "pad_mode": rng.choice(["valid", "valid", "same", "same", "same_lower", "causal"]),
        "dilation": rng.choice([1, 1, 1, 2]),
    }
    if options["pad_mode"] == "valid":
        options["padding"] = [(rng.randrange(k), rng.randrange(k)) for k in kernel]
        options["ceil_mode"] = rng.choice([False, True, "cover_all"])
    return functools.partial(pool[seed % len(pool)], kernel_size=kernel, stride=stride, **options)


def check_manual(converter):
    """Run the manual's model, and then its example for this converter."""
    page, names = (ROOT / "docs/deploying.md").read_text(), {}
    for label in ("python", f"python {converter}"):
        exec(re.search(rf"```{label}\n(.*?)```", page, re.DOTALL)[1], names)
    np.testing.assert_allclose(names["result"], names["apply"](names["images"]), 1e-5, strict=True)


def check_mnist(convert):
    """Train the example's model, compare its predictions once converted, and return the nodes."""
    training, test = digits.bundled()
    *_, (state, _) = mnist.train(mnist.CNN(), training, epochs=3, progress=False)
    logits = functools.partial(state.apply_fn, {"params": jax.device_get(state.params)})
    with poolnn.portable():
        nodes, run = convert(lambda x: logits(x), test.images.shape, any_batch=True)
    got, want = run(test.images), logits(test.images)
    np.testing.assert_allclose(got, want, atol=1e-3)
    np.testing.assert_array_equal(got.argmax(-1), want.argmax(-1))
    assert np.mean(got.argmax(-1) == test.labels) > 0.9
    return nodes
