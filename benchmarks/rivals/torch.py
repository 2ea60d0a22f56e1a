"""PyTorch, on the device that JAX uses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional

from benchmarks.cases import Case
from benchmarks.contenders import Entry, Inputs, Pool, in_each_layout
from benchmarks.timing import Runner


def entries(case: Case, inputs: Inputs) -> Iterator[Entry]:
    return (_entry(*each) for each in in_each_layout(case, inputs))


def _entry(case: Case, inputs: Inputs) -> Entry:
    pool, saved = _pool(case), {}
    tensors = [[torch.from_dlpack(array).clone() for array in pair] for pair in inputs]

    def step(x: Any, cotangent: Any) -> Any:
        x = x.detach().requires_grad_()
        y = pool(x)
        return y.detach(), torch.autograd.grad(y, x, cotangent)[0]

    def note(tensor: Any) -> Any:
        saved[tensor.data_ptr()] = tensor.nbytes
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        results = step(*tensors[0])
    forward = runner(pool, [pair[:1] for pair in tensors])
    return Entry(case, results, forward, runner(step, tensors), sum(saved.values()))


def _pool(case: Case) -> Pool:
    """Tensors are stored as the JAX arrays are, and viewed in PyTorch's order of axes."""
    # PyTorch's 1-D ops would copy a channels-last input first, so one row of 2-D is faster.
    flat = case.rank == 1
    rank = max(case.rank, 2)
    sizes = zip((case.kernel, case.stride, case.padding), (1, 1, 0), strict=True)
    window = [(neutral, size) if flat else size for size, neutral in sizes]

    def pool(x: Any) -> Any:
        if case.op == "unpool":
            values, indices = functional.max_pool2d(x, *window, return_indices=True)
            return functional.max_unpool2d(values, indices, *window, x.shape[2:])
        if case.op in ("max", "avg"):
            return getattr(functional, f"{case.op}_pool{rank}d")(x, *window)
        return getattr(functional, f"adaptive_{case.op.split()[1]}_pool{rank}d")(x, window[0])

    def stored(x: Any) -> Any:
        dim = 2 if case.channels_first else 1
        x = x.unsqueeze(dim) if flat else x
        y = pool(x) if case.channels_first else pool(x.movedim(-1, 1)).movedim(1, -1)
        return y.squeeze(dim) if flat else y

    return stored


def runner(function: Callable[..., Any], inputs: Sequence[Any]) -> Runner:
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
