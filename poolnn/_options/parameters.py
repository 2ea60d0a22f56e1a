"""Numbers above 0 that may be learned, such as GeM's exponent and a temperature."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._options.arrays import as_real, broadcasts, check_in_float_range, is_traced
from poolnn._options.check import Check


class Learned(NamedTuple):
    """The present value of a learned option. Training may take it to 0, so it is not checked."""

    value: ArrayLike


class Parameter(NamedTuple):
    """The argument `name`: as it is if it is traced or learned, or else as a checked constant."""

    check: Check
    name: str
    value: Array | np.ndarray

    @classmethod
    def parse(cls, check: Check, name: str, given: ArrayLike | Learned) -> "Parameter":
        if isinstance(given, Learned):
            return cls(check, name, as_real(check, name, given.value))
        if is_traced(given):
            return cls(check, name, as_real(check, name, given))
        try:
            array = np.asarray(given)
        except ValueError as error:
            raise check.bad_value(name, "have the shape of an array", given) from error
        if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.integer, jnp.floating)):
            raise check.bad_type(name, "be a real number, or an array of them", given)
        array = array.astype(float)
        if not np.all((array > 0) & (array < math.inf)):
            raise check.bad_value(name, "be above 0 and finite", given)
        return cls(check, name, array)

    def aligned(self, x: Array, plan: Plan) -> Array:
        """The value with the rank of `x`, and size 1 on the pooled axes."""
        check, name, value = self
        if isinstance(value, np.ndarray) and value.size:
            for extreme in (value.min(), value.max()):
                check_in_float_range(check, name, float(extreme), x)
        others = tuple(size for dim, size in enumerate(x.shape) if dim not in plan.dims)
        if not broadcasts(value.shape, others):
            raise check.bad_value(f"the shape of {name}", f"broadcast to {others}", value.shape)
        return jnp.expand_dims(lax.broadcast_to_rank(value, len(others)), plan.dims)


def check_learnable(check: Check, name: str, value: ArrayLike, learns: object) -> None:
    """What a layer asks of its option `name` and of `learn_<name>`, beyond what a function does."""
    learns = check.flag(f"learn_{name}", learns)
    if is_traced(value) and not learns:  # A layer hashes by its options, and a tracer has no hash.
        hint = (
            f"Under jit, make it with NumPy or as a list. Pass learn_{name}=True to learn it, "
            f"or give a traced {name} to the function."
        )
        raise check.bad_type(name, "be known when it is built", value, hint)
    if learns and not is_traced(value):
        first = np.asarray(value, float)
        for extreme in (first.min(initial=1), first.max(initial=1)):
            check_in_float_range(check, f"a learned {name}", float(extreme), np.float32())
