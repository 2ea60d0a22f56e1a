"""The benchmark's machinery on tiny cases. No time is asserted."""

from importlib.util import find_spec

import flax.linen as nn
import jax
import pytest

import poolnn
from benchmarks import measure, models, report, tpu_check, wait
from benchmarks.cases import Case


def test_tpu_check_on_this_devices_compiler(capsys):
    case = Case("max", (2, 6, 6, 3), 2, 2, dtype="bfloat16")
    tpu_check.check([case], jax.devices()[:1])
    assert capsys.readouterr().out.count(f"| {case} | ") == 4
    level, heavy = tpu_check.Ratio(1, 0.6, False), tpu_check.Ratio(1.6, 0.7, False)
    assert tpu_check.faults([level, level._replace(accessed=1.2)]) == []
    assert len(tpu_check.faults([level, heavy])) == 3


def test_measures_and_reports(tmp_path):
    case = Case("max", (2, 6, 6, 3), 2, 2, channels_first=True)
    result = measure.measure(case, rounds=1, torch=find_spec("torch") is not None)
    assert {"poolnn", "Flax", "copy"} <= result.training.keys()
    assert result.saved_bytes["poolnn"] == 2 * 3 * 3 * 3
    assert report.times_row(result).startswith("| max k2 s2 p0, 2×6×6×3, channels first |")
    assert "Flax, max pooling" in report.summary([result])
    report.chart([result], "title", tmp_path / "chart.png")
    assert (tmp_path / "chart.png").stat().st_size


def test_refuses_contenders_that_disagree(monkeypatch):
    monkeypatch.setattr(measure, "with_flax", lambda case: lambda x: x[:, ::2])
    with pytest.raises(RuntimeError, match="Flax disagrees"):
        measure.measure(Case("avg", (1, 8, 1), 2, 2), rounds=1, torch=False)


def test_wait_is_measured_for_both_contenders(monkeypatch):
    class Tiny(models.Model):
        def __call__(self, x):
            return self.max(x, 2, 2)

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
