"""Race each contest against its peer, and print the table."""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from statistics import geometric_mean
from typing import Any

import jax.numpy as jnp
import numpy as np

from benchmarks import report
from benchmarks.contests import Contest
from benchmarks.measure import fastest
from benchmarks.timing import Runner, jax_runner, race


def _arrays(contest: Contest) -> list[Any]:
    """The cotangent, the input and the others."""
    rng = np.random.default_rng(0)
    cotangent, x = (rng.standard_normal(like.shape, np.float32) for like in contest.like()[:2])
    return [jnp.asarray(array) for array in (cotangent, contest.input(x), *contest.others())]


def measure(contest: Contest, rounds: int) -> tuple[list[dict[str, float]], bool]:
    """The times forward and with backward, and whether the two sides' results agree."""
    arrays = _arrays(contest)

    def in_jax(ours: bool) -> tuple[Any, Runner, Runner]:
        training = jax_runner(contest.step(ours), [arrays])
        return training.run()[0], jax_runner(contest.function(ours), [arrays[1:]]), training

    results, *ours = in_jax(True)
    if contest.peer == "jax":
        ways = [in_jax(False)]
    else:
        ways = list(import_module("benchmarks.rivals.peers").entries(contest, arrays))
    # Each side gives a tie's gradient to another cell, and random floats do tie now and then.
    compared = 1 if contest.op == "mode" else len(results)  # A mode is a tie by its nature.
    pairs = (pair for way in ways for pair in [*zip(results, way[0], strict=True)][:compared])
    agrees = all(contest.agrees(a, b) for a, b in pairs)
    theirs: Any = [fastest(way[mode] for way in ways) for mode in (1, 2)]
    races = zip(ours, theirs, strict=True)
    return [race({"poolnn": a, "peer": b}, rounds) for a, b in races], agrees


def print_table(contests: Sequence[Contest], rounds: int, with_torch: bool) -> None:
    print(report.header("case", "poolnn", "peer", "its time", "lead"))
    leads: dict[str, list[Any]] = {}
    for contest in contests:
        if contest.peer != "jax" and not (with_torch and find_spec(contest.peer)):
            print(report.row(contest, "skipped", contest.peer, "not there", "none"))
            continue
        times, agrees = measure(contest, rounds)
        ours, theirs = ([each[name] for each in times] for name in ("poolnn", "peer"))
        lead = np.divide(theirs, ours)
        leads.setdefault(contest.group, []).append(lead)
        cells = report.pair(ours), contest.peer, report.pair(theirs) + report.MARK * (not agrees)
        print(report.row(contest, *cells, report.pair(lead, "×")), flush=True)
    print(f"\n{report.header('lead in', 'geometric mean', 'least')}")
    for name, rows in leads.items():
        by_mode = np.transpose(rows)
        print(report.row(name, *(report.pair(map(f, by_mode), "×") for f in (geometric_mean, min))))


def print_growth(pairs: Sequence[tuple[Contest, Contest]], rounds: int) -> None:
    """The rows of the table of growth: each larger call's times and memory over the smaller's."""
    for pair in pairs:
        forward, training = {}, {}
        for name, contest in zip(("small", "large"), pair, strict=True):
            arrays = _arrays(contest)
            forward[name] = jax_runner(contest.function(True), [arrays[1:]])
            training[name] = jax_runner(contest.step(True), [arrays])
        times = (race(runners, rounds) for runners in (forward, training))
        memory = training["large"].memory_bytes / training["small"].memory_bytes
        ratios = [each["large"] / each["small"] for each in times], [memory]
        print(report.row(*pair, *(report.pair(each, "×") for each in ratios)), flush=True)
