"""The `lengths` of the sequences in a padded batch, for adaptive pooling."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._options.arrays import as_integers, broadcasts
from poolnn._options.check import per_axis
from poolnn._options.regions import AdaptiveRegions, Regions


def as_lengths(regions: Regions, lengths: object, shape: Sequence[int], plan: Plan) -> Array:
    """Check the lengths, and give them the rank of the input."""
    assert isinstance(regions, AdaptiveRegions)
    check = regions.layout.check
    if len(plan.dims) != 1:
        hint = "lengths need exactly one pooled axis. Name it with axis or spatial_dims=1."
        raise check.bad_value("the number of pooled axes", "be 1", len(plan.dims), hint)
    if per_axis(regions.output_size, 1) == (None,):
        raise check.bad_value("output_size", "be an int with lengths", regions.output_size)
    array = as_integers(check, "lengths", lengths)
    batch = tuple(shape[: min(plan.dims[0], len(shape) if plan.channel is None else plan.channel)])
    if array.ndim != len(batch) or not broadcasts(array.shape, batch):
        rule = f"be {batch}, where any size may be 1"
        hint = "Give one number for each sequence. A keras.Input for them has the shape ()."
        raise check.bad_value("the shape of lengths", rule, array.shape, hint)
    return jnp.expand_dims(array, range(len(batch), len(shape)))
