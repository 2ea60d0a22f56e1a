"""What six other frameworks computed; see conformance/README.md."""

import functools
import json

import jax
import numpy as np
import pytest

import poolnn
from tests.helpers import ROOT

CASES = list(map(json.loads, (ROOT / "tests/conformance/cases.jsonl").read_text().splitlines()))


def unpack(array, dtype="float32"):
    return np.array(array["data"], dtype).reshape(array["shape"])


def replay(case, x, cotangent, options):
    target = getattr(poolnn, case["call"])
    pool = target(**options) if isinstance(target, type) else functools.partial(target, **options)
    outputs = (lambda x: tuple(pool(x))) if "indices" in case else (lambda x: (pool(x), None))
    if cotangent is None:
        return dict(zip(("values", "indices"), outputs(x), strict=True))
    values, pull, indices = jax.vjp(outputs, x, has_aux=True)
    return {"values": values, "indices": indices, "grad": pull(cotangent)[0]}


def test_all_cases_are_present():
    assert len(CASES) == 240


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_recorded_case(strict, unoptimized, case):
    variants = [case["options"]]
    if "kernel_size" in case["options"]:
        variants.append(case["options"] | {"implementation": "reduce_window"})
    run = jax.jit(lambda *arrays: [replay(case, *arrays, options) for options in variants])
    for got in run(unpack(case["x"]), unpack(case["cotangent"]) if "grad" in case else None):
        for name in {"values", "indices", "grad"} & case.keys():
            want = unpack(case[name], "int32" if name == "indices" else "float32")
            np.testing.assert_allclose(got[name], want, 1e-5, 1e-5, strict=True, err_msg=name)
