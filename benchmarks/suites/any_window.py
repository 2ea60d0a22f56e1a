"""Statistics of any window: a reduction after `sliding_windows`, and the sliding deviation."""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array, lax

import poolnn
from benchmarks.case import Case, call, values_agree
from benchmarks.suites.by_hand import behind_activation

REDUCTIONS: dict[str, Callable[[Array], Array]] = {
    "sum": lambda windows: windows.sum(-1),
    "range": lambda windows: windows.max(-1) - windows.min(-1),
    "softpool": lambda windows: (jax.nn.softmax(windows) * windows).sum(-1),
}


def _patches(x: Array, k: int, s: int, p: int) -> Array:
    rank = x.ndim - 2
    axes = "HW"[:rank]
    layouts = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    window = [k] * rank, [s] * rank, [(p, p)] * rank
    patches = lax.conv_general_dilated_patches(x, *window, dimension_numbers=layouts)
    return patches.reshape(*patches.shape[:-1], x.shape[-1], -1)


def _reduced(windows: Callable[..., Array], x: Array, by: str, **window: int) -> Array:
    return REDUCTIONS[by](windows(x, **window))


def _from_two_averages(x: Array, k: int, s: int) -> Array:
    """The imprecise line that `std_pool` replaces, with poolnn's own averages."""
    squares, mean = (poolnn.avg_pool(power, k, s, "same") for power in (x * x, x))
    return jnp.sqrt(jnp.abs(squares - mean**2))


_ours, _by_hand = (functools.partial(_reduced, f) for f in (call(poolnn.sliding_windows), _patches))
_WINDOWS = Case("windows", _ours, _by_hand, rivals=("JAX", "PyTorch"), agrees=values_agree)
WINDOWS = [
    _WINDOWS.on(shape, k=k, s=s, p=p, by=by)
    for shape, k, s, p in [
        ((6, 40, 40, 48), 3, 1, 1),
        ((12, 64, 64, 24), 2, 2, 0),
        ((2, 100, 120, 3), 7, 1, 3),
        ((6, 1500, 20), 15, 2, 7),
        ((12, 24000, 1), 512, 128, 0),
    ]
    for by in REDUCTIONS
]

_STD = Case("sliding std", call(poolnn.std_pool, pad_mode="same"), _from_two_averages)
_DEVIATION = replace(behind_activation(_STD), modes=_STD.modes, agrees=values_agree)
DEVIATIONS = [
    _DEVIATION.on(shape, k=k, s=s)
    for shape, k, s in [
        *(((12, 6000, 24), k, 1) for k in (3, 21, 1001)),
        ((12, 150000, 1), 201, 1),
        ((12, 48, 48, 96), 3, 1),
        ((12, 48, 48, 96), 3, 2),
        ((6, 300, 300, 3), 11, 1),
        ((4, 100, 100, 40), 25, 1),
    ]
]
