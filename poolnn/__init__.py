"""Pooling layers and functions for JAX and Flax."""

# Editors and type checkers read `__init__.pyi`. After a change here, run `make stubs`.

import importlib as _importlib
import inspect as _inspect

from poolnn import _stored_names, compat, plot
from poolnn._options.keywords import missing_name_hint as _missing_name_hint
from poolnn._ranks import *
from poolnn._xla.portable import portable

# The files in `_ops` whose checked functions and whose layers are public.
_OPS = [
    "average",
    "blur",
    "boxes.api",
    "deviation.api",
    "first_last",
    "fractional",
    "gem",
    "lengths.api",
    "logsumexp",
    "lp.api",
    "max.api",
    "max.with_argmax",
    "order.mode",
    "order.quantile",
    "order.top_k",
    "sliding_windows",
    "sum",
    "unpool.api",
]
for _op in _OPS:
    for _name, _value in vars(_importlib.import_module(f"poolnn._ops.{_op}")).items():
        _is_public = hasattr(_value, "_chain") or isinstance(_value, _stored_names.PublicClass)
        if _is_public and _value.__module__ == f"poolnn._ops.{_op}":
            globals()[_name] = _value

__version__ = "0.3.0"
__all__ = [name for name in dir() if not name.startswith("_")]

# Pickles should name the public path, which stays when private modules move. A class keeps its
# own module, where `inspect.getsource` looks for it, and pickles as a `PublicClass` instead.
for _public in filter(_inspect.isfunction, map(globals().get, __all__)):
    _public.__module__ = __name__


def __getattr__(name: str) -> object:
    """Import `poolnn.nnx` on first use, so that other programs do not wait for `flax.nnx`."""
    if name == "nnx":
        return _importlib.import_module("poolnn.nnx")
    hint = _missing_name_hint(name, __all__)
    raise AttributeError(f"module 'poolnn' has no attribute {name!r}{hint}")
