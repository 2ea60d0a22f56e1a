"""Record what other libraries compute for attention, segments, order statistics and lengths.

python record_statistics.py SEED COUNT_PER_KIND > statistics.jsonl
"""

import functools
import json
import math
import sys

import numpy as np
import scipy.ndimage
import scipy.stats
import torch
import torch.nn.functional as F

rng = np.random.default_rng(int(sys.argv[1]))
METHODS = ("linear", "midpoint", "lower", "higher")


def pick(*choices):
    return choices[rng.integers(len(choices))]


def sizes(low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def distinct(*shape):
    """Values that never tie, since libraries share a tie's gradient in different ways."""
    size = math.prod(shape)
    return ((rng.permutation(size) - size // 2) / 2 ** max(size.bit_length() - 3, 0)).reshape(shape)


def pack(array):
    if isinstance(array, list | tuple):
        return list(map(pack, array))
    array = np.asarray(array.detach() if isinstance(array, torch.Tensor) else array)
    if array.dtype.kind != "f":
        dtype = "int32" if array.dtype == np.int64 else array.dtype.name
        return {"shape": array.shape, "dtype": dtype, "data": array.ravel().tolist()}
    return {"shape": array.shape, "data": [float(f"{value:.8g}") for value in array.ravel()]}


def case(call, options, x, peer, arrays=None, learned=(), tolerance=1e-5):
    """Run `peer(x, **learned arrays)` in float64, with the gradients of a random cotangent."""
    arrays, inputs = arrays or {}, x if isinstance(x, list) else [x]
    leaves = [torch.tensor(a, requires_grad=a.dtype.kind == "f") for a in inputs]
    others = {name: torch.tensor(arrays[name], requires_grad=True) for name in learned}
    result = peer(leaves if isinstance(x, list) else leaves[0], **others)
    values, *indices = result if isinstance(result, tuple) else (result,)
    record = {"x": x, "values": values} | dict(zip(["indices"], indices, strict=False))
    if getattr(values, "requires_grad", False):
        cotangent = torch.tensor(rng.integers(-6, 7, values.shape) / 4)
        inputs = [*leaves, *others.values()]
        grads = torch.autograd.grad(values, inputs, cotangent, materialize_grads=True)
        assert all(g.isfinite().all() for g in (values, *grads)), call
        grad = grads[: len(leaves)] if isinstance(x, list) else grads[0]
        record |= {"cotangent": cotangent, "grad": grad}
        record |= {f"grad_{name}": g for name, g in zip(others, grads[len(leaves) :], strict=True)}
    head = {"call": call, "options": options, "tolerance": tolerance}
    arrays = {name: pack(array) for name, array in arrays.items()}
    return head | {"arrays": arrays} | {name: pack(array) for name, array in record.items()}


def each(function, result):
    return tuple(map(function, result)) if isinstance(result, tuple) else function(result)


def stacked(results, shape):
    """Stack values, or pairs of values and indices, along new leading axes of this shape."""
    parts = tuple(zip(*results, strict=True)) if isinstance(results[0], tuple) else results
    return each(lambda a: torch.stack(a).reshape(*shape, *a[0].shape), parts)


def by_row(reduce, counts, *arrays):
    """Call `reduce` on the cells that count in each row alone. A row without any gives 0."""
    flat = [a.reshape(-1, a.shape[-1]) for a in (counts, *arrays)]
    results = [
        reduce(*(row[keep] for row in rows)) if keep.any() else rows[0].new_zeros(())
        for keep, *rows in zip(*flat, strict=True)
    ]
    return stacked(results, counts.shape[:-1])


class Cells:
    """A random layout, and the way between it and the peers' `(batch, channel, *pooled)`."""

    def __init__(self, batch, channels, *pooled):
        self.rank, self.shape = len(pooled), (batch, channels, *pooled)
        self.first, spelled = pick(True, False, False), pick(True, False)
        if not self.first:
            self.shape = (batch, *pooled, channels)
        self.options = {"data_format": "channels_first"} if self.first else {}
        if spelled and not self.first:
            self.options = {"axis": [d - pick(0, self.rank + 2) for d in range(1, self.rank + 1)]}

    def per_cell(self):
        """A shape for a mask, ids, weights or logits: maybe without channels, maybe shared."""
        shape = [pick(1, *self.shape[:1] * 3), *self.shape[1:]]
        if pick(True, True, False):
            del shape[1 if self.first else -1]
        return shape

    def mask(self):
        """Half of the cases have none. Some are integers, and some hide a whole example."""
        mask = rng.random(self.per_cell()) < 0.7
        mask[1:] &= pick(True, True, True, False)
        return pick({}, {}, {"mask": mask}, {"mask": mask.astype(int)})

    def into(self, array):
        array = torch.as_tensor(array)
        if array.ndim < len(self.shape):
            array = array.unsqueeze(1 if self.first else -1)
        return array.expand(self.shape).movedim(1 if self.first else -1, 1)

    def rows(self, array):
        return self.into(array).flatten(2)

    def counts(self, arrays):
        """Neither a masked cell counts, nor one whose logit is -inf."""
        kept = self.into(arrays.get("mask", np.ones(self.shape))) != 0
        return kept & (self.into(arrays.get("logits", np.ones(self.shape))) > -math.inf)

    def back(self, result):
        return each(lambda a: a.movedim(1, 1 if self.first else -1), result)

    def spoiled(self, x, counts):
        """In some cases, the cells that do not count hold NaN."""
        return np.where(self.back(counts).numpy() | pick(True, True, False), x, np.nan)


def _image():
    rank = pick(1, 1, 2, 2, 3)
    return Cells(2, 2, *sizes(*{1: (4, 9), 2: (2, 3), 3: (2, 2)}[rank], rank))


def _global(call, options, cells, x, reduce, arrays, learned=(), tolerance=1e-5):
    """`reduce` gets the cells of one example and channel, and then theirs of each learned array."""
    keepdims, counts = pick(True, False, False), cells.counts(arrays)

    def peer(x, **others):
        y = by_row(reduce, counts.flatten(2), *map(cells.rows, (x, *others.values())))
        return cells.back(y.reshape(*y.shape, *[1] * cells.rank)) if keepdims else y

    options = options | cells.options | ({"keepdims": True} if keepdims else {})
    x = cells.spoiled(x, counts) if x.dtype.kind == "f" else x
    return case(call, options, x, peer, arrays, learned, tolerance)


def _logits(cells):
    """Some would overflow or vanish in a bare `exp`, and some are -inf."""
    logits = rng.integers(-16, 17, cells.per_cell()) / 8 + pick(0, 0, 200, -1000)
    return np.where(rng.random(logits.shape) < pick(0, 0, 0.3), -np.inf, logits)


def _weighted_average(x, weights):
    y = x @ weights / weights.sum()
    assert np.isclose(y.item(), np.average(x.detach(), weights=weights.detach().numpy()))
    return y


def _weighted_deviation(x, weights):
    """PyTorch's gradient for a single cell is NaN, where poolnn's is 0."""
    return torch.cov(x, correction=0, aweights=weights).sqrt() if len(x) > 1 else 0 * x[0]


def _attended_average(x, logits):
    """With a query of 0, the additive mask is all the attention."""
    query, keys = x.new_zeros(1, 1), x.new_zeros(len(x), 1)
    return F.scaled_dot_product_attention(query, keys, x[:, None], logits[None])[0, 0]


def _attended_deviation(x, logits):
    return _weighted_deviation(x, logits.softmax(0))


def _logsumexp(x, temperature, average):
    return temperature[0] * ((x / temperature[0]).logsumexp(0) - average * math.log(len(x)))


def _temperature(channels):
    """Options and arrays: the default, a static number, or a learned one of either shape."""
    values = (0.125, 0.5, 1.5, 4.0)
    learned = [({}, {"temperature": np.array(rng.choice(values, n))}) for n in ((), channels)]
    return pick(({}, {}), ({"temperature": pick(*values)}, {}), *learned, learned[1])


def attention_average():
    cells = _image()
    x, arrays = distinct(*cells.shape), {"logits": _logits(cells)} | cells.mask()
    return _global("global_avg_pool", {}, cells, x, _attended_average, arrays, ["logits"])


def attention_deviation():
    cells = _image()
    x, arrays = distinct(*cells.shape) + pick(0, 100), {"logits": _logits(cells)} | cells.mask()
    return _global("global_std_pool", {}, cells, x, _attended_deviation, arrays, ["logits"], 1e-4)


def attention_logsumexp():
    cells, average, (options, learned) = _image(), pick(True, False), _temperature(2)
    x, arrays = distinct(*cells.shape) + pick(0, 0, 100, -100), cells.mask()
    counts, static = cells.counts(arrays), options.get("temperature", 1.0)

    def peer(x, temperature=static):
        spread = torch.as_tensor(temperature).reshape(-1, 1).expand_as(cells.rows(x))
        reduce = functools.partial(_logsumexp, average=average)
        return by_row(reduce, counts.flatten(2), cells.rows(x), spread)

    options = options | cells.options | ({"average": True} if average else {})
    x = cells.spoiled(x, counts)
    return case("global_logsumexp_pool", options, x, peer, arrays | learned, learned, 1e-4)


def _graph():
    return Cells(pick(1, 2), 2, pick(5, 8, 11))


def _segments(op, options, cells, pool, arrays=None, learned=(), tolerance=1e-5, mean=0):
    """`pool(member, x, **learned)`, where `member` is `(batch, channel, segment, cell)`.

    Ids are unsorted, and some are out of range. A batch of one loses its axis.
    """
    count, arrays = pick(2, 3, 5), (arrays or {}) | cells.mask()
    arrays["segment_ids"] = rng.choice([-1, *range(count), *range(count + 1)], cells.per_cell())
    member = cells.into(arrays["segment_ids"])[:, :, None] == torch.arange(count)[:, None]
    member = member & cells.counts(arrays)[:, :, None]
    x = cells.spoiled(distinct(*cells.shape) + mean, member.any(2))
    options, is_alone = options | {"num_segments": count}, cells.shape[0] == 1

    def peer(x, **others):
        if is_alone:
            x, others = (
                x[None],
                {k: a if k == "temperature" else a[None] for k, a in others.items()},
            )
        y = cells.back(pool(member, cells.into(x), **others))
        return each(lambda a: a[0], y) if is_alone else y

    if is_alone:
        x, arrays = x[0], {k: a if k == "temperature" else a[0] for k, a in arrays.items()}
    if is_alone and not cells.first:
        options |= pick({"axis": 0}, {"data_format": "channels_last"})
    else:
        options |= cells.options
    return case(f"segment_{op}", options, x, peer, arrays, learned, tolerance)


def _alone(reduce, cells):
    """A `pool` that calls `reduce` on each segment alone."""

    def pool(member, x, **others):
        arrays = (x, *map(cells.into, others.values()))
        return by_row(reduce, member, *(a[:, :, None].expand_as(member) for a in arrays))

    return pool


def _scattered(member, x, name, empty=0):
    """PyTorch refuses an id out of range, so such cells go to a spare segment."""
    count = member.shape[2]
    ids = torch.where(member.any(2), member.int().argmax(2), count)
    into = x.new_full((*x.shape[:2], count + 1), empty)
    return into.scatter_reduce(2, ids, x.nan_to_num(), name, include_self=False)[..., :count]


def segment_plain():
    """The offset keeps cells from 0, with which `scatter_reduce` would share their gradient."""
    op, name = pick(("avg", "mean"), ("sum", "sum"), ("max", "amax"), *[("min", "amin")] * 2)
    pool = functools.partial(_scattered, name=name)
    return _segments(f"{op}_pool", {}, _graph(), pool, mean=2**-5)


def segment_ends():
    op, name = pick(("first", "amin"), ("last", "amax"))

    def pool(member, x):
        ends = _scattered(member, torch.arange(x.shape[2]).expand_as(x), name)
        return x.gather(2, ends).where(member.any(3), 0)

    return _segments(f"{op}_pool", {}, _graph(), pool)


def segment_argmax():
    def pool(member, x):
        values, indices = x[:, :, None].where(member, -math.inf).max(3)
        return values.where(member.any(3), 0), indices.where(member.any(3), -1)

    return _segments("max_pool_with_argmax", {}, _graph(), pool)


def segment_deviation():
    """Where a segment has too few cells PyTorch gives NaN, and poolnn 0."""
    cells, correction = _graph(), pick(0, 1)
    pool = _alone(lambda x: x.std(correction=correction) if len(x) > 1 else 0 * x[0], cells)
    options = {"correction": correction} if correction else {}
    return _segments("std_pool", options, cells, pool, tolerance=1e-4, mean=pick(0, 1000))


def segment_weights():
    """An average may have one negative weight, which no sum of the others cancels."""
    cells, (op, reduce) = _graph(), pick(("avg", _weighted_average), ("std", _weighted_deviation))
    weights = rng.integers(1, 9, cells.per_cell()) / 4
    if op == "avg" and pick(True, False):
        weights.flat[rng.integers(weights.size)] = -0.375
    pool = _alone(reduce, cells)
    return _segments(f"{op}_pool", {}, cells, pool, {"weights": weights}, ["weights"], 1e-4)


def segment_logits():
    cells, (op, reduce) = _graph(), pick(("avg", _attended_average), ("std", _attended_deviation))
    pool = _alone(reduce, cells)
    return _segments(f"{op}_pool", {}, cells, pool, {"logits": _logits(cells)}, ["logits"], 1e-4)


def segment_logsumexp():
    """Only with channels last is there a temperature for each channel."""
    cells, average = _graph(), pick(True, False)
    options, learned = _temperature(() if cells.first else 2)
    static, reduce = options.get("temperature", 1.0), functools.partial(_logsumexp, average=average)

    def pool(member, x, temperature=static):
        spread = torch.as_tensor(temperature).reshape(-1, 1, 1).expand_as(member)
        return by_row(reduce, member, x[:, :, None].expand_as(member), spread)

    options = options | ({"average": True} if average else {})
    return _segments("logsumexp_pool", options, cells, pool, learned, learned, 1e-4, pick(0, 100))


def _quantile(x, q, method):
    """NumPy's value, with PyTorch's gradient. Integers keep their dtype if a cell is chosen."""
    value = torch.tensor(np.quantile(x.detach().numpy(), q, method=method))
    if not x.requires_grad:
        return value if method in ("lower", "higher") else value.double()
    y = torch.quantile(x, q, interpolation=method)
    assert y.isclose(value)
    return y


def _order(shape):
    """Options, an input and the reduction. Integer input has ties, and no gradient."""
    q, method = pick(0, 0.1, 0.25, 1 / 3, 0.5, 0.5, 0.75, 0.9, 1), pick(*METHODS)
    options = ({} if q == 0.5 else {"q": q}) | ({} if method == "linear" else {"method": method})
    x = pick(*[distinct(*shape)] * 4, rng.integers(0, 256, shape).astype("uint8"))
    return options, x, functools.partial(_quantile, q=q, method=method)


def _windowed(call, options, cells, x, reduce):
    """Padding holds no cells, so a window at the edge has fewer."""
    kernel, stride = sizes(2, 5 - cells.rank, cells.rank), sizes(1, 2, cells.rank)
    dilation, arrays = [pick(1, 1, 2) if k == 2 else 1 for k in kernel], cells.mask()
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True)]
    padding, counts = [sizes(0, extent - 1, 2) for extent in extents], cells.counts(arrays)

    def windows(a):
        a = F.pad(a, [n for pair in reversed(padding) for n in pair])
        for dim, (extent, s, d) in enumerate(zip(extents, stride, dilation, strict=True)):
            a = a.unfold(2 + dim, extent, s)[..., ::d]
        return a.flatten(2 + cells.rank)

    def peer(x):
        return cells.back(by_row(reduce, windows(counts), windows(cells.into(x))))

    window = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "padding": padding}
    return case(call, options | window | cells.options, x, peer, arrays)


