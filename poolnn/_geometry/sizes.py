"""Arithmetic on sizes, which in `jax.export` may be symbols, and on row-major numbers."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from jax import Array
from jax.core import max_dim
from jax.export import is_symbolic_dim

IntArray = TypeVar("IntArray", Array, np.ndarray)
Ints = TypeVar("Ints", int, Array, np.ndarray)


def ceil_div(a: Ints, b: int) -> Ints:
    return a if b == 1 else -(-a // b)  # Dividing an array takes long to trace.


def is_fixed(*sizes: int) -> bool:
    return not any(map(is_symbolic_dim, sizes))


def surely_at_most(a: int, b: int) -> bool:
    """`a <= b`, or False if that depends on a symbol."""
    return bool(max_dim(a, b) == b)


def may_be_empty(size: int) -> bool:
    """Whether `size` is symbolic, and JAX cannot prove it to be above 0."""
    return not (is_fixed(size) or surely_at_most(1, size))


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
