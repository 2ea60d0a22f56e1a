"""Other libraries' arguments, as the Python values that poolnn's checks take."""

from collections.abc import Iterable, Mapping

import jax
import numpy as np


def as_python(value: object) -> object:
    """Turn arrays and other iterables into lists of numbers, and bytes into text."""
    if isinstance(value, jax.core.Tracer | str | Mapping):
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    entries = map(as_python, value)
    return tuple(entries) if isinstance(value, tuple) else list(entries)