def _plane():
    return pick(Cells(2, 2, pick(5, 7)), Cells(*pick((1, 2), (2, 1)), *sizes(3, 5, 2)))


def order_global():
    cells = _image()
    options, x, reduce = _order(cells.shape)
    return _global("global_quantile_pool", options, cells, x, reduce, cells.mask())


def order_whole():
    """The position `q (n - 1)` is whole in float64, and not in float32."""
    q, count = pick((0.6, 26), (0.6, 26), (0.6, 46), (0.3, 51), (0.54, 51))
    method, spare = pick("midpoint", "lower", "higher"), pick(0, 3)
    cells = Cells(1, 1, count + spare)
    mask = (rng.permutation(count + spare) < count).reshape(cells.shape)
    options, reduce = {"q": q, "method": method}, functools.partial(_quantile, q=q, method=method)
    arrays = {"mask": mask} if spare else {}
    return _global("global_quantile_pool", options, cells, distinct(*cells.shape), reduce, arrays)


def order_window():
    cells = _plane()
    options, x, reduce = _order(cells.shape)
    return _windowed("quantile_pool", options, cells, x, reduce)


def order_scipy():
    """SciPy's "reflect" is NumPy's "symmetric", and its median is the method "higher"."""
    modes = {"edge": "nearest", "reflect": "mirror", "symmetric": "reflect", "wrap": "wrap"}
    modes |= {"zeros": "constant"}
    border, kernel = pick(*modes), sizes(2, 5, pick(1, 2))
    q, method = pick((0.5, "higher"), *[(pick(0.2, 0.5, 0.75), pick(*METHODS))] * 2)
    run = scipy.ndimage.median_filter
    if (q, method) != (0.5, "higher"):
        quantile = functools.partial(np.quantile, q=q, method=method)
        run = functools.partial(scipy.ndimage.generic_filter, function=quantile)
    options = {"kernel_size": kernel, "stride": 1, "pad_mode": "same_lower", "border": border}
    options |= {"q": q, "method": method, "axis": list(range(len(kernel)))}
    x = distinct(*sizes(3, 7, len(kernel)))
    return case(
        "quantile_pool", options, x, lambda x: run(x.detach(), size=kernel, mode=modes[border])
    )


