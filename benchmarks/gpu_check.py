"""Check the values and costs of programs that are compiled for an H100, without one.

`make gpu-check` runs this.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import geometric_mean
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks import box_contests, report
from benchmarks.box_contests import BoxContest
from benchmarks.cases import MAIN, OTHER, RESNET_STEM, Case
from benchmarks.contenders import with_backward, with_flax, with_poolnn
from benchmarks.contests import CONTESTS, Contest
from benchmarks.h100 import Program, compile_for_h100
from benchmarks.h100_values import on_h100
from benchmarks.statistic_contests import STATISTIC_CONTESTS
from benchmarks.trials import FUSED, TRIALS

SMALL_WINDOW_CELLS = 27
MOST_TRAFFIC = 1.15
MOST_MEAN_ESTIMATE = 1.4
MOST_OVER_BY_HAND = 1.5  # A form by hand guards no edge, so it may take a pass less.
TABLES = 1.005  # Room, beside Flax, for a few small constants.

DTYPES = ("bfloat16", "float32")
IMAGES, SEQUENCES, VOLUMES = (256, 56, 56, 64), (512, 1024, 128), (32, 16, 56, 56, 32)


def alone(case: Case, ours: bool) -> Program:
    pool: Any = (with_poolnn if ours else with_flax)(case)
    x = jax.ShapeDtypeStruct(case.stored_shape, case.dtype)
    return compile_for_h100(with_backward(pool), x, jax.eval_shape(pool, x))


def shardable(case: Case, ours: bool) -> Program:
    """An export has the form that a program on several GPUs gets."""
    pool: Any = (with_poolnn if ours else with_flax)(case)
    x = jax.ShapeDtypeStruct(case.stored_shape, case.dtype)
    arguments = x, jax.eval_shape(pool, x)
    exported = jax.export.export(jax.jit(with_backward(pool)), platforms=["cuda"])(*arguments)
    return compile_for_h100(exported.call, *arguments)


def masked(case: Case, ours: bool) -> Program:
    pool: Any = (with_poolnn if ours else with_flax)(case)

    def by_hand(x: Array, mask: Array) -> Array:
        kept = mask[..., None]
        if case.op == "max":
            return pool(jnp.where(kept, x, -jnp.inf))
        return pool(jnp.where(kept, x, 0)) / pool(kept.astype(x.dtype)).clip(min=1e-6)

    def step(x: Array, mask: Array, cotangent: Array) -> object:
        return with_backward(lambda x: (pool if ours else by_hand)(x, mask=mask))(x, cotangent)

    x = jax.ShapeDtypeStruct(case.shape, case.dtype)
    mask = jax.ShapeDtypeStruct(case.shape[:-1], bool)
    return compile_for_h100(step, x, mask, jax.eval_shape(pool, x))


def in_block(case: Case, ours: bool) -> Program:
    """A 1×1 convolution, ReLU and the pooling, with the gradients of input and weights."""
    pool: Any = (with_poolnn if ours else with_flax)(case)

    def block(x: Array, weights: Array) -> Array:
        numbers = ("NHWC", "HWIO", "NHWC")
        return pool(
            jax.nn.relu(lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, numbers))
        )

    def step(x: Array, weights: Array, cotangent: Array) -> object:
        y, pull = jax.vjp(block, x, weights)
        return y, pull(cotangent)

    x = jax.ShapeDtypeStruct(case.shape, case.dtype)
    weights = jax.ShapeDtypeStruct((1, 1, case.shape[-1], case.shape[-1]), case.dtype)
    return compile_for_h100(step, x, weights, jax.eval_shape(block, x, weights))


def contested(contest: Contest, ours: bool) -> Program:
    return compile_for_h100(contest.step(ours), *contest.like())


class Suite(NamedTuple):
    step: Callable[[Any, bool], Program]
    cases: Sequence[Case | Contest]
    rival: str = "Flax"


def _common(shape: tuple[int, ...], **options: Any) -> list[Case]:
    windows = itertools.product(("max", "avg"), [(2, 2, 0), (3, 2, 1), (3, 1, 1)])
    return [Case(op, shape, *window, dtype="bfloat16", **options) for op, window in windows]


GRID = [
    Case(op, shape, kernel, stride, padded * (kernel // 2), dtype=dtype)
    for dtype, shape, op, kernel, stride, padded in itertools.product(
        DTYPES, (IMAGES, SEQUENCES), ("max", "avg"), (2, 3, 4, 5), (1, 2), (False, True)
    )
]
SUITES = {
    "grid": Suite(alone, GRID),
    "benchmark": Suite(alone, [c.with_batch(8) for c in MAIN + OTHER if c.op in ("max", "avg")]),
    "channels-first": Suite(alone, _common(IMAGES, channels_first=True)),
    "3-D": Suite(alone, _common(VOLUMES)),
    "masked": Suite(masked, _common(IMAGES)),
    "shardable": Suite(shardable, _common(IMAGES)),
    "conv-ReLU-pool": Suite(in_block, [*_common(IMAGES), replace(RESNET_STEM, shape=IMAGES)]),
    "peers": Suite(
        contested, [replace(c.with_batch(8), dtype=t) for t in DTYPES for c in CONTESTS], "by hand"
    ),
    "statistics": Suite(
        contested,
        [replace(c.with_batch(8), dtype=t) for t in DTYPES for c in STATISTIC_CONTESTS],
        "by hand",
    ),
}


def faults(case: Case | Contest, ours: Program, flax: Program, is_alone: bool) -> list[str]:
    if isinstance(case, Contest):
        return ["far behind"] * (ours.estimate > flax.estimate * MOST_OVER_BY_HAND)
    is_small = case.kernel**case.rank <= SMALL_WINDOW_CELLS
    must_be_tight = is_alone and is_small and case.op == "max" and case.dtype == "float32"
    found = {
        "scatter": any("scatter" in kernel.name for kernel in ours.kernels),
        "behind Flax": ours.estimate > flax.estimate * TABLES,
        "more bytes than Flax": is_alone and is_small and ours.traffic > flax.traffic * TABLES,
        "not 2 kernels": must_be_tight and len(ours.kernels) != 2,
        f"over {MOST_TRAFFIC}×": must_be_tight and ours.traffic > MOST_TRAFFIC,
    }
    return [fault for fault, is_there in found.items() if is_there]


def _cell(program: Program) -> str:
    loops = "+" * any(kernel.loops for kernel in program.kernels)
    return f"{len(program.kernels)}, {program.traffic:.2f}×, {program.estimate:.2f}×{loops}"


def check(name: str, suite: Suite) -> bool:
    """Print a suite's table, and say whether it passed."""
    print(f"\n## {name}\n\n{report.header('case', 'poolnn', suite.rival, 'check')}")
    passed, estimates = True, []
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        programs = threads.map(lambda c: (suite.step(c, True), suite.step(c, False)), suite.cases)
        for case, (ours, flax) in zip(suite.cases, programs, strict=True):
            found = faults(case, ours, flax, suite.step is alone)
            print(report.row(case, _cell(ours), _cell(flax), ", ".join(found) or "ok"), flush=True)
            estimates.append((ours.estimate, flax.estimate))
            passed &= not found
    means = [geometric_mean(each) for each in zip(*estimates, strict=True)]
    too_high = suite.cases == GRID and means[0] > MOST_MEAN_ESTIMATE
    verdict = f"over {MOST_MEAN_ESTIMATE}×" if too_high else "ok"
    print(report.row("geometric mean", *(f"{mean:.2f}×" for mean in means), verdict))
    return passed and not too_high


