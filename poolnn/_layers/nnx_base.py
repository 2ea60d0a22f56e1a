"""What all NNX layers share. Each holds its options, and has its linen namesake do the work."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from flax import nnx

import poolnn
from poolnn._layers.base import Layer, frozen_error
from poolnn._layers.docstrings import explanation, full_docstring
from poolnn._layers.interfaces.base import Interface


class _ConstructorSignature:
    """For `inspect.signature`, which would otherwise show the `*args` of NNX's metaclass."""

    def __get__(self, layer: object, cls: type["NNXLayer"]) -> inspect.Signature | None:
        if layer is not None:  # The signature of a layer is that of its call.
            return None
        signature = inspect.signature(cls.__init__)
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class NNXLayer(Interface, nnx.Module):
    """An NNX module whose attributes are the options of a pooling function."""

    _linen: ClassVar[Any]
    __signature__ = _ConstructorSignature()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == "poolnn.nnx":
            cls._linen = getattr(poolnn, cls.__name__)
            text = inspect.cleandoc(cls.__doc__ or "")
            if cls._linen._rank is None and ">>>" not in text:
                cls.__doc__ = text + explanation(cls._linen).replace("poolnn.", "poolnn.nnx.")
            cls.__doc__ = full_docstring(cls, cls.__init__, cls._linen._rank)

    def _set_options(self, arguments: Mapping[str, Any]) -> None:
        checked = self._linen(**{name: arguments[name] for name in self._names()}, parent=None)
        for name, value in self._options_of(checked).items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name in self._names() and not self._is_state(name):
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    def clone(self, **changes: Any) -> Self:
        """Make a layer with these options changed. A learned one starts from its present value.

        >>> poolnn.nnx.MaxPool2d(3, stride=2).clone(stride=1).stride
        1
        """
        return type(self)(**self._options() | changes)

    def _as_linen(self) -> Layer:
        return self._linen(**self._options(), parent=None)

    def _build(self) -> Any:
        return self._as_linen()._build()

    def _is_state(self, name: str) -> bool:
        """Whether this option changes in training, and so may be set."""
        return False

    def _options(self) -> dict[str, Any]:
        return self._options_of(self)

    def _options_of(self, layer: Interface) -> dict[str, Any]:
        return {name: getattr(layer, name) for name in self._names()}

    def _names(self) -> list[str]:
        """The names of the options, positional ones first."""
        fields = sorted(dataclasses.fields(self._linen), key=lambda field: bool(field.kw_only))
        return [field.name for field in fields if field.name not in ("name", "parent")]
