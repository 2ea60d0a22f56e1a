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
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import geometric_mean
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

import poolnn
from benchmarks import report, timing
from benchmarks.case import Case, call, in_each_dtype
from benchmarks.suites import boxes, peers
from benchmarks.suites.windows import COMPILED, masked

MOST_MEAN, MOST, MOST_SCRATCH = 1.1, 1.5, 0.6


class Ratio(NamedTuple):
    """poolnn's bytes over Flax's, and its extra scratch in inputs."""

    accessed: float
    scratch: float
    communicates: bool

    def __str__(self) -> str:
        return f"{self.accessed:.2f}×, {self.scratch:+.2f}" + ", communicates" * self.communicates


def _compiled(case: Case, mode: str, chips: Any) -> Any:
    """The batch is sharded over `chips`."""
    by_batch = jax.NamedSharding(jax.sharding.Mesh(np.array(chips), "batch"), jax.P("batch"))
    arrays = (
        jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=by_batch if a.ndim else None)
        for a in case.like(mode)
    )
    return jax.jit(case.function(mode)).lower(*arrays).compile()


def _ratio(case: Case, mode: str, chips: Any) -> Ratio:
    both = [_compiled(side, mode, chips) for side in (case, case.without_poolnn())]
    ours, flax = (program.cost_analysis()["bytes accessed"] for program in both)
    our_scratch, flax_scratch = (program.memory_analysis().temp_size_in_bytes for program in both)
    one_input = timing.byte_count(case.like()[0]) / len(chips)
    exchange = re.search(r" (all-\w+|collective-permute)[-\w]*\(", both[0].as_text())
    return Ratio(ours / flax, (our_scratch - flax_scratch) / one_input, bool(exchange))


def faults(ratios: Sequence[Ratio]) -> list[str]:
    found = {
        f"mean over {MOST_MEAN}×": geometric_mean(r.accessed for r in ratios) > MOST_MEAN,
        f"a case over {MOST}×": any(r.accessed > MOST for r in ratios),
        f"extra scratch over {MOST_SCRATCH}": any(r.scratch > MOST_SCRATCH for r in ratios),
    }
    return [fault for fault, is_there in found.items() if is_there]


def table(title: str, cases: Iterable[Case], chips: Any) -> list[Sequence[Ratio]]:
    """Print a row for each case. Return the ratios of the forward pass, and those of training."""
    print(report.header(title, "forward", "training step"))
    rows = []
    for case in cases:
        rows.append([_ratio(case, mode, chips) for mode in ("forward", "training")])
        print(report.row(case, *rows[-1]))
    columns: list[Sequence[Ratio]] = list(zip(*rows, strict=True))
    means = (geometric_mean(ratio.accessed for ratio in column) for column in columns)
    print(report.row("geometric mean", *map(report.ratios, means)))
    return columns


def check(windows: Sequence[Case], rois: Sequence[Case], chips: Any) -> list[str]:
    """Print the tables, and return what falls short. Flax finds no indices."""

    def scratch(case: Case, mode: str) -> int:
        return _compiled(case, mode, chips[:1]).memory_analysis().temp_size_in_bytes

    halves = [case for case in windows if case.dtype == "bfloat16" and case.channel_axis == -1]
    found = [fault for column in table("one chip", windows, chips[:1]) for fault in faults(column)]
    sharded = table(f"a batch on {len(chips)} chips", halves, chips)
    found += ["a sharded batch communicates"] * any(r.communicates for c in sharded for r in c)
    table("masked", map(masked, halves), chips[:1])
    argmax = call(poolnn.max_pool_with_argmax)
    table("with indices", (replace(c, pool=argmax) for c in halves if c.op == "max"), chips[:1])
    return found + ["boxes take too much scratch"] * (not boxes.check_scratch(rois, scratch))


if __name__ == "__main__":
    print(f"JAX {jax.__version__}. Bytes over Flax's, and extra scratch in inputs: not times.")
    chips = topologies.get_topology_desc("v5e:2x2", "tpu").devices
    found = check(in_each_dtype(COMPILED), boxes.COMPILED, chips)
    table("over a form by hand", (replace(c, dtype="bfloat16") for c in peers.CASES), chips[:1])
    sys.exit("; ".join(found) or 0)
