"""Run a test on the ops and calls of the catalogue."""

import pytest

from tests.support.catalogue import CALLS, OPS


def each_op(has=lambda op: True):
    return pytest.mark.parametrize("op", list(filter(has, OPS)), ids=lambda op: op.name)


def each_call(has=lambda call: True):
    return pytest.mark.parametrize("call", list(filter(has, CALLS.values())), ids=repr)


def in_turns(turn, has=lambda call: True, quick=20):
    """Each op and each form once, for a test that would take too long on all calls.

    An op comes with its usual or its unusual call, and one call in `quick` is not slow. Both
    choices go by `turn`, so that tests with different turns complement each other.
    """
    calls = []
    for index, op in enumerate(OPS):
        either = list(filter(has, (op.usual_call, op.unusual_call)))
        calls += [either[(index + turn) % len(either)]] if either else []
        calls += filter(has, op.form_calls)
    cases = [
        pytest.param(call, marks=[pytest.mark.slow] * bool((index + turn) % quick))
        for index, call in enumerate(calls)
    ]
    return pytest.mark.parametrize("call", cases, ids=repr)
