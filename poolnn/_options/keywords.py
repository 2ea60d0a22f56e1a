"""Errors that show what to write to someone who has followed another library's habits."""

import functools
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

from poolnn._options.check import shown

Function = TypeVar("Function", bound=Callable[..., object])

# Each of poolnn's keywords, and what other libraries call it.
_SYNONYMS = {
    "x": ("input", "inputs"),
    "kernel_size": ("window_shape", "window_dimensions", "pool_size", "ksize", "kernel_shape"),
    "stride": ("strides", "window_strides"),
    "dilation": ("dilations", "dilation_rate", "window_dilation"),
    "ceil_mode": ("use_ceil",),
    "border": ("padding_mode",),
    "divisor": ("divisor_override",),
    "p": ("norm_type",),
    "keepdims": ("keepdim",),
    "correction": ("ddof",),
    "fill_value": ("cval", "constant_values"),
    "mask": ("attention_mask", "where"),
    "axis": ("axes", "dim", "dims"),
    "spatial_dims": ("num_spatial_dims",),
    "output_size": ("target_shape",),
    "samples": ("_random_samples",),
    "segment_ids": ("batch", "index"),
    "method": ("interpolation",),
    "num_segments": ("size", "dim_size"),
    "canonical_size": ("canonical_scale", "canonical_box_size"),
}
_STRIDE_OF_ONE = {
    "window_shape": "Flax",
    "window_dimensions": "reduce_window",
    "kernel_shape": "ONNX",
}
_ALIGNMENT = (
    " NumPy aligns where with the axes of x from the right, but a mask is aligned from the left. "
    "To keep its meaning, pass mask=jnp.broadcast_to(where, x.shape)."
)


def explains_keywords(function: Function) -> Function:
    """Make a call with the wrong arguments name what the user called, and show what to write."""

    @functools.wraps(function)
    def explaining(*arguments: Any, **keywords: Any) -> object:
        try:
            return function(*arguments, **keywords)
        except TypeError:
            if message := _misuse(function, arguments, keywords):
                raise TypeError(message) from None
            raise

    return cast(Function, explaining)


