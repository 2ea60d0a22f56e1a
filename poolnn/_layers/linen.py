"""What all linen layers share.

Flax writes each layer's constructor from its fields, which an editor cannot follow. So a layer with
new options declares its constructor under `TYPE_CHECKING`, and `init=False` on each class tells a
type checker to use that declaration.
"""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, ClassVar, Self

import flax.linen as nn
import numpy as np

from poolnn._layers.docstrings import full_docstring
from poolnn._layers.interfaces.base import AxesInterface, Interface, PoolingInterface
from poolnn._ops.pooling import Pooling
from poolnn._options.arrays import is_traced
from poolnn._options.check import is_sequence, shown
from poolnn._options.keywords import explains_keywords
from poolnn._options.layout import Layout
from poolnn._stored_names import PublicClass

# For any class that it knows to be a linen module, Jedi ignores `__init__` and shows a wrong
# signature. mypy and Pyright take a name `TYPE_CHECKING` as true, and Jedi reads its value.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from flax.linen import Module
else:
    Module = vars(nn)["Module"]


def frozen_error(layer: object, name: str, value: object) -> AttributeError:
    return AttributeError(
        f"{type(layer).__name__}: {name} cannot be set, because layers are frozen. "
        f"Replace the layer with layer.clone({name}={shown(value)})."
    )


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if is_sequence(value) else value


def plain(value: object) -> object:
    """An option with Python's numbers in place of arrays, so that it hashes, compares and saves."""
    if is_sequence(value):
        return tuple(map(plain, value))
    is_array = hasattr(value, "__array__") or isinstance(value, range)
    return _frozen(np.asarray(value).tolist()) if is_array and not is_traced(value) else value


def differing(layer: object, fields: Iterable[dataclasses.Field[object]]) -> dict[str, Any]:
    """The options that differ from their defaults."""
    values = ((field, getattr(layer, field.name)) for field in fields)
    return {field.name: value for field, value in values if repr(value) != repr(field.default)}


def _make_public(layer: Any) -> None:
    """Give a layer its rank, its options' names, its errors for keywords and its full docstring."""
    if suffix := re.search(r"(\d)d$", layer.__name__):
        layer._rank = int(suffix[1])
    interfaces = (vars(base) for base in layer.__mro__ if not issubclass(base, Layer))
    declared = next(members["__init__"] for members in interfaces if "__init__" in members)
    layer._own_options = frozenset(inspect.signature(declared).parameters)
    # Flax's constructor lists inherited keywords first, unlike the declaration and the docs.
    signature = inspect.signature(layer.__init__)
    names = [*inspect.signature(declared).parameters, "name", "parent"]
    layer.__init__.__signature__ = signature.replace(
        parameters=[signature.parameters[name] for name in names]
    )
    layer.__init__ = explains_keywords(layer.__init__)
    layer.__doc__ = full_docstring(layer, declared, layer._rank)


class Layer(Interface, Module, metaclass=PublicClass, kw_only=True):
    """A linen module whose fields are the options of a pooling function."""

    _rank: ClassVar[int | None] = None  # The 2 of `MaxPool2d`.
    _own_options: ClassVar[Collection[str]] = ()  # A user's subclass may add any others.

    def __init_subclass__(cls, init: bool = True, **options: Any) -> None:
        # Or a stray positional argument would be taken for Flax's `parent`. Users' own subclasses
        # keep Flax's rules.
        is_ours = cls.__module__.startswith("poolnn.")
        options.setdefault("kw_only", is_ours)
        # These only read options, and run before Flax has set the module up.
        for name in vars(cls).keys() & {"_build", "_regions", "_pooling"}:
            setattr(cls, name, nn.nowrap(vars(cls)[name]))
        is_public = is_ours and not cls.__name__.endswith("Layer")
        if is_public:  # Flax's `tabulate` and scopes see only methods of a module's own class.
            setattr(cls, "__call__", cls.__call__)  # noqa: B010 - Jedi would follow an assignment.
        super().__init_subclass__(**options)
        if is_public:
            _make_public(cls)

    def __post_init__(self) -> None:
        self._build()
        for field in self._options():
            kept = plain if field.name in self._own_options else _frozen
            object.__setattr__(self, field.name, kept(getattr(self, field.name)))
        super().__post_init__()
        object.__setattr__(self, "_is_built", True)

    @nn.nowrap
    def __setattr__(self, name: str, value: object) -> None:
        # Caches such as `nnx.jit`'s hold the layer itself, and would miss the change.
        if "_is_built" in vars(self) and any(name == field.name for field in self._options()):
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    @nn.nowrap
    def clone(self, **changes: Any) -> Self:
        """Make a layer with these options changed.

        >>> poolnn.MaxPool2d(3, stride=2).clone(stride=1)
        MaxPool2d(kernel_size=3, stride=1)
        """
        return super().clone(**changes)

    @nn.nowrap
    def _as_linen(self) -> Self:
        return self

    @nn.nowrap
    def _options(self) -> list[dataclasses.Field[object]]:
        return [field for field in dataclasses.fields(self) if field.name != "parent"]

    @nn.nowrap
    def _given(self) -> dict[str, Any]:
        """The options that differ from their defaults, positional ones first."""
        fields = sorted(self._options(), key=lambda field: (field.name == "name", field.kw_only))
        return differing(self, fields)

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._given().items())
        return f"{type(self).__name__}({options})"

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        # By public name and options alone, so that a pickle outlives Flax's internals and ours.
        return functools.partial(type(self), **self._given()), ()


class AxesLayer(AxesInterface, Layer):
    """A layer over any axes."""

    @nn.nowrap
    def _layout(self) -> Layout:
        options = self.data_format, self.spatial_dims, self.axis
        return Layout.parse(type(self).__name__, *options, self._rank)


class PoolingLayer(PoolingInterface, AxesLayer):
    """A layer that pools."""

    def _build(self) -> Pooling[Any]:
        raise NotImplementedError
