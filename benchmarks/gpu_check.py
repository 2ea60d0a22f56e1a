"""Check the kernels and bytes of training steps compiled for an H100. `make gpu-check` runs it."""

import sys
from collections.abc import Callable
from dataclasses import replace

import jax
from jax import Array, lax

from benchmarks import report
from benchmarks.cases import MAIN, OTHER, RESNET_STEM, Case
from benchmarks.contenders import Pool, with_backward, with_flax, with_poolnn
from benchmarks.h100 import Program, compile_for_h100

SMALL_WINDOW_CELLS = 27
MOST_TRAFFIC = 1.15
CONSTANTS = 1e-4  # of the floor: room for tables of a few bytes


def pooling_step(case: Case, pool: Pool) -> Program:
    x = jax.ShapeDtypeStruct(case.stored_shape, case.dtype)
    return compile_for_h100(with_backward(pool), x, jax.eval_shape(pool, x))


def block_step(case: Case, pool: Pool) -> Program:
    """A 1×1 convolution, ReLU and the pooling, with the gradients of input and weights."""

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


def faults(case: Case, ours: Program, flax: Program, alone: bool) -> list[str]:
    is_small = case.kernel**case.rank <= SMALL_WINDOW_CELLS
    must_be_tight = alone and is_small and case.op == "max" and case.dtype == "float32"
    found = {
        "scatter": any("scatter" in name for name, _ in ours.kernels),
        "more bytes than Flax": is_small and ours.traffic > flax.traffic + CONSTANTS,
        "not 2 kernels": must_be_tight and len(ours.kernels) != 2,
        f"over {MOST_TRAFFIC}×": must_be_tight and ours.traffic > MOST_TRAFFIC,
    }
    return [fault for fault, is_there in found.items() if is_there]


def main() -> None:
    windowed = [case for case in MAIN + OTHER if case.op in ("max", "avg")]
    small_average = Case("avg", (32, 56, 56, 64), 3, 1, 1, dtype="bfloat16")
    blocks = [MAIN[0], RESNET_STEM, replace(RESNET_STEM, dtype="bfloat16")]
    checks: list[tuple[Case, Callable[[Case, Pool], Program]]] = [
        *((case, pooling_step) for case in (*windowed, small_average)),
        *((case, block_step) for case in blocks),
    ]
    print(f"JAX {jax.__version__}. Kernels, and bytes over the floor, of a training step.\n")
    print(report.header("case", "poolnn", "Flax", "check"))
    failed = False
    for listed, step in checks:
        case, alone = listed.with_batch(8), step is pooling_step
        ours, flax = (step(case, pool) for pool in (with_poolnn(case), with_flax(case)) if pool)
        cells = (f"{len(each.kernels)}, {each.traffic:.2f}×" for each in (ours, flax))
        found = faults(case, ours, flax, alone)
        name = case if alone else f"conv, ReLU, {case}"
        print(report.row(name, *cells, ", ".join(found) or "ok"), flush=True)
        failed |= bool(found)
    sys.exit(failed)


if __name__ == "__main__":
    main()
