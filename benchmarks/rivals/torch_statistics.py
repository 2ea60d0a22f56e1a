"""Each case of `suites/statistics.py` in PyTorch, with channels last."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


def _attention(x: Any, logits: Any, mask: Any) -> Any:
    return (logits.masked_fill(~mask, -math.inf).softmax(1)[:, None] @ x)[:, 0]


def _statistics(x: Any, logits: Any, mask: Any) -> Any:
    weights = logits.masked_fill(~mask[..., None], -math.inf).softmax(1)
    mean = (weights * x).sum(1)
    variance = (weights * (x - mean[:, None]).square()).sum(1)
    return torch.cat([mean, variance.clamp(min=1e-12).sqrt()], -1)


def _logsumexp(x: Any, mask: Any, t: float) -> Any:
    return t * (x / t).masked_fill_(~mask[..., None], -math.inf).logsumexp(1)


def _scattered(x: Any, ids: Any, n: int, how: str = "sum", empty: float = 0) -> Any:
    """Expanded ids take PyTorch's parallel path, as in PyTorch Geometric."""
    into, index = x.new_full((n, *x.shape[1:]), empty), ids.view(-1, *[1] * (x.ndim - 1))
    if how == "sum":
        return into.scatter_add_(0, index.expand_as(x), x)
    return into.scatter_reduce_(0, index.expand_as(x), x, how, include_self=False)


def _segment_std(x: Any, ids: Any, n: int) -> Any:
    sizes = ids.bincount(minlength=n).clamp(min=1)[:, None]
    distances = x - (_scattered(x, ids, n) / sizes).index_select(0, ids)
    return (_scattered(distances.square(), ids, n) / sizes).clamp(min=1e-12).sqrt()


def _segment_last(x: Any, ids: Any, n: int) -> Any:
    last = _scattered(torch.arange(len(x), device=x.device), ids, n, "amax", -1)
    return x.index_select(0, last.clamp(min=0)) * (last >= 0)[:, None]


def _segment_argmax(x: Any, ids: Any, n: int) -> Any:
    holds = x == _scattered(x.detach(), ids, n, "amax").index_select(0, ids)
    position = torch.arange(len(x), dtype=x.dtype, device=x.device)[:, None].where(holds, len(x))
    return x.gather(0, _scattered(position, ids, n, "amin").long())


def _segment_attention(x: Any, logits: Any, ids: Any, n: int) -> Any:
    weights = (logits - _scattered(logits.detach(), ids, n, "amax").index_select(0, ids)).exp()
    totals = _scattered(weights, ids, n).clamp(min=1e-16)
    return _scattered(weights[:, None] * x, ids, n) / totals[:, None]


def _segment_logsumexp(x: Any, ids: Any, n: int) -> Any:
    top = _scattered(x.detach(), ids, n, "amax")
    return top + _scattered((x - top.index_select(0, ids)).exp_(), ids, n).log()


def _segment_median(x: Any, ids: Any, n: int) -> Any:
    """A sort by value, and a stable one by id. Each is fastest along the last axis."""
    by_value = x.detach().T.contiguous().argsort()
    order = by_value.gather(1, ids[by_value].argsort(stable=True)).T
    sizes = ids.bincount(minlength=n)
    starts = sizes.cumsum(0) - sizes
    return sum(x.gather(0, order[starts + (sizes - lower) // 2]) for lower in (1, 0)) / 2


def _windows(x: Any, k: int, stride: int) -> Any:
    rank = x.ndim - 2
    for dim in range(1, 1 + rank):
        x = x.unfold(dim, k, stride)
    return x.flatten(-rank)


def _quantile(x: Any, q: float, dim: int) -> Any:
    """Selecting is several times faster than `torch.quantile`, which sorts."""
    rank, fraction = divmod(q * (x.shape[dim] - 1), 1)
    lower = x.kthvalue(int(rank) + 1, dim).values
    return lower.lerp(x.kthvalue(int(rank) + 2, dim).values, fraction) if fraction else lower


def _top_k(x: Any, k: int) -> Any:
    return x.gather(1, x.detach().topk(k, 1, sorted=False).indices.sort(1).values)


def _adaptive_avg(x: Any, lengths: Any, to: int) -> Any:
    edges = torch.arange(to + 1, device=x.device)[:, None] * lengths[:, None, None]
    cell = torch.arange(x.shape[1], device=x.device)
    members = (cell >= edges[:, :-1] // to) & (cell < -(-edges[:, 1:] // to))
    return (members / members.sum(2, keepdim=True)) @ x


def _adaptive_max(x: Any, lengths: Any, to: int) -> Any:
    """As images of one row, the sequences take PyTorch's vectorized path for channels last."""
    images = (
        row[None, None, :n].movedim(-1, 1)
        for row, n in zip(x.unbind(), lengths.tolist(), strict=True)
    )
    pooled = [functional.adaptive_max_pool2d(image, (1, to)) for image in images]
    return torch.cat(pooled)[:, :, 0].mT


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "attention": _attention,
    "attentive statistics": _statistics,
    "log-sum-exp": _logsumexp,
    "segment min": lambda x, ids, n: _scattered(x, ids, n, "amin"),
    "segment std": _segment_std,
    "segment last": _segment_last,
    "segment argmax": _segment_argmax,
    "segment attention": _segment_attention,
    "segment log-sum-exp": _segment_logsumexp,
    "segment median": _segment_median,
    "global quantile": lambda x, q: _quantile(x, q, 1),
    "quantile": lambda x, k, q: _quantile(_windows(x, k, 1), q, -1),
    "mode": lambda x, k: _windows(x, k, k).mode().values,
    "top k": _top_k,
    "avg with lengths": _adaptive_avg,
    "max with lengths": _adaptive_max,
}
