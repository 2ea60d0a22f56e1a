"""What users stored with a release still opens.

`stored/format1.pickle` is `pickle.dumps(objects())` as commit bd21bc9 wrote it, and
`stored/format3.pickle` and `stored/format4.pickle` are those of `newer_layers()` and
`box_layers()`. `stored/format4_nnx.pickle` holds two GeM modules as commit b2a7800 wrote them, and
`stored/format5.pickle` is that of `classes_and_nnx_layers()`, `stored/format6.pickle` that of
`statistics()`, and `stored/format7.pickle` that of `newer_box_layers()`.
`stored/format7_nnx.pickle` is `nnx_layers()` as commit 5851f7c wrote it, and
`stored/format8.pickle` is the same without Flax's internals. `stored/format9.pickle` is that of
`filling_layers()`, and `stored/format9.keras` is `filling_model()`. Never rewrite one.
"""

import functools
import pickle
import re

import jax
import numpy as np
import pytest
from flax import nnx

import poolnn
from tests.support.helpers import ROOT, assert_row, normal, row


def objects():
    window = {"kernel_size": 3, "stride": 2, "dilation": 2, "implementation": "reduce_window"}
    families = {
        "MaxPool": {**window, "padding": 1, "ceil_mode": "cover_all"},
        "AvgPool": {**window, "pad_mode": "SAME", "count_include_pad": True, "divisor": 2.5},
        "LpPool": {"kernel_size": np.int64(2), "p": 3, "ceil_mode": True},
        "MaxPoolWithArgmax": {**window, "index_mode": "window"},
        "MaxUnpool": {"index_mode": "sample", "duplicates": "add"},
        "GlobalMaxPool": {"keepdims": True, "name": "head"},
        "GlobalAvgPool": {"data_format": "channels_first"},
        "AdaptiveMaxPool": {"output_size": 4},
        "AdaptiveAvgPool": {"output_size": None},
    }
    layers = [
        getattr(poolnn, family + ending)(**options)
        for family, options in families.items()
        for ending in ("", "1d", "2d", "3d")
    ]
    layers.append(poolnn.MaxPool([2, 3], padding=[[0, 1], 1], spatial_dims=2, data_format="NCHW"))
    return {
        "layers": layers,
        "functions": [
            poolnn.avg_pool,
            poolnn.global_max_pool,
            poolnn.adaptive_max_pool,
            poolnn.max_unpool,
            poolnn.output_lengths,
            poolnn.compat.flax.max_pool,
            poolnn.compat.onnx.run,
        ],
        "result": poolnn.MaxWithIndices(1, 2),
        "partial": functools.partial(poolnn.max_pool, kernel_size=2),
    }


def newer_layers():
    families = {
        "MinPool": {"kernel_size": 3, "pad_mode": "causal", "border": "replicate"},
        "SumPool": {"kernel_size": 2},
        "MedianPool": {"kernel_size": 3, "stride": 1, "padding": 1, "border": "zeros"},
        "BlurPool": {"kernel_size": 4, "stride": 3, "padding": 2, "border": "wrap"},
        "FractionalMaxPool": {"kernel_size": 2, "output_size": 5},
        "GlobalSumPool": {"keepdims": True},
        "GlobalMinPool": {},
        "GlobalLpPool": {"p": 3},
        "GlobalStdPool": {"correction": 1},
        "GlobalGeMPool": {"p": np.array([2.0, 4.5]), "learn_p": True, "eps": 1e-3},
    }
    layers = [
        getattr(poolnn, family + ending)(**options)
        for family, options in families.items()
        for ending in ("", "1d", "2d", "3d")
    ]
    segments = [
        poolnn.SegmentAvgPool(3),
        poolnn.SegmentMaxPool(4),
        poolnn.SegmentSumPool(5, axis=0),
    ]
    return [*layers, *segments, poolnn.GlobalFirstPool(axis=(2, 1)), poolnn.GlobalLastPool()]


def box_layers():
    return [
        poolnn.RoIAlign((2, 3), spatial_scale=0.5, sampling_ratio=2, aligned=False),
        poolnn.MultiScaleRoIAlign(1, [1, 0.5], canonical_size=4, canonical_level=1),
        poolnn.RoIMaxPool(7, spatial_scale=1 / 16, data_format="NCHW"),
    ]


def newer_box_layers():
    return [
        poolnn.RoIAlign((2, 3, 4), box_gradient=True, data_format="NCDHW"),
        poolnn.MultiScaleRoIAlign((5,), [1, 0.5], box_gradient=True),
    ]


