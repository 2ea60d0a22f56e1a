"""Count where a training step makes a GPU wait for its host, which no estimate of a cost shows.

Only boxes of any size may wait, in their loops over pieces. Their trips depend on the boxes, so the
GPU's form of those loops is run here, with nothing in its body but a counter.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import jax

from benchmarks import report
from benchmarks.case import Case
from benchmarks.compilers.h100 import Waits, lower_for_h100
from benchmarks.suites import boxes, statistics
from poolnn._ops.boxes import pieces
from poolnn._xla import targets
from poolnn._xla.precise_sums import LEAST_ROW
from tests.support import catalogue

MOST_LOOPS, MOST_TRIPS = 2, 8


def trips(case: Case) -> int:
    """How many trips the loops over pieces make in one training step on a GPU."""
    loop, made = pieces.of_any_boxes, list[int]()

    def counted(reach: Any, sides: Any, length: int, visit: Any, state: Any) -> Any:
        made.append(int(loop(reach, sides, length, lambda so_far, chunk: so_far + 1, 0)))
        return state

    # Without `jit`, the counts are values. With few channels, little else is computed.
    thin = replace(case, shape=(*case.shape[:-1], LEAST_ROW))
    with (
        jax.disable_jit(),
        mock.patch.object(targets, "choose", lambda *_: targets.ONE_GPU),
        mock.patch.object(pieces, "of_any_boxes", counted),
    ):
        thin.function("training")(*thin.like("training", draws=True))
    return sum(made)


def faults(case: Case, waits: Waits, made: int) -> list[str]:
    is_pool = case.op in ("RoIPool", "roi_max_pool")
    may_loop = is_pool or case.options.get("ratio", 1) is None or case.facts.get("adaptive", False)
    found = {
        "a branch": waits.branches > 0,
        "too many loops": waits.loops > MOST_LOOPS * may_loop,
        "too many trips": made > MOST_TRIPS,
    }
    return [fault for fault, is_there in found.items() if is_there]


def check(cases: Sequence[Case]) -> bool:
    print(report.header("training step", "branches", "loops of unknown length", "trips", "check"))
    passed = True
    for case in cases:
        lowered = lower_for_h100(jax.jit(case.function("training")), *case.like("training"))
        waits = Waits.of(str(lowered.compile().as_text()))
        made = trips(case) if waits.loops and "boxes" in case.facts else 0
        found = faults(case, waits, made)
        print(report.row(case, *waits, made or "", ", ".join(found) or "ok"))
        passed &= not found
    return passed


def _of_call(call: Any) -> Case:
    is_adaptive = call.name.endswith("roi_align") and not call.options.get("sampling_ratio")
    case = Case(call.name, call)
    return case.on(call.x.shape, {"adaptive": True} if is_adaptive else {})


_USUAL = {"boxes": 512}
_MAPS = boxes.STRIDE_4, boxes.STRIDE_8
# Every op's usual call, the forms that only large inputs take, and a detector's boxes.
CASES = [
    *(_of_call(op.usual_call) for op in catalogue.OPS),
    *statistics.CASES,
    *(boxes.ALIGN.on(shape, _USUAL, to=7, ratio=ratio) for shape in _MAPS for ratio in (2, None)),
    *(boxes.MAX.on(shape, _USUAL, to=7) for shape in _MAPS),
    boxes.PYRAMID.on(boxes.STRIDE_4, _USUAL, to=7, ratio=None),
    boxes.ROTATED.on(boxes.STRIDE_8, _USUAL, to=7, ratio=None),
]
