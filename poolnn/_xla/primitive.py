"""Functions that stay one equation until the program is lowered.

Only then is it known which platform and how many devices it is for. Tracing, `vmap` and
differentiation meanwhile handle that one equation, and not every tap of every platform's form.

A linear function is paired with its hand-written transpose, so that both modes of differentiation
run a tuned form. JAX's own transpose would turn each gather into a scatter, leave the order of a
long sum to XLA, and fail on a loop whose length is traced.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Generic, TypeVar, cast

import jax
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray
from jax.typing import DTypeLike

from poolnn._geometry.axes import pooled_shape, unpooled_shape
from poolnn._geometry.plan import Plan
from poolnn._xla import targets
from poolnn._xla.jax_compat import Arrays, Equation, Mapped, MaybeArrays, Placement
from poolnn._xla.portable import portable_form, switch
from poolnn._xla.targets import Target

Result = TypeVar("Result", Array, tuple[Array, Array])


@dataclass(frozen=True)
class Deferred(Generic[Result]):
    """Calls `body(x, *arrays, plan=, target=, **options)` when lowering, which fills in `target`.

    Attributes:
        body: Its result has the pooled shape, and the dtype of `x`.
        transpose: The body of its transpose, if it is linear in `x`.
        unpools: Whether the result has the unpooled shape instead.
        finds: The dtype of a second result, which holds indices in the pooled shape.
        smooth: Whether the `arrays` get derivatives too, unlike masks and indices.
    """

    body: Callable[..., Result]
    transpose: Callable[..., Array] | None = None
    _: KW_ONLY
    unpools: bool = False
    finds: DTypeLike | None = None
    smooth: bool = False

    def __call__(self, *arrays: Array | None, plan: Plan, **options: object) -> Result:
        work = _OnPlan(self, tuple(options.items()), plan, native=plan.native)
        results = bind(work, *(array for array in arrays if array is not None))
        return cast(Result, results[0] if self.finds is None else tuple(results))


@dataclass(frozen=True)
class Work(Equation):
    """An equation whose form depends on the target."""

    _: KW_ONLY
    # A program may be lowered after the `enable_x64` block that traced it has ended.
    x64: bool = field(default_factory=lambda: jax.enable_x64.value)
    native: bool = False  # Whether to take the TPU's form on any device.

    def compute(self, target: Target, *arrays: Array) -> Arrays:
        raise NotImplementedError

    def run(self, placement: Placement, *arrays: Array) -> Arrays:
        target = targets.choose(placement.platform, placement.whole, self.native)
        return self._as_traced(target, *arrays)

    def _as_traced(self, target: Target, *arrays: Array) -> Arrays:
        # Restore the settings of tracing: lowering may happen inside a later `portable()` block.
        with jax.enable_x64(self.x64), switch(False):
            return self.compute(target, *arrays)


@portable_form(lambda work, *arrays: work.compute(targets.CONVERTER, *arrays))
def bind(work: Work, *arrays: Array) -> Arrays:
    return work.bind(*vary_together(*arrays))


def vary_together(*arrays: Array) -> list[Array]:
    """In `shard_map`, let each array vary over every mesh axis that any of them does."""
    varying = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    missing = (tuple(frozenset().union(*varying) - own) for own in varying)
    return [lax.pcast(a, axes, to="varying") for a, axes in zip(arrays, missing, strict=True)]


@dataclass(frozen=True)
class _OnPlan(Work):
    """One call of a deferred function or its transpose. It lacks only arrays and a target."""

    function: Deferred[Array] | Deferred[tuple[Array, Array]]
    options: tuple[tuple[str, object], ...]
    plan: Plan
    transposed: bool = False

    @property
    def body(self) -> Callable[..., object]:
        return (self.transposed and self.function.transpose) or self.function.body

    def __str__(self) -> str:
        return f"{self.body.__name__.strip('_')}({', '.join(map(str, self.plan.axes))})"

    def compute(self, target: Target, *arrays: Array) -> Arrays:
        results = self.body(*arrays, plan=self.plan, target=target, **dict(self.options))
        return jax.tree.leaves(results)

    def result_types(self, *arrays: ShapedArray) -> list[ShapedArray]:
        x = arrays[0]
        pooled, unpooled = (of(x.shape, self.plan.axes) for of in (pooled_shape, unpooled_shape))
        unpools = self.function.unpools != self.transposed
        result = x.update(shape=unpooled if unpools else pooled, weak_type=False)
        if self.function.finds is None or self.transposed:
            return [result]
        return [result, result.update(shape=pooled, dtype=np.dtype(self.function.finds))]

    def batch(self, mapped: Mapped) -> tuple[Arrays, int]:
        return replace(self, plan=self.plan.batched()).bind(*mapped.all_in_front()), 0

    def jvp(self, primals: Arrays, tangents: MaybeArrays) -> tuple[Arrays, MaybeArrays]:
        moving = {index: t for index, t in enumerate(tangents) if t is not None}
        if self.function.transpose and not (self.function.smooth and moving.keys() - {0}):
            results = self.bind(*primals)
            tangent = self.bind(moving[0], *primals[1:])[0] if 0 in moving else None
            return results, [tangent, *[None] * len(results[1:])]

        # Only higher derivatives come here. They differentiate the form that runs anywhere.
        def run(moved: dict[int, Array]) -> Arrays:
            return self._as_traced(targets.ANY_DEVICE, *(dict(enumerate(primals)) | moved).values())

        return jax.jvp(run, ({index: primals[index] for index in moving},), (moving,))

    def transpose(self, cotangent: Array, others: MaybeArrays) -> Array:
        known = [array for array in others if array is not None]
        if not self.function.transpose or len(known) < len(others):
            raise NotImplementedError(f"poolnn cannot transpose {self}, which is not linear.")
        return replace(self, transposed=not self.transposed).bind(cotangent, *known)[0]
