"""What other libraries computed; see conformance/README.md."""

import functools
import json

import jax
import numpy as np
import pytest

import poolnn
from tests.support.helpers import ROOT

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


def slow_unless_new(cases):
    """A case is quick if it is the first of its source, or gives its call a new kind of option."""
    seen = set()
    for case in cases:
        given = case["options"] | case.get("arrays", {})
        traits = {case["id"].rsplit("-", 1)[0], case["call"]}
        for name, value in given.items():
            traits.add((case["call"], name, value if isinstance(value, str | bool) else None))
        yield pytest.param(case, id=case["id"], marks=pytest.mark.slow if traits <= seen else ())
        seen |= traits


def test_all_cases_are_present():
    assert len(CASES) == 646


@pytest.mark.parametrize("case", list(slow_unless_new(CASES)))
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
