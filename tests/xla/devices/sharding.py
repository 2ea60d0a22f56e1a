"""Sharded programs, read for collectives. `test_devices.py` runs this on 4 simulated devices."""

import functools
import re
from contextlib import nullcontext
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

import poolnn
from poolnn._xla import targets
from tests.support.catalogue import CALLS
from tests.support.each import in_turns
from tests.support.helpers import lowered, normal, training_step

X = normal(2, 8, 8, 16)
BATCH_AND_CHANNELS = P("a", None, None, "b")


def mesh(kind, shape=(2, 2)):
    return jax.make_mesh(shape, ("a", "b"), axis_types=(kind, kind))


def run(function, *arrays):
    """The result, and the kinds of collective in the compiled program."""
    compiled = jax.jit(function).lower(*arrays).compile()
    kinds = "all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter"
    return compiled(*arrays), set(re.findall(rf" ({kinds})(?:-start)?\(", compiled.as_text()))


def assert_same(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, 1e-5, 1e-5)


def stays_in_its_plane(call):
    return "boxes" not in call.options and call.name != "max_unpool, by sample"


@in_turns(9, stays_in_its_plane)
def test_batch_and_channels_need_no_communication(call):
    call = replace(call, layout="channels_last")
    step = training_step(call)
    ndims = call.values.ndim - (call.op.name == "sliding_windows"), call.x.ndim
    specs = tuple(P("a", *[None] * (ndim - 2), "b") for ndim in ndims)
    with jax.set_mesh(devices := mesh(AxisType.Auto)):
        got, collectives = run(step, jax.device_put(call.x, specs[1]))
    assert not collectives
    call.assert_trains(*got)
    # With explicit axes, or by hand, the program says where its results lie before it is compiled.
    with jax.set_mesh(explicit := mesh(AxisType.Explicit)):
        x = jax.device_put(call.x, specs[1])
        types = jax.jit(step).lower(x).out_info
        text = lowered(jax.shard_map(step, out_specs=specs), x)
    for results, where in [(got, devices), (types, explicit)]:
        for result, spec in zip(results, specs, strict=True):
            assert result.sharding.is_equivalent_to(NamedSharding(where, spec), result.ndim)
    assert not re.search(r"stablehlo\.(all_|collective_|reduce_scatter)", text)


@pytest.mark.parametrize(
    ("form", "kind"), [("tpu", AxisType.Auto), ("portable", AxisType.Explicit)]
)
def test_nor_do_they_in_the_tpus_form_or_the_portable_one(form, kind):
    def pool(x):
        options = {"implementation": "reduce_window" if form == "tpu" else None}
        x = poolnn.max_pool(
            x, 3, 1, "same", mask=x[..., :1] > 0 if form == "tpu" else None, **options
        )
        return poolnn.avg_pool(x, 3, 2, padding=1, **options)

    want = jax.jit(training_step(pool))(X)
    with jax.set_mesh(mesh(kind)), poolnn.portable() if form == "portable" else nullcontext():
        got, collectives = run(training_step(pool), jax.device_put(X, P("a")))
    assert not collectives
    assert_same(got, want)


def test_explicit_axes_without_a_mesh_in_context():
    x = jax.device_put(X, NamedSharding(mesh(AxisType.Explicit), BATCH_AND_CHANNELS))
    step = training_step(poolnn.MaxPool2d(2))
    got = step(x)
    assert got[0].sharding.spec == BATCH_AND_CHANNELS
    assert_same(got, step(X))


