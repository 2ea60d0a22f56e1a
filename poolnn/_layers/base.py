"""What all layers share."""

import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, dataclass_transform

import flax.linen as nn

from poolnn._layers.docstrings import full_docstring
from poolnn._ops.pooling import Pooling
from poolnn._options.check import is_sequence, shown
from poolnn._options.layout import Layout, LayoutOptions
from poolnn._options.regions import Regions, Shape


def frozen_error(layer: object, name: str, value: object) -> AttributeError:
    return AttributeError(
        f"{type(layer).__name__}: {name} cannot be set, because layers are frozen. "
        f"Replace the layer with layer.clone({name}={shown(value)})."
    )


def _frozen(value: object) -> object:
    return tuple(map(_frozen, value)) if is_sequence(value) else value


@dataclass_transform(field_specifiers=(dataclasses.field,))  # Flax's own marker ignores `field`.
class Layer(nn.Module, kw_only=True):
    """A module whose fields are the options of a pooling function."""

    _rank: ClassVar[int | None] = None  # The 2 of `MaxPool2d`.
    _family_doc: ClassVar[str]
    _output_doc: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        # Or a stray positional argument would be taken for Flax's `parent`. Users' own subclasses
        # keep Flax's rules.
        is_ours = cls.__module__.startswith("poolnn.")
        options.setdefault("kw_only", is_ours)
        # These only read options, and run before Flax has set the module up.
        for name in vars(cls).keys() & {"_build", "_regions"}:
            setattr(cls, name, nn.nowrap(vars(cls)[name]))
        super().__init_subclass__(**options)
        if is_ours and "__call__" in dir(cls):
            if suffix := re.search(r"(\d)d$", cls.__name__):
                cls._rank = int(suffix[1])
            else:
                cls._family_doc = inspect.cleandoc(cls.__doc__ or "")
            cls.__doc__ = full_docstring(cls, cls._family_doc, cls._rank, cls._output_doc)

    def __post_init__(self) -> None:
        self._build()
        for field in self._options():
            object.__setattr__(self, field.name, _frozen(getattr(self, field.name)))
        super().__post_init__()
        object.__setattr__(self, "_is_built", True)

    @nn.nowrap
    def __setattr__(self, name: str, value: object) -> None:
        # Caches such as `nnx.jit`'s hold the layer itself, and would miss the change.
        if "_is_built" in vars(self) and any(name == field.name for field in self._options()):
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    @nn.nowrap
    def _build(self) -> object:
        """Check the options, and return what computes the layer."""
        raise NotImplementedError

    @nn.nowrap
    def _options(self) -> list[dataclasses.Field[object]]:
        return [field for field in dataclasses.fields(self) if field.name != "parent"]

    @nn.nowrap
    def _given(self) -> dict[str, Any]:
        """The options that differ from their defaults, positional ones first."""
        fields = sorted(self._options(), key=lambda field: (field.name == "name", field.kw_only))
        values = ((field, getattr(self, field.name)) for field in fields)
        return {field.name: value for field, value in values if repr(value) != repr(field.default)}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._given().items())
        return f"{type(self).__name__}({options})"

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        # By public name and options alone, so that a pickle outlives Flax's internals and ours.
        return functools.partial(type(self), **self._given()), ()


class AxesLayer(LayoutOptions, Layer):
    """A layer over any axes."""

    @nn.nowrap
    def _layout(self, rank: int | None = None) -> Layout:
        options = self.data_format, self.spatial_dims, self.axis
        return Layout.parse(type(self).__name__, *options, rank or self._rank)


class PoolingLayer(AxesLayer):
    """A layer that pools."""

    def _build(self) -> Pooling[Any]:
        raise NotImplementedError

    def _regions(self) -> Regions:
        return self._build().regions

    @nn.nowrap
    def output_shape(self, input_shape: Sequence[int | None]) -> Shape:
        """The output's shape, found without computing. A size of None passes through.

        >>> poolnn.MaxPool2d(3, 2, "same").output_shape((None, 28, 28, 16))
        (None, 14, 14, 16)
        """
        return self._build().regions.output_shape(input_shape)