def classes_and_nnx_layers():
    fractional = poolnn.nnx.FractionalMaxPool1d(2, 3, rngs=nnx.Rngs(pooling=7))
    gem = poolnn.nnx.GlobalGeMPool1d(learn_p=True)
    gem.p[...] += 1
    return {
        "linen": [poolnn.MaxPool2d, poolnn.AvgPool1d(3, 1), poolnn.MaxWithIndices(1, 2)],
        "nnx": [poolnn.nnx.MaxPool1d(3, 2, "same"), fractional, gem],
    }


def statistics():
    smooth = poolnn.nnx.GlobalLogSumExpPool1d(temperature=0.5, learn_temperature=True)
    smooth.temperature[...] += 1
    linen = [
        poolnn.QuantilePool2d(3, q=0.2, method="higher"),
        poolnn.ModePool1d(2),
        poolnn.GlobalQuantilePool(0.9, method="midpoint"),
        poolnn.GlobalTopKPool3d(2, order="value"),
        poolnn.GlobalLogSumExpPool(temperature=[1, 2], average=True),
        poolnn.SegmentLogSumExpPool(3, learn_temperature=True),
        poolnn.SegmentStdPool(2, correction=1),
        *(getattr(poolnn, f"Segment{name}Pool")(2) for name in ("Min", "First", "Last")),
    ]
    return linen, smooth


def nnx_layers():
    drawing = poolnn.nnx.FractionalMaxPool1d(2, 3, rngs=nnx.Rngs(jax.random.key(7, impl="rbg")))
    drawing.rngs()
    fixed = poolnn.nnx.FractionalMaxPool1d(2, 3)
    fixed.eval()
    gem, tied = (poolnn.nnx.GlobalGeMPool1d([2.0], learn_p=True, keepdims=k) for k in (False, True))
    gem.p[...] += 1
    tied.p = gem.p
    smooth = poolnn.nnx.GlobalLogSumExpPool1d(learn_temperature=True)
    smooth.temperature[...] -= 2  # No constructor would take this value.
    plain = poolnn.nnx.MaxPool1d(3, 2, "same")
    twin = drawing.clone()
    twin.rngs = drawing.rngs
    pyramid = poolnn.nnx.MultiScaleRoIAlign(2, np.array([1, 0.5]))
    return [drawing, fixed, gem, tied, smooth, plain, twin, pyramid]


def filling_layers(module=poolnn):
    return [
        module.StdPool1d(2, correction=1, ceil_mode=True, fill_value=np.nan),
        module.SegmentQuantilePool(2, q=0.25, method="lower", fill_value=-np.inf),
        module.GlobalSumPool(fill_value=1j),
    ]


def filling_model():
    keras = pytest.importorskip("keras")
    from poolnn.keras import Pooling

    deviation, quantile, total = map(Pooling, filling_layers())
    x, ids = keras.Input((3, 1)), keras.Input((3,), dtype="int32")
    phases = keras.Input((3, 1), dtype="complex64")
    return keras.Model([x, ids, phases], [deviation(x), quantile(x, ids), total(phases)])


def test_pickles_of_format_9():
    linen, modules = pickle.loads((ROOT / "tests/stored/format9.pickle").read_bytes())
    assert linen == filling_layers()
    assert [*map(nnx.graphdef, modules)] == [*map(nnx.graphdef, filling_layers(poolnn.nnx))]


def test_keras_files_of_format_9(tmp_path):
    filling_model().save(tmp_path / "model.keras")
    from keras.saving import load_model

    for path in (tmp_path / "model.keras", ROOT / "tests/stored/format9.keras"):
        pools = [each.layer for each in load_model(path).layers if hasattr(each, "layer")]
        assert pools == filling_layers()


@pytest.mark.parametrize("file", ["format7_nnx", "format8", None])
def test_pickles_of_nnx_layers(file):
    built, x = nnx_layers(), row([1.0, 5, 2, 7, 3, 9, 4, 8])
    data = (ROOT / f"tests/stored/{file}.pickle").read_bytes() if file else pickle.dumps(built)
    stored = pickle.loads(data)

    @nnx.jit
    def run(layers):
        return [pool(x) for pool in layers[:-1]], layers[-1]([x, x[:, ::2]], [[(1, 6)]])

    jax.tree.map(np.testing.assert_array_equal, run(stored), run(built))
    np.testing.assert_array_equal(
        *(jax.random.key_data(each[0].rngs()) for each in (stored, built))
    )
    assert stored[2].p is stored[3].p
    assert type(stored[2].p) is nnx.Param
    assert stored[0].rngs is stored[6].rngs
    assert (stored[0].deterministic, stored[1].deterministic) == (False, True)


