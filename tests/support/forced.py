"""Targets that the tests make a CPU lower for."""

import contextlib
from dataclasses import dataclass
from unittest import mock

from poolnn._windows import schedule
from poolnn._xla import targets
from poolnn._xla.targets import Target


@dataclass(frozen=True)
class Limited(Target):
    """A target with lower limits in the schedule, so that small windows take large ones' forms."""

    limits: tuple = ()


EMULATED_TPU = Target("tpu", emulated=True)
MANY_PASSES = Limited("cpu", whole=True, limits=(("CPU_TAPS", 3),))
NONE_SMALL = Limited("cpu", whole=True, limits=(("SMALL_ARRAY", 0),))
SMALL_TABLES = Limited("gpu", whole=True, limits=(("GPU_TABLE", 16),))

# Forms that the CPU would not pick by itself, or only for windows too large to test quickly.
FORCED = {
    "accelerator": targets.ANY_DEVICE,
    "one_gpu": targets.ONE_GPU,
    "several_gpus": targets.SHARDED_GPU,
    "tpu": EMULATED_TPU,
    "several_cpus": targets.SHARDED_CPU,
    "many_passes": MANY_PASSES,
}


def limits_of(target):
    if not isinstance(target, Limited):
        return contextlib.nullcontext()
    return mock.patch.multiple(schedule, **dict(target.limits))


def name_of(target):
    return f"{'one' if target.whole else 'sharded'} {target.platform}"
