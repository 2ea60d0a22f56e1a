"""`poolnn.keras.Pooling` in real Keras models."""

import contextlib
import json
import math

import jax
import numpy as np
import pytest

pytest.importorskip("keras")

import keras

import poolnn
from poolnn.keras import Pooling
from tests.support.helpers import ROOT, assert_row, normal, row
from tests.test_stored import box_layers, newer_layers, objects

IDS = np.array([[1, 2, 1, 0, 0, 0, 0, 0], [2, 1, 1, 1, 1, 1, 2, 0]])


def embedding():
    return keras.layers.Embedding(3, 1, mask_zero=True, weights=[np.array([[9.0], [1.0], [3.0]])])


def masked_chain():
    """`stored/format2.keras` is this model, saved with Keras 3.12. Never rewrite it."""
    ids = keras.Input((None,), dtype="int32")
    x = Pooling(poolnn.MaxPool1d(2))(embedding()(ids))
    x = Pooling(poolnn.AvgPool1d((2,), 1, padding=((0, 1),), ceil_mode=True))(x)
    return keras.Model(ids, Pooling(poolnn.GlobalAvgPool1d())(x))


def assert_is_masked_chain(model):
    # [3, -, -, -] twice; [3, 1, 1, -] and then [2, 1, 1, -].
    assert_row(model(IDS), [3, 4 / 3])


def test_takes_an_nnx_layer():
    assert Pooling(poolnn.nnx.MaxPool1d(3, 2)).layer == poolnn.MaxPool1d(3, 2)


def test_mask_goes_through_a_chain_of_pools_a_clone_and_a_file(tmp_path):
    model = masked_chain()
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    model.save(tmp_path / "model.keras")
    for each in (model, clone, keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)):
        assert_is_masked_chain(each)
        assert_row(each.predict(IDS[:1, :3], verbose=0), [3])


def test_file_of_format_2():
    assert_is_masked_chain(keras.saving.load_model(ROOT / "tests/stored/format2.keras"))


def test_mask_that_a_model_uses_by_hand_is_saved(tmp_path):
    ids = keras.Input((None,), dtype="int32")
    tokens, pool = embedding(), Pooling(poolnn.MaxPool1d(3))
    mask = pool.compute_mask(tokens(ids), tokens.compute_mask(ids))
    keras.Model(ids, mask).save(tmp_path / "model.keras")
    assert_row(keras.saving.load_model(tmp_path / "model.keras")(IDS), [1, 0, 1, 1])


def test_keras_own_layers_read_the_mask_that_is_passed_on():
    pools = Pooling(poolnn.MaxPool1d(2, 1, dilation=2)), keras.layers.GlobalAveragePooling1D()
    assert_row(keras.Sequential([embedding(), *pools])(IDS), [1, 9 / 5])


def test_values_and_indices_both_carry_the_mask():
    ids = keras.Input((None,), dtype="int32")
    outputs = Pooling(poolnn.MaxPoolWithArgmax1d(2))(embedding()(ids))
    model = keras.Model(ids, [Pooling(poolnn.GlobalAvgPool1d())(output) for output in outputs])
    values, indices = model(IDS)  # [3, -, -, -] at [1, -, -, -], and [3, 1, 1, -] at [0, 2, 4, -]
    assert_row(values, [3, 5 / 3])
    assert_row(indices, [1, 2])
    masks = Pooling(poolnn.MaxPoolWithArgmax1d(2)).compute_mask(row([1] * 4), IDS[:1, 1:5] > 0)
    assert [np.asarray(mask).tolist() for mask in masks] == [[[True, False]]] * 2


def test_global_pool_ends_the_mask():
    layers = Pooling(poolnn.GlobalMaxPool1d(keepdims=True)), Pooling(poolnn.BlurPool1d())
    assert_row(keras.Sequential([embedding(), *layers])(IDS), [3] * 2)


