"""The base of the linen layers in `poolnn/__init__.pyi`. Nothing imports it at run time."""

from typing import Any, Self

from poolnn._layers import linen

# For a class that it knows to be a linen module, Jedi ignores `__init__` and shows a wrong
# signature. It reads this name's value, while mypy and Pyright take the name as true.
TYPE_CHECKING = False

if TYPE_CHECKING:
    Layer = linen.Layer
else:
    class Layer:
        def clone(self, **changes: Any) -> Self:
            """Make a layer with these options changed."""
