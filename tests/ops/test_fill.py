"""The corners of `fill_value`. `tests/every_op/test_fill.py` tries it on each op."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import poolnn
from tests.support.helpers import like, lowered, training_step

NAN, INF = np.nan, np.inf
X = np.float32([NAN, 2, 4, INF, 8, 1])
IDS = np.int32([0, 1, 1, 2, 2, -1])


def test_each_way_to_have_nothing_to_pool(strict):
    """The elements that do not count are NaN or infinite, and so are the cotangents of the fill."""
    fill = {"axis": 0, "fill_value": NAN}
    weights, logits = np.float32([0, 1, 3, 2, -2, 1]), np.float32([-INF, 0, 0, -INF, 5, 0])

    def pool(arrays):
        x, weights, logits = arrays
        mask = np.isfinite(X)
        results = [
            poolnn.segment_avg_pool(x, IDS, 3, weights=weights, **fill),
            poolnn.segment_avg_pool(x, IDS, 4, logits=logits, **fill),
            poolnn.segment_std_pool(x, IDS, 2, correction=1, **fill),
            poolnn.std_pool(x[:3], 2, padding=1, correction=1, **fill),
            poolnn.max_pool(x[1:3], 1, 2, ceil_mode="cover_all", **fill),
            poolnn.avg_pool(x[:3], 2, padding=1, count_include_pad=True, mask=mask[:3], **fill),
            poolnn.sum_pool(x[:3], 2, padding=1, border="zeros", mask=mask[:3], **fill),
            poolnn.global_top_k_pool(x[1:3], 3, **fill),
            poolnn.adaptive_max_pool(x, 2, lengths=0, **fill),
        ]
        return jnp.concatenate(results)

    values, gradients = jax.jit(training_step(pool))((X, weights, logits))
    root = 2**0.5
    expected = [NAN, 3.5, NAN], [NAN, 3, 8, NAN], [NAN, root], [NAN, root], [2, NAN], [NAN, 3]
    np.testing.assert_allclose(values, np.hstack([*expected, [0, 6], [2, 4, NAN], [NAN] * 2]), 1e-6)
    assert np.isfinite(gradients).all()
    assert not np.array(gradients)[:, [0, 3, 5]].any()


def test_a_negative_entry_of_a_traced_mask_is_not_nothing():
    pool = jax.jit(lambda x, mask: poolnn.avg_pool(x, 1, mask=mask, fill_value=7, axis=0))
    np.testing.assert_array_equal(pool(np.int32([1, 2, 3]), np.int8([1, 0, -1])), [1, 7, NAN])


def result(dtype, fill):
    x = np.zeros(1, dtype)
    return poolnn.global_first_pool(x, mask=np.zeros(1, bool), fill_value=fill, axis=0)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (jnp.bfloat16, 0.1),
        (jnp.bfloat16, jnp.finfo(jnp.bfloat16).min),
        ("uint32", 2**32 - 1),
        ("uint32", 2.0),
        ("complex64", 1j),
    ],
)
def test_it_takes_the_results_dtype(dtype, fill):
    np.testing.assert_array_equal(result(dtype, fill), np.array(fill, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        *(("uint8", fill) for fill in (-1, 256, 0.5, NAN, INF, 10**400)),
        *(("float16", fill) for fill in (70_000, 1j, 10**400)),
        (jnp.float8_e4m3fn, -INF),
        (jnp.float4_e2m1fn, 100),  # It would saturate.
        (jnp.int4, 8),
        (bool, 2),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_the_dtype_cannot_hold_is_refused(dtype, fill):
    with pytest.raises(ValueError, match=f"fill_value must fit .*, {np.dtype(dtype)}, got"):
        jax.eval_shape(lambda: result(dtype, fill))


def test_what_is_no_static_number_is_refused():
    for fill in ("nan", [0.0], np.zeros(2)):
        with pytest.raises(TypeError, match=r"fill_value must be a static number.*jnp\.nan"):
            poolnn.MaxPool(2, fill_value=fill)
    with pytest.raises(TypeError, match=r"a traced value, use jnp\.where"):
        jax.eval_shape(lambda fill: result("float32", fill), like())


def test_none_adds_nothing_to_the_program():
    def program(**fill):
        return lowered(lambda x: poolnn.avg_pool(x, 2, mask=x > 0, **fill), like(1, 4, 1))

    assert "is_empty" in program(fill_value=0)
    assert "is_empty" not in program(fill_value=None)
