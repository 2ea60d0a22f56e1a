"""Compare poolnn with Flax by the counts of the compiler for a TPU v5e. `make tpu-check` runs it.

It needs `jax[tpu]` and `JAX_PLATFORMS=cpu`, but no TPU. Nothing runs, so no figure is a time.
"""

import os

# Left alone, libtpu asks a cloud metadata server what it runs on.
os.environ.update(
    TPU_SKIP_MDS_QUERY="1",
    TPU_ACCELERATOR_TYPE="v5litepod-4",
    TPU_WORKER_ID="0",
    TPU_WORKER_HOSTNAMES="localhost",
    TPU_LOG_DIR="disabled",
)

import re
import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import poolnn
from benchmarks import box_contests, report
from benchmarks.box_contests import BoxContest
from benchmarks.cases import Case
from benchmarks.contenders import with_flax, with_poolnn
from benchmarks.contests import CONTESTS, Contest

MOST_MEAN, MOST, MOST_SCRATCH = 1.1, 1.5, 0.6

WINDOWS = [
    ((256, 4096, 128), 4, 4, 0),
    ((256, 2048, 64), 5, 2, 2),
    ((256, 112, 112, 64), 3, 2, 1),
    ((64, 224, 224, 64), 2, 2, 0),
    ((256, 55, 55, 96), 3, 2, 0),
    ((256, 28, 28, 192), 3, 1, 1),
    ((64, 20, 20, 512), 13, 1, 6),
    ((16, 32, 64, 64, 32), 2, 2, 0),
    ((16, 16, 56, 56, 32), 3, 2, 1),
]
CASES = [
    Case(op, *window, dtype=dtype)
    for op in ("max", "avg")
    for window in WINDOWS
    for dtype in ("bfloat16", "float32")
]


class Counts(NamedTuple):
    """One program's bytes accessed, bytes of scratch, kernels, and whether chips exchange data."""

    accessed: float
    scratch: int
    fusions: int
    communicates: bool


class Ratio(NamedTuple):
    """poolnn's bytes over Flax's, and its extra scratch in inputs."""

    accessed: float
    scratch: float
    communicates: bool

    def __str__(self) -> str:
        return f"{self.accessed:.2f}×, {self.scratch:+.2f}" + ", communicates" * self.communicates


def count(pool: Callable[..., Any], arrays: Sequence[Any], chips: Any, training: bool) -> Counts:
    """Compile `pool(*arrays)`, with the batch sharded over `chips`."""
    mesh = Mesh(np.array(chips), "batch")

    def by_batch(array: Any) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*["batch"][: array.ndim]))
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding)

    def step(cotangent: Any, x: Any, *others: Any) -> Any:
        def values_first(x: Any) -> Any:
            values, *indices = jax.tree.leaves(pool(x, *others))
            return values, indices

        y, pull, indices = jax.vjp(values_first, x, has_aux=True)
        return y, indices, pull(cotangent)

    if training:
        arrays = [jax.tree.leaves(jax.eval_shape(pool, *arrays))[0], *arrays]
    compiled: Any = jax.jit(step if training else pool).lower(*map(by_batch, arrays)).compile()
    return Counts(
        compiled.cost_analysis()["bytes accessed"],
        compiled.memory_analysis().temp_size_in_bytes,
        compiled.as_text().count(" fusion("),
        bool(re.search(r" (all-\w+|collective-permute)[-\w]*\(", compiled.as_text())),
    )


def compare(case: Case, chips: Any, variant: str = "") -> list[Ratio]:
    """The forward pass and a training step. Flax gets no mask, and finds no indices."""
    x = jax.ShapeDtypeStruct(case.shape, case.dtype)
    ours: Any = with_poolnn(case)
    flax: Any = with_flax(case)
    variants = {
        "": (ours, [x]),
        "masked": (
            lambda x, mask: ours(x, mask=mask),
            [x, jax.ShapeDtypeStruct(case.shape[:-1], bool)],
        ),
        "with indices": (lambda x: poolnn.max_pool_with_argmax(x, **ours.keywords), [x]),
    }
    return _ratios(variants[variant], (flax, [x]), chips)


