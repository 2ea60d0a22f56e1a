"""The names under which pickles store poolnn's classes and functions."""

import copyreg
import pkgutil
import sys
from abc import ABCMeta
from collections.abc import Callable
from typing import Any


class PublicClass(ABCMeta):
    """The type of a class that pickles by its public name, and so outlives a move of its file."""


def _by_public_name(cls: PublicClass) -> str | tuple[Callable[[str], Any], tuple[str]]:
    if getattr(sys.modules["poolnn"], cls.__name__, None) is cls:
        return pkgutil.resolve_name, (f"poolnn:{cls.__name__}",)
    return cls.__qualname__  # A user's subclass pickles as any class does.


copyreg.pickle(PublicClass, _by_public_name)

# Format 1 pickled a function, such as a model's `partial(max_pool, ...)`, under the private module
# that it was in. These aliases keep such files opening. `tests/stored/format1.pickle` uses each.
for _module in ("", ".adaptive", ".global_", ".unpool", ".windowed"):
    sys.modules[f"poolnn._functions{_module}"] = sys.modules["poolnn"]
