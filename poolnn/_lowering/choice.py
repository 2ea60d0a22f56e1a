"""Which lowering runs. docs/architecture.md gives the reasons."""

import functools
from collections.abc import Callable

import jax
from jax import Array, lax

from poolnn._geometry.plan import Plan, all_slide
from poolnn._lowering import reduce_window
from poolnn._lowering.passes import MAX_TAPS, Passes
from poolnn._lowering.reductions import Reduction, State

# A GPU is bound by memory, so one pass with many taps beats several passes with few.
ACCELERATOR = Passes(MAX_TAPS)


def on_one_device(x: Array) -> bool:
    """Whether nothing can shard `x`, so that a lowering may treat it as one flat buffer."""
    return jax.device_count() == 1 and isinstance(x.size, int) and 0 < x.size < 2**30


def for_cpu(x: Array) -> Passes:
    return Passes(max_taps=13, on_cpu=True, on_one_cpu=on_one_device(x))


def _by_platform(
    run: Callable[..., State], reduction: Reduction, state: State, plan: Plan
) -> State:
    def branch(passes: Passes) -> Callable[[State], State]:
        return lambda state: run(passes, reduction, state, plan.trimmed)

    return lax.platform_dependent(state, cpu=branch(for_cpu(state[0])), default=branch(ACCELERATOR))


def fold(reduction: Reduction, state: State, plan: Plan) -> State:
    """Merge the cells of each window."""
    axes = plan.trimmed
    if plan.reduce_window and all_slide(axes):
        return reduce_window.fold(reduction, state, axes)
    return _by_platform(Passes.fold, reduction, state, plan)


@functools.partial(jax.jit, static_argnums=(0, 2))  # Or reverse mode would save its constants.
def spread(reduction: Reduction, state: State, plan: Plan) -> State:
    """Merge, for each cell, the windows that cover it. Every lowering's gradient uses this."""
    return _by_platform(Passes.spread, reduction, state, plan)
