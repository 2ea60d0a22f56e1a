"""Blur pooling. `test_against_reference.py` has random calls."""

import pytest

import poolnn
from tests.support.helpers import assert_row, row

pytestmark = pytest.mark.usefixtures("strict")


def test_blur():
    assert_row(poolnn.blur_pool(row([0, 8, 0, 0, 16, 0], "uint8")), [4, 2, 8])
    assert_row(poolnn.blur_pool(row([60000] * 3, "float16"), 4), [60000] * 2)
    assert poolnn.BlurPool1d(4, 3).output_lengths([6, 7]).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: poolnn.BlurPool(border=None), ValueError, "border must say what"),
        (lambda: poolnn.BlurPool(padding="same"), TypeError, "None gives ceil"),
        (lambda: poolnn.BlurPool(128), ValueError, "limit of 127"),
    ],
)
def test_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()
