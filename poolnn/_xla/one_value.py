"""Give each element one value, for ops that compare it with itself.

Under `jit`, XLA repeats the arithmetic that produces an input in every loop that reads it, and may
round it differently in each. One loop rounds `x * s`, and the next fuses it with a subtraction. The
element less its own maximum is then not 0, which an exponential or a root turns into a wild result.
"""

from jax import Array

from poolnn._geometry.plan import Plan
from poolnn._xla.derivatives import with_jvp
from poolnn._xla.portability import replaceable
from poolnn._xla.primitive import Deferred
from poolnn._xla.slow_paths import fence
from poolnn._xla.targets import Target


@replaceable
def written_out(x: Array) -> Array:
    """`x`, computed once. That costs nothing if it lies in memory anyway. Tangents stay fused."""

    def value(x: Array, _: None) -> Array:
        return Deferred(_written_out)(x, plan=Plan(axes=()))

    return with_jvp(value, lambda x, _, tangent: (written_out(x), tangent))(x, None)


def _written_out(x: Array, *, plan: Plan, target: Target) -> Array:
    return fence(x, target)