def _misuse(
    function: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> str:
    """What is wrong with this call's arguments, or "" if they fit the signature."""
    signature = inspect.signature(function)
    known = signature.parameters
    layer = arguments[0] if "self" in known and arguments else None
    owner = function.__name__ if layer is None else type(layer).__name__
    if unknown := [name for name in keywords if name not in known]:
        at_call = inspect.signature(layer.__call__).parameters if layer is not None else {}
        hints = (_hint(owner, name, keywords[name], known, at_call) for name in unknown)
        problem = f"{owner}() got an unexpected keyword argument {unknown[0]!r}."
        return " ".join([problem, *filter(None, dict.fromkeys(hints))])
    try:
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        return f"{owner}() {error}. {_positional_hint(owner, signature, len(arguments))}".rstrip()
    return ""


def _positional_hint(owner: str, signature: inspect.Signature, count: int) -> str:
    parameters = signature.parameters.values()
    by_keyword = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    if count <= len(parameters) - len(by_keyword) or not by_keyword:
        return ""
    hint = f"Pass {by_keyword[0]} and the options after it by keyword.{average_hint(owner)}"
    return _unpooling_hint(owner) or hint


def average_hint(owner: str) -> str:
    """Without this, a user would mend a call from PyTorch or Flax and get different averages."""
    hint = " PyTorch and Flax count padding in an average. To match, pass count_include_pad=True."
    return hint * owner.lower().startswith(("avgpool", "avg_pool"))


def _hint(
    owner: str, name: str, value: object, known: Collection[str], at_call: Collection[str]
) -> str:
    if name in ("return_indices", "return_mask"):
        return _indices_hint(owner, name)
    if name == "output_ratio" and "output_size" in known:
        return "Write output_size, which is each input size times the ratio, rounded down."
    if name == "mask" and owner == "sliding_windows":
        return "For their mask, take the windows of jnp.broadcast_to(mask, x.shape) too."
    if name == "rngs" and "samples" in at_call:
        return f"The layer with a random stream is poolnn.nnx.{owner}."
    ours = next((ours for ours, theirs in _SYNONYMS.items() if name in theirs), name)
    if ours in known:
        is_short = isinstance(value, int | float | str | tuple | list | None)
        hint = f"Write {ours}={shown(value) if is_short else '...'} in place of {name}."
        if name in _STRIDE_OF_ONE and "pad_mode" in known:
            library = _STRIDE_OF_ONE[name]
            hint += f" The stride defaults to kernel_size, so pass stride=1 for {library}'s."
            hint += average_hint(owner) * (library == "Flax")
        if name == "strides" and value is None:
            hint += " None stands for kernel_size, as in Keras. In Flax it stands for 1."
        return hint + _ALIGNMENT * (name == "where")
    if ours in [*at_call][1:] and not _unpooling_hint(owner):  # The first is the input.
        hint = f"Pass it when you call the layer, as in layer(x, {ours}=...)."
        return hint + _ALIGNMENT * (name == "where")
    return _unpooling_hint(owner)


def _indices_hint(owner: str, name: str) -> str:
    """No flag changes the type of a result, so indices come from ops of their own."""
    family = owner.rstrip("123d") if owner[0].isupper() else owner
    with_indices = {
        "max_pool": "max_pool_with_argmax",
        "MaxPool": f"MaxPoolWithArgmax{owner.removeprefix(family)}",
        "adaptive_max_pool": "adaptive_max_pool_with_argmax",
        "AdaptiveMaxPool": "adaptive_max_pool_with_argmax",
        "fractional_max_pool": "fractional_max_pool_with_argmax",
        "FractionalMaxPool": "fractional_max_pool_with_argmax",
    }
    if family in with_indices:
        return f"Leave out {name}. To get the indices too, use {with_indices[family]}."
    return f"Leave out {name}: the indices are always returned." * ("argmax" in owner.lower())


def _unpooling_hint(owner: str) -> str:
    hint = "Unpooling takes no window. Its output_size is the shape of the input that was pooled."
    return hint * ("unpool" in owner.lower())


_OUR_WORDS = {
    "pooling": "pool",
    "average": "avg",
    "mean": "avg",
    "add": "sum",
    "roipool": "roimaxpool",
    "segmentmedian": "segmentquantile",
    "globalmedian": "globalquantile",
    "unfold": "slidingwindows",
    "slidingwindowview": "slidingwindows",
}


# In PyTorch Geometric these pool each graph of a batch, which poolnn calls pooling by segment.
_OF_GRAPHS = ("global_mean_pool", "global_add_pool")


def missing_name_hint(name: str, names: Collection[str], in_nnx: bool = False) -> str:
    """The end of the error for a `name` that is not among poolnn's `names`, or ""."""
    is_layer = name[:1].isupper()
    spelled = re.sub("|".join(_OUR_WORDS), lambda word: _OUR_WORDS[word[0]], _letters(name))
    ours = {_letters(each): each for each in names if each[0].isupper() == is_layer}
    # PyTorch has a function for each number of axes, and `jax.ops` leaves out the "pool".
    ranked = re.fullmatch(r"(.+)([123])d", spelled)
    found = ours.get(spelled) or ours.get(f"{spelled}pool") or (ranked and ours.get(ranked[1]))
    if not found:
        return ""
    is_in_nnx = in_nnx and is_layer and found != name
    hint = f". Use {'poolnn.nnx' if is_in_nnx else 'poolnn'}.{found}"
    if ranked and spelled not in ours:
        hint += f" with spatial_dims={ranked[2]}"
        hint += '. For PyTorch\'s layout, also pass data_format="channels_first"' * (not is_layer)
    if name in _OF_GRAPHS:
        hint += f", or for a batch of graphs poolnn.{found.replace('global', 'segment')}"
    return f"{hint}." + " poolnn.nnx holds only the layers." * (in_nnx and not is_in_nnx)


def _letters(name: str) -> str:
    return name.lower().replace("_", "")
