"""Means in which each cell has its own weight, which is given or is the softmax of logits."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from poolnn._geometry.plan import Plan
from poolnn._groups.groups import Groups
from poolnn._groups.whole_axes import stretched
from poolnn._options.arrays import as_real, is_wide_numpy, per_cell
from poolnn._options.check import Check
from poolnn._xla.dtypes import filled, toward_one
from poolnn._xla.fences import written_out
from poolnn._xla.masks import zero_unless


class Weighting(NamedTuple):
    """A call's `weights` or its `logits`, checked. At least one of them is None."""

    weights: Array | None
    logits: Array | None

    @classmethod
    def parse(
        cls, check: Check, weights: object, logits: object, shape: Sequence[int], plan: Plan
    ) -> "Weighting | None":
        if weights is None and logits is None:
            return None
        if weights is not None and logits is not None:
            hint = "To use both, add the logarithms of the weights to the logits."
            raise check.bad_value("logits", "be None when weights are given", type(logits), hint)

        def checked(name: str, given: ArrayLike | object) -> Array | None:
            if given is None:
                return None
            if is_wide_numpy(given):  # JAX would wrap these into int32.
                given = np.asarray(given, float)
            array = as_real(check, name, given)
            if name == "logits" and array.dtype == jnp.bool:
                hint = "To hide elements, pass the booleans as mask."
                raise check.bad_type(name, "be numbers", array.dtype, hint)
            return per_cell(check, name, array, shape, plan)

        return cls(checked("weights", weights), checked("logits", logits))

    def shares(self, groups: Groups, dtype: DTypeLike) -> "Shares":
        """The shares for cells of this dtype."""
        real = jnp.finfo(dtype).dtype
        if self.logits is not None:
            return _of_logits(written_out(self.logits), groups, real)
        assert self.weights is not None
        return _of_weights(written_out(self.weights), groups, real)


class Shares(NamedTuple):
    """Weights, scaled so that the heaviest of each group lies between 1/4 and 1.

    Attributes:
        groups: They leave out the cells whose logit is `-inf`.
        total: The sum of each group's weights, or 1 in place of 0.
        exist: Whether that sum is other than 0.
        roots: The square roots of the weights, if they have a finite derivative everywhere.
    """

    groups: Groups
    of_cell: Array
    total: Array
    exist: Array
    roots: Array | None = None

    def mean(self, x: Array) -> Array:
        weights = stretched(self.of_cell.astype(x.dtype), x.shape)
        return self._per_weight(self.groups.sum(weights * self.groups.kept(x)))

    def mean_square(self, x: Array) -> Array:
        """The mean of `x * x`, which alone may overflow in a light cell."""
        if self.roots is None:
            return self._per_weight(self.groups.sum(stretched(self.of_cell, x.shape) * x * x))
        return self._per_weight(self.groups.sum(jnp.square(stretched(self.roots, x.shape) * x)))

    def _per_weight(self, sums: Array) -> Array:
        sums = filled(sums, ~self.exist, 0)
        return sums / stretched(self.total.astype(sums.dtype), sums.shape)


def _of_weights(weights: Array, groups: Groups, dtype: DTypeLike) -> Shares:
    weights = _with_shape_of_mask(weights.astype(dtype), groups)
    # The total must not overflow, nor its square, which a quotient's derivative takes.
    scale = toward_one(groups.greatest(jnp.abs(weights)).clip(min=0), within=1)
    scale = (scale / 2).clip(min=jnp.finfo(dtype).smallest_normal)
    weights = groups.kept(weights * groups.to_cells(scale, weights.shape))
    total = groups.sum(weights)
    exist = total != 0
    weights = zero_unless(groups.to_cells(exist, weights.shape), weights)
    return Shares(groups, weights, filled(total, ~exist, 1), exist)


def _of_logits(logits: Array, groups: Groups, dtype: DTypeLike) -> Shares:
    logits = logits.astype(np.float64 if logits.itemsize == 8 else dtype)
    # The maximum is taken before `-inf` is masked, since that cannot change it.
    top = groups.greatest(_with_shape_of_mask(logits, groups)).clip(min=jnp.finfo(logits.dtype).min)
    groups = groups.among(logits != -np.inf)
    logits = _with_shape_of_mask(logits, groups)
    below_top = groups.kept(logits - groups.to_cells(top, logits.shape), otherwise=-np.inf)
    roots = lax.exp((below_top / 2).astype(dtype))
    weights = roots * roots
    total = groups.sum(weights)
    exist = total != 0
    return Shares(groups, weights, filled(total, ~exist, 1), exist, roots)


def _with_shape_of_mask(x: Array, groups: Groups) -> Array:
    if groups.mask is None:
        return x
    return stretched(x, lax.broadcast_shapes(x.shape, groups.mask.shape))
