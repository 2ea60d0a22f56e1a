"""What other libraries computed; see conformance/README.md."""

import functools
import itertools
import json
import re

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import ROOT
from tests.support.pairs import few_that_cover

FILES = sorted((ROOT / "tests/conformance").glob("*.jsonl"))
CASES = [json.loads(line) for path in FILES for line in path.read_text().splitlines()]


def unpack(array, dtype="float32"):
    if isinstance(array, list):
        return list(map(unpack, array))
    return np.array(array["data"], array.get("dtype", dtype)).reshape(array["shape"])


def replay(case, options, x, cotangent, given):
    target = getattr(poolnn, case["call"])
    pool = target(**options) if isinstance(target, type) else functools.partial(target, **options)
    learned = {name: array for name, array in given.items() if f"grad_{name}" in case}

    def outputs(x, learned):
        result = pool(x, **given | learned)
        return tuple(result) if "indices" in case else (result, None)

    if cotangent is None:
        return dict(zip(("values", "indices"), outputs(x, learned), strict=True))
    values, pull, indices = jax.vjp(outputs, x, learned, has_aux=True)
    grad, others = pull(cotangent)
    others = {f"grad_{name}": array for name, array in others.items()}
    return {"values": values, "indices": indices, "grad": grad} | others


def source(case):
    return {re.split("[-_]", case["id"])[0]}


def traits(case):
    """Its source, its call, and each option's name, with its value if that is a choice."""
    given = case["options"] | case.get("arrays", {})
    kinds = ((n, v if isinstance(v, str | bool | None) else np.size(v)) for n, v in given.items())
    return {*source(case), case["call"], *kinds}


def covering(together, traits=traits):
    """The ids of a few cases that have every set of so many traits that any case has."""
    sets = {c["id"]: {*map(frozenset, itertools.combinations(traits(c), together))} for c in CASES}
    return set(few_that_cover(sets))


def pytest_generate_tests(metafunc):
    """The quick cases have every source, and the slow ones every pair of traits."""
    if "case" in metafunc.fixturenames:
        quick, paired = covering(1, source), covering(2)
        is_thorough = metafunc.config.getoption("hypothesis_profile") == "thorough"
        cases = [
            pytest.param(case, id=name, marks=() if name in quick else pytest.mark.slow)
            for case in CASES
            if (name := case["id"]) in quick | paired or is_thorough
        ]
        metafunc.parametrize("case", cases)


def test_all_cases_are_present():
    assert len(CASES) == 646


def test_recorded_case(strict, case):
    variants = [case["options"]]
    if "kernel_size" in case["options"] and not case["id"].startswith(("vision", "order")):
        variants.append(case["options"] | {"implementation": "reduce_window"})
    run = jax.jit(lambda *arrays: [replay(case, options, *arrays) for options in variants])
    given = {name: unpack(array) for name, array in case.get("arrays", {}).items()}
    tolerance = case.get("tolerance", 1e-5)
    for got in run(unpack(case["x"]), unpack(case["cotangent"]) if "grad" in case else None, given):
        for name in got.keys() & case.keys():
            want = unpack(case[name], "int32" if name == "indices" else "float32")
            for a, b in zip(*map(jax.tree.leaves, (got[name], want)), strict=True):
                np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True, err_msg=name)
