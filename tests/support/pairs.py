"""Cover options in pairs: most faults need no more than two of them to meet."""

import itertools

import pytest


def covering(*choices):
    """A few rows of the product, in which any two values of different options meet."""
    candidates = list(itertools.product(*(range(len(values)) for values in choices)))
    meetings = {row: set(itertools.combinations(enumerate(row), 2)) for row in candidates}
    missing, rows = set().union(*meetings.values()), []
    while missing:
        rows.append(max(candidates, key=lambda row: len(meetings[row] & missing)))
        missing -= meetings[rows[-1]]
    return [tuple(values[n] for values, n in zip(choices, row, strict=True)) for row in rows]


def pairs(**choices):
    """Like one `parametrize` for each of three or more options, without their full product."""
    return pytest.mark.parametrize(list(choices), covering(*map(list, choices.values())))