@pytest.mark.slow_but_for("*-MaxPool2d(kernel_size=3, stride=2, padding=1)", "cpu-AvgPool2d*")
@pytest.mark.parametrize(
    "layer",
    [
        poolnn.MaxPool2d(2),
        poolnn.MaxPool2d(3, 2, padding=1),
        poolnn.MaxPool2d(3, 2, padding=1, implementation="reduce_window"),
        poolnn.AvgPool2d(3, 1, "same"),
        poolnn.MaxPool2d((11, 1), 1, "same"),
        poolnn.MaxPool2d((12, 1)),
        poolnn.MaxPool2d(3, 1, "same", border="zeros"),
        poolnn.BlurPool2d(border="zeros"),
        poolnn.MedianPool2d((3, 1), 1, "same"),
        poolnn.StdPool2d(3, 1, "same"),
        pytest.param(lambda x: poolnn.sliding_windows(x, 3, 1, "same"), id="sliding_windows"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("target", [targets.SHARDED_CPU, targets.SHARDED_GPU], ids=["cpu", "gpu"])
def test_sharded_spatial_axis_exchanges_only_halos(force, target, layer):
    force(target)
    x, step = normal(1, 96, 6, 8), training_step(layer)
    by_rows = NamedSharding(mesh(AxisType.Auto, (4, 1)), P(None, "a"))
    got, collectives = run(step, jax.device_put(x, by_rows))
    assert collectives <= {"collective-permute"}
    assert_same(got, jax.jit(step)(x))


@pytest.mark.slow_but_for("bfloat16")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_so_does_a_last_axis_with_few_channels(dtype):
    x, step = normal(1, 6, 96, 3).astype(dtype), training_step(poolnn.MaxPool2d(3, 2, padding=1))
    by_columns = NamedSharding(mesh(AxisType.Auto, (4, 1)), P(None, None, "a"))
    got, collectives = run(step, jax.device_put(x, by_columns))
    assert collectives <= {"collective-permute"}
    assert_same(*jax.tree.map(np.float32, (got, jax.jit(step)(x))))


@pytest.mark.slow_but_for("*-max")
@pytest.mark.parametrize(
    ("size", "name"),
    [(16, "max"), (32, "max"), (8, "sum"), (32, "sum"), (16, "std"), (256, "lp"), (32, "gem")],
)
def test_whole_axis_that_is_sharded(size, name):
    x, step = normal(1, size, 8), training_step(getattr(poolnn, f"global_{name}_pool"))
    by_rows = NamedSharding(mesh(AxisType.Auto, (4, 1)), P(None, "a"))
    assert_same(run(step, jax.device_put(x, by_rows))[0], jax.jit(step)(x))


@pytest.mark.slow_but_for("Blur*")
@pytest.mark.parametrize(
    "layer",
    [
        poolnn.MaxPool2d(3, 1, "same", border="wrap"),
        poolnn.BlurPool2d(),
        poolnn.MedianPool2d((3, 1), 1, "same", border="edge"),
    ],
    ids=repr,
)
def test_border_is_copied_across_a_sharded_spatial_axis(layer):
    x, step = normal(1, 96, 6, 8), training_step(layer)
    by_rows = NamedSharding(mesh(AxisType.Auto, (4, 1)), P(None, "a"))
    assert_same(run(step, jax.device_put(x, by_rows))[0], jax.jit(step)(x))


def test_gradient_through_a_partly_manual_shard_map():
    devices, pool = mesh(AxisType.Auto), poolnn.MaxPool2d(2)
    x = jax.device_put(X, NamedSharding(devices, BATCH_AND_CHANNELS))
    with jax.set_mesh(devices):
        mapped = jax.shard_map(pool, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})
        got = jax.jit(training_step(mapped))(x)
    assert_same(got, training_step(pool)(X))


def test_replicated_input_with_a_sharded_mask():
    def pool(x, mask):
        return poolnn.max_pool(x, 2, mask=mask)

    mapped = jax.shard_map(pool, mesh=mesh(AxisType.Auto), in_specs=(P(), P("a")), out_specs=P("a"))
    x, mask = X[:1], X[..., 0] > 0
    got = jax.jit(training_step(lambda x: mapped(x, mask)))(x)
    assert_same(got, training_step(lambda x: pool(x.repeat(2, 0), mask))(x))


def test_onnx_unpooling_on_explicit_axes():
    def round_trip(x):
        window = {"kernel_shape": [2, 2], "strides": [2, 2]}
        return poolnn.compat.onnx.run(
            "MaxUnpool", *poolnn.compat.onnx.run("MaxPool", x, **window), **window
        )

    devices = mesh(AxisType.Explicit)
    with jax.set_mesh(devices):
        got = jax.jit(round_trip)(jax.device_put(X, P("a", "b")))
    assert_same(got, jax.jit(round_trip)(X))


@pytest.mark.parametrize("name", ["max_pool", "adaptive_max_pool", "max_unpool"])
def test_export_for_one_device_needs_no_communication_on_several(name):
    call = CALLS[name]
    x = jax.device_put(call.x, NamedSharding(mesh(AxisType.Auto), P("a")))
    got, collectives = run(jax.export.export(jax.jit(training_step(call)))(call.x).call, x)
    assert not collectives
    call.assert_trains(*got)


def test_each_shard_and_a_lone_device_get_the_form_for_one_device():
    pool = poolnn.MaxPool2d(3, 2, padding=1)
    mapped = jax.shard_map(pool, mesh=mesh(AxisType.Auto), in_specs=P("a"), out_specs=P("a"))
    sharded = jax.device_put(X, NamedSharding(mesh(AxisType.Auto), P("a")))
    programs = lowered(pool, X), lowered(mapped, sharded), lowered(pool, sharded)
    assert ["stablehlo.gather" in text for text in programs] == [True, True, False]


@pytest.mark.slow_but_for("*Explicit")
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_vmap_over_a_sharded_axis(kind):
    devices, masks = mesh(kind), X[..., 0] > 0

    def step(x):
        return training_step(lambda x: poolnn.max_pool(x, (3, 3), 2, "same", mask=masks[0]))(x)

    with jax.set_mesh(devices):
        got, collectives = run(jax.vmap(step), jax.device_put(X, P("a")))
    assert not collectives
    assert_same(got, jax.jit(jax.vmap(step))(X))


def test_sharded_mask_on_an_input_that_has_no_mesh():
    def pool(mask):
        return poolnn.max_pool(X, 2, mask=mask)

    with jax.set_mesh(mesh(AxisType.Explicit)):
        got, collectives = run(pool, jax.device_put(X[..., 0] > 0, P("a")))
    assert not collectives
    assert_same(got, pool(X[..., 0] > 0))


BOX_LAYERS = {
    "fixed": poolnn.RoIAlign(2, sampling_ratio=1),
    "adaptive": poolnn.RoIAlign(2),
    "max": poolnn.RoIMaxPool(2),
}
MAPS, BOXES = normal(4, 8, 8, 6), normal(4, 3, 4) * 2 + np.float32([2, 2, 6, 6])


def box_step(name):
    return lambda x, boxes: training_step(lambda x: BOX_LAYERS[name](x, boxes))(x)


@functools.cache
def on_one_device(name):
    return jax.jit(box_step(name))(MAPS, BOXES)


def placed(devices, spec):
    specs = spec, P(spec[0])
    return [
        jax.device_put(a, NamedSharding(devices, s))
        for a, s in zip((MAPS, BOXES), specs, strict=True)
    ]


@pytest.mark.slow_but_for("Auto-False-max", "Explicit-False-fixed")
@pytest.mark.parametrize(
    ("kind", "mapped", "name"),
    [
        *(("Auto", False, name) for name in BOX_LAYERS),
        ("Auto", True, "max"),
        ("Explicit", False, "fixed"),
        ("Explicit", True, "fixed"),
        ("Explicit", False, "max"),
        ("Explicit", True, "adaptive"),
    ],
)
def test_each_images_boxes_need_no_communication(kind, mapped, name):
    kind, shape = AxisType[kind], (2, 2) if kind == "Explicit" and not mapped else (4, 1)
    step = jax.vmap(box_step(name)) if mapped else box_step(name)
    x, boxes = placed(mesh(kind, shape), BATCH_AND_CHANNELS if shape == (2, 2) else P("a"))
    with jax.set_mesh(x.sharding.mesh) if mapped else nullcontext():
        got, collectives = run(step, x, boxes)
    assert not collectives
    assert got[1].sharding.is_equivalent_to(x.sharding, 4)
    assert_same(got, on_one_device(name))


@pytest.mark.slow_but_for("max-*")
@pytest.mark.parametrize(("name", "shape"), [("max", (4, 1)), ("adaptive", (2, 2))], ids=str)
def test_boxes_that_only_in_shardings_splits(name, shape):
    by_image = NamedSharding(mesh(AxisType.Auto, shape), P("a"))
    compiled = jax.jit(box_step(name), in_shardings=by_image).lower(MAPS, BOXES).compile()
    assert shape == (2, 2) or not re.search(" all-[a-z-]+\\(", compiled.as_text())
    assert_same(compiled(MAPS, BOXES), on_one_device(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exported"), [("fixed", True), ("adaptive", False), ("max", True)]
)
def test_elsewhere_devices_agree_only_on_a_loops_length(name, exported):
    step = jax.jit(box_step(name))
    arrays = placed(mesh(AxisType.Auto), BATCH_AND_CHANNELS)
    function = jax.export.export(step)(MAPS, BOXES).call if exported else step
    compiled = jax.jit(function).lower(*arrays).compile()
    sent = re.findall(r"= (\S+) (?:all-|collective-|reduce-scatter)[a-z-]*\(", compiled.as_text())
    assert set(sent) <= (set() if name == "fixed" else {"s32[]"})
    assert_same(compiled(*arrays), on_one_device(name))


@pytest.mark.slow_but_for("fixed")
@pytest.mark.parametrize("name", ["fixed", "max"])
def test_one_map_with_sharded_boxes(name):
    layer, x, boxes = BOX_LAYERS[name], MAPS[0], BOXES.reshape(-1, 4)
    mapped = jax.shard_map(
        layer, mesh=mesh(AxisType.Auto), in_specs=(P(), P("a")), out_specs=P("a")
    )
    got = jax.jit(training_step(lambda x: mapped(x, boxes)))(x)
    assert_same(got, jax.jit(box_step(name))(x, boxes))


@pytest.mark.slow_but_for("sequence-*")
@pytest.mark.parametrize(
    ("form", "kind"),
    [("sequence", AxisType.Explicit), ("volume", AxisType.Auto), ("turned", AxisType.Explicit)],
)
def test_gradients_of_each_images_boxes(form, kind):
    layer = poolnn.RoIAlign(2, sampling_ratio=None if form == "turned" else 1, box_gradient=True)

    def loss(x, boxes):
        if form == "turned":
            return (layer(x, boxes, angles=boxes[..., 0]) ** 2).sum()
        x = x[:, 0] if form == "sequence" else jnp.stack([x, -x], 1)
        boxes = (
            boxes[..., ::2]
            if form == "sequence"
            else jnp.concatenate([boxes[..., :2] / 4, boxes], 2)
        )
        return (layer(x, boxes) ** 2).sum()

    step = jax.grad(loss, (0, 1))
    got, collectives = run(step, *placed(mesh(kind, (4, 1)), P("a")))
    assert not collectives
    want = jax.jit(step)(MAPS, BOXES)
    for each in (got, jax.jit(step)(*placed(mesh(kind), BATCH_AND_CHANNELS))):
        for a, b in zip(each, want, strict=True):
            np.testing.assert_allclose(a, b, 1e-4, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_flat_boxes_on_a_sharded_pyramid(kind):
    layer = poolnn.MultiScaleRoIAlign(
        2, (1, 0.5), sampling_ratio=1, canonical_size=4, canonical_level=1
    )
    boxes, images = BOXES.reshape(-1, 4), np.arange(12) % 4
    step = jax.jit(training_step(lambda x: layer([x, x[:, ::2]], boxes, images)))
    x, _ = placed(mesh(kind), BATCH_AND_CHANNELS)
    with jax.set_mesh(x.sharding.mesh):
        got = step(x)
    assert_same(got, step(MAPS))


@pytest.mark.slow_but_for("*Explicit")
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_maps_and_boxes_without_a_mesh_in_a_program_that_has_one(kind):
    def scaled(weights):
        return weights.sum() * BOX_LAYERS["fixed"](MAPS, BOXES)

    with jax.set_mesh(mesh(kind, (4, 1))):
        got = jax.jit(scaled)(jax.device_put(np.full(4, 0.25), P("a")))
    assert_same(got, on_one_device("fixed")[0])


@in_turns(4, lambda call: "boxes" not in call.options)
def test_data_parallel_training_on_an_explicit_mesh(call):
    call = replace(call, layout="channels_last")
    with jax.set_mesh(mesh(AxisType.Explicit)):
        got, collectives = run(training_step(call), jax.device_put(call.x, P("a")))
    assert not collectives
    call.assert_trains(*got)


def test_explicit_axes_give_each_shard_the_form_for_one_device_unless_they_are_pooled():
    pool = poolnn.MaxPool2d(3, 2, padding=1)
    with jax.set_mesh(mesh(AxisType.Explicit)):
        specs = P("a"), P(("a", "b")), BATCH_AND_CHANNELS, P("a", "b")
        programs = [lowered(pool, jax.device_put(np.tile(X, (2, 1, 1, 1)), s)) for s in specs]
    assert ["stablehlo.gather" in text for text in programs] == [True, True, True, False]


def test_what_the_shards_share_gets_the_sum_of_their_gradients():
    def loss(p, weights, x):
        return (poolnn.global_gem_pool(x, p) * poolnn.global_avg_pool(x, weights=weights)).sum()

    step, shared = jax.jit(jax.grad(loss, (0, 1))), (np.float32(2.5), np.abs(X[:1, ..., 0]))
    want = step(*shared, X)
    with jax.set_mesh(mesh(AxisType.Explicit)):
        assert_same(step(*shared, jax.device_put(X, P("a"))), want)


@pytest.mark.parametrize("spec", [P("a", "b"), P(None, "b"), P("a")], ids=str)
def test_vmap_around_an_explicitly_sharded_batch(spec):
    x, step = normal(2, 2, 6, 8), training_step(jax.vmap(poolnn.MaxPool1d(3, 2, padding=1)))
    want = jax.jit(step)(x)
    with jax.set_mesh(mesh(AxisType.Explicit)):
        got, collectives = run(step, jax.device_put(x, spec))
    assert not collectives
    assert_same(got, want)


@pytest.mark.slow_but_for("max-*Explicit")
@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto], ids=str)
@pytest.mark.parametrize("name", ["max", "boxes"])
def test_a_sharded_export_with_a_symbolic_size(name, kind):
    def pool(x, boxes):
        return poolnn.max_pool(x, 2) if name == "max" else poolnn.roi_max_pool(x, boxes, 2)

    by_image = NamedSharding(mesh(kind, (2, 1)), P("a"))
    arrays = X, np.tile(np.float32([0, 1, 6, 7]), (2, 3, 1))
    shapes = (*X.shape[:3], *jax.export.symbolic_shape("c")), arrays[1].shape
    likes = (jax.ShapeDtypeStruct(shape, "float32", sharding=by_image) for shape in shapes)
    exported = jax.export.export(jax.jit(pool))(*likes)
    assert_same(exported.call(*jax.device_put(arrays, by_image)), jax.jit(pool)(*arrays))