@pytest.mark.parametrize("symbolic", [False, True])
def test_mask_is_not_dropped_silently(symbolic):
    x = embedding()(keras.Input((8,), dtype="int32") if symbolic else IDS)
    with pytest.raises(ValueError, match=r"take the mask that reaches it, got BlurPool1d"):
        Pooling(poolnn.BlurPool1d())(x)
    with pytest.raises(ValueError, match=r"take the mask that reaches it, got MaxUnpool1d"):
        Pooling(poolnn.MaxUnpool1d())(*Pooling(poolnn.MaxPoolWithArgmax1d(2))(x), output_size=8)


def test_masks_of_other_ranks_and_layouts():
    x, mask = normal(2, 4, 4, 4), np.array([[1, 0, 0, 0], [1, 1, 1, 0]], bool)
    pool, passed_on = Pooling(poolnn.AvgPool2d(2)), [[True, False], [True, True]]
    np.testing.assert_array_equal(pool(x, mask=mask), pool.layer(x, mask=mask[..., None, None]))
    assert pool.compute_mask(x, mask).tolist() == passed_on
    first = Pooling(poolnn.AvgPool1d(2, data_format="channels_first"))
    np.testing.assert_array_equal(first(x[:, 0], mask=mask), first.layer(x[:, 0], mask=mask))
    assert first.compute_mask(x[:, 0], mask).tolist() == [[False, False], [True, False]]


