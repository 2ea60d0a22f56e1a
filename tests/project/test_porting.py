"""Run both columns of the porting page's tables, for each of these libraries that is installed.

Without them, `test_conformance.py` replays what they computed, as do the `recorded` tests here.
"""

import itertools
import re

import numpy as np
import pytest
from flax.linen import pooling as flax_pooling

import poolnn
from tests.support.helpers import ROOT, normal

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

BOTH = (False, True)


def section(heading):
    return (ROOT / "docs/porting.md").read_text().split(f"\n## {heading}\n")[1].split("\n##")[0]


def table(heading, only=""):
    """All the rows under a heading, or those whose first column matches `only`."""
    text = section(heading)
    found = re.findall(r"^\| `([^`]+)` \| `([^`]+)`(?:;.*)? \|$", text, re.MULTILINE)
    assert only or len(found) == text.count("\n| ") - 1
    found = [row for row in found if re.search(only, row[0])]
    assert found
    return found


def rows(heading, only=""):
    found = table(heading, only)
    return pytest.mark.parametrize(("theirs", "ours"), found, ids=[row[0] for row in found])


def settings(code, **choices):
    """Every combination of values for those of these names that `code` uses."""
    used = [name for name in choices if name in compile(code, "row", "eval").co_names]
    for values in itertools.product(*(choices[name] for name in used)):
        yield dict(zip(used, values, strict=True))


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
    ours = ours if batch else f"{ours[:-1]}, data_format='channels_last')"
    for flags in settings(theirs, i=BOTH):
        want = run(theirs, flax_pooling, x=images, **names, **flags)
        got = run(ours, poolnn, x=x, **names, **flags)
        assert_same(got, want.reshape(*batch, *want.shape[1:]))


@rows("PyTorch", only=r"^(Max|Avg)Pool2d")
def test_pytorch_windows(theirs, ours):
    torch = pytest.importorskip("torch")
    x, names = normal(2, 10, 8, 3), {"k": 3, "s": 2, "p": 1, "n": 5}
    for flags in settings(theirs, c=BOTH, i=BOTH, d=(1, 2)):
        want = run(theirs, torch.nn, **names, **flags)(torch.tensor(x).movedim(-1, 1))
        got = run(ours, poolnn, **names, **flags)(x)
        if "return_indices" in theirs:
            np.testing.assert_array_equal(got[1], want[1].movedim(1, -1))
            got, want = got[0], want[0]
        assert_same(got, want.movedim(1, -1))


@rows("PyTorch", only=r"^x\.std")
@pytest.mark.parametrize("u", BOTH)
def test_pytorch_std(theirs, ours, u):
    torch, x = pytest.importorskip("torch"), normal(2, 3, 4, 5)
    assert_same(run(ours, poolnn, x=x, u=u), run(theirs, torch, x=torch.tensor(x), u=u))


@pytest.mark.parametrize(
    ("heading", "i", "want"),
    [
        ("PyTorch", False, [3.5, 5, 7.5, 9]),
        ("PyTorch", True, [1.5555556, 3.3333333, 3.3333333, 6]),
        ("timm", False, [4, 5.5, 8, 9.5]),
        ("timm", True, [2.6666667, 2.4444444, 5.3333335, 4.2222223]),
    ],
)
def test_recorded_averages(heading, i, want):
    """The values are those of PyTorch 2.16 and timm 1.0.32."""
    ((_, ours),) = table(heading, only="count_include_pad")
    x = np.arange(1, 13, dtype="float32").reshape(1, 3, 4, 1)
    got = run(ours, poolnn, k=3, s=2, p=1, c=False, i=i)(x)
    assert_same(got, np.float32(want).reshape(1, 2, 2, 1))


@rows("timm")
@pytest.mark.parametrize(("k", "s"), [(3, 2), (4, 3)])
def test_timm(theirs, ours, k, s):
    layers, torch = map(pytest.importorskip, ["timm.layers", "torch"])
    pytest.importorskip("timm.layers.median_pool")  # The package leaves it out.
    x, options = normal(2, 9, 8, 3), {"c": 3, "k": k, "s": s, "p": 1}
    version = tuple(map(int, re.findall(r"\d+", pytest.importorskip("timm").__version__)))
    for flags in settings(theirs, i=BOTH, d=(1, 2)):
        want = run(theirs, layers, **options, **flags)(torch.tensor(x).movedim(-1, 1))
        advised = flags | {"i": True} if version < (1, 0, 32) else flags
        assert_same(run(ours, poolnn, **options, **advised)(x), want.movedim(1, -1))


