"""Row-major numbering, for ints and for arrays of them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any


def place_values(sizes: Sequence[int]) -> list[int]:
    """How much a step along each axis adds to a number."""
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def ravel(coordinates: Iterable[Any], sizes: Sequence[int]) -> Any:
    """The number of the cell at these coordinates."""
    number, *others = coordinates
    for coordinate, size in zip(others, sizes[1:], strict=True):
        number = number * size + coordinate
    return number


def unravel(number: Any, sizes: Sequence[int]) -> list[Any]:
    """The coordinates of the cell with this number."""
    coordinates: list[Any] = []
    for size in sizes[:0:-1]:
        coordinates.insert(0, number % size)
        number = number // size
    return [number, *coordinates]
