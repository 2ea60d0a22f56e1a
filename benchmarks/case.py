"""A case: one call of poolnn, its arrays, and what it is compared with."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

DTYPES = ("float32", "bfloat16")
_KEYWORDS = {"k": "kernel_size", "s": "stride", "p": "padding", "to": "output_size"}
_KEYWORDS |= {"n": "num_segments", "t": "temperature"}
_DRAWN = np.random.default_rng(0).standard_normal((3, 1_000_003), np.float32)


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def normal(shape: Sequence[int], dtype: Any = "float32", seed: int = 0) -> Any:
    """A prime number of normal values, repeated. NumPy would take seconds for a GPU's input."""
    return (jax.numpy if on_gpu() else np).resize(_DRAWN[seed].astype(dtype), shape)


def call(function: Callable[..., Any], *array_names: str, **fixed: Any) -> Callable[..., Any]:
    """`function` with the short options that a case's name shows, and its arrays by position."""
    return functools.partial(_call, function, array_names, **fixed)


def _call(function: Any, names: Sequence[str], x: Any, *arrays: Any, **options: Any) -> Any:
    if options.pop("channels_first", False):
        options["data_format"] = "channels_first"
    keywords = {_KEYWORDS.get(key, key): value for key, value in options.items()}
    return function(x, **dict(zip(names, arrays, strict=True)), **keywords)


def all_agree(case: "Case", results: Sequence[Any], ours: Sequence[Any]) -> bool:
    """Each side gives a tie's gradient to another cell, and random floats do tie now and then."""
    pairs = zip(results, ours, strict=False)
    return results is ours or all(np.isclose(a, b, 1e-3, 1e-4).mean() > 0.9999 for a, b in pairs)


def values_agree(case: "Case", results: Sequence[Any], ours: Sequence[Any]) -> bool:
    return all_agree(case, results[:1], ours)


def close_values(case: "Case", results: Sequence[Any], ours: Sequence[Any]) -> bool:
    """A line by hand rounds in its own dtype, and gives no 0 for an empty segment."""
    theirs, right = (np.asarray(each[0], np.float32) for each in (results, ours))
    tolerance = 1e-3 if case.dtype == "float32" else 0.05
    return bool((np.isclose(theirs, right, tolerance, tolerance) | np.isinf(theirs)).all())


@dataclass(frozen=True, eq=False)
class Case:
    """The call `pool(x, *others(case), **options)`. Declare an op once, and put it `on` shapes.

    Its modes are "forward", "training", which takes a cotangent before the arrays, "jvp", which
    takes a tangent of `x` there, and "eager", which has no `jit`. "first call" and "first step" are
    the waits for "forward" and "training" to compile.
    """

    op: str
    pool: Callable[..., Any]
    by_hand: Any = None  # the same call in Flax or plain JAX
    others: Callable[["Case"], list[Any]] | None = None
    learned: int = 1  # how many of the arrays get a gradient
    modes: tuple[str, ...] = ("forward", "training")
    rivals: tuple[str, ...] = ("PyTorch",)  # "Flax" and "JAX" stand for `by_hand`.
    variants: dict[str, "Case"] = field(default_factory=dict)  # other calls to time beside it
    agrees: Callable[["Case", Any, Any], bool] = all_agree  # judges results, given poolnn's
    must_agree: bool = False  # whether a rival that differs stops the run
    draw: Callable[..., np.ndarray] = normal  # makes `x`
    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    options: dict[str, Any] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # what else sets it apart, such as its ids
    exported_for: str | None = None  # a platform
    gpus: int = 1  # how many share the batch, for a compiler's estimate

    def on(self, shape: tuple[int, ...], facts: Any = (), **options: Any) -> "Case":
        return replace(self, shape=shape, facts=dict(facts), options=options)

    def versus(self, variants: dict[str, "Case"]) -> "Case":
        """A race against other calls of poolnn, in which no results are compared."""
        return replace(self, rivals=(), variants=variants, agrees=all_agree)

    def with_batch(self, factor: int) -> "Case":
        variants = {name: case.with_batch(factor) for name, case in self.variants.items()}
        return replace(self, shape=(self.shape[0] * factor, *self.shape[1:]), variants=variants)

    def without_poolnn(self) -> "Case":
        return replace(self, pool=self.by_hand)

    def __str__(self) -> str:
        settings = (self.options | self.facts).items()
        words = [key if value is True else f"{key}={value}" for key, value in settings]
        notes = [self.dtype] * (self.dtype != "float32")
        return ", ".join([" ".join([self.op, *words]), "×".join(map(str, self.shape)), *notes])

    @property
    def channel_axis(self) -> int:
        return 1 if self.options.get("channels_first") else -1

    def function(self, mode: str = "forward") -> Callable[..., Any]:
        pool = functools.partial(self.pool, **self.options)
        function = {"training": training(pool, self.learned), "jvp": _jvp(pool)}.get(mode, pool)
        if not self.exported_for:
            return function
        exporter = jax.export.export(jax.jit(function), platforms=[self.exported_for])
        return exporter(*self.like(mode)).call

    def like(self, mode: str = "forward", draws: bool = False) -> list[Any]:
        """The function's arguments. Unless it `draws` them, the large ones are only shapes."""
        x = (self.draw if draws else jax.ShapeDtypeStruct)(self.shape, self.dtype)
        arrays = [x, *(self.others(self) if self.others else [])]
        if mode not in ("training", "jvp"):
            return arrays
        y = jax.tree.leaves(jax.eval_shape(functools.partial(self.pool, **self.options), *arrays))
        first = y[0] if mode == "training" else x
        return [normal(first.shape, first.dtype, seed=1) if draws else first, *arrays]


def in_each_dtype(cases: Iterable[Case]) -> list[Case]:
    copies = (replace(case, dtype=dtype) for case in cases for dtype in DTYPES)
    return list({str(case): case for case in copies}.values())


def training(pool: Callable[..., Any], learned: int = 1) -> Callable[..., Any]:
    """From `(cotangent, *arrays)` to the values, the gradients and any indices."""

    def step(cotangent: Any, *arrays: Any) -> list[Any]:
        def values_first(*chosen: Any) -> tuple[Any, list[Any]]:
            values, *indices = jax.tree.leaves(pool(*chosen, *arrays[learned:]))
            return values, indices

        y, pull, indices = jax.vjp(values_first, *arrays[:learned], has_aux=True)
        return [y, *pull(cotangent), *indices]

    return step


def _jvp(pool: Callable[..., Any]) -> Callable[..., Any]:
    return lambda tangent, x, *others: jax.jvp(lambda x: pool(x, *others), (x,), (tangent,))
