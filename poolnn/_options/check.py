"""Checks of single arguments, and the wording of every error."""

import math
import numbers
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard, TypeVar

import numpy as np
from jax.core import Tracer
from jax.export import is_symbolic_dim

Int: TypeAlias = int | np.integer[Any]
Size: TypeAlias = Int | Sequence[Int]

Entry = TypeVar("Entry")
Choice = TypeVar("Choice", bound=str)
PerAxis: TypeAlias = Entry | tuple[Entry, ...]  # one for all axes, or one for each

# Far above real use, and low enough that no coordinate nears the limit of int32.
MAX_SIZE = 2**24
# NumPy's limit on an array's axes.
MAX_RANK = 64


class NaN(float):
    """NaN as a layer keeps it. It equals itself, or no two such layers would share a program.

    `x != x` still holds, since that is how `json` and others find a NaN.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and math.isnan(other)

    def __hash__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return float, ("nan",)  # A pickle names nothing private.

    def __deepcopy__(self, memo: object) -> "NaN":
        return self


def is_int(value: object) -> TypeGuard[int]:
    if type(value) is int:  # `isinstance` with an abstract class would slow every eager call.
        return True
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def is_size(value: Any) -> TypeGuard[int]:
    """Whether `value` is an int, or a symbolic size of `jax.export`."""
    return is_int(value) or is_symbolic_dim(value)


def is_sequence(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, tuple | list)


def shown(value: object) -> str:
    """A `repr` that fits in a message."""
    try:
        text = repr(value)
    except ValueError:  # Python refuses to print an int of thousands of digits.
        return "a value too long to show"
    return text if len(text) <= 200 else f"{text[:40]}... (too long to show)"


@dataclass(frozen=True)
class Check:
    """Checks arguments on behalf of `owner`, the layer or function that the user called."""

    owner: str

    def bad_value(self, name: str, rule: str, got: object, hint: str = "") -> ValueError:
        return ValueError(self._message(name, rule, got, hint))

    def bad_type(self, name: str, rule: str, got: object, hint: str = "") -> TypeError:
        return TypeError(self._message(name, rule, got, hint))

    def _message(self, name: str, rule: str, got: object, hint: str) -> str:
        return f"{self.owner}: {name} must {rule}, got {shown(got)}. {hint}".rstrip()

    def flag(self, name: str, value: object) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise self.bad_type(name, "be True or False", value)
        return bool(value)

    def choice(
        self, name: str, value: object, choices: Collection[Choice], hint: str = ""
    ) -> Choice:
        """Return the one of `choices` that `value` spells, in any letter case."""
        rule = f"be one of {', '.join(repr(str(choice)) for choice in choices)}"
        if not isinstance(value, str):
            raise self.bad_type(name, rule, value, hint)
        for choice in choices:
            if choice.lower() == value.lower():
                return choice
        raise self.bad_value(name, rule, value, hint)

    def _number(self, name: str, value: object) -> float:
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise self.bad_type(name, "be a Python or NumPy number", value)
        try:
            return float(value)
        except OverflowError:
            raise self.bad_value(name, "be within the range of a float", value) from None

    def positive(self, name: str, value: object, *, finite: bool) -> float:
        number = self._number(name, value)
        if not number > 0 or (finite and number == math.inf):
            raise self.bad_value(name, "be above 0" + " and finite" * finite, value)
        return number

    def not_negative(self, name: str, value: object) -> float:
        number = self._number(name, value)
        if not 0 <= number < math.inf:
            raise self.bad_value(name, "be at least 0 and finite", value)
        return number

    def fraction(self, name: str, value: object) -> float:
        number = self._number(name, value)
        if not 0 <= number <= 1:
            hint = "For a percentile, divide by 100." * (1 < number <= 100)
            raise self.bad_value(name, "lie between 0 and 1", value, hint)
        return number

    def fill(self, value: Any) -> complex:
        """A Python number, or the one in an array such as `jnp.finfo(dtype).min`."""
        is_scalar = getattr(value, "shape", None) == () and not isinstance(value, Tracer)
        number = np.asarray(value).item() if is_scalar else value
        if not isinstance(number, int | float | complex):
            hint = "For NaN, write jnp.nan. For an array or a traced value, use jnp.where."
            raise self.bad_type("fill_value", "be a static number", value, hint)
        # -0.0 becomes 0.0, since caches cannot tell the two apart.
        return NaN(number) if isinstance(number, float) and math.isnan(number) else number + 0

    def entries(self, name: str, value: object) -> Sequence[object]:
        """The entries of an option that is given once for all axes, or once for each."""
        if not is_sequence(value):
            return [value]
        if not value:
            raise self.bad_value(name, "name at least one axis", value)
        if len(value) > MAX_RANK:
            raise self.bad_value(name, f"name no more than the limit of {MAX_RANK} axes", value)
        return value

    def size(
        self,
        name: str,
        value: object,
        *,
        allow_none: bool = False,
        allow_symbols: bool = False,
        limit: int = MAX_SIZE,
    ) -> PerAxis[Any]:
        """Return a positive int, or a tuple with one for each axis."""
        entries = self.entries(name, value)
        is_valid = is_size if allow_symbols else is_int
        if not all(is_valid(n) or (allow_none and n is None) for n in entries):
            kind = "an int or None" if allow_none else "an int"
            raise self.bad_type(name, f"be {kind}, or a tuple or list with one per axis", value)
        sizes = tuple(int(n) if is_int(n) else n for n in entries)
        if any(is_int(n) and n < 1 for n in sizes):
            raise self.bad_value(name, "be at least 1", value)
        if any(is_int(n) and n > limit for n in sizes):
            raise self.bad_value(name, f"be within the limit of {limit:,}", value)
        return sizes if is_sequence(value) else sizes[0]


def per_axis(size: PerAxis[Any], rank: int) -> tuple[Any, ...]:
    """Repeat a checked size that was given once for all axes."""
    return size if isinstance(size, tuple) else (size,) * rank
