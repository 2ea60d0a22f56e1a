"""What a row of `catalogue.py` holds, and the calls that it stands for."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Flag, auto

import jax
import numpy as np

import poolnn
from tests.support.helpers import normal

IMAGE = 2, 5, 4, 8
_LIKE_X = {"mask", "weights", "logits", "segment_ids", "indices"}


class Takes(Flag):
    NOTHING = 0
    MASK = auto()
    AXES = auto()  # `spatial_dims` and `axis`
    COMPLEX = auto()


@dataclass(frozen=True, eq=False)
class Op:
    """A public function. An option that is a function makes an array from `x` and its rank.

    Attributes:
        layer: Its class in linen and NNX. `"MaxPool*"` adds those of 1, 2 and 3 axes.
        reference: One of `op_references.py`, with the name of its reduction.
        of_int8: The dtype of its result for such an input.
        usual: The arguments of an ordinary call on two axes.
        unusual: What to change in these so that each remaining option leaves its default.
        forms: Further changes, each of which reaches other code. They may name a `shape`.
        instead: Another way to pass the same arrays, which the layers must pass on too.
        first_argument: What it pools, for the given `x`.
    """

    name: str
    layer: str | None
    reference: Callable
    of_int8: str
    takes: Takes
    usual: dict
    unusual: dict = field(default_factory=dict)
    forms: dict = field(default_factory=dict)
    instead: dict = field(default_factory=dict)
    first_argument: Callable = lambda x: x

    @property
    def function(self):
        return getattr(poolnn, self.name)

    @property
    def layers(self):
        endings = ("", "1d", "2d", "3d") if self.layer else ()
        return sorted({self.layer.replace("*", ending) for ending in endings})

    @functools.cached_property
    def usual_call(self):
        return Call(self, self.name, self.usual)

    @functools.cached_property
    def unusual_call(self):
        mask = {"mask": lambda x, _: x > -1} if Takes.MASK in self.takes else {}
        options = self.usual | self.unusual | mask
        return Call(self, f"{self.name}, unusual", options, layout="channels_first")

    @functools.cached_property
    def form_calls(self):
        calls = []
        for label, changes in self.forms.items():
            options = self.usual | changes
            shape = options.pop("shape", IMAGE)
            calls.append(Call(self, f"{self.name}, {label}", options, shape))
        return calls


@dataclass(frozen=True, eq=False)
class Call:
    """A function of one array, which has its channels last whatever the op is given.

    The layout `"axis"` is that of `"channels_first"`, with the pooled axes named by number.
    """

    op: Op
    name: str
    options: dict
    shape: tuple = IMAGE
    layout: str = "channels_last"

    def __repr__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape) - 2

    @functools.cached_property
    def x(self):
        return normal(*self.shape)

    @functools.cached_property
    def direction(self):
        return normal(*self.shape, seed=1)

    @functools.cached_property
    def sparse(self):
        """An input of which the unusual call's mask leaves only a few cells."""
        return self.x - np.float32(2.3)

    def but(self, **options):
        return replace(self, options=self.options | options)

    def keywords(self, x):
        given = self.options.items()
        return {name: each(x, self.rank) if callable(each) else each for name, each in given}

    def arguments(self, x, beside=None):
        """The function's first argument, and its keywords, whose arrays are made for `beside`."""
        first, keywords = self.op.first_argument(x), self.keywords(x if beside is None else beside)
        layout = {"spatial_dims": self.rank} if Takes.AXES in self.op.takes else {}
        if self.layout == "channels_last":
            return first, keywords | layout

        def moved(array):
            return array.__array_namespace__().moveaxis(array, -1, -self.rank - 1)

        keywords |= {name: moved(keywords[name]) for name in keywords if name in _LIKE_X}
        layout["data_format"] = "channels_first"
        if self.layout == "axis":
            layout = {"axis": tuple(range(-self.rank, 0))}
        return jax.tree.map(moved, first), keywords | layout

    def outputs(self, x, beside=None):
        """The values, and the indices if there are any."""
        first, keywords = self.arguments(x, beside)
        return jax.tree.leaves(self.op.function(first, **keywords))

    def __call__(self, x):
        return self.outputs(x)[0]

    def expected(self, x):
        x = np.asarray(x, float)
        outputs = self.op.reference(self.op.first_argument(x), **self.keywords(x))
        if self.layout == "channels_last":
            return outputs
        channels = -2 if self.op.name == "sliding_windows" else -1
        return [np.moveaxis(each, channels, 1 + ("boxes" in self.options)) for each in outputs]

    @functools.cached_property
    def right(self):
        return self.expected(self.x)

    @property
    def values(self):
        return self.right[0]

    @functools.cached_property
    def slope(self):
        """The derivative of the values along `direction`, by the reference's differences."""
        step = 1e-7 * self.direction.astype(float)
        return (self.expected(self.x + step)[0] - self.values) / 1e-7

    def assert_trains(self, values, gradient):
        """These must be what `training_step` gives for `x`, whose cotangent is its result."""
        np.testing.assert_allclose(values, self.values, 2e-5, 2e-5)
        terms = np.asarray(gradient, float) * self.direction
        right = np.vdot(self.values, self.slope)
        np.testing.assert_allclose(terms.sum(), right, 0, 1e-4 * np.linalg.norm(terms))