def test_new_pickles_of_nnx_layers_hold_nothing_of_flax_or_jax():
    data = pickle.dumps(nnx_layers())
    assert not re.search(rb"flax|jax|_pytree|poolnn\._", data)


def test_an_added_attribute_stays_part_of_the_state():
    pool = poolnn.nnx.MaxPool2d(2)
    pool.counts = nnx.data([np.ones(2), 3.0])
    assert len(jax.tree.leaves(pickle.loads(pickle.dumps(pool)))) == 2


def test_a_variable_of_the_users_own_is_pickled_whole():
    pools = [poolnn.nnx.GlobalGeMPool(learn_p=True) for _ in range(2)]
    pools[0].p, pools[1].p = nnx.Variable(np.float32(2)), nnx.Param(np.float32(2), decays=False)
    frozen, marked = pickle.loads(pickle.dumps(pools))
    assert (type(frozen.p), marked.p.decays) == (nnx.Variable, False)


def test_pickles_of_format_6():
    linen, smooth = pickle.loads((ROOT / "tests/stored/format6.pickle").read_bytes())
    assert linen == statistics()[0]
    assert_row(smooth(row([0, 0])), [1.5 * np.log(2)])


def test_pickles_of_format_5():
    stored = pickle.loads((ROOT / "tests/stored/format5.pickle").read_bytes())
    built, x = classes_and_nnx_layers(), row([1.0, 5, 2, 7, 3, 9, 4, 8])
    assert stored["linen"] == built["linen"]
    for old, new in zip(stored["nnx"], built["nnx"], strict=True):
        np.testing.assert_allclose(nnx.jit(lambda pool: pool(x))(old), new(x), 1e-5)


def test_nnx_pickles_of_format_4():
    learned, fixed = pickle.loads((ROOT / "tests/stored/format4_nnx.pickle").read_bytes())
    x, run = normal(1, 2, 2, 3), nnx.jit(lambda pool, x: pool(x))
    expected = poolnn.global_gem_pool(x, np.float32([2.5, 3.5, 4.5]), keepdims=True)
    np.testing.assert_allclose(run(learned, x), expected, 1e-5, strict=True)
    assert list(nnx.state(learned, nnx.Param)) == ["p"]
    np.testing.assert_allclose(run(fixed, x), poolnn.global_gem_pool(x, 2.5, eps=1e-3), 1e-5)


class OwnLayer(poolnn.MaxPool2d):
    pass


class OwnModule(poolnn.nnx.MaxPool2d):
    def __init__(self, side):
        super().__init__(side, 1)


def test_a_users_subclass_pickles_as_itself():
    assert pickle.loads(pickle.dumps(OwnLayer(2))) == OwnLayer(2)
    module = pickle.loads(pickle.dumps(OwnModule(2)))
    assert (type(module), module.kernel_size, module.stride) == (OwnModule, 2, 1)


@pytest.mark.parametrize(
    ("version", "built"), [(3, newer_layers), (4, box_layers), (7, newer_box_layers)]
)
def test_pickles_of_later_formats(version, built):
    stored = pickle.loads((ROOT / f"tests/stored/format{version}.pickle").read_bytes())
    assert (stored, repr(stored)) == (built(), repr(built()))


def test_pickles_of_format_1():
    stored, built = pickle.loads((ROOT / "tests/stored/format1.pickle").read_bytes()), objects()
    assert_row(stored.pop("partial")(row([1, 3, 4, 2])), [3, 4])
    del built["partial"]
    assert stored == built
    assert repr(stored) == repr(built)
    assert stored["layers"][1](row([1, 5, 2, 7, 3, 9])).ravel().tolist() == [7, 9, 9]


def test_new_pickles_name_nothing_private():
    everything = objects(), newer_layers(), box_layers(), classes_and_nnx_layers(), statistics()
    assert b"poolnn._" not in pickle.dumps(everything)


def test_export_keeps_the_named_tuple_under_its_name():
    pytest.importorskip("flatbuffers")
    pool, x = jax.jit(poolnn.MaxPoolWithArgmax1d(2).__call__), row([1, 3, 4, 2])
    stored = jax.export.export(pool)(x).serialize()
    assert b"poolnn.MaxWithIndices" in stored
    assert_row(jax.export.deserialize(stored).call(x).indices, [1, 2])
