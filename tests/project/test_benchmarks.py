"""The benchmark's machinery on tiny cases. No time is asserted."""

import math
from dataclasses import replace
from importlib.util import find_spec
from types import SimpleNamespace

import flax.linen as nn
import jax
import pytest

import poolnn
from benchmarks import (
    __main__ as command,
    cliffs,
    combinations,
    contenders,
    forward_mode,
    gpu_check,
    h100,
    measure,
    models,
    race_peers,
    report,
    rivals,
    steps,
    tpu_check,
    wait,
)
from benchmarks.box_contests import BOX_CONTESTS
from benchmarks.cases import Case
from benchmarks.contenders import with_poolnn
from benchmarks.contests import CONTESTS, Contest

pytestmark = pytest.mark.slow


class Tiny(models.Model):
    @nn.compact
    def __call__(self, x):
        return self.max(nn.Dense(2)(x), 2, 2)


def test_tpu_check_on_this_devices_compiler(capsys):
    case = Case("max", (2, 6, 6, 3), 2, 2, dtype="bfloat16")
    tpu_check.check([case], jax.devices()[:1])
    assert capsys.readouterr().out.count(f"| {case} | ") == 4
    tpu_check.contest_table([Contest("GeM", (2, 4, 4, 3), "torch")], jax.devices()[:1])
    assert "| GeM, 2×4×4×3 | " in capsys.readouterr().out
    level, heavy = tpu_check.Ratio(1, 0.6, False), tpu_check.Ratio(1.6, 0.7, False)
    assert tpu_check.faults([level, level._replace(accessed=1.2)]) == []
    assert len(tpu_check.faults([level, heavy])) == 3


@pytest.mark.parametrize("contest", {c.op: c for c in BOX_CONTESTS}.values(), ids=lambda c: c.op)
def test_boxes_are_counted_and_raced(capsys, contest):
    options = contest.options | {"boxes": 9, "to": 2}
    small = replace(contest, shape=(*contest.shape[:-1], 8), options=options)
    assert tpu_check.check_boxes([small], jax.devices()[:1]) == []
    assert f"| {small} | " in capsys.readouterr().out
    if find_spec("torchvision"):
        assert race_peers.measure(small, rounds=1)[1]


def test_measures_and_reports(tmp_path):
    case = Case("max", (2, 6, 6, 3), 2, 2, channels_first=True)
    result = measure.measure(case, rounds=1)
    assert result.disagreeing == []
    assert {"poolnn", "Flax", "copy"} <= result.training.keys()
    assert result.saved_bytes["poolnn"] == 2 * 3 * 3 * 3
    assert report.times_row(result, ["Flax"]).startswith(
        "| max k2 s2 p0, 2×6×6×3, channels first |"
    )
    assert "Flax, max pooling" in report.summary([result])
    pytest.importorskip("matplotlib")
    report.chart([result], "title", tmp_path / "chart.png")
    assert (tmp_path / "chart.png").stat().st_size


def test_rival_that_disagrees_is_marked_and_still_timed(monkeypatch):
    monkeypatch.setattr(measure, "with_flax", lambda case: lambda x: x[:, ::2])
    result = measure.measure(Case("avg", (1, 8, 1), 2, 2), rounds=1)
    assert result.disagreeing == ["Flax"]
    _, ours, flax, *_ = report.times_row(result, ["Flax"]).split(" | ")
    assert report.MARK not in ours
    assert flax.endswith(report.MARK) and " / " in flax


def test_poolnn_must_agree_with_the_reference(monkeypatch):
    monkeypatch.setattr(measure, "with_poolnn", lambda case: lambda x: x[:, ::2])
    with pytest.raises(RuntimeError, match="poolnn disagrees"):
        measure.measure(Case("avg", (1, 8, 1), 2, 2), rounds=1)


def test_rival_may_choose_its_layout_or_have_no_gradient(monkeypatch):
    def entries(case, inputs):
        for stored, arrays in contenders.in_each_layout(case, inputs):
            entry = contenders.jax_entry(stored, contenders.with_flax(stored), arrays)
            yield entry._replace(results=entry.results[:1], training=None)

    monkeypatch.setattr(rivals, "load", lambda name: SimpleNamespace(entries=entries))
    result = measure.measure(Case("avg", (2, 6, 4, 3), 2, 2), 1, ["ONNX Runtime"])
    assert result.disagreeing == []
    assert result.forward.keys() - result.training.keys() == {"ONNX Runtime"}
    assert "| ONNX Runtime | " in report.summary([result])


def test_rival_that_is_not_installed_is_skipped_with_a_line(monkeypatch, capsys):
    monkeypatch.setattr(command, "on_gpu", lambda: False)
    monkeypatch.setattr(rivals, "is_installed", lambda name: name == "PyTorch")
    assert command.available(["torch", "tensorflow"]) == ["PyTorch"]
    assert capsys.readouterr().out == "oneDNN is skipped: tensorflow is not installed.\n"


