"""The limits on what a quantile, a mode or the top k may pool."""

import math

from poolnn._geometry.plan import Plan
from poolnn._options.check import is_int, per_axis
from poolnn._options.regions import Regions
from poolnn._options.window import WindowRegions

MAX_CELLS = 2**14  # For most windows the work grows with their cells, and not with the logarithm.


def check_order_limits(regions: Regions, plan: Plan | None = None) -> None:
    """Without a plan, check as much as the options alone show."""
    check = regions.layout.check
    rank = len(plan.axes) if plan else regions.layout.rank or 1
    if isinstance(regions, WindowRegions) and math.prod(per_axis(regions.kernel, rank)) > MAX_CELLS:
        rule = f"keep the window within the limit of {MAX_CELLS:,} cells"
        raise check.bad_value("kernel_size", rule, regions.kernel)
    sizes = tuple(axis.size for axis in plan.axes) if plan else ()
    if math.prod(filter(is_int, sizes)) >= 2**31:
        raise check.bad_value("a plane of x", "hold fewer than 2**31 cells", sizes)
