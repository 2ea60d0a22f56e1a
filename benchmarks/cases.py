"""The shapes that are measured."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

DTYPES = ("float32", "bfloat16")


@dataclass(frozen=True)
class Case:
    """`shape` is channels last. For "adaptive" and "global" ops, `kernel` is the output size.

    `same` stands for TensorFlow's padding, which an average does not count.
    """

    op: str
    shape: tuple[int, ...]
    kernel: int = 1
    stride: int = 1
    padding: int = 0
    channels_first: bool = False
    dtype: str = "float32"
    same: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape) - 2

    @property
    def stored_shape(self) -> tuple[int, ...]:
        batch, *spatial, channels = self.shape
        return (batch, channels, *spatial) if self.channels_first else self.shape

    @property
    def pooled_dims(self) -> tuple[int, ...]:
        return tuple(dim + self.channels_first for dim in range(1, self.rank + 1))

    @property
    def pooled_sizes(self) -> list[int]:
        lost = 1 if self.same else self.kernel - 2 * self.padding
        return [(size - lost) // self.stride + 1 for size in self.shape[1:-1]]

    def with_batch(self, factor: int) -> "Case":
        return replace(self, shape=(self.shape[0] * factor, *self.shape[1:]))

    def __str__(self) -> str:
        window = f"k{self.kernel} s{self.stride} p{self.padding}"
        detail = {"adaptive": f"to {self.kernel}", "global": ""}.get(self.op.split()[0], window)
        notes = ["channels first"] * self.channels_first + [self.dtype] * (self.dtype != "float32")
        return ", ".join([f"{self.op} {detail}".strip(), "×".join(map(str, self.shape)), *notes])


def in_each_dtype(chosen: Iterable[Case], batch_factor: int) -> list[Case]:
    """Each case in float32 and in bfloat16, with `batch_factor` times its batch."""
    larger = (case.with_batch(batch_factor) for case in chosen)
    return list(dict.fromkeys(replace(case, dtype=dtype) for case in larger for dtype in DTYPES))


RESNET_STEM = Case("max", (32, 112, 112, 64), 3, 2, 1)

MAIN = [
    Case("max", (128, 28, 28, 32), 2, 2),
    Case("max", (8, 224, 224, 64), 2, 2),
    RESNET_STEM,
    replace(RESNET_STEM, channels_first=True),
    replace(RESNET_STEM, dtype="bfloat16"),
    Case("max", (32, 28, 28, 192), 3, 1, 1),
    Case("max", (8, 20, 20, 512), 13, 1, 6),
    Case("max", (2, 32, 64, 64, 32), 2, 2),
    Case("max", (32, 4096, 128), 4, 4),
    Case("avg", (32, 56, 56, 128), 2, 2),
    Case("avg", (32, 56, 56, 64), 3, 1, 1),
    Case("avg", (32, 720, 64), 25, 1, 12),
    Case("global avg", (64, 7, 7, 2048)),
    Case("adaptive avg", (32, 13, 13, 256), 6),
    Case("unpool", (4, 180, 240, 64), 2, 2),
]

# Odd sizes, few channels, mid-sized windows, overlap in 1-D and 3-D, and strided averages.
OTHER = [
    Case("max", (32, 55, 55, 96), 3, 2),
    Case("max", (16, 57, 57, 96), 3, 2, 1),
    Case("max", (16, 113, 113, 64), 2, 2),
    Case("max", (16, 112, 112, 64), 2, 2, channels_first=True),
    Case("max", (32, 112, 112, 64), 2, 2, dtype="bfloat16"),
    Case("max", (32, 224, 224, 3), 3, 2, 1),
    Case("max", (64, 56, 56, 8), 3, 2, 1),
    Case("max", (16, 40, 40, 128), 5, 1, 2),
    Case("max", (16, 56, 56, 64), 7, 2, 3),
    Case("max", (8, 66, 66, 128), 11, 11),
    Case("max", (32, 2048, 64), 5, 2, 2),
    Case("max", (2, 16, 56, 56, 32), 3, 2, 1),
    Case("avg", (32, 35, 35, 192), 3, 2, 1),
    Case("avg", (32, 17, 17, 768), 5, 3),
    Case("avg", (32, 56, 56, 64), 3, 2, 1, channels_first=True),
    Case("avg", (32, 112, 112, 3), 3, 1, 1),
    Case("global max", (16, 56, 56, 128)),
    Case("adaptive avg", (16, 52, 52, 128), 7),
    Case("adaptive max", (16, 30, 30, 256), 7),
    Case("unpool", (4, 90, 120, 64), 3, 2, 1),
]


def _wider(op: str, shape: tuple[int, ...], kernel: int) -> tuple[Case, Case]:
    return Case(op, shape, kernel, 1, kernel // 2), Case(op, shape, 10 * kernel, 1, 5 * kernel)


# Each pair is a case and the same with ten times the input, or a window ten times as wide.
GROWTH = [
    *(
        (c, c.with_batch(10))
        for c in (Case(op, (8, 112, 112, 64), 3, 2, 1) for op in ("max", "avg"))
    ),
    *(_wider(op, (8, 16384, 64), kernel) for op in ("max", "avg") for kernel in (3, 25, 100)),
    *(_wider(op, (2, 256, 256, 32), kernel) for op in ("max", "avg") for kernel in (3, 7)),
]
