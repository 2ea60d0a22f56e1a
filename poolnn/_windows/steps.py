"""A schedule: the passes that pool a window, and how each one reads its taps."""

import textwrap
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from poolnn._geometry.axes import Axes, SymbolicWindows


class Direction(StrEnum):
    FOLD = "fold"  # Merge the cells of each window.
    SPREAD = "spread"  # Merge, for each cell, the windows that cover it.


class Reader(StrEnum):
    SLICES = "slices"
    TILES = "tiles"
    GATHERS = "gathers"
    NATIVE = "native"


@dataclass(frozen=True)
class Pass:
    """One trip through the data."""

    reader: Reader
    axes: Axes

    def __str__(self) -> str:
        return f"{self.reader}: {', '.join(map(str, self.axes))}"


@dataclass(frozen=True)
class Chain:
    """Pool by `inner` and its results by `outer`, and then merge the `rest` of the taps.

    A spread runs it backwards. If `interleaved`, the cells behind one of `outer`'s taps do not all
    come before those behind the next.
    """

    inner: "Schedule"
    outer: "Schedule"
    rest: "Schedule | None" = None
    interleaved: bool = False

    def __str__(self) -> str:
        outer = "outer, interleaved" if self.interleaved else "outer"
        parts = {"inner": self.inner, outer: self.outer, "rest": self.rest}
        return "\n".join(_headed(name, part) for name, part in parts.items() if part)


@dataclass(frozen=True)
class Renumber:
    """Change the winners from the `old` axes' numbering to that of the `new`, and `then` go on."""

    old: Axes
    new: Axes
    then: "Schedule"

    def __str__(self) -> str:
        return _headed("renumbered", self.then)


@dataclass(frozen=True)
class Fit:
    """Pad or cut these `axes`, whose sizes are symbols, to their `fitted` form, and go on."""

    axes: tuple[SymbolicWindows, ...]
    then: "Schedule"

    def __str__(self) -> str:
        return _headed("fitted", self.then)


Schedule: TypeAlias = Pass | Chain | Renumber | Fit


def readers(step: Schedule) -> set[Reader]:
    if isinstance(step, Pass):
        return {step.reader}
    parts = (step.inner, step.outer, step.rest) if isinstance(step, Chain) else (step.then,)
    return {reader for part in parts if part for reader in readers(part)}


def _headed(heading: str, part: Schedule) -> str:
    return f"{heading}\n{textwrap.indent(str(part), '  ')}"
