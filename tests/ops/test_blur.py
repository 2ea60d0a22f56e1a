"""Blur pooling. `test_against_reference.py` has random calls."""

import pytest

import poolnn
from tests.support.comparison import blur_case, check
from tests.support.forced import EMULATED_TPU
from tests.support.helpers import assert_row, row

pytestmark = pytest.mark.usefixtures("strict")


def test_blur():
    assert_row(poolnn.blur_pool(row([0, 8, 0, 0, 16, 0], "uint8")), [4, 2, 8])
    assert_row(poolnn.blur_pool(row([60000] * 3, "float16"), 4), [60000] * 2)
    assert poolnn.BlurPool1d(4, 3).output_lengths([6, 7]).tolist() == [2, 3]


def test_repeated_sums_of_pairs_in_the_form_for_a_tpu(force):
    force(EMULATED_TPU)
    check("blur", "blur_pool", blur_case((1, 6, 5, 1), [4, 2], [2, 1], None, "reflect"))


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