def check_boxes(cases: Sequence[BoxContest]) -> bool:
    """The boxes decide how often a loop runs, so there is no estimate."""
    print("\n## boxes\n\nKernels, and scratch over maps and output.\n")
    print(report.header("case", "forward", "training step", "check"))
    passed = True
    for case in cases:
        programs = compile_for_h100(case.function(), *case.like()[1:]), contested(case, True)
        scratch = [program.temp_bytes / case.floor_bytes() for program in programs]
        cells = (f"{p.distinct_kernels}, {s:.2f}×" for p, s in zip(programs, scratch, strict=True))
        fits = max(scratch) <= case.most_scratch
        print(report.row(case, *cells, "ok" if fits else "too much scratch"), flush=True)
        passed &= fits
    return passed


def check_values(names: Sequence[str]) -> bool:
    print(
        "\n## values\n\nThe compiled program's results, against the tests' plain loops, and"
        " after fused arithmetic against the same input written out.\n"
    )
    print(report.header("call", "each step rounded", "as a GPU may round"))
    passed = True
    for name in names:
        trial = (TRIALS | FUSED)[name]()
        try:
            program = on_h100(trial.function, *trial.arrays)
            found = [trial.faults(program(each, each)) for each in (False, True)]
        except NotImplementedError as error:
            found = [[str(error)]] * 2
        print(report.row(name, *("; ".join(each) or "ok" for each in found)), flush=True)
        passed &= not any(found)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    names = ["values", *SUITES, "boxes"]
    parser.add_argument("--suites", nargs="+", choices=names, default=names)
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    options = parser.parse_args()

    def chosen(cases: Iterable[Any]) -> list[Any]:
        return [case for case in cases if options.only in str(case)]

    print(f"JAX {jax.__version__}. Kernels, bytes over the floor, and the estimate over the floor.")
    print("None of these is a time. + marks a loop, which the estimate charges for only once.")
    passed = True
    for name in options.suites:
        if name == "values" and (cases := chosen(TRIALS | FUSED)):
            passed &= check_values(cases)
        if name == "boxes" and (cases := chosen(box_contests.COMPILED)):
            passed &= check_boxes(cases)
        if name in SUITES and (cases := chosen(SUITES[name].cases)):
            passed &= check(name, SUITES[name]._replace(cases=cases))
    sys.exit(not passed)


if __name__ == "__main__":
    main()
