"""Row-major numbering, for ints and for arrays of them."""

import math
from collections.abc import Iterable, Sequence

from poolnn._geometry.sizes import Ints


def place_values(sizes: Sequence[int]) -> list[int]:
    """How much a step along each axis adds to a number."""
    return [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]


def ravel(coordinates: Iterable[Ints], sizes: Sequence[int]) -> Ints:
    """The number of the cell at these coordinates."""
    number, *others = coordinates
    for coordinate, size in zip(others, sizes[1:], strict=True):
        number = number * size + coordinate
    return number


def unravel(number: Ints, sizes: Sequence[int]) -> list[Ints]:
    """The coordinates of the cell with this number."""
    coordinates: list[Ints] = []
    for size in sizes[:0:-1]:
        coordinates.insert(0, number % size)
        number = number // size
    coordinates.insert(0, number)
    return coordinates
