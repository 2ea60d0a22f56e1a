"""The strings that options take, so that an editor can offer them.

At run time any letter case is accepted. A test keeps these lists in step with the checks.
"""

from typing import Literal, TypeAlias

# The capitals are Flax's and ONNX's spellings, which a type checker should let through too.
PadModeName: TypeAlias = Literal[
    "valid", "same", "same_upper", "same_lower", "causal",
    "VALID", "SAME", "SAME_UPPER", "SAME_LOWER", "CAUSAL",
]  # fmt: skip
CeilMode: TypeAlias = bool | Literal["cover_all"]
BorderName: TypeAlias = Literal[
    "zeros", "edge", "reflect", "symmetric", "wrap", "replicate", "circular"
]
DataFormat: TypeAlias = Literal[
    "channels_last", "channels_first",
    "NLC", "NWC", "NHWC", "NDHWC", "NCL", "NCW", "NCHW", "NCDHW",
    "LC", "WC", "HWC", "DHWC", "CL", "CW", "CHW", "CDHW",
]  # fmt: skip
FlatIndexMode: TypeAlias = Literal["plane", "sample"]
WindowIndexMode: TypeAlias = Literal["plane", "sample", "window"]
QuantileMethod: TypeAlias = Literal["linear", "midpoint", "lower", "higher"]
TopKOrder: TypeAlias = Literal["position", "value"]
Duplicates: TypeAlias = Literal["overwrite", "add"]
Implementation: TypeAlias = Literal["reduce_window"]
