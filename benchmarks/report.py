"""Results as Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.case import Case

LEGEND = (
    "poolnn's times are in ms, and the others' are multiples of those. A pair is forward / forward "
    "with backward. † marks a rival whose results differ."
)
_FIGURES: list[Callable[[list[float]], float]] = [geometric_mean, min, max]


class Result(NamedTuple):
    """A race's figures by contender. `times` has one in ms for each mode that it ran."""

    case: Case
    times: dict[str, list[float]]
    memory_bytes: dict[str, float]  # in the last mode
    disagreeing: set[str]

    def speedups(self, *rivals: str) -> list[float]:
        """In each mode, the time of the fastest of these, or of all rivals, over poolnn's."""
        theirs = _by_mode(self.times.get(name, []) for name in rivals or self.case.rivals)
        return [min(each) / ours for each, ours in zip(theirs, self.times["poolnn"], strict=False)]

    def row(self, rivals: Sequence[str]) -> str:
        cells = (ratios(*self.speedups(name)) + "†" * (name in self.disagreeing) for name in rivals)
        return row(self.case, " / ".join(map(number, self.times["poolnn"])), *cells)


def _by_mode(rows: Iterable[Sequence[float]]) -> list[list[float]]:
    """The columns of rows of which some lack the later modes."""
    return [list(filter(None, column)) for column in zip_longest(*rows)]


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*names: str) -> str:
    return f"\n{row(*names)}\n{'|---' * len(names)}|"


def number(value: float) -> str:
    return (
        f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 0.995 else f"{value:#.2g}"
    )


def ratios(*values: float) -> str:
    return " / ".join(f"{number(value)}×" for value in values) or "none"


def summary(title: str, cases: Iterable[tuple[str, list[float]]]) -> str:
    """A row for each group. A case is given as its group's name and its ratio in each mode."""
    listed, lines = list(cases), [header(title, "cases", "geometric mean", "least", "most")]
    for group in dict(listed):
        if columns := _by_mode(figures for name, figures in listed if name == group):
            cells = (ratios(*map(figure, columns)) for figure in _FIGURES)
            lines.append(row(group, len(columns[0]), *cells))
    return "\n".join(lines)
