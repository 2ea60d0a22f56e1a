"""Results as Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks import rivals
from benchmarks.measure import Result
from benchmarks.wait import Wait

RIVALS = ("Flax", *rivals.PACKAGES)
MARK = "†"
MODES = {"forward": "forward", "training": "forward with backward"}


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def header(*names: str) -> str:
    return f"{row(*names)}\n{'|---' * len(names)}|"


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:.2f}"


def pair(values: Iterable[float], unit: str = "") -> str:
    return " / ".join(number(value) + unit for value in values) or "none"


def lead(result: Result, mode: str, names: Sequence[str] = RIVALS) -> float | None:
    """How many times faster poolnn is than the fastest of these rivals, if any of them ran."""
    times = getattr(result, mode)
    theirs = [times[name] for name in names if name in times]
    return min(theirs) / times["poolnn"] if theirs else None


def times_header(names: Sequence[str]) -> str:
    return header("case", "poolnn", *names, "copy", "lead")


def times_row(result: Result, names: Sequence[str]) -> str:
    def cell(name: str) -> str:
        times = pair(each[name] for each in (result.forward, result.training) if name in each)
        return times + MARK * (name in result.disagreeing)

    leads = pair(filter(None, (lead(result, mode) for mode in MODES)), "×")
    return row(result.case, *map(cell, ("poolnn", *names, "copy")), leads)


STEP_HEADER = header("model", "poolnn", "Flax", "lead")


def step_row(model: str, times: dict[str, float]) -> str:
    ours, flax = times["poolnn"], times["Flax"]
    return row(model, number(ours), number(flax), pair([flax / ours], "×"))


WAIT_HEADER = header("model", "poolnn", "Flax", "total over Flax's")


def wait_row(model: str, waits: dict[str, Wait]) -> str:
    ours, flax = waits["poolnn"], waits["Flax"]
    return row(model, pair(ours), pair(flax), pair([sum(ours) / sum(flax)], "×"))


def summary(results: Sequence[Result]) -> str:
    maxima = [result for result in results if result.case.op == "max"]
    comparisons = {
        **{name: (results, [name]) for name in RIVALS},
        "the fastest rival": (results, RIVALS),
        "Flax, max pooling": (maxima, ["Flax"]),
        "oneDNN, max at stride 2": ([r for r in maxima if r.case.stride == 2], ["oneDNN"]),
    }
    lines = [header("lead over", "geometric mean", "least")]
    for name, (chosen, names) in comparisons.items():
        by_mode = (list(filter(None, (lead(r, mode, names) for r in chosen))) for mode in MODES)
        if leads := list(filter(None, by_mode)):
            means, least = map(geometric_mean, leads), map(min, leads)
            lines.append(row(name, pair(means, "×"), pair(least, "×")))
    return "\n".join(lines)


def costs(results: Sequence[Result]) -> str:
    names = ("poolnn", "PyTorch", "Flax")
    lines = [header("case", "compile, s: poolnn / Flax", "saved, MB: poolnn", *names[1:])]
    for result in results:
        saved = result.saved_bytes
        sizes = (number(saved[n] / 1e6) if n in saved else "none" for n in names)
        lines.append(row(result.case, pair(result.compile_seconds.values()), *sizes))
    return "\n".join(lines)


def chart(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 1.5 + 0.3 * len(results)), layout="constrained")
    styles = {
        "Flax": ("s", "#5d3a9b"),
        "PyTorch": ("o", "#e66100"),
        "oneDNN": ("^", "#009e73"),
        "ONNX Runtime": ("x", "#d41159"),
        "copy": ("|", "0.3"),
    }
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
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.suptitle(title, fontsize=10)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
