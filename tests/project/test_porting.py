"""Run both columns of the porting page's tables, for each of these libraries that is installed.

Without them, `test_conformance.py` replays what they computed.
"""

import re

import numpy as np
import pytest
from flax.linen import pooling as flax_pooling

import poolnn
from tests.support.helpers import ROOT, normal

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def rows(heading):
    section = (ROOT / "docs/porting.md").read_text().split(f"\n## {heading}\n")[1].split("\n##")[0]
    found = re.findall(r"^\| `([^`]+)` \| `([^`]+)` \|$", section, re.MULTILINE)
    assert len(found) == section.count("\n| ") - 1 > 0
    return pytest.mark.parametrize(("theirs", "ours"), found, ids=[row[0] for row in found])


def run(code, module, **names):
    return eval(code, vars(module) | names)


def assert_same(got, want):
    np.testing.assert_allclose(got, np.asarray(want), 1e-5, 1e-6, strict=True)


@rows("Flax")
@pytest.mark.parametrize("batch", [(), (2,), (2, 4)], ids=str)
def test_flax(theirs, ours, batch):
    names = {"k": 3, "s": 2, "a": 1, "b": 2}
    x = normal(*batch, 7, 6, 3)
    images = x.reshape(-1, 7, 6, 3)  # Flax takes explicit padding only with one batch axis.
    want = run(theirs, flax_pooling, x=images, **names)
    ours = ours if batch else f"{ours[:-1]}, data_format='channels_last')"
    assert_same(run(ours, poolnn, x=x, **names), want.reshape(*batch, *want.shape[1:]))


@rows("timm")
@pytest.mark.parametrize(("k", "s"), [(3, 2), (4, 3)])
def test_timm(theirs, ours, k, s):
    layers, torch = map(pytest.importorskip, ["timm.layers", "torch"])
    pytest.importorskip("timm.layers.median_pool")  # The package leaves it out.
    x, options = normal(2, 9, 8, 3), {"c": 3, "k": k, "s": s, "p": 1}
    want = run(theirs, layers, **options)(torch.tensor(x).movedim(-1, 1))
    assert_same(run(ours, poolnn, **options)(x), want.movedim(1, -1))


@rows("sentence-transformers")
def test_sentence_transformers(theirs, ours):
    modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
    torch = pytest.importorskip("torch")
    x, mask = normal(3, 4, 5), np.array([[0, 0, 1, 1], [1, 1, 1, 0], [0, 1, 1, 0]])
    features = {"token_embeddings": torch.tensor(x), "attention_mask": torch.tensor(mask)}
    want = modules.Pooling(5, eval(theirs))(features)["sentence_embedding"]
    assert_same(run(ours, poolnn, x=x, mask=mask), want)


@rows("SciPy's filters")
@pytest.mark.parametrize("k", [3, 4])
def test_scipy(theirs, ours, k):
    names = {"x": normal(6, 7), "k": k, "r": 5}
    want = run(theirs, pytest.importorskip("scipy.ndimage"), **names)
    assert_same(run(ours, poolnn, **names), want)


@rows("PyTorch Geometric")
def test_pytorch_geometric(theirs, ours):
    layers, torch = map(pytest.importorskip, ["torch_geometric.nn", "torch"])
    arrays = {"x": normal(7, 3), "batch": np.array([0, 0, 0, 2, 2, 3, 0])}
    names = {"n": 5, "t": 0.7, "gate": lambda x: x[:, :1] ** 2}
    want = run(theirs, layers, **names, **{name: torch.tensor(a) for name, a in arrays.items()})
    assert_same(run(ours, poolnn, **names, **arrays), want)


@rows("NumPy")
@pytest.mark.parametrize("k", [3, 4])
def test_numpy(theirs, ours, k):
    x = np.round(normal(8, 5) * 2)
    x[2, 3] = np.nan if "nan" in theirs else 0
    windows = np.lib.stride_tricks.sliding_window_view(x, k, 0)
    names = {"x": x, "k": k, "q": 0.3, "windows": windows}
    want = run(theirs, np, mode=pytest.importorskip("scipy.stats").mode, **names)
    assert_same(run(ours, poolnn, **names), np.float32(want))


@rows("SpeechBrain")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_speechbrain(theirs, ours):
    layers, torch = map(pytest.importorskip, ["speechbrain.nnet.pooling", "torch"])
    ecapa = pytest.importorskip("speechbrain.lobes.models.ECAPA_TDNN")
    x, lengths, scores = normal(2, 8, 3), np.float32([1, 0.625]), [None]

    def keep_scores(module, _, output):
        """The last of these layers to run is the one that scores."""
        if isinstance(module, torch.nn.Linear | torch.nn.Conv1d):
            scores.append((output if output.shape[1] == 8 else output.mT).numpy())

    tensors = {"x": torch.tensor(x), "lengths": torch.tensor(lengths)}
    attentive = {"AttentiveStatisticsPooling": ecapa.AttentiveStatisticsPooling}
    with torch.no_grad(), torch.nn.modules.module.register_module_forward_hook(keep_scores):
        want = run(theirs, layers, c=3, n=5, **tensors, **attentive)
    mask = np.arange(8) < (lengths * 8).round()[:, None]
    got = run(ours, poolnn, x=x, n=5, mask=mask, logits=scores[-1])
    np.testing.assert_allclose(got, want, atol=1e-4)


@rows("torchvision")
def test_torchvision(theirs, ours):
    ops, torch = map(pytest.importorskip, ["torchvision.ops", "torch"])
    maps = [normal(2, 3, n, n) for n in (64, 32)]
    boxes = np.float32([[(9, 20, 90, 71.3), (3, 5, 250.7, 240)], [(-8, 7, 31, 44.1), (5, 5, 7, 6)]])
    rois = np.float32(np.c_[[0, 0, 1, 1], boxes.reshape(-1, 4)])
    names = {"size": 4, "s": 1 / 4, "r": 2, "scales": (1 / 4, 1 / 8), "sizes": [(256, 256)] * 2}
    tensors = {"x": torch.tensor(maps[0]), "rois": torch.tensor(rois), "names": ["a", "b"]}
    tensors |= {"boxes": list(torch.tensor(boxes))}
    tensors |= {"features": dict(zip("ab", map(torch.tensor, maps), strict=True))}
    want = run(theirs, ops, **names, **tensors).movedim(1, -1)
    maps = [np.moveaxis(x, 1, -1) for x in maps]
    got = run(ours, poolnn, **names, x=maps[0], features=maps, boxes=boxes, rois=rois)
    np.testing.assert_allclose(got.reshape(want.shape), want, atol=1e-4)
