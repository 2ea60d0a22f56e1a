"""The benchmark's machinery on tiny cases. No time is asserted."""

from importlib.util import find_spec

import pytest

from benchmarks import measure, report
from benchmarks.cases import Case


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
