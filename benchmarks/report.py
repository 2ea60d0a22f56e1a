"""Results as Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.measure import Result
from benchmarks.wait import Wait

RIVALS = ("PyTorch", "Flax")
MODES = {"forward": "forward", "training": "forward with backward"}


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*names: str) -> str:
    return f"{row(*names)}\n{'|---' * len(names)}|"


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:.2f}"


def pair(values: Iterable[float], unit: str = "") -> str:
    return " / ".join(number(value) + unit for value in values) or "none"


def lead(result: Result, mode: str, rivals: Sequence[str] = RIVALS) -> float | None:
    """How many times faster poolnn is than the fastest of `rivals`, if any of them ran."""
    times = getattr(result, mode)
    theirs = [times[name] for name in rivals if name in times]
    return min(theirs) / times["poolnn"] if theirs else None


TIMES_HEADER = header("case", "poolnn", *RIVALS, "copy", "lead")


def times_row(result: Result) -> str:
    names, both = ("poolnn", *RIVALS, "copy"), (result.forward, result.training)
    times = (pair(each[name] for each in both if name in each) for name in names)
    return row(result.case, *times, pair(filter(None, (lead(result, m) for m in MODES)), "×"))


WAIT_HEADER = header("model", "poolnn", "Flax", "total over Flax's")


def wait_row(model: str, waits: dict[str, Wait]) -> str:
    ours, flax = waits["poolnn"], waits["Flax"]
    return row(model, pair(ours), pair(flax), pair([sum(ours) / sum(flax)], "×"))


def summary(results: Sequence[Result]) -> str:
    max_only = [result for result in results if result.case.op == "max"]
    comparisons = {
        "the faster rival": (results, RIVALS),
        "Flax": (results, ["Flax"]),
        "Flax, max pooling": (max_only, ["Flax"]),
    }
    lines = [header("lead over", "geometric mean", "least")]
    for name, (chosen, rivals) in comparisons.items():
        leads = [list(filter(None, (lead(r, mode, rivals) for r in chosen))) for mode in MODES]
        if all(leads):
            lines.append(
                row(name, pair(map(geometric_mean, leads), "×"), pair(map(min, leads), "×"))
            )
    return "\n".join(lines)


def costs(results: Sequence[Result]) -> str:
    lines = [header("case", "compile, s: poolnn / Flax", "saved, MB: poolnn", *RIVALS)]
    for result in results:
        saved = result.saved_bytes
        sizes = (number(saved[n] / 1e6) if n in saved else "none" for n in ("poolnn", *RIVALS))
        lines.append(row(result.case, pair(result.compile_seconds.values()), *sizes))
    return "\n".join(lines)


def chart(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.5 + 0.3 * len(results)), layout="constrained")
    styles = {"PyTorch": ("o", "#e66100"), "Flax": ("s", "#5d3a9b"), "copy": ("|", "0.3")}
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (mode, name) in zip(panels, MODES.items(), strict=True):
        axes.axvline(1, color="#1a85ff", label="poolnn")
        for rival, (marker, color) in styles.items():
            leads = [lead(result, mode, [rival]) or float("nan") for result in results]
            axes.plot(leads, range(len(results)), marker, color=color, label=rival)
        axes.set(title=name, xscale="log", xlabel="time over poolnn's (right: poolnn is faster)")
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.grid(color="0.9")
    panels[0].set_yticks(range(len(results)), [str(result.case) for result in results], fontsize=8)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.suptitle(title, fontsize=10)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
