"""Cover options in pairs: most faults need no more than two of them to meet."""

import itertools

import pytest


def few_that_cover(sets):
    """A few keys of `{key: set}`, whose sets together hold all that any of them holds."""
    missing, chosen = set().union(*sets.values()), []
    while missing:
        chosen.append(max(sets, key=lambda key: len(sets[key] & missing)))
        missing -= sets[chosen[-1]]
    return chosen


def covering(*choices):
    """A few rows of the product, in which any two values of different options meet."""
    candidates = itertools.product(*(range(len(values)) for values in choices))
    rows = few_that_cover({row: {*itertools.combinations(enumerate(row), 2)} for row in candidates})
    return [tuple(values[n] for values, n in zip(choices, row, strict=True)) for row in rows]


def pairs(**choices):
    """Like one `parametrize` for each of three or more options, without their full product."""
    return pytest.mark.parametrize(list(choices), covering(*map(list, choices.values())))


def slow_pairs(**choices):
    """The same for costly cases. The quick run gets just enough of them to see every value."""
    rows = covering(*(range(len(values)) for values in choices.values()))
    quick = few_that_cover({row: set(enumerate(row)) for row in rows})

    def case(row):
        values = (list(values)[n] for values, n in zip(choices.values(), row, strict=True))
        return pytest.param(*values, marks=[] if row in quick else [pytest.mark.slow])

    return pytest.mark.parametrize(list(choices), list(map(case, rows)))
