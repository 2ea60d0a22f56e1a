import io
import sys

import numpy as np
import pytest

import poolnn
from poolnn.plot import windows

pytest.importorskip("matplotlib")


def marked(figure, name, panel=0):
    patches = (patch for patch in figure.axes[panel].patches if patch.get_gid() == name)
    return {tuple(round(float(n)) for n in patch.get_center()[::-1]) for patch in patches}


def test_marks_follow_the_geometry():
    layer = poolnn.MaxPool1d(2, 4, padding=[(1, 0)], dilation=2, ceil_mode=True)
    figure = windows(layer, np.array([0, 5, 0, 7, 0, 2, 0, 1, 0]), window=-1)
    expected = {
        "padding": [-1],
        "ceil overhang": [9],
        "not reached": [0, 2, 4, 6, 8],
        "chosen window": [7, 9],
        "winner": [1, 3, 7],
    }
    for name, columns in expected.items():
        assert marked(figure, name) == {(0, column) for column in columns}
    assert [text.get_text() for text in figure.axes[1].texts] == ["5", "7", "1"]
    assert [text.get_text() for text in figure.legends[0].texts] == list(expected)


def test_draws_nnx_layers():
    x = np.zeros((4, 4))
    x[1, 0] = 7
    assert marked(windows(poolnn.nnx.MaxPool2d(4), x), "winner") == {(1, 0)}
    figure = poolnn.plot.box(poolnn.nnx.RoIMaxPool(1), x, (0, 0, 1, 1))
    assert [text.get_text() for text in figure.axes[1].texts] == ["7"]


def test_picks_the_channel_in_either_layout():
    x = np.zeros((2, 3, 4, 4))
    x[0, 2, 1, 3] = 1
    first = windows(poolnn.GlobalMaxPool2d(data_format="NCHW"), x, channel=2)
    last = windows(poolnn.GlobalMaxPool(), np.moveaxis(x, 1, -1), channel=-1)
    assert marked(first, "winner") == marked(last, "winner") == {(1, 3)}


def test_named_axes_and_a_border():
    x = np.zeros((4, 3, 6))
    x[1, 0, 4] = 1
    assert marked(windows(poolnn.GlobalMaxPool(axis=(0, 2)), x), "winner") == {(1, 4)}
    figure = windows(poolnn.BlurPool(axis=0), np.array([0.0, 8, 0, 0, 16, 0]))
    assert marked(figure, "chosen window") == {(0, -1), (0, 0), (0, 1)}
    assert [text.get_text() for text in figure.axes[1].texts] == ["4", "2", "8"]


def test_adaptive_bins_and_values_that_are_not_finite():
    x = np.full((5, 4), np.nan)
    figure = windows(poolnn.AdaptiveAvgPool2d((3, 4)), x, window=(1, 0))
    assert marked(figure, "chosen window") == {(1, 0), (2, 0), (3, 0)}
    assert not marked(figure, "winner")
    figure.savefig(io.BytesIO())


def test_large_input_gets_a_close_up_with_numbers():
    x = np.zeros((80, 300))
    x[21, 121] = 7
    figure = windows(poolnn.MaxPool2d(2), x, window=(10, 60))
    assert [axes.images[0].get_array().shape for axes in figure.axes[:2]] == [(80, 300), (40, 150)]
    assert marked(figure, "chosen window", 2) == {(20, 120), (20, 121), (21, 120), (21, 121)}
    for axes, at in zip(figure.axes[2:], [(121, 21), (60, 10)], strict=True):
        assert [text.get_position() for text in axes.texts if text.get_text() == "7"] == [at]
        assert min(text.get_fontsize() for text in axes.texts) >= 8
    assert marked(windows(poolnn.GlobalMaxPool2d(), x), "winner", 2) == {(21, 121)}


@pytest.mark.slow_but_for("shape0", "shape2")
@pytest.mark.parametrize("shape", [(2, 2), (5,), (400,), (300, 80)])
def test_title_stands_clear_of_the_panels(shape):
    layer = poolnn.MaxPool(2, 1, ceil_mode=True, data_format="channels_first", name="a_long_name")
    figure = windows(layer, np.ones(shape))
    figure.draw_without_rendering()
    (title,) = (text.get_window_extent() for text in figure.texts)
    assert 0 <= title.x0 < title.x1 <= figure.bbox.x1
    assert not any(title.overlaps(axes.title.get_window_extent()) for axes in figure.axes)


@pytest.mark.parametrize(
    ("layer", "options", "error", "word"),
    [
        (poolnn.MaxPool3d(2), {}, ValueError, "1 or 2 pooled axes"),
        (poolnn.MaxUnpool2d(), {}, TypeError, "layer"),
        (poolnn.FractionalMaxPool2d(2, 3), {}, TypeError, "options alone"),
        (poolnn.SegmentMaxPool(2), {}, TypeError, "options alone"),
        (poolnn.MaxPool2d(2), {"window": 2}, ValueError, "window"),
        (poolnn.MaxPool2d(2), {"window": (0,)}, ValueError, "window"),
        (poolnn.MaxPool2d(2), {"channel": 4}, ValueError, "channel"),
        (poolnn.MaxPool2d(2), {"channel": 1.0}, TypeError, "channel must be an int"),
    ],
)
def test_bad_call(layer, options, error, word):
    with pytest.raises(error, match=word):
        windows(layer, np.ones((4, 4, 4, 4)), **options)


