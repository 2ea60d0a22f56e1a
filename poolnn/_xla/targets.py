"""Facts about the device that a program is lowered for. Each op chooses its form from them."""

from dataclasses import dataclass, replace
from typing import Literal

import jax
from jax import Array


@dataclass(frozen=True)
class Target:
    """Where a program will run.

    Attributes:
        platform: A "converter" hands the program to another runtime. poolnn knows nothing of an
            "other" platform, such as Apple's.
        whole: Whether each array lies on one device, and int32 can index it flat. Otherwise XLA may
            shard it, and only slices and windows exchange halos.
        emulated: Whether another device runs the TPU's form, by `implementation="reduce_window"`.
    """

    platform: Literal["cpu", "gpu", "tpu", "converter", "other"]
    whole: bool = False
    emulated: bool = False

    @property
    def is_cpu(self) -> bool:
        """A CPU is soon bound by arithmetic. It is fast only in loops that LLVM can vectorize."""
        return self.platform == "cpu"

    @property
    def is_one_cpu(self) -> bool:
        """It scatters on one thread, and can choose a branch without asking another device."""
        return self.is_cpu and self.whole

    @property
    def is_gpu(self) -> bool:
        """A GPU is bound by memory and by its launches. A branch makes it wait for its host."""
        return self.platform == "gpu"

    @property
    def is_tpu(self) -> bool:
        """A TPU has dedicated code for windows, and its compiler writes out each tap of a pass."""
        return self.platform == "tpu"

    @property
    def has_fast_gather(self) -> bool:
        """Whether a gather loads whole rows as vectors, and moves nothing between devices."""
        return self.whole and (self.is_cpu or self.is_gpu)

    @property
    def has_float64(self) -> bool:
        return self.is_cpu or self.is_gpu

    @property
    def has_16_bit_arithmetic(self) -> bool:
        return self.is_gpu or self.is_tpu

    @property
    def has_general_reduce(self) -> bool:
        """Whether a `reduce` may merge by any function, and not only by a sum or a maximum."""
        return self.platform != "converter"

    @property
    def orders_own_sums(self) -> bool:
        """Whether the runtime chooses the order of a sum, so that no bound on its error holds."""
        return self.platform in ("tpu", "converter")


ONE_CPU, SHARDED_CPU = Target("cpu", whole=True), Target("cpu")
ONE_GPU, SHARDED_GPU = Target("gpu", whole=True), Target("gpu")
ONE_TPU, SHARDED_TPU = Target("tpu", whole=True), Target("tpu")
CONVERTER = Target("converter")
ANY_DEVICE = Target("other")  # Its forms shard, run anywhere, and can be differentiated by JAX.


def choose(platform: str | None, whole: bool, native: bool = False) -> Target:
    """`native` asks for the TPU's form on any platform."""
    if native or platform == "tpu":
        return Target("tpu", whole, emulated=platform != "tpu")
    known: dict[str | None, Target] = {"cpu": SHARDED_CPU, "gpu": SHARDED_GPU}
    return replace(known[platform], whole=whole) if platform in known else ANY_DEVICE


def expects_tpu(x: Array) -> bool:
    """Whether a gradient will run on a TPU. What it saves is fixed before its platform is known.

    A mesh names its kind of device. Without one, the program goes to JAX's first platform, which
    JAX sets to a TPU where it finds its chips. Asking for the default backend would start it.
    """
    meshes = jax.typeof(x).sharding.mesh, jax.sharding.get_abstract_mesh()
    device = meshes[0].abstract_device or meshes[1].abstract_device
    platforms = device.platform if device else jax.config.values["jax_platforms"] or ""
    return platforms.startswith("tpu")
