"""Time `jax.jvp` beside a training step, which moves as many bytes."""

from collections.abc import Callable
from statistics import geometric_mean

import jax
from jax import Array

import poolnn
from benchmarks import report
from benchmarks.cases import MAIN, OTHER
from benchmarks.contenders import with_backward, with_poolnn
from benchmarks.timing import jax_runner, race

IMAGES = (16, 72, 72, 48)
CASES = {
    str(c): (with_poolnn(c), c.stored_shape, c.dtype) for c in MAIN + OTHER if c.op != "unpool"
}
CASES |= {
    repr(layer): (layer, IMAGES, "float32")
    for layer in (
        poolnn.BlurPool2d(3),
        poolnn.BlurPool2d(5),
        poolnn.MaxPool2d(3, 2, "same", border="reflect"),
    )
}


def measure(
    pool: Callable[[Array], Array], shape: tuple[int, ...], dtype: str, rounds: int
) -> dict[str, float]:
    x, tangent = (jax.random.normal(jax.random.key(seed), shape, dtype) for seed in (0, 1))
    training = jax_runner(with_backward(pool), [(x, pool(tangent))])
    jvp = jax_runner(lambda x, tangent: jax.jvp(pool, (x,), (tangent,)), [(x, tangent)])
    return race({"training": training, "jvp": jvp}, rounds)


def print_table(only: str, rounds: int) -> None:
    print(report.header("case", "training step", "jvp", "ratio"))
    ratios = []
    for name in filter(lambda name: only in name, CASES):
        training, jvp = measure(*CASES[name], rounds).values()
        ratios.append(jvp / training)
        print(report.row(name, *map(report.number, (training, jvp, ratios[-1]))), flush=True)
    if ratios:
        print(report.row("geometric mean", "", "", report.number(geometric_mean(ratios))))