def _ratios(ours: tuple[Any, Any], theirs: tuple[Any, Any], chips: Any) -> list[Ratio]:
    """Each side is a function and its arrays."""
    x = ours[1][0]
    one_input = x.size * x.dtype.itemsize / len(chips)
    ratios = []
    for training in (False, True):
        a, b = count(*ours, chips, training), count(*theirs, chips, training)
        extra = (a.scratch - b.scratch) / one_input
        ratios.append(Ratio(a.accessed / b.accessed, extra, a.communicates))
    return ratios


def faults(ratios: Sequence[Ratio]) -> list[str]:
    found = {
        f"mean over {MOST_MEAN}×": statistics.geometric_mean(r.accessed for r in ratios)
        > MOST_MEAN,
        f"a case over {MOST}×": any(r.accessed > MOST for r in ratios),
        f"extra scratch over {MOST_SCRATCH}": any(r.scratch > MOST_SCRATCH for r in ratios),
    }
    return [fault for fault, is_there in found.items() if is_there]


def table(title: str, cases: Iterable[Case], chips: Any, variant: str = "") -> list[list[Ratio]]:
    print(f"\n{title}\n\n{report.header('case', 'forward', 'training step')}")
    rows = []
    for case in cases:
        rows.append(compare(case, chips, variant))
        print(report.row(case, *rows[-1]), flush=True)
    means = (
        statistics.geometric_mean(r.accessed for r in each) for each in zip(*rows, strict=True)
    )
    print(report.row("geometric mean", *(f"{mean:.2f}×" for mean in means)))
    return rows


def contest_table(contests: Iterable[Contest], chips: Any) -> None:
    print(f"\nOver the same written by hand\n\n{report.header('case', 'forward', 'training step')}")
    for contest in contests:
        ours, by_hand = ((contest.function(side), contest.like()[1:]) for side in (True, False))
        print(report.row(contest, *_ratios(ours, by_hand, chips)), flush=True)


def check_boxes(cases: Iterable[BoxContest], chips: Any) -> list[str]:
    """The boxes decide how often a loop runs, so the compiler cannot count its bytes."""
    print("\nBoxes: kernels, and scratch over maps and output\n")
    print(report.header("case", "forward", "training step"))
    found = []
    for case in cases:
        both = [count(case.function(), case.like()[1:], chips, step) for step in (False, True)]
        scratch = [counts.scratch / case.floor_bytes() for counts in both]
        cells = (f"{c.fusions}, {s:.2f}×" for c, s in zip(both, scratch, strict=True))
        print(report.row(case, *cells), flush=True)
        found += [f"{case} takes too much scratch"] * (max(scratch) > case.most_scratch)
    return found


def check(cases: Sequence[Case], chips: Any) -> list[str]:
    """Print the tables, and return what falls short."""
    halves = [case for case in cases if case.dtype == "bfloat16"]
    alone = table("One chip", cases, chips[:1])
    found = [fault for column in zip(*alone, strict=True) for fault in faults(column)]
    sharded = table(f"A batch on {len(chips)} chips", halves, chips)
    found += ["a sharded batch communicates"] * any(r.communicates for row in sharded for r in row)
    table("Masked", halves, chips[:1], "masked")
    table("With indices", (c for c in halves if c.op == "max"), chips[:1], "with indices")
    return found


def main() -> None:
    print(f"JAX {jax.__version__}. Bytes over Flax's, and extra scratch in inputs: not times.")
    chips = topologies.get_topology_desc("v5e:2x2", "tpu").devices
    found = check(CASES, chips)
    contest_table((replace(contest, dtype="bfloat16") for contest in CONTESTS), chips[:1])
    found += check_boxes(box_contests.COMPILED, chips[:1])
    sys.exit("; ".join(found) or 0)


if __name__ == "__main__":
    main()
