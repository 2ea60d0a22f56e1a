"""Results as Markdown tables."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.case import Case

Groups = list[tuple[str, list[float]]]  # rows of a summary, each with a ratio for each mode
LEGEND = (
    "poolnn's times are in ms, and the others' are multiples of those. A pair is forward / forward "
    "with backward. † marks a rival whose results differ."
)


class Result(NamedTuple):
    """A race's figures by contender. `times` has one in ms for each mode that it ran."""

    case: Case
    times: dict[str, list[float]]
    disagreeing: set[str]

    def speedups(self, *rivals: str) -> list[float]:
        """In each mode, the time of the fastest of these, or of all rivals, over poolnn's."""
        theirs = _by_mode(self.times.get(name, []) for name in rivals or self.case.rivals)
        return [min(each) / ours for each, ours in zip(theirs, self.times["poolnn"], strict=False)]

    def by_contender(self) -> Groups:
        return [(name, self.speedups(name)) for name in self.times if name != "poolnn"]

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
    digits = ".0f" if value >= 99.95 else "#.3g" if value >= 0.995 else "#.2g"
    return format(value, digits)


def ratios(*values: float) -> str:
    return " / ".join(f"{number(value)}×" for value in values) or "none"


def summary(title: str, cases: Iterable[Groups]) -> str:
    """A row for each group that any of the cases names."""
    listed = [pair for groups in cases for pair in groups]
    lines = [header(title, "cases", "geometric mean", "least", "most")]
    for group in sorted(dict(listed)):
        if columns := _by_mode(each for name, each in listed if name == group):
            figures = zip(*((geometric_mean(c), min(c), max(c)) for c in columns), strict=True)
            lines.append(row(group, len(columns[0]), *(ratios(*each) for each in figures)))
    return "\n".join(lines)
