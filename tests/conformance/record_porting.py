"""Run the left column of one table of `docs/porting.md`, and put its results into `porting.json`.

python -m tests.conformance.record_porting "PyTorch Geometric"

Each function gives the inputs that all its rows share, and the calls. A call is a row's code, the
values of its other names, and its results. Arrays are stored as poolnn's column takes them.
"""

import contextlib
import importlib
import importlib.metadata
import json
import sys

import numpy as np

from tests.conformance.porting_page import RECORDING, names_in, pack, recorded, rows

with contextlib.suppress(ModuleNotFoundError):  # Only the libraries that are built on it need it.
    import torch

rng = np.random.default_rng(0)


def normal(*shape):
    return np.float32(rng.standard_normal(shape).round(4))


def first(array):
    return torch.tensor(array).movedim(-1, 1)


def last(tensor):
    return tensor.movedim(1, -1)


def run(code, *modules, **names):
    for module in modules:
        names = vars(importlib.import_module(module)) | names
    return eval(code, names)


def calls(heading, *settings):
    """Each row with each of the `settings` that differ in a name that the row uses."""
    for code, _ in rows(heading):
        used = [{n: v for n, v in each.items() if n in names_in(code)} for each in settings or [{}]]
        yield from ((code, names) for at, names in enumerate(used) if names not in used[:at])


def pytorch():
    x, found = normal(1, 10, 8, 2), []
    window = {"k": 3, "s": 2, "p": 1, "n": 6, "size": (4, 3), "eps": 0.037}  # Lp needs an even n.
    settings = [
        window | {"c": True, "i": True, "d": 2, "u": True, "mode": "reflect"},
        window | {"c": True, "i": False, "d": 1, "u": False, "mode": "constant"},
        window | {"c": False, "i": True, "d": 1, "u": False, "mode": "constant"},
    ]
    for code, names in calls("PyTorch", *settings):
        own = {"x": x[:, 0]} if "1d" in code else {}
        if "unfold" in code:
            own = {"x": x[:, :5, :4].transpose(0, 3, 1, 2)}
        if "Unpool" in code:
            pooled = torch.nn.functional.max_pool2d(first(x), names["k"], return_indices=True)
            own = dict(zip(("y", "indices"), (last(a).numpy() for a in pooled), strict=True))
        # The rows with `axis` keep PyTorch's layout.
        keeps_layout = "axis=" in dict(rows("PyTorch"))[code]
        there, back = (torch.tensor, torch.clone) if keeps_layout else (first, last)
        tensors = {name: there(array) for name, array in ({"x": x} | own).items()}
        result = run(code, "torch.nn", "torch.nn.functional", **names, **tensors)
        result = result(tensors["x"]) if callable(result) else result
        if names.get("mode") == "constant":
            names = names | {"mode": "zeros"}
        results = result if isinstance(result, tuple) else [result]
        found.append((code, names | own, map(back, results)))
    return {"x": x}, found


def torchvision():
    """The second box of each image is large enough for the coarser map."""
    maps, found = [normal(2, n, n + 2, 1) for n in (12, 6)], []
    boxes = np.float32(
        [
            [(19.3, 41.7, 120.6, 171.3), (-133.1, -145.9, 340.7, 330.2)],
            [(-38.4, 7.7, 131.2, 144.1), (15.3, 25.6, 487.9, 476.4)],
        ]
    )
    rois = np.float32(np.c_[[0, 0, 1, 1], boxes.reshape(-1, 4)])
    inputs = {"x": maps[0], "features": maps, "boxes": boxes, "rois": rois, "size": (3, 2)}
    inputs |= {"s": 0.0371, "scales": (1 / 16, 1 / 32)}  # A pyramid's must be powers of two.
    given = inputs | {"x": first(maps[0]), "features": {"a": first(maps[0]), "b": first(maps[1])}}
    given |= {"boxes": list(torch.tensor(boxes)), "rois": torch.tensor(rois), "names": ["a", "b"]}
    given |= {"sizes": [(189, 221)] * 2}
    for code, names in calls("torchvision", {"a": True, "r": -1}, {"a": False, "r": 3}):
        result = last(run(code, "torchvision.ops", **given | names))
        found.append((code, names, [result if "rois" in code else result.unflatten(0, (2, 2))]))
    return inputs, found


def timm():
    importlib.import_module("timm.layers.median_pool")  # The package leaves it out.
    inputs, found = {"x": normal(1, 9, 8, 2), "c": 2, "p": 1}, []
    settings = {"k": 3, "s": 2, "i": True, "d": 2}, {"k": 4, "s": 3, "i": False, "d": 1}
    for code, names in calls("timm", *settings):
        layer = run(code, "timm.layers", **inputs, **names)
        found.append((code, names, [last(layer(first(inputs["x"])))]))
    return inputs, found


def sentence_transformers():
    modules = importlib.import_module("sentence_transformers.sentence_transformer.modules")
    x, found = normal(3, 5, 2), []
    mask = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 1, 0], [0, 1, 1, 0, 0]])
    features = {"token_embeddings": torch.tensor(x), "attention_mask": torch.tensor(mask)}
    without_prompt = {"mask": mask * (mask.cumsum(1) > 1), "with_prompt": mask}
    for code, _ in calls("sentence-transformers"):
        for names in ({}, without_prompt):
            pool = modules.Pooling(2, eval(code), include_prompt=not names)
            result = pool(features | {"prompt_length": 1})["sentence_embedding"]
            found.append((code, names, [result]))
    return {"x": x, "mask": mask}, found


