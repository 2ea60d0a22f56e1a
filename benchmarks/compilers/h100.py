"""Estimate a program's cost on an H100, on a machine without a GPU.

The real GPU compiler runs, but nothing is executed: the result is a model's estimate, never a time.
A kernel is charged its launch, and the larger of moving its bytes and issuing its machine
instructions. Instructions are counted once as they stand, so a kernel with a loop is undercharged.
Cache misses, atomics and latency are not seen.
"""

import math
import re
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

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

BYTES_PER_SECOND = 3.0e12  # what a large copy reaches
THREAD_INSTRUCTIONS_PER_SECOND = 132 * 128 * 1.98e9
LAUNCH_SECONDS = 2e-6  # assumed, for a kernel inside a CUDA graph

_NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element"}
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?%(\S+) = (.+?) ([a-z][a-z-]*)\(([^)]*)\)")
_ARRAY = re.compile(r"(pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_LAUNCH = re.compile(
    r"kernel=(\w+), profile_annotation=([\w.-]+).*?blocks: \{(.*?)\}, threads/block: \{(.*?)\}"
)
_SASS = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z][\w.]*).*?;")


@dataclass(frozen=True)
class Kernel:
    name: str
    bytes: int  # of its operands and results, each counted once
    instructions: int = 0  # of all its threads

    @property
    def seconds(self) -> float:
        issue = self.instructions / THREAD_INSTRUCTIONS_PER_SECOND
        return LAUNCH_SECONDS + max(self.bytes / BYTES_PER_SECOND, issue)


class Waits(NamedTuple):
    """Where a GPU waits for its host: at a branch, and at each trip of a loop of unknown length."""

    branches: int = 0
    loops: int = 0

    @classmethod
    def of(cls, hlo: str) -> "Waits":
        loops = (line for line in hlo.splitlines() if " while(" in line)
        return cls(hlo.count(" conditional("), sum("known_trip_count" not in n for n in loops))


@dataclass(frozen=True)
class Program:
    """A compiled program. The floor is to read each argument and write each result once."""

    kernels: list[Kernel]
    floor_bytes: int
    temp_bytes: int
    waits: Waits = field(default_factory=Waits)

    @property
    def traffic(self) -> float:
        return sum(kernel.bytes for kernel in self.kernels) / self.floor_bytes

    @property
    def estimate(self) -> float:
        """The model's time over the floor's."""
        return sum(kernel.seconds for kernel in self.kernels) * BYTES_PER_SECOND / self.floor_bytes

    def __str__(self) -> str:
        return f"{len(self.kernels)}, {self.traffic:.2f}×, {self.estimate:.2f}×"


def _bytes(shape: str) -> int:
    return sum(
        math.prod(int(n) for n in dims.split(",") if n) * int(bits or 8) // 8
        for _, bits, dims in _ARRAY.findall(shape)
    )


def _run(tool: str, *arguments: str | Path) -> str:
    path = next(Path(sysconfig.get_path("purelib"), "nvidia").glob(f"*/bin/{tool}"))
    return subprocess.run([path, *arguments], check=True, capture_output=True, text=True).stdout


def _instruction_counts(dump: Path) -> dict[str, int]:
    """How many machine instructions each kernel has."""
    counts = {}
    for ptx in dump.glob("*.ptx"):
        _run("ptxas", "-arch=sm_90a", ptx, "-o", dump / "cubin")
        for text in _run("nvdisasm", "-c", dump / "cubin").split("\n.text.")[1:]:
            counts[text.split(":")[0]] = sum(opcode != "NOP" for opcode in _SASS.findall(text))
    return counts


def lower_for_h100(jitted: Any, *arguments: Any, gpus: int = 1) -> jax.stages.Lowered:
    """Lower a `jax.jit` function for H100s. Only the arguments' shapes and dtypes are read.

    Several `gpus` share the first axis of each argument, along an explicit axis of their mesh.
    """
    found = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology=f"1x1x{gpus}")
    kind, names = (AxisType.Explicit, ["gpu"]) if gpus > 1 else (AxisType.Auto, [])
    mesh = Mesh(np.array(found.devices), ("gpu",), axis_types=(kind,))
    on_gpu = NamedSharding(mesh, PartitionSpec(*names))
    placed = [jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=on_gpu) for a in arguments]
    return jitted.lower(*placed)


def compile_for_h100(
    function: Callable[..., object], *arguments: jax.ShapeDtypeStruct, gpus: int = 1
) -> Program:
    """Compile `function` for an H100 and list the kernels of its entry computation."""
    with tempfile.TemporaryDirectory() as dump:
        options: Any = {"xla_dump_to": dump, "xla_dump_emitter_re": "ptx|llvm"}
        lowered = lower_for_h100(jax.jit(function), *arguments, gpus=gpus)
        compiled = lowered.compile(compiler_options=options)
        launched = _LAUNCH.findall(next(Path(dump).glob("*thunk_sequence.txt")).read_text())
        if not launched:
            raise RuntimeError(
                f"JAX {jax.__version__} does not list its kernels in the form that this check "
                "reads. Use the newest JAX: make gpu-check PYTHON=python3.13 VENV=.venv-newest"
            )
        counts = _instruction_counts(Path(dump))
    instructions = {
        name: math.prod(map(int, f"{blocks},{threads}".split(","))) * counts[symbol]
        for symbol, name, blocks, threads in launched
    }

    hlo = str(compiled.as_text())
    sizes: dict[str, int] = {}
    kernels = []
    for line in hlo[hlo.index("\nENTRY ") :].splitlines():
        if match := _INSTRUCTION.match(line):
            name, shape, opcode, operands = match.groups()
            sizes[name] = _bytes(shape)
            if opcode not in _NO_KERNEL:
                read = sum(sizes[operand] for operand in set(re.findall(r"%([\w.-]+)", operands)))
                if name.startswith("wrapped_slice"):  # It reads only what it keeps.
                    read = sizes[name]
                kernels.append(Kernel(name, read + sizes[name], instructions.get(name, 0)))

    memory: Any = compiled.memory_analysis()
    floor = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return Program(kernels, floor, memory.temp_size_in_bytes, Waits.of(hlo))
