"""Each contest in PyTorch, timm, kornia or torchvision."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from jax import Array
from torch.nn import functional

from benchmarks.box_contests import BoxContest
from benchmarks.contests import Contest
from benchmarks.rivals import boxes, statistics
from benchmarks.rivals.torch import runner
from benchmarks.statistic_contests import StatisticContest
from benchmarks.timing import Runner


def entries(contest: Contest, arrays: Sequence[Array]) -> Iterator[tuple[Any, Runner, Runner]]:
    """In each layout: the results, channels last, and how to run forward and with backward."""
    tensors = [torch.from_dlpack(array).clone() for array in arrays]
    if isinstance(contest, StatisticContest):
        options = {name: value for name, value in contest.options.items() if name != "sorted"}
        pool: Any = functools.partial(statistics.FUNCTIONS[contest.op], **options)
    elif isinstance(contest, BoxContest):
        pool = boxes.function(contest)
    else:
        pool = _pool(contest, tensors[0].device)
    maps = 1 + (contest.maps if isinstance(contest, BoxContest) else 1)  # with the cotangent

    def step(cotangent: Any, *arrays: Any) -> list[Any]:
        learned = [array.detach().requires_grad_() for array in arrays[: contest.learned]]
        y = pool(*learned, *arrays[contest.learned :])
        return [y.detach(), *torch.autograd.grad(y, learned, cotangent)]

    if isinstance(contest, StatisticContest):
        given = [array.long() if array.dtype == torch.int32 else array for array in tensors]
        yield (
            [a.cpu().numpy() for a in step(*given)],
            runner(pool, [given[1:]]),
            runner(step, [given]),
        )
        return
    for stored in (torch.Tensor.detach, torch.Tensor.contiguous):
        given = [stored(array.movedim(-1, 1)) for array in tensors[:maps]] + tensors[maps:]
        results = [(a.movedim(1, -1) if a.ndim > 2 else a).cpu().numpy() for a in step(*given)]
        yield results, runner(pool, [given[1:]]), runner(step, [given])


def _pool(contest: Contest, device: Any) -> Callable[..., Any]:
    options, rank = contest.options, len(contest.shape) - 2
    spatial = tuple(range(2, 2 + rank))
    match contest.op:
        case "blur":
            from timm.layers import BlurPool2d

            return BlurPool2d(contest.shape[-1], options["k"]).to(device)
        case "median":
            from kornia.filters import median_blur

            return lambda x: median_blur(x, options["k"])
        case "fractional":  # It lists the width's sample first.
            return lambda x, samples: functional.fractional_max_pool2d(
                x, options["k"], options["to"], _random_samples=samples.flip(-1)
            )
        case "GeM" | "learned GeM":
            return lambda x, p=3.0: x.clamp(min=1e-6).pow(p).mean(spatial).pow(1 / p)
        case "deviation":
            return lambda x: x.std(spatial, correction=0)
    mode = {"edge": "replicate", "wrap": "circular"}.get(options["border"], options["border"])
    amounts, pool = [options["k"] // 2] * 2 * rank, getattr(functional, f"{contest.op}_pool{rank}d")
    return lambda x: pool(functional.pad(x, amounts, mode), options["k"], options["s"])