def speechbrain():
    """The lengths end at 10.86, 6.41, 7.73 and 2.28 frames, so each way to round differs."""
    x, lengths = normal(4, 11, 3), np.float32([0.987, 0.583, 0.703, 0.207])
    inputs, found, scores = {"x": x, "lengths": lengths, "time": 11, "c": 3, "n": 4}, [], {}

    def keep_scores(module, _, output):
        """The last of these layers to run is the one that scores."""
        if isinstance(module, torch.nn.Linear | torch.nn.Conv1d):
            scores["logits"] = output if output.shape[1] == inputs["time"] else output.mT

    given = inputs | {"x": torch.tensor(x), "lengths": torch.tensor(lengths)}
    modules = "speechbrain.nnet.pooling", "speechbrain.lobes.models.ECAPA_TDNN"
    with torch.nn.modules.module.register_module_forward_hook(keep_scores):
        for code, _ in calls("SpeechBrain"):
            scores.clear()
            result = run(code, *modules, **given)
            found.append((code, dict(scores), [result]))
    return inputs, found


def pytorch_geometric():
    """Graphs 1 and 4 are empty. A gate scores each node, or each of its features."""
    arrays, found = {"x": normal(7, 3), "batch": np.array([0, 0, 0, 2, 2, 3, 0])}, []
    inputs = arrays | {"n": 5, "t": 0.731, "nn": "lambda x: 1.93 * x + 0.41"}
    given = inputs | {name: torch.tensor(a) for name, a in arrays.items()}
    gates = {"gate": "lambda x: 0.87 * x[:, :1] ** 2"}, {"gate": "lambda x: 0.87 * x**2"}
    for code, names in calls("PyTorch Geometric", *gates):
        values = {n: eval(v) if isinstance(v, str) else v for n, v in (given | names).items()}
        found.append((code, names, [run(code, "torch_geometric.nn", **values)]))
    return inputs, found


def haiku():
    """`"SAME"` pads the height evenly, and the width unevenly."""
    hk = importlib.import_module("haiku")
    inputs = {"x": normal(1, 7, 6, 2), "k": 3, "s": 2}

    @hk.transform
    def apply(code):
        result = run(code, "haiku", **inputs)
        return result(inputs["x"]) if callable(result) else result

    return inputs, [(code, {}, [apply.apply({}, None, code)]) for code, _ in calls("Haiku")]


def jraph():
    """Segments 1 and 4 are empty, and one row belongs to none."""
    inputs = {"x": normal(8, 3), "ids": np.array([0, 0, 2, -1, 2, 3, 0, 2]), "n": 5, "c": -0.731}
    return inputs, [(code, {}, [run(code, "jraph", **inputs)]) for code, _ in calls("jraph")]


def xarray():
    """One block and one column are missing whole. An even `k` shows where a window is centred."""
    array = importlib.import_module("xarray").DataArray
    x, w = normal(5, 10), np.abs(normal(5))
    x[:4, 4:8] = x[:, 6] = x[1, 0] = np.nan
    given = {"a": array(x, dims=("lat", "lon")), "w": array(w, dims="lat"), "k": 4}
    found = [(code, {}, [run(code, **given)]) for code, _ in calls("xarray")]
    return {"x": x, "w": w, "k": 4}, found


def scikit_image():
    """No `k` divides a side, and most elements are below the zeros that fill a partial block."""
    skimage, found = importlib.import_module("skimage"), []
    inputs = {"x": normal(5, 7) - 1, "labels": rng.integers(0, 4, (5, 7), np.uint8)}
    inputs["f"] = "lambda x, axis: (x * x).mean(axis) + x.max(axis)"
    given = inputs | {"f": eval(inputs["f"])}
    given |= {name: getattr(skimage, name) for name in ("filters", "measure", "transform")}
    for code, names in calls("scikit-image", {"k": 3}, {"k": 4}):
        found.append((code, names, [run(code, "numpy", **given, **names)]))
    return inputs, found


# Each heading's function, and the packages whose versions are noted.
LIBRARIES = {
    "PyTorch": (pytorch, "torch"),
    "torchvision": (torchvision, "torchvision", "torch"),
    "timm": (timm, "timm", "torch"),
    "sentence-transformers": (sentence_transformers, "sentence-transformers", "torch"),
    "SpeechBrain": (speechbrain, "speechbrain", "torch"),
    "PyTorch Geometric": (pytorch_geometric, "torch-geometric", "torch"),
    "Haiku": (haiku, "dm-haiku", "jax"),
    "jraph": (jraph, "jraph", "jax"),
    "xarray": (xarray, "xarray", "numpy"),
    "scikit-image": (scikit_image, "scikit-image", "numpy"),
}


def record(library):
    function, *packages = LIBRARIES[library]
    versions = {name: importlib.metadata.version(name) for name in packages}
    if "torch" in packages:
        torch.manual_seed(0)
        torch.set_grad_enabled(False)
    inputs, found = function()
    entries = [entry for entry in recorded() if entry["library"] != library]
    entries.append({"library": library, "versions": versions, "inputs": inputs})
    for code, names, results in found:
        entries.append({"library": library, "row": code, "inputs": names, "results": [*results]})
    entries.sort(key=lambda entry: entry["library"])
    lines = (json.dumps(entry, separators=(",", ":"), default=pack) for entry in entries)
    RECORDING.write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in LIBRARIES:
        sys.exit(f"Name one of these: {', '.join(LIBRARIES)}.")
    record(sys.argv[1])
