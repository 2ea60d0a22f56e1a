"""What the rows of one family in `catalogue.py` have in common, and the arrays that they take."""

from functools import partial

import jax
import numpy as np

from tests.support import op_references as references
from tests.support.calls import Op, Takes


def _for_each_cell(draw):
    """A fixed array that the batch and the channels share."""

    def array(x, rank):
        cells = draw(np.random.default_rng(0), x.shape[-rank - 1 : -1])
        return cells.reshape((1,) * (x.ndim - rank - 1) + cells.shape + (1,))

    return array


def for_each_image(rows):
    rows = np.float32(rows)

    def array(x, rank):
        return x.__array_namespace__().broadcast_to(rows, x.shape[: -rank - 1] + rows.shape)

    return array


def in_own_blocks(x, _):
    """Indices as they come from windows of 2 by 2."""
    rows, columns = np.indices(x.shape[-3:-1])[..., None]
    corners = np.int32(4 * x.shape[-2] * rows + 2 * columns)
    return (x > 0).astype("int32") + corners[(None,) * (x.ndim - 3)]


def crowded(x, _):
    """Indices that repeat, and some that are out of range."""
    return (x > 0).astype("int32") * 7 + (x > 1).astype("int32") * 90 - (x < -1).astype("int32")


# One segment has half of the cells, one is empty, and some cells belong to none.
_ids = _for_each_cell(
    lambda rng, cells: np.int32([0, 3, -1, 1, 4])[rng.zipf(1.7, cells).clip(max=5) - 1]
)
SHARED_MASK = {"mask": _for_each_cell(lambda rng, cells: rng.random(cells) < 0.7)}
LOGITS = {"logits": lambda x, _: x / 2}
WEIGHTS = {"weights": lambda x, _: abs(x)}
_lengths = {
    "shape": (2, 19, 8),
    "output_size": 4,
    "lengths": lambda x, _: np.full((1,) * (x.ndim - 2), 14),
}
_boxes = for_each_image([(0.7, 1.2, 3.6, 4.3), (-1.4, 2.1, 2.8, 3.9), (0.3, 0.2, 9.4, 11.3)])
_listed_boxes = {"boxes": np.float32([(0.7, 1.2, 3.6, 4.3)]), "batch_indices": np.int32([1])}
angles = for_each_image([0.4, -2.1, 0])

USUAL = Takes.MASK | Takes.AXES
WITH_COMPLEX = USUAL | Takes.COMPLEX


def window(name, layer, reduction, of_int8, takes=USUAL, usual=(), unusual=(), forms=()):
    usual = {"kernel_size": (3, 2), "stride": 2, "pad_mode": "same", **dict(usual)}
    edges = {"pad_mode": "valid", "padding": (2, 1), "ceil_mode": True, "border": "reflect"}
    unusual = {"stride": (2, 3), "dilation": (1, 2), **edges, **dict(unusual)}
    reference = partial(references.windows, reduction)
    return Op(name, layer, reference, of_int8, takes, usual, unusual, dict(forms))


def whole(name, layer, reduction, of_int8, takes=USUAL, unusual=(), forms=()):
    unusual, reference = {"keepdims": True, **dict(unusual)}, partial(references.whole, reduction)
    return Op(name, layer, reference, of_int8, takes, {}, unusual, dict(forms))


def segment(name, layer, reduction, of_int8, takes=USUAL, unusual=(), forms=()):
    usual = {"segment_ids": _ids, "num_segments": 5}
    reference = partial(references.segments, reduction)
    return Op(name, layer, reference, of_int8, takes, usual, dict(unusual), dict(forms))


def adaptive(name, layer, reduction, of_int8, takes=USUAL, with_lengths=()):
    forms = {"lengths": _lengths | dict(with_lengths)}
    forms["lengths, one bin"] = _lengths | SHARED_MASK | {"output_size": 1}
    reference = partial(references.bins, reduction)
    return Op(name, layer, reference, of_int8, takes, {"output_size": (2, 3)}, forms=forms)


def fractional(name, layer, reduction, forms=()):
    usual = {"kernel_size": (2, 1), "output_size": (4, 3), "samples": 0.625}
    key = {"samples": None, "key": lambda *_: jax.random.PRNGKey(0)}
    reference = partial(references.fractions, reduction)
    return Op(name, layer, reference, "int8", Takes.AXES, usual, {}, dict(forms), key)


def box(name, layer, reduction, of_int8, usual=(), unusual=(), forms=(), **rest):
    usual = {"boxes": _boxes, "output_size": (2, 3), **dict(usual)}
    reference = partial(references.boxes, reduction)
    takes = Takes.COMPLEX if reduction == "align" else Takes.NOTHING
    changes = dict(unusual), dict(forms), _listed_boxes
    return Op(name, layer, reference, of_int8, takes, usual, *changes, **rest)
