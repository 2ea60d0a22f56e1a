"""The benchmark's runner and the compilers' checks, on tiny cases. No time is asserted."""

from dataclasses import replace

import jax
import pytest

import poolnn
from benchmarks import __main__ as command, timing
from benchmarks.compilers import gpu_check, h100, h100_values, tpu_check, waits
from benchmarks.race import race
from benchmarks.suites import boxes, by_hand, peers, windows

TINY = windows.AVG.on((1, 8, 1), k=2, s=2, p=0)


def every_other(x, **options):
    return x[:, ::2]


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(timing, "TURN_SECONDS", 1e-9)


def test_command_races_a_suite_and_marks_a_rival_that_disagrees(monkeypatch, capsys):
    monkeypatch.setattr(peers, "CASES", [replace(TINY, by_hand=every_other, rivals=("JAX",))])
    command.main(["--suites", "peers", "--only", "avg", "--rivals"])
    text = capsys.readouterr().out
    assert f"| {TINY} | " in text
    assert "×† |" in text
    assert "| JAX | 1 | " in text


def test_race_stops_if_poolnn_disagrees_with_the_reference():
    with pytest.raises(RuntimeError, match="poolnn disagrees"):
        race(replace(TINY, pool=every_other, rivals=()))
    with pytest.raises(RuntimeError, match="poolnn disagrees"):
        race(replace(TINY, by_hand=every_other, rivals=("JAX",), must_agree=True))


def test_gpu_check_finds_each_fault():
    def faults(*kernels):
        ours, flax = (
            h100.Program([h100.Kernel(name, size * 10**8) for name, size in each], 10**9, 0)
            for each in (kernels, [("loop", 10), ("scatter", 10)])
        )
        return gpu_check.faults(windows.RESNET_STEM, ours, flax)

    assert faults(("loop", 5), ("loop", 6)) == []
    assert faults(("loop", 5), ("input_scatter", 7)) == ["scatter", "over 1.15×"]
    assert faults(("loop", 21))[:3] == ["behind Flax", "more bytes than Flax", "not 2 kernels"]


@pytest.mark.slow
def test_gpu_check_passes_right_values_and_fails_wrong_ones(monkeypatch):
    """This device's compiler stands in for the H100's, which is an extra."""
    monkeypatch.setattr(h100_values, "lower_for_h100", lambda jitted, *a: jitted.lower(*a))
    assert gpu_check.check_values(["max k3 s2 p1, float32", "segment_sum_pool, bfloat16"])
    monkeypatch.setattr(poolnn, "max_pool", poolnn.min_pool)
    assert not gpu_check.check_values(["max k2 s2, float32"])
    assert not gpu_check.check_values(["max_pool, float32"])


@pytest.mark.slow
def test_tpu_check_on_this_devices_compiler(capsys):
    case = replace(windows.MAX.on((2, 6, 6, 3), k=2, s=2, p=0), dtype="bfloat16")
    crop = tpu_check.boxes.ALIGN.on((2, 50, 76, 8), {"boxes": 9}, to=2, ratio=2)
    tpu_check.check([case], [crop], jax.devices()[:1])
    text = capsys.readouterr().out
    assert (text.count(f"| {case} | "), text.count("× | ok |")) == (4, 1)
    assert len(tpu_check.faults([tpu_check.Ratio(1.6, 0.7, False)])) == 3


def test_waits_are_counted_and_only_boxes_of_any_size_may_loop():
    known = '%a = s32[] while(%b), backend_config={"known_trip_count":{"n":"3"}}'
    hlo = "\n".join([known, "%c = s32[] while(%d)", "%e = s32[] conditional(%f, %g)"])
    assert h100.Waits.of(hlo) == (1, 1)
    fixed, adaptive = (boxes.ALIGN.on((1, 8, 8, 1), to=2, ratio=ratio) for ratio in (2, None))
    assert waits.faults(fixed, h100.Waits(1, 1), 0) == ["a branch", "too many loops"]
    assert waits.faults(adaptive, h100.Waits(0, 2), 8) == []
    assert waits.faults(adaptive, h100.Waits(0, 3), 9) == ["too many loops", "too many trips"]


@pytest.mark.slow
def test_race_against_lines_by_hand_lists_the_worst_first(monkeypatch, capsys):
    small = [case for case in by_hand.CASES if case.shape in [(4, 7, 7, 64), (4, 14, 14, 32)]]
    monkeypatch.setattr(by_hand, "CASES", small)
    monkeypatch.setattr(by_hand, "EAGER", by_hand.EAGER[:1])
    made_up = iter([[1, 3]] * 4 + [[1, 2]] * 4 + [[1, 5]])
    monkeypatch.setattr(timing, "measure", lambda *_: next(made_up))
    command.main(["--suites", "by-hand", "eager", "--rivals"])
    text = capsys.readouterr().out
    assert text.index(f"| {small[1]} | ") < text.index(f"| {small[0]} | ")
    assert "×†" not in text and "| 5.00× |" in text
