"""PyTorch, on the device that JAX uses."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from benchmarks.case import Case
from benchmarks.rivals import Entry, torch_boxes, torch_statistics, torch_unfold, torch_windows
from benchmarks.suites.boxes import map_count
from benchmarks.timing import Runner, device_inputs


def entries(case: Case) -> Iterator[Entry]:
    inputs = device_inputs(case, "training")
    tensors = [[torch.from_dlpack(array).clone() for array in arrays] for arrays in inputs]
    if case.op in torch_statistics.FUNCTIONS:  # These keep JAX's order of axes.
        pool = functools.partial(torch_statistics.FUNCTIONS[case.op], **case.options)
        wide = [[a.long() if a.dtype == torch.int32 else a for a in each] for each in tensors]
        yield _entry(case, pool, wide)
        return

    if case.op == "windows":
        yield _entry(case, functools.partial(torch_unfold.by_view, **case.options), tensors)
        first = [[a.movedim(-1, 1).contiguous() for a in each] for each in tensors]
        entry = _entry(case, functools.partial(torch_unfold.by_copy, **case.options), first)
        yield entry._replace(results=[a.movedim(1, -1) for a in entry.results])
        return

    is_boxes = "boxes" in case.facts
    function = (torch_boxes if is_boxes else torch_windows).function(case, tensors[0][0].device)
    maps = 1 + map_count(case)  # with the cotangent
    layouts = [torch.Tensor.contiguous, torch.Tensor.detach]  # The second keeps channels last.
    for stored in layouts[: 1 if case.channel_axis == 1 else 2]:
        moved = [
            [stored(a.movedim(case.channel_axis, 1)) for a in each[:maps]] + each[maps:]
            for each in tensors
        ]
        entry = _entry(case, function, moved)
        results = [a.movedim(1, case.channel_axis) if a.ndim > 2 else a for a in entry.results]
        yield entry._replace(results=results)


def _entry(case: Case, pool: Callable[..., Any], inputs: list[Any]) -> Entry:
    def step(cotangent: Any, *arrays: Any) -> list[Any]:
        learned = [array.detach().requires_grad_() for array in arrays[: case.learned]]
        y = pool(*learned, *arrays[case.learned :])
        return [y.detach(), *torch.autograd.grad(y, learned, cotangent)]

    results = [tensor.cpu() for tensor in step(*inputs[0])]
    runners = _runner(pool, [arrays[1:] for arrays in inputs]), _runner(step, inputs)
    return Entry(case, results, runners)


def _runner(function: Callable[..., Any], inputs: Sequence[Any]) -> Runner:
    """On a GPU the calls are replayed as a graph, so that no launch gap lies between them."""

    def run() -> list[Any]:
        return [function(*each) for each in inputs]

    if not inputs[0][0].is_cuda:
        return Runner(run, len(inputs))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):  # A capture needs a warm-up on another stream.
        run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = run()

    def replay() -> list[Any]:
        graph.replay()
        torch.cuda.synchronize()
        return results

    return Runner(replay, len(inputs))