def test_fit_and_then_predict_at_another_size():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((None, None, 1)),
            keras.layers.Dense(4),
            Pooling(poolnn.MaxPool2d(3, 2, "same")),
            Pooling(poolnn.GlobalAvgPool2d()),
            keras.layers.Dense(1),
        ]
    )
    scale = np.linspace(0, 2, 16, dtype="float32")
    x, first_weights = normal(16, 6, 6, 1) * scale[:, None, None, None], model.get_weights()[0]
    model.compile(keras.optimizers.Adam(0.05), "mse")
    losses = model.fit(x, scale, epochs=40, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 5
    assert (model.get_weights()[0] != first_weights).all()  # The gradient went through the pools.
    assert model.predict(normal(3, 9, 7, 1), verbose=0).shape == (3, 1)


@pytest.mark.parametrize(
    ("layer", "shape", "dtype", "result"),
    [
        (poolnn.MaxPool2d(3, 2), (None, 9, 4), "int32", ((None, None, 4, 4), "int32")),
        (poolnn.AvgPool1d(4000), (None, 2), "int32", ((None, None, 2), "float32")),
        (poolnn.GlobalMaxPool2d(), (None, None, 4), "float32", ((None, 4), "float32")),
        (
            poolnn.AdaptiveAvgPool2d((3, None)),
            (None, None, 4),
            "bool",
            ((None, 3, None, 4), "float32"),
        ),
    ],
    ids=repr,
)
def test_shapes_with_none_and_dtypes(layer, shape, dtype, result):
    y = Pooling(layer)(keras.Input(shape, dtype=dtype))
    assert (y.shape, y.dtype) == result
    assert Pooling(layer).compute_output_shape((None, *shape)) == y.shape


@pytest.mark.parametrize(
    "layer",
    [poolnn.MaxPool2d(2), poolnn.GlobalAvgPool2d(), poolnn.AvgPool((2, 2), data_format="NCHW")],
    ids=repr,
)
def test_batch_axis_is_not_taken_for_another(layer):
    for x in (keras.Input((6, 4)), normal(8, 6, 4)):
        with pytest.raises(ValueError, match=r"have a batch axis, 2 to pool .* \((None|8), 6, 4\)"):
            Pooling(layer)(x)


@contextlib.contextmanager
def channels_first():
    keras.config.set_image_data_format("channels_first")
    try:
        yield
    finally:
        keras.config.set_image_data_format("channels_last")


def test_layout_follows_keras_unless_the_layer_has_its_own():
    x, boxes, ids = normal(1, 8, 4, 4), np.ones((1, 3, 4)), np.zeros((1, 8), int)
    with channels_first():
        follows = Pooling(poolnn.MaxPool2d(2))
        np.testing.assert_array_equal(follows(x), keras.layers.MaxPooling2D(2)(x))
        assert jax.eval_shape(Pooling(poolnn.RoIAlign(2)), x, boxes).shape == (1, 3, 8, 2, 2)
        for own in ({"data_format": "channels_last"}, {"data_format": "NHWC"}, {"axis": (1, 2)}):
            assert jax.eval_shape(Pooling(poolnn.MaxPool2d(2, **own)), x).shape == (1, 4, 2, 4)
        assert jax.eval_shape(Pooling(poolnn.SegmentSumPool(3)), x[..., 0], ids).shape == (1, 3, 4)
    assert follows(x).shape == (1, 8, 2, 2)


def test_a_file_keeps_its_layout_whatever_keras_says_when_it_is_loaded(tmp_path):
    def save(name):
        pool = Pooling(poolnn.MaxPool2d(2))
        keras.Sequential([keras.Input((8, 4, 4)), pool]).save(tmp_path / name)

    save("last.keras")
    with channels_first():
        save("first.keras")
        assert keras.saving.load_model(tmp_path / "last.keras").output_shape == (None, 4, 2, 4)
        assert_is_masked_chain(keras.saving.load_model(ROOT / "tests/stored/format2.keras"))
    assert keras.saving.load_model(tmp_path / "first.keras").output_shape == (None, 8, 2, 2)


@pytest.mark.slow_but_for("*causal')-2", "MaxPool1d*", "*ceil_mode*")
@pytest.mark.parametrize(
    ("layer", "before"),
    [
        (poolnn.AvgPool1d(2, 1, "causal"), 2),
        (poolnn.AvgPool1d(3, 1, "same"), 2),
        (poolnn.MaxPool1d(2, 1, dilation=2), 3),
        (poolnn.AvgPool1d(2), 0),
        (poolnn.AvgPool1d(3, 2, ceil_mode=True), 0),
        (poolnn.MinPool1d(3, 2, "causal"), 0),
    ],
    ids=repr,
)
def test_padding_adds_no_output_to_a_sequence(layer, before):
    model = keras.Sequential([keras.layers.Masking(), Pooling(layer)])
    for cells in ([1, 3, 5], [1, 3, 5, 2, 8, 4]):
        padded = model(row([0] * before + cells + [0] * (9 - before - len(cells))))
        kept = np.asarray(padded)[np.asarray(padded._keras_mask)]
        assert_row(kept, np.ravel(layer(row(cells))))


def test_default_names_tell_the_pools_apart():
    layers = poolnn.MaxPool1d(2), poolnn.MaxPool1d(2), poolnn.GlobalAvgPool1d()
    names = [Pooling(layer).name for layer in layers]
    assert [name.split("_")[0] for name in names] == ["MaxPool1d", "MaxPool1d", "GlobalAvgPool1d"]
    assert len(set(names)) == 3


def test_mixed_precision():
    pool = Pooling(poolnn.AvgPool2d(2), dtype="mixed_bfloat16")
    assert pool(keras.Input((4, 4, 1))).dtype == pool(normal(1, 4, 4, 1)).dtype == "bfloat16"


def test_indices_and_unpooling_in_a_saved_model(tmp_path):
    x = keras.Input((4, 1))
    found = Pooling(poolnn.MaxPoolWithArgmax1d(2))(x)
    y = Pooling(poolnn.MaxUnpool1d())(found.values, indices=found.indices, output_size=(4,))
    assert (y.shape, found.indices.dtype) == ((None, 4, 1), "int32")
    keras.Model(x, [y, found.indices]).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    restored, indices = model.predict(np.array([[[1.0], [5.0], [3.0], [2.0]]]), verbose=0)
    assert_row(restored, [0, 5, 3, 0])
    assert_row(indices, [1, 2])


def test_only_poolnn_layers_are_wrapped_saved_and_loaded():
    class MaxPool1d(poolnn.MaxPool1d):
        pass

    with pytest.raises(TypeError, match="layer must be a poolnn layer"):
        Pooling(poolnn.MaxPool1d)
    with pytest.raises(TypeError, match="one of poolnn's own to be saved"):
        Pooling(MaxPool1d(2)).get_config()
    with pytest.raises(ValueError, match="one that this poolnn has, got 'max_pool'"):
        Pooling.from_config({"layer": {"class": "max_pool", "options": {}}})


def test_another_backend_is_refused(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "torch")
    with pytest.raises(ValueError, match=r"must be 'jax', got 'torch'. Set .* KERAS_BACKEND=jax"):
        Pooling(poolnn.MaxPool2d(2))


def learned_exponent():
    """`stored/format3.keras` is this model with `p` set to 2. Never rewrite it."""
    ids = keras.Input((None,), dtype="int32")
    x = Pooling(poolnn.MedianPool(1, axis=1, border="edge"))(embedding()(ids))
    return keras.Model(ids, Pooling(poolnn.GlobalGeMPool1d(learn_p=True), name="gem")(x))


def test_exponent_is_a_weight_that_trains_and_is_saved(tmp_path):
    model = learned_exponent()
    model.layers[1].trainable = False
    (p,) = model.trainable_weights
    assert (p.name, p.numpy()) == ("p", 3)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(IDS.astype("int32"), np.ones(2, "float32"), epochs=3, verbose=0)
    assert p.numpy() < 2.9  # A lower exponent gives a lower mean.
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    np.testing.assert_array_equal(loaded(IDS), model(IDS))
    assert keras.models.clone_model(model).get_layer("gem").p.numpy() == 3


def test_file_of_format_3():
    model = keras.saving.load_model(ROOT / "tests/stored/format3.keras")
    assert_row(model(IDS), np.sqrt([11 / 3, 23 / 7]))


def statistics_model():
    """`stored/format6.keras` is this model with its temperatures set to 2. Never rewrite it."""
    ids, lengths = keras.Input((8,), dtype="int32"), keras.Input((), dtype="int32")
    x = embedding()(ids)
    by_id = poolnn.SegmentLogSumExpPool(3, learn_temperature=True)
    smooth = poolnn.GlobalLogSumExpPool1d(learn_temperature=True, average=True)
    bins = Pooling(poolnn.AdaptiveAvgPool1d(2))(x, lengths=lengths)
    results = {
        "attention": Pooling(poolnn.GlobalAvgPool1d())(x, logits=x),
        "segments": Pooling(poolnn.GlobalSumPool1d())(Pooling(by_id)(x, ids)),
        "smooth": Pooling(smooth)(x),
        "bins": Pooling(poolnn.GlobalLastPool())(bins),
        "top": Pooling(poolnn.GlobalMinPool1d())(Pooling(poolnn.GlobalTopKPool1d(4))(x)),
        "quantile": Pooling(poolnn.GlobalQuantilePool1d(0.75))(Pooling(poolnn.ModePool1d(1))(x)),
    }
    return keras.Model([ids, lengths], results)


def assert_is_statistics_model(model, t):
    """The first text embeds as [1, 3, 1], and its padding as 9."""
    got, e = model([IDS[:1], np.array([3])]), math.e
    want = {"attention": (2 * e + 3 * e**3) / (2 * e + e**3), "segments": 4 + t * math.log(2)}
    want |= {"smooth": t * math.log((2 * e ** (1 / t) + e ** (3 / t)) / 3)}
    for name, value in (want | {"bins": 2, "top": 0, "quantile": 2}).items():
        assert_row(got[name], [value])


def test_logits_lengths_segments_and_top_k_treat_the_mask_rightly(tmp_path):
    model = statistics_model()
    assert [weight.name for weight in model.trainable_weights[1:]] == ["temperature"] * 2
    model.save(tmp_path / "model.keras")
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert_is_statistics_model(each, t=1)


def test_file_of_format_6():
    assert_is_statistics_model(keras.saving.load_model(ROOT / "tests/stored/format6.keras"), t=2)


def test_exponent_stays_in_float32_under_mixed_precision():
    pool = Pooling(poolnn.GlobalGeMPool2d([3.01, 2], learn_p=True), dtype="mixed_bfloat16")
    assert (pool.p.dtype, pool.p.shape) == ("float32", (2,))
    assert pool(keras.Input((4, 4, 2))).dtype == pool(normal(1, 4, 4, 2)).dtype == "bfloat16"


def test_mixed_precision_narrows_x_alone():
    pool = Pooling(poolnn.GlobalAvgPool1d(), dtype="mixed_float16")
    mean = pool(np.float32([[[1], [5]]]), weights=np.float32([[3e5, 1e5]]))
    assert (mean.dtype, mean.item()) == ("float16", 2)


def test_array_that_a_layer_does_not_take_is_not_ignored():
    with pytest.raises(TypeError, match="weights"):
        Pooling(poolnn.GlobalGeMPool1d(learn_p=True))(normal(1, 2, 3), weights=normal(1, 2))


@pytest.mark.parametrize(("cells", "weights"), [(None, 6), (6, None)])
def test_unknown_size_fits_a_known_one(cells, weights):
    pool = Pooling(poolnn.GlobalAvgPool1d())
    assert pool(keras.Input((cells, 4)), weights=keras.Input((weights,))).shape == (None, 4)


def test_mask_is_read_beside_another_array(tmp_path):
    ids, weights = keras.Input((None,), dtype="int32"), keras.Input((None,))
    mean = Pooling(poolnn.GlobalAvgPool1d())(embedding()(ids), weights=weights)
    keras.Model([ids, weights], mean).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_row(model.predict([IDS[:1, :4], np.array([[1.0, 2, 1, 50]])], verbose=0), [2])


def test_mask_goes_through_bins_and_along_a_named_axis():
    pools = Pooling(poolnn.AdaptiveAvgPool1d(4)), Pooling(poolnn.GlobalLastPool(axis=1))
    assert_row(keras.Sequential([embedding(), *pools])(IDS), [1, 3])
    with pytest.raises(ValueError, match="have a batch axis, 1 to pool,"):
        Pooling(poolnn.MaxPool(2, axis=0))(normal(4, 4))


def test_ids_samples_and_keys_are_call_arguments():
    x, ids = keras.Input((None, 1)), keras.Input((None,), dtype="int32")
    segments, fractions = Pooling(poolnn.SegmentSumPool(2)), Pooling(poolnn.FractionalMaxPool(2, 2))
    outputs = [segments(x, ids), segments(x, segment_ids=ids), fractions(x, samples=0.0)]
    assert [output.shape for output in outputs] == [(None, 2, 1)] * 3
    values = np.float32([1, 2, 4]).reshape(1, 3, 1)
    results = keras.Model([x, ids], outputs)([values, np.array([[1, 0, 1]])])
    assert_row(results, [2, 5, 2, 5, 2, 4])
    assert_row(fractions(values, key=jax.random.PRNGKey(0)), [2, 4])


def test_unpooling_takes_the_shape_of_a_keras_tensor():
    x = keras.Input((5, 1))
    values, indices = Pooling(poolnn.MaxPoolWithArgmax1d(2))(x)
    assert Pooling(poolnn.MaxUnpool1d())(values, indices, output_size=x.shape).shape == x.shape


def detector():
    """`stored/format4.keras` is this model. Never rewrite it."""
    x, boxes = keras.Input((None, None, 1)), keras.Input((None, 4))
    pyramid = [x, Pooling(poolnn.MaxPool2d(2))(x)]
    return keras.Model([x, boxes], Pooling(box_layers()[1])(pyramid, boxes))


def test_boxes_on_a_pyramid_in_a_clone_and_in_files(tmp_path):
    model = detector()
    assert model.output_shape == (None, None, 1, 1, 1)
    model.save(tmp_path / "model.keras")
    files = map(
        keras.saving.load_model, [tmp_path / "model.keras", ROOT / "tests/stored/format4.keras"]
    )
    arrays = [np.arange(16.0).reshape(1, 4, 4, 1), np.float32([[(1, 1, 2, 2), (0, 0, 4, 4)]])]
    for each in (model, keras.models.clone_model(model), *files):
        assert_row(each(arrays), [5, 10])


def cropper():
    """`stored/format7.keras` is this model. Never rewrite it."""
    x, boxes, angles = keras.Input((4, 4, 1)), keras.Input((None, 4)), keras.Input((None,))
    crop, rows = (
        Pooling(poolnn.RoIAlign((1, 2), box_gradient=True)),
        keras.ops.reshape(x, (-1, 16, 1)),
    )
    spans = Pooling(poolnn.RoIAlign(1))(rows, boxes[..., ::2])
    return keras.Model([x, boxes, angles], [crop(x, boxes, angles=angles), spans])


def test_angles_and_spans_in_a_model_and_in_files(tmp_path):
    model = cropper()
    assert model.output_shape == [(None, None, 1, 2, 1), (None, None, 1, 1)]
    model.save(tmp_path / "model.keras")
    paths = tmp_path / "model.keras", ROOT / "tests/stored/format7.keras"
    x, boxes = np.arange(16.0).reshape(1, 4, 4, 1), np.float32([[(1, 1, 3, 3)]])
    for each in (model, *map(keras.saving.load_model, paths)):
        crops, spans = each([x, boxes, np.float32([[np.pi / 2]])])
        assert_row(crops, [5.5, 9.5])
        assert_row(spans, [1.5])


def test_a_volume_needs_a_batch_too_and_only_align_takes_angles():
    pool, boxes = Pooling(poolnn.RoIAlign(2)), keras.Input((3, 6))
    assert pool(keras.Input((8, 8, 8, 1)), boxes).shape == (None, 3, 2, 2, 2, 1)
    with pytest.raises(ValueError, match="3 to pool"):
        pool(keras.Input((8, 8, 1)), keras.Input((6,)))
    with pytest.raises(TypeError, match="angles"):
        Pooling(poolnn.RoIMaxPool(2))(keras.Input((8, 8, 1)), boxes[..., :4], angles=boxes[..., 0])


def test_mixed_precision_leaves_boxes_as_they_are():
    pool = Pooling(poolnn.RoIMaxPool(1), dtype="mixed_bfloat16")
    given = {"boxes": keras.Input((4,)), "batch_indices": keras.Input((), dtype="int32")}
    spec = pool(keras.Input((None, None, 1), batch_size=1), **given)
    x = (np.arange(700.0) == 601).reshape(1, 1, -1, 1).astype("float32")
    y = pool(x, boxes=np.float32([(601, 0, 601, 0)]), batch_indices=np.int32([0]))
    assert (spec.shape, spec.dtype, y.dtype, y.item()) == (
        (None, 1, 1, 1),
        "bfloat16",
        "bfloat16",
        1,
    )


def test_batch_indices_may_come_third():
    pool, given = (
        Pooling(poolnn.RoIAlign(1, sampling_ratio=1)),
        [np.float32([(0, 0, 1, 1)]), np.int32([1])],
    )
    assert pool(np.arange(2.0).reshape(2, 1, 1, 1), *given).item() == 1
    assert pool(keras.Input((4, 4, 3)), *given).shape == (1, 1, 1, 3)


def test_boxes_as_lists_may_be_empty_but_not_ragged():
    pool, x = Pooling(poolnn.RoIAlign(2)), normal(2, 4, 5, 3)
    assert pool(x, boxes=[[], []]).shape == (2, 0, 2, 2, 3)
    assert pool(x, boxes=[], batch_indices=[]).shape == (0, 2, 2, 3)
    with pytest.raises(ValueError, match="not be ragged"):
        pool(x, [normal(1, 4), normal(2, 4)])


def test_boxes_need_a_batch_of_maps_and_take_no_mask():
    with pytest.raises(ValueError, match="have a batch axis"):
        Pooling(poolnn.RoIAlign(2))(keras.Input((8, 8)), keras.Input((4,)))
    for x, boxes in [
        (keras.Input((8, 8, 1)), keras.Input((3, 4))),
        (normal(1, 8, 8, 1), normal(1, 3, 4)),
    ]:
        with pytest.raises(ValueError, match="take the mask"):
            Pooling(poolnn.RoIAlign(2))(x, keras.layers.Masking()(boxes))


@pytest.mark.parametrize("stride", [2, 3])
def test_padding_at_the_start_hides_no_strided_window_that_holds_a_cell(stride):
    mask = np.arange(3 * stride)[None] >= stride
    passed = Pooling(poolnn.MaxPool1d(stride)).compute_mask(row([1] * mask.size), mask)
    assert np.asarray(passed).tolist() == [[False, True, True]]


@pytest.mark.parametrize(("kernel", "size"), [((2, 9), (4, 4)), ((9, 2), (2, 12))])
def test_unknown_sizes_fit_the_larger_axis_of_a_fractional_pool(kernel, size):
    pool = Pooling(poolnn.FractionalMaxPool2d(kernel, size))
    assert pool(keras.Input((None, None, 3)), samples=0.5).shape == (None, *size, 3)


def label_model():
    """`stored/format8.keras` is this model. Never rewrite it."""
    x, labels = keras.Input((None, None, 1)), keras.Input((None, None), dtype="int32")
    pool = Pooling(poolnn.SegmentAvgPool(2, spatial_dims=2), dtype="mixed_float16", autocast=False)
    return keras.Model([x, labels], pool(x, labels))


LABELLED = [np.float32([[1e5, 3e5], [5, 7]]).reshape(1, 2, 2, 1), np.int32([[[0, 0], [1, 1]]])]


def test_a_map_of_labels_and_autocast_survive_a_file(tmp_path):
    model = label_model()
    assert model.output_shape == (None, 2, 1)
    model.save(tmp_path / "model.keras")
    paths = tmp_path / "model.keras", ROOT / "tests/stored/format8.keras"
    for each in (model, keras.models.clone_model(model), *map(keras.saving.load_model, paths)):
        assert_row(each(LABELLED), [2e5, 6])  # float16 would overflow.


def test_a_file_of_format_7_keeps_pooling_row_by_row_and_its_array_of_scales():
    """Commit 5851f7c saved `SegmentAvgPool(2)` on a map, and a pyramid with NumPy's scales."""
    model = keras.saving.load_model(ROOT / "tests/stored/format7_rows_and_scales.keras")
    rows, crops = model.predict([*LABELLED, np.float32([[(0, 1, 2, 2)]])], verbose=0)
    assert_row(rows, [2e5, 0, 0, 6])
    assert_row(crops, [6])


def test_an_array_of_scales_is_saved_as_a_list():
    config = Pooling(poolnn.MultiScaleRoIAlign(2, np.array([1, 0.5]))).get_config()
    loaded = Pooling.from_config(json.loads(json.dumps(config)))
    assert loaded.layer == poolnn.MultiScaleRoIAlign(2, [1, 0.5])


def test_integers_that_keras_would_wrap_are_refused():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        Pooling(poolnn.GlobalMaxPool1d())(np.array([[[2**31], [5]]]))


def test_options_of_any_type_survive_json():
    for layer in (
        poolnn.LpPool1d(np.int64(2), p=math.inf),
        objects()["layers"][-1],
        *newer_layers(),
    ):
        text = json.dumps(keras.saving.serialize_keras_object(Pooling(layer)))
        assert keras.saving.deserialize_keras_object(json.loads(text)).layer == layer
