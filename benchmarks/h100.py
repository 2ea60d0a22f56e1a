"""List the kernels that XLA would launch on an H100, on a machine without a GPU.

Needs `jax[cuda12]` and `JAX_PLATFORMS=cpu`. The real GPU compiler runs, but nothing is executed:
the result is a count of kernels and bytes, never a time.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies

# NVIDIA H100 SXM's published limits, in the form of XLA's GpuTargetConfigProto.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
runtime_version { major: 12 minor: 9 }
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}
"""

_NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (.+?) ([a-z][a-z-]*)\(([^)]*)\)")
_ARRAY = re.compile(r"(pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")


@dataclass(frozen=True)
class Program:
    """A compiled program: its kernels, each with the bytes of its operands and results."""

    kernels: list[tuple[str, int]]
    floor_bytes: int

    @property
    def traffic(self) -> float:
        """Bytes through all kernels, over reading each argument and writing each result once.

        An operand counts once per kernel, so re-reads that miss the cache are not seen.
        """
        return sum(size for _, size in self.kernels) / self.floor_bytes


def _bytes(shape: str) -> int:
    return sum(
        math.prod(int(n) for n in dims.split(",") if n) * int(bits or 8) // 8
        for _, bits, dims in _ARRAY.findall(shape)
    )


def compile_for_h100(function: Callable[..., object], *arguments: jax.ShapeDtypeStruct) -> Program:
    """Compile `function` for an H100 and list the kernels of its entry computation."""
    devices = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    mesh = jax.sharding.Mesh(np.array(devices.devices), ("gpu",))
    on_gpu = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
    placed = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=on_gpu) for a in arguments]
    compiled = jax.jit(function).lower(*placed).compile()

    hlo = str(compiled.as_text())
    sizes: dict[str, int] = {}
    kernels = []
    for line in hlo[hlo.index("\nENTRY ") :].splitlines():
        if match := _INSTRUCTION.match(line):
            name, shape, opcode, operands = match.groups()
            sizes[name] = _bytes(shape)
            if opcode not in _NO_KERNEL:
                read = sum(sizes[operand] for operand in set(re.findall(r"%([\w.-]+)", operands)))
                kernels.append((name, read + sizes[name]))

    memory: Any = compiled.memory_analysis()
    floor = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return Program(kernels, floor)