@pytest.mark.parametrize("contest", {c.op: c for c in CONTESTS}.values(), ids=lambda c: c.op)
def test_contest_agrees_with_its_form_by_hand(contest):
    shape = (20, *[30] * (len(contest.shape) - 2), 3)
    options = contest.options | {"median": {"k": 3}, "segment max": {"n": 2}}.get(contest.op, {})
    times, agrees = race_peers.measure(Contest(contest.op, shape, "jax", options), rounds=1)
    assert agrees
    assert [each.keys() for each in times] == [{"poolnn", "peer"}] * 2


def test_peer_that_is_left_out_is_skipped_with_a_row(capsys):
    race_peers.print_table(CONTESTS[:1], rounds=1, with_torch=False)
    assert f"| {CONTESTS[0]} | skipped | timm |" in capsys.readouterr().out


def test_forward_mode_is_timed_beside_a_training_step(monkeypatch, capsys):
    small = with_poolnn(Case("max", (2, 4, 4, 3), 2, 2)), (2, 4, 4, 3), "float32"
    monkeypatch.setattr(forward_mode, "CASES", {"small": small, "left out": None})
    forward_mode.print_table("small", rounds=1)
    rows = [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()[2:]]
    assert rows == ["| small", "| geometric mean"]


def test_sample_gives_each_family_every_choice_on_large_arrays():
    everything = list(combinations.sample())
    for name, family in combinations.FAMILIES.items():
        own = [each for each in everything if each.family == name]
        assert {each.option for each in own} == {"plain", *family.options}
        fields = "dtype", "layout", "program", "mode"
        assert [len({getattr(each, field) for each in own}) for field in fields] == [3, 4, 2, 3]
    assert min(math.prod(c.shape) * jax.numpy.dtype(c.dtype).itemsize for c in everything) >= 15e6


def test_cliffs_are_printed_worst_first(monkeypatch, capsys):
    first = {each.family: each for each in combinations.sample()}
    small = [first[name]._replace(shape=(1, 8, 8, 2)) for name in ("unpool", "segment max", "blur")]
    monkeypatch.setattr(cliffs, "sample", lambda: small)
    cliffs.print_table("", rounds=1)
    lines = capsys.readouterr().out.splitlines()
    ratios = [float(line.split("|")[-2]) for line in lines[2:5]]
    assert ratios == sorted(ratios, reverse=True)
    assert lines[8].startswith("| all | 3 |")


def test_changes_are_timed_beside_the_plain_call(monkeypatch, capsys):
    monkeypatch.setattr(
        cliffs, "PLAIN", [combinations.Combination("avg k2 s2", shape=(1, 4, 4, 2))]
    )
    cliffs.print_changes("", rounds=1)
    cells = capsys.readouterr().out.splitlines()[2].split("|")[3:-1]
    assert ["×" in cell for cell in cells] == [True] * 4 + [False] * 4


def test_step_is_measured_for_both_contenders(monkeypatch):
    monkeypatch.setattr(steps, "IMAGES", (2, 4, 4, 3))
    assert steps.measure_step(Tiny, rounds=1).keys() == {"poolnn", "Flax"}


def test_gpu_estimate_charges_the_larger_of_bytes_and_instructions():
    moving = h100.Kernel("loop", bytes=3 * 10**9, threads=10**6, opcodes=("LDG",) * 100)
    computing = replace(moving, threads=10**9)
    estimates = [h100.Program([k], moving.bytes, 0, "").estimate for k in (moving, computing)]
    assert estimates == pytest.approx([1.002, 2.991], abs=1e-3)


def test_gpu_check_finds_each_fault():
    def faults(*kernels):
        ours, flax = (
            h100.Program([h100.Kernel(name, size * 10**8) for name, size in each], 10**9, 0, "")
            for each in (kernels, [("loop", 10), ("scatter", 10)])
        )
        return gpu_check.faults(Case("max", (2, 8, 8, 8), 3, 2), ours, flax, is_alone=True)

    assert faults(("loop", 5), ("loop", 6)) == []
    assert faults(("loop", 5), ("input_scatter", 7)) == ["scatter", "over 1.15×"]
    assert faults(("loop", 21))[:3] == ["behind Flax", "more bytes than Flax", "not 2 kernels"]


def test_wait_is_measured_for_both_contenders(monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # The other tests would pay for it.
    waits = wait.measure_wait(Tiny, rounds=1)
    assert report.wait_row("tiny", waits).count(" / ") == 4


@pytest.mark.parametrize("model", models.MODELS.values(), ids=models.MODELS)
def test_models_have_the_same_shapes_with_either_pooling(model):
    ours, flax = (
        jax.eval_shape(model(pooling).init_with_output, jax.random.key(0), wait.IMAGES)
        for pooling in (poolnn.compat.flax, nn)
    )
    assert ours == flax