@rows("sentence-transformers")
def test_sentence_transformers(theirs, ours):
    modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")
    torch = pytest.importorskip("torch")
    x, mask = normal(3, 4, 5), np.array([[0, 0, 1, 1], [1, 1, 1, 0], [0, 1, 1, 0]])
    features = {"token_embeddings": torch.tensor(x), "attention_mask": torch.tensor(mask)}
    want = modules.Pooling(5, eval(theirs))(features)["sentence_embedding"]
    assert_same(run(ours, poolnn, x=x, mask=mask), want)

    pool = modules.Pooling(5, eval(theirs), include_prompt=False)
    want = pool(features | {"prompt_length": 1})["sentence_embedding"]
    ours = ours.replace("weights=mask", "weights=whole")
    assert_same(run(ours, poolnn, x=x, mask=mask * (mask.cumsum(1) > 1), whole=mask), want)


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
    tensors = {name: torch.tensor(a) for name, a in arrays.items()}
    names = {"n": 5, "t": 0.7, "nn": lambda x: 2 * x + 1}
    # A gate gives one score for each node, or one for each of its features.
    for gate in settings(theirs, gate=(lambda x: x[:, :1] ** 2, lambda x: x**2)):
        want = run(theirs, layers, **names, **gate, **tensors)
        assert_same(run(ours, poolnn, **names, **gate, **arrays), want)


@rows("NumPy")
@pytest.mark.parametrize("k", [3, 4])
def test_numpy(theirs, ours, k):
    x = np.round(normal(8, 5) * 2)
    x[2, 3] = np.nan if "nan" in theirs else 0
    windows = np.lib.stride_tricks.sliding_window_view(x, k, 0)
    names = {"x": x, "k": k, "q": 0.3, "windows": windows}
    want = run(theirs, np, mode=pytest.importorskip("scipy.stats").mode, **names)
    assert_same(run(ours, poolnn, **names), np.float32(want))


def speechbrain_names(lengths, time):
    """`steps` and `ends`, as the page defines them."""
    found = dict(re.findall(r"`(steps|ends)`\sis\s`([^`]+)`", section("SpeechBrain")))
    return {name: run(code, np, lengths=lengths, time=time) for name, code in found.items()}


@rows("SpeechBrain")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_speechbrain(theirs, ours):
    layers, torch = map(pytest.importorskip, ["speechbrain.nnet.pooling", "torch"])
    ecapa = pytest.importorskip("speechbrain.lobes.models.ECAPA_TDNN")
    x, lengths, scores = normal(5, 10, 3), np.float32([1, 0.63, 0.67, 0.25, 0.3]), [None]

    def keep_scores(module, _, output):
        """The last of these layers to run is the one that scores."""
        if isinstance(module, torch.nn.Linear | torch.nn.Conv1d):
            scores.append((output if output.shape[1] == 10 else output.mT).numpy())

    tensors = {"x": torch.tensor(x), "lengths": torch.tensor(lengths)}
    attentive = {"AttentiveStatisticsPooling": ecapa.AttentiveStatisticsPooling}
    with torch.no_grad(), torch.nn.modules.module.register_module_forward_hook(keep_scores):
        want = run(theirs, layers, c=3, n=5, **tensors, **attentive)
    got = run(ours, poolnn, x=x, n=5, logits=scores[-1], **speechbrain_names(lengths, 10))
    np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize(
    ("row", "want"),
    [
        ("return_std=False", [2.5001, 3.0]),
        ("return_mean=False", [1.8708, 2.1603]),
        (":c, 0", [3.0, 3.0]),
        ("c:, 0", [2.0, 2.0]),
    ],
)
def test_recorded_speechbrain_lengths(row, want):
    """The values are those of SpeechBrain 1.1.2, with the scoring layer's weights set to 0."""
    ((_, ours),) = table("SpeechBrain", only=row)
    x = np.tile(np.arange(10, dtype="float32")[:, None], (2, 1, 1))
    names = speechbrain_names(np.float32([0.63, 0.67]), 10)
    got = run(ours, poolnn, x=x, logits=np.zeros_like(x), **names)
    np.testing.assert_allclose(got[:, 0], want, atol=2e-4)


@rows("torchvision")
def test_torchvision(theirs, ours):
    ops, torch = map(pytest.importorskip, ["torchvision.ops", "torch"])
    maps = [normal(2, 3, n, n) for n in (64, 32)]
    boxes = np.float32([[(9, 20, 90, 71.3), (3, 5, 250.7, 240)], [(-8, 7, 31, 44.1), (5, 5, 7, 6)]])
    rois = np.float32(np.c_[[0, 0, 1, 1], boxes.reshape(-1, 4)])
    names = {"size": 4, "s": 1 / 4, "scales": (1 / 4, 1 / 8), "sizes": [(256, 256)] * 2}
    tensors = {"x": torch.tensor(maps[0]), "rois": torch.tensor(rois), "names": ["a", "b"]}
    tensors |= {"boxes": list(torch.tensor(boxes))}
    tensors |= {"features": dict(zip("ab", map(torch.tensor, maps), strict=True))}
    maps = [np.moveaxis(x, 1, -1) for x in maps]
    arrays = {"x": maps[0], "features": maps, "boxes": boxes, "rois": rois}
    for flags in settings(theirs, a=BOTH, r=(-1, 2)):
        want = run(theirs, ops, **names, **flags, **tensors).movedim(1, -1)
        got = run(ours, poolnn, **names, **flags, **arrays)
        np.testing.assert_allclose(got.reshape(want.shape), want, atol=1e-4)