def test_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"poolnn\[plot\]"):
        windows(poolnn.MaxPool1d(2), np.ones(4))


def marks_of_box(layer, corners, shape=(4, 4)):
    """The bins as `(x, y, width, height)`, and the samples of each kind as `(x, y)`."""
    axes = poolnn.plot.box(layer, np.ones(shape), corners).axes[0]
    bins = [patch.get_bbox().bounds for patch in axes.patches if patch.get_gid() == "bin"]
    return bins, {line.get_gid(): line.get_xydata().tolist() for line in axes.lines}


def test_box_shows_the_half_cell_shift():
    layer = poolnn.RoIAlign((1, 2), spatial_scale=0.5, sampling_ratio=1)
    bins, samples = marks_of_box(layer, (2, 2, 6, 4))
    assert (bins, samples) == ([(0.5, 0.5, 1, 1), (1.5, 0.5, 1, 1)], {"sample": [[1, 1], [2, 1]]})
    bins, samples = marks_of_box(layer.clone(aligned=False), (2, 2, 6, 4))
    assert (bins[0], samples) == ((1, 1, 1, 1), {"sample": [[1.5, 1.5], [2.5, 1.5]]})


def test_box_shows_samples_that_count_as_zero_and_the_bins_of_a_max():
    _, samples = marks_of_box(poolnn.RoIAlign((1, 4)), (2, 1, 6, 2))
    assert samples == {"sample": [[2, 1], [3, 1], [4, 1]], "sample outside: 0": [[5, 1]]}
    assert marks_of_box(poolnn.RoIMaxPool(1), (1, 0, 2.5, 9)) == ([(0.5, -0.5, 3, 4)], {})


def test_box_marks_samples_beyond_each_side_of_an_oblong_map():
    height, width = 2, 5
    layer = poolnn.RoIAlign((height + 4, width + 4), sampling_ratio=1)
    _, samples = marks_of_box(layer, (-2, -2, width + 2, height + 2), (height, width))
    inside = [[x, y] for y in range(-1, height + 1) for x in range(-1, width + 1)]
    assert np.round(samples["sample"]).tolist() == inside


@pytest.mark.parametrize("corners", [(-1e7, -1e7, 1e7, 1e7), (3, 3, 1, 1), (2, 2, 2, 2), (50,) * 4])
def test_odd_box_is_drawn_with_few_samples(corners):
    _, samples = marks_of_box(poolnn.RoIAlign((1, 4)), corners)
    assert sum(map(len, samples.values())) < 400


def test_a_turned_box_is_drawn_where_it_is_read():
    layer, x = poolnn.RoIAlign((1, 2), sampling_ratio=1), np.arange(16.0).reshape(4, 4)
    figure = poolnn.plot.box(layer, x, (-2, 1, 6, 2), angle=np.pi / 2)
    outline, first, _ = (
        patch for patch in figure.axes[0].patches if patch.get_gid() in ("box", "bin")
    )
    np.testing.assert_allclose(outline.get_corners(), [(2, -3), (2, 5), (1, 5), (1, -3)], atol=1e-6)
    np.testing.assert_allclose(first.get_corners(), [(2, -3), (2, 1), (1, 1), (1, -3)], atol=1e-6)
    samples = np.concatenate([line.get_xydata() for line in figure.axes[0].lines])
    np.testing.assert_allclose(sorted(samples.tolist(), key=sum), [(1.5, -1), (1.5, 3)], atol=1e-6)
    assert max(figure.axes[0].get_ylim()) > 5
    for pool, angle in [(layer, np.nan), (layer, [1, 2]), (layer, True), (poolnn.RoIMaxPool(1), 1)]:
        with pytest.raises((TypeError, ValueError), match="angle must"):
            poolnn.plot.box(pool, x, (0, 0, 2, 2), angle=angle)


def test_box_refuses_what_it_cannot_draw():
    with pytest.raises(ValueError, match=r"plot\.box: box must"):
        marks_of_box(poolnn.RoIAlign(2), (0, 0, np.nan, 1))
    with pytest.raises(ValueError, match="a height and a width"):
        marks_of_box(poolnn.RoIAlign(2), (0, 0, 1, 1), shape=(4,))
    with pytest.raises(TypeError, match="RoIAlign or a RoIMaxPool"):
        marks_of_box(poolnn.MultiScaleRoIAlign(2, [1]), (0, 0, 1, 1))


def test_close_up_of_a_large_window_shows_its_winner():
    x = np.zeros((80, 300))
    x[70, 280] = 1
    assert marked(windows(poolnn.GlobalMaxPool2d(), x), "winner", 2) == {(70, 280)}
