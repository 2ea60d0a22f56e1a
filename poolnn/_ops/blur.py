"""Blur pooling: a low-pass filter before the stride, so that a shift changes the result little."""

from dataclasses import KW_ONLY, dataclass, replace

from jax import Array
from jax.typing import ArrayLike

from poolnn._geometry.plan import Plan
from poolnn._lowering.compiled import compiled
from poolnn._lowering.dtypes import inexact, widen
from poolnn._lowering.families.blur import blurred
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Size
from poolnn._options.layout import Layout, LayoutOptions
from poolnn._options.signatures import takes
from poolnn._options.window import Padding, WindowRegions, WindowShape

MAX_KERNEL = 127  # Beyond it, the least weight is too small for float32.


@dataclass(eq=False, repr=False)
class BlurOptions(LayoutOptions):
    kernel_size: Size = 3
    stride: Size | None = 2
    _: KW_ONLY
    padding: Padding | None = None
    border: str = "reflect"


@dataclass(eq=False, repr=False)
class _Input:
    x: ArrayLike


@dataclass(eq=False, repr=False)
class _BlurCall(BlurOptions, _Input):
    pass


@takes(_BlurCall)
def blur_pool(call: _BlurCall) -> Array:
    """A binomial filter on each axis, such as `[1, 2, 1] / 4`, and then the stride.

    `padding=None` gives `ceil(size / stride)` outputs. `border` cannot be None.

    >>> poolnn.blur_pool(jnp.array([0.0, 8, 0, 0, 16, 0]), axis=0).tolist()
    [4.0, 2.0, 8.0]
    """
    layout = Layout.parse("blur_pool", call.data_format, call.spatial_dims, call.axis)
    return blur(layout, call)(call.x)


def blur(layout: Layout, given: BlurOptions) -> Pooling[Array]:
    check = layout.check
    kernel = check.size("kernel_size", given.kernel_size, limit=MAX_KERNEL)
    if given.border is None:
        hint = "Write border='zeros' to pad with zeros, or padding=0 not to pad."
        raise check.bad_value("border", "say what a blur's padding holds", None, hint)
    if isinstance(given.padding, str):
        hint = "None gives ceil(size / stride) outputs, and border says what padding holds."
        raise check.bad_type("padding", "be None or an amount", given.padding, hint)
    padding = 0 if given.padding is None else given.padding
    shape = WindowShape(kernel, given.stride, padding=padding, border=given.border)
    regions = replace(WindowRegions.parse(layout, shape), centred=given.padding is None)
    return Pooling(regions, _blur, takes_complex=True)


@compiled
def _blur(x: Array, mask: None, *, plan: Plan) -> Array:
    x = inexact(x)
    return blurred(widen(x), plan=plan).astype(x.dtype)
