"""The kinds of device that a lowering tells apart, one row each."""

from dataclasses import dataclass, replace
from enum import Flag, auto

import jax
from jax import Array


class Quirk(Flag):
    """A habit of a compiler that `xla_workarounds.py` describes, and works around."""

    NONE = 0
    LOOP_FOR_EACH_RESULT = auto()
    WRITES_SHARED_TAPS = auto()
    DROPS_BARRIERS = auto()
    RECOMPUTES_TABLES = auto()
    MOVES_GATHERED_AXIS = auto()
    REORDERS_PADDED_TAPS = auto()
    UNROLLS_SHORT_LOOPS = auto()
    MERGES_FOR_EACH_READER = auto()
    RUNS_LOOPS_ON_ONE_CORE = auto()


@dataclass(frozen=True)
class Target:
    """What suits one kind of device.

    Attributes:
        max_taps: The most taps in a pass whose windows overlap much.
        streams: Whether it reads a few long streams faster than many short ones.
        gathers_rows: Whether a gather of whole rows beats a padded slice. No sharded array may
            reach such a target, since a gather cannot exchange halos.
        max_table: If not 0, each computed table costs a kernel. Those of up to this many entries
            are then constants, and rows are gathered by no larger one.
        slides_natively: Whether `reduce_window` beats a padded slice, where it skips no cell.
        branchless: Whether to use forms that LLVM can vectorize: the reductions in `branchless.py`,
            the integers of `keys.py`, operations on bits, and padding and borders for each tap.
        serial_scatter: Whether a scatter is so slow that it pays to test the indices first.
        native: Whether to use XLA's own window operations wherever they fit.
        compares_halves: Whether it compares 16-bit floats as they are, and not as float32.
        library_sums: Whether a `reduce` goes to XLA's library for CPUs, YNNPACK, without a
            copy of its input. No device says so, but a sum does for a plan that is `raw`.
        masks_taps: Whether a search masks each tap, since XLA would write out a masked input.
        selects_freely: Whether `select_and_scatter` may select by any rule. XLA shards it only if
            the rule is one bare comparison, and otherwise gathers the whole array on each device.
        reduces_gathers: Whether one gather of all taps fuses into a `reduce`, where each tap's own
            indices would cost a kernel.
        reduces_in_trees: Whether any `reduce` merges only a few cells one after another.
        doubles: Whether a long sum may run in float64. Otherwise the runtime orders every sum.
        portable: Whether to do without a general `reduce` and most loops, as converters must.
    """

    name: str
    max_taps: int
    streams: bool = False
    gathers_rows: bool = False
    max_table: int = 0
    slides_natively: bool = False
    branchless: bool = False
    serial_scatter: bool = False
    native: bool = False
    compares_halves: bool = False
    library_sums: bool = False
    masks_taps: bool = False
    selects_freely: bool = False
    reduces_gathers: bool = False
    reduces_in_trees: bool = False
    doubles: bool = True
    portable: bool = False
    quirks: Quirk = Quirk.NONE


# A GPU is bound by memory, so one pass with many taps beats several passes with few. This form
# also shards and runs anywhere.
ACCELERATOR = Target("accelerator", max_taps=27)
# In 16 bits a GPU is bound by instructions too, and under a `pad` it loads one value at a time.
SHARDED_GPU = Target(
    "sharded GPU",
    max_taps=27,
    slides_natively=True,
    compares_halves=True,
    masks_taps=True,
    reduces_gathers=True,
    reduces_in_trees=True,
)
ONE_GPU = replace(SHARDED_GPU, name="one GPU", gathers_rows=True, max_table=2**13)
# A TPU's compiler writes out the taps of a pass, but has dedicated code for windows.
SHARDED_TPU = Target("sharded TPU", max_taps=27, native=True, compares_halves=True, doubles=False)
ONE_TPU = replace(SHARDED_TPU, name="one TPU", selects_freely=True)
PORTABLE = Target("converters", max_taps=27, doubles=False, portable=True)
# A CPU is soon bound by arithmetic.
SHARDED_CPU = Target(
    "sharded CPU",
    max_taps=13,
    streams=True,
    branchless=True,
    quirks=Quirk.LOOP_FOR_EACH_RESULT | Quirk.WRITES_SHARED_TAPS,
)
ONE_CPU = Target(
    "one CPU",
    max_taps=13,
    streams=True,
    gathers_rows=True,
    branchless=True,
    serial_scatter=True,
    quirks=~Quirk.NONE,
)


def off_tpu(target: Target) -> Target:
    """A TPU's form, for another device."""
    return replace(target, quirks=Quirk.REORDERS_PADDED_TAPS)


def choose(platform: str | None, whole: bool, native: bool = False) -> Target:
    """`whole` says that each array lies on one device, and that int32 can index it flat."""
    if native or platform == "tpu":
        target = ONE_TPU if whole else SHARDED_TPU
        return target if platform == "tpu" else off_tpu(target)
    if platform == "cpu":
        return ONE_CPU if whole else SHARDED_CPU
    if platform == "gpu":
        return ONE_GPU if whole else SHARDED_GPU
    return ACCELERATOR


def expects_tpu(x: Array) -> bool:
    """Whether a gradient will run on a TPU. What it saves is fixed before its platform is known.

    A mesh names its kind of device. Without one, the program goes to JAX's first platform, which
    JAX sets to a TPU where it finds its chips. Asking for the default backend would start it.
    """
    meshes = jax.typeof(x).sharding.mesh, jax.sharding.get_abstract_mesh()
    device = meshes[0].abstract_device or meshes[1].abstract_device
    platforms = device.platform if device else jax.config.values["jax_platforms"] or ""
    return platforms.startswith("tpu")
