"""Windows, bins and whole maps in PyTorch, timm or kornia. The channels are axis 1."""

from collections.abc import Callable
from typing import Any

from torch.nn import functional

from benchmarks.case import Case


def function(case: Case, device: Any) -> Callable[..., Any]:
    rank, kind = len(case.shape) - 2, case.op.split()[-1]
    k, s, p, to = map(case.options.get, ("k", "s", "p", "to"))
    spatial = tuple(range(2, 2 + rank))
    match case.op:
        case "max" | "avg" if rank == 1:
            # The 1-D ops would copy a channels-last input first, so one row of 2-D is faster.
            pool = getattr(functional, f"{kind}_pool2d")
            return lambda x: pool(x.unsqueeze(2), (1, k), (1, s), (0, p)).squeeze(2)
        case "max" | "avg":
            return lambda x: getattr(functional, f"{kind}_pool{rank}d")(x, k, s, p)
        case "global max" | "global avg" | "adaptive max" | "adaptive avg":
            return lambda x: getattr(functional, f"adaptive_{kind}_pool{rank}d")(x, to or 1)
        case "unpool":
            return lambda x: functional.max_unpool2d(
                *functional.max_pool2d(x, k, s, p, return_indices=True), k, s, p, x.shape[2:]
            )
        case "blur":
            from timm.layers import BlurPool2d

            return BlurPool2d(case.shape[-1], k).to(device)
        case "median":
            from kornia.filters import median_blur

            return lambda x: median_blur(x, k)
        case "fractional":  # It lists the width's sample first.
            return lambda x, u: functional.fractional_max_pool2d(
                x, k, to, _random_samples=u.flip(-1)
            )
        case "GeM" | "learned GeM":
            return lambda x, p=3.0: x.clamp(min=1e-6).pow(p).mean(spatial).pow(1 / p)
        case "deviation":
            return lambda x: x.std(spatial, correction=0)
    mode = {"edge": "replicate", "wrap": "circular", "reflect": "reflect"}[case.options["border"]]
    amounts, pool = [case.options["k"] // 2] * 2 * rank, getattr(functional, f"{kind}_pool{rank}d")
    return lambda x: pool(functional.pad(x, amounts, mode), k, s)
