"""What poolnn calls a function or layer that someone has asked for by another library's name."""

import re
from collections.abc import Collection

_OUR_WORDS = {
    "pooling": "pool",
    "average": "avg",
    "mean": "avg",
    "add": "sum",
    "roipool": "roimaxpool",
}
# PyTorch Geometric's pooling of this name takes each node's graph, and so is by segment.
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
