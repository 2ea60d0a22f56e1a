"""The windows of `suites/any_window.py` in PyTorch, which has two functions called `unfold`."""

from collections.abc import Callable
from typing import Any

from torch.nn import functional

_REDUCTIONS: dict[str, Callable[[Any, int], Any]] = {
    "sum": lambda windows, dim: windows.sum(dim),
    "range": lambda windows, dim: windows.amax(dim) - windows.amin(dim),
    "softpool": lambda windows, dim: (windows.softmax(dim) * windows).sum(dim),
}


def by_view(x: Any, k: int, s: int, p: int, by: str) -> Any:
    """With channels last. Only a softmax needs the windows on one axis, and so copies them."""
    rank = x.ndim - 2
    x = functional.pad(x, [0, 0, *[p] * 2 * rank]) if p else x
    for dim in range(1, 1 + rank):
        x = x.unfold(dim, k, s)
    taps: Any = tuple(range(-rank, 0))
    return _REDUCTIONS[by](*((x.flatten(-rank), -1) if by == "softpool" else (x, taps)))


def by_copy(x: Any, k: int, s: int, p: int, by: str) -> Any:
    """With channels first. A sequence is an image of one row."""
    counts = [(size + 2 * p - k) // s + 1 for size in x.shape[2:]]
    images, window = (x, (k, 1, p, s)) if x.ndim == 4 else (x[:, :, None], ((1, k), 1, (0, p), s))
    columns = functional.unfold(images, *window)
    return _REDUCTIONS[by](columns.view(*x.shape[:2], -1, *counts), 2)
