"""Check the values and costs of programs that are compiled for an H100, without one.

`faults`, `boxes.check_scratch` and `waits.check` say which costs fail. For the suite `values`,
NumPy interprets each program twice: with every step rounded, and with a GPU's division and fused
multiply-adds.

Instructions limit medians, 3-D and shardable windows, and bfloat16 windows that overlap much. A
long 1-D border is copied, a wrapped average takes a kernel to stay exact, and attention launches a
few small ones. Sorts and scatters are undercharged on both sides.
"""

import argparse
import functools
import itertools
import math
import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import geometric_mean
from typing import Any

import jax
from jax import Array, lax

from benchmarks import report
from benchmarks.case import Case, in_each_dtype
from benchmarks.compilers import waits
from benchmarks.compilers.h100 import Program, compile_for_h100
from benchmarks.compilers.h100_values import on_h100
from benchmarks.suites import any_window, boxes, peers, statistics, values
from benchmarks.suites.windows import AVG, COMPILED, MAX, masked

SMALL_WINDOW_CELLS = 27
MOST_TRAFFIC = 1.15
MOST_MEAN_ESTIMATES = {"grid": 1.4, "data-parallel": 1.3}
MOST_OVER_BY_HAND = 1.5  # A form by hand guards no edge, so it may take a pass less.
MOST_OVER_AVERAGES = 3  # A sliding deviation sums in float64, and the line by hand cancels.
TABLES = 1.005  # Room, beside Flax, for a few small constants.

IMAGES, SEQUENCES, VOLUMES = (256, 56, 56, 64), (512, 1024, 128), (32, 16, 56, 56, 32)


def _in_block(case: Case) -> Case:
    """A 1×1 convolution, ReLU and the pooling, with the gradients of input and weights."""

    def block(pool: Any, x: Array, weights: Array, **options: Any) -> Array:
        numbers = ("NHWC", "HWIO", "NHWC")
        y = lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, numbers)
        return pool(jax.nn.relu(y), **options)

    weights = jax.ShapeDtypeStruct((1, 1, case.shape[-1], case.shape[-1]), case.dtype)
    ours, flax = (functools.partial(block, pool) for pool in (case.pool, case.by_hand))
    return replace(case, pool=ours, by_hand=flax, others=lambda case: [weights], learned=2)


def _common(shape: tuple[int, ...], **options: Any) -> list[Case]:
    ops, windows = (MAX, AVG), [(2, 2, 0), (3, 2, 1), (3, 1, 1)]
    cases = (op.on(shape, k=k, s=s, p=p, **options) for op in ops for k, s, p in windows)
    return [replace(case, dtype="bfloat16") for case in cases]


def _program(case: Case, mode: str = "training") -> Program:
    return compile_for_h100(case.function(mode), *case.like(mode), gpus=case.gpus)


def faults(case: Case, ours: Program, flax: Program) -> list[str]:
    if any(ours.waits):
        return ["waits for the host"]
    if case.op not in ("max", "avg"):
        most = MOST_OVER_AVERAGES if case.op == "sliding std" else MOST_OVER_BY_HAND
        return ["far behind"] * (ours.estimate > flax.estimate * most)
    is_alone = not (case.others or case.exported_for)
    is_plain = is_alone and case.options["k"] ** (len(case.shape) - 2) <= SMALL_WINDOW_CELLS
    must_be_tight = is_plain and case.op == "max" and case.dtype == "float32"
    found = {
        "scatter": any("scatter" in kernel.name for kernel in ours.kernels),
        "behind Flax": ours.estimate > flax.estimate * TABLES,
        "more bytes than Flax": is_plain and ours.traffic > flax.traffic * TABLES,
        "not 2 kernels": must_be_tight and len(ours.kernels) != 2,
        f"over {MOST_TRAFFIC}×": must_be_tight and ours.traffic > MOST_TRAFFIC,
    }
    return [fault for fault, is_there in found.items() if is_there]


def check_costs(cases: Sequence[Case]) -> bool:
    print(report.header("case", "poolnn", "Flax, or by hand", "check"))
    passed, estimates = True, []
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        programs = threads.map(lambda c: (_program(c), _program(c.without_poolnn())), cases)
        for case, (ours, flax) in zip(cases, programs, strict=True):
            found = faults(case, ours, flax)
            print(report.row(case, ours, flax, ", ".join(found) or "ok"))
            estimates.append((ours.estimate, flax.estimate))
            passed &= not found
    means = [geometric_mean(each) for each in zip(*estimates, strict=True)]
    limits = (most for name, most in MOST_MEAN_ESTIMATES.items() if cases == SUITES[name])
    too_high = means[0] > (limit := next(limits, math.inf))
    verdict = f"over {limit}×" if too_high else "ok"
    print(report.row("geometric mean", *map(report.ratios, means), verdict))
    return passed and not too_high


def check_boxes(cases: Sequence[Case]) -> bool:
    return boxes.check_scratch(cases, lambda case, mode: _program(case, mode).temp_bytes)


def check_values(names: Sequence[str]) -> bool:
    print(report.header("call", "each step rounded", "as a GPU may round"))
    passed = True
    for name in names:
        trial = (values.TRIALS | values.FUSED)[name]()
        try:
            found = list(map(trial.faults, on_h100(trial.function, *trial.arrays)))
        except NotImplementedError as error:
            found = [str(error)] * 2
        print(report.row(name, *(each or "ok" for each in found)))
        passed &= not any(found)
    return passed


GRID = in_each_dtype(
    op.on(shape, k=k, s=s, p=p)
    for shape, op, k, s in itertools.product((IMAGES, SEQUENCES), (MAX, AVG), (2, 3, 4, 5), (1, 2))
    for p in (0, k // 2)
)
SUITES: dict[str, list[Any]] = {
    "values": [*values.TRIALS, *values.FUSED],
    "grid": GRID,
    "benchmark": COMPILED,
    "channels-first": _common((256, 64, 56, 56), channels_first=True),
    "3-D": _common(VOLUMES),
    "masked": [masked(case) for case in _common(IMAGES)],
    "data-parallel": [replace(case, gpus=2).with_batch(2) for case in _common(IMAGES)],
    # An export has the form that a program gets on a mesh whose axes are automatic.
    "shardable": [replace(case, exported_for="cuda") for case in _common(IMAGES)],
    "conv-ReLU-pool": [_in_block(c) for c in (*_common(IMAGES), MAX.on(IMAGES, k=3, s=2, p=1))],
    "peers": in_each_dtype(case.with_batch(8) for case in peers.CASES),
    "statistics": in_each_dtype(case.with_batch(8) for case in statistics.CASES),
    "any-window": [
        case.with_batch(8)
        for case in (*any_window.WINDOWS, *any_window.DEVIATIONS, *statistics.SEGMENT_MEDIANS)
    ],
    "boxes": boxes.COMPILED,
    "waits": waits.CASES,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make gpu-check", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    options = parser.parse_args()

    print(f"JAX {jax.__version__}. Kernels, and bytes and the estimate over the floor: not times.")
    checks: dict[str, Any] = {"values": check_values, "boxes": check_boxes, "waits": waits.check}
    passed = []
    for name in options.suites:
        if cases := [case for case in SUITES[name] if options.only in str(case)]:
            print(f"\n## {name}")
            passed.append(checks.get(name, check_costs)(cases))
    sys.exit(not all(passed) if passed else f"No case has {options.only!r} in its name.")


if __name__ == "__main__":
    main()