def order_mode():
    """SciPy gives the value. For floats, the gradient is that of the first cell that holds it."""
    cells, dtype = _plane(), pick("int32", "int32", "uint8", "int8", "bool", "float64", "float64")
    labels = {"uint8": [0, 1, 7, 255], "bool": [0, 1]}.get(dtype, [-100, -1, 0, 3])

    def reduce(x):
        row = x.detach().double().numpy()
        return x[(row == scipy.stats.mode(row).mode).argmax()]

    return _windowed("mode_pool", {}, cells, rng.choice(labels, cells.shape).astype(dtype), reduce)


def order_top_k():
    """PyTorch refuses a `k` above the number of cells, where poolnn fills the end with zeros."""
    cells, k, order = _image(), pick(1, 2, 3, 3, 5), pick("position", "value")
    arrays = cells.mask()
    counts = cells.counts(arrays)

    def top(x):
        values, indices = x.topk(min(k, len(x)))
        return F.pad(values if order == "value" else x[indices.sort().values], (0, k - len(values)))

    def peer(x):
        rows = zip(cells.rows(x).flatten(0, 1), counts.flatten(2).flatten(0, 1), strict=True)
        return cells.back(stacked([top(row[keep]) for row, keep in rows], counts.shape[:2]))

    options = {"k": k} | ({"order": order} if order == "value" else {}) | cells.options
    x = cells.spoiled(distinct(*cells.shape), counts)
    return case("global_top_k_pool", options, x, peer, arrays)


def _sequences(masked):
    """Lengths may be 0, below the output size, or out of range."""
    op, bins, size = (
        pick("avg_pool", "max_pool", "max_pool_with_argmax"),
        pick(1, 2, 3, 5),
        pick(6, 9),
    )
    cells, lengths = Cells(3, 2, size), np.array([*sizes(1, size, 2), pick(-2, 0, size, size + 3)])
    arrays = {"lengths": rng.permutation(lengths)}
    arrays |= {"mask": rng.random(cells.per_cell()) < 0.6} if masked else {}
    lengths, mask = arrays["lengths"].clip(0, size), cells.counts(arrays)

    def alone(x, keep):
        if not x.shape[1]:
            x, keep = x.new_zeros(2, 1), keep.new_zeros(2, 1)
        share = F.adaptive_avg_pool1d(keep.double(), bins)
        if op == "avg_pool":
            return F.adaptive_avg_pool1d(x.where(keep, 0), bins) / share.where(share > 0, 1)
        values, indices = F.adaptive_max_pool1d(x.where(keep, -math.inf), bins, True)
        values, indices = values.where(share > 0, 0), indices.where(share > 0, -1)
        return values if op == "max_pool" else (values, indices)

    def peer(x):
        sequences = zip(cells.into(x), mask, lengths, strict=True)
        return cells.back(stacked([alone(a[:, :n], keep[:, :n]) for a, keep, n in sequences], (3,)))

    x = cells.spoiled(
        distinct(*cells.shape), mask & torch.tensor(np.arange(size) < lengths[:, None, None])
    )
    options = {"output_size": bins} | (cells.options if cells.first else {})
    return case(f"adaptive_{op}", options, x, peer, arrays)


def lengths_plain():
    return _sequences(masked=False)


def lengths_masked():
    return _sequences(masked=True)


def record(functions, prefixes, drawn=lambda kind: kind()):
    for name, kind in list(functions.items()):
        for number in range(int(sys.argv[2]) * name.startswith(prefixes)):
            print(json.dumps({"id": f"{name}-{number}"} | drawn(kind), separators=(",", ":")))


if __name__ == "__main__":
    record(globals(), ("attention_", "segment_", "order_", "lengths_"))
