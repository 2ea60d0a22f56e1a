"""What all NNX layers share. Each holds its options, and has its linen namesake do the work."""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self, SupportsIndex

import numpy as np
from flax import nnx

import poolnn
from poolnn._layers.docstrings import explanation, full_docstring
from poolnn._layers.interfaces.base import Interface
from poolnn._layers.linen import Layer, differing, frozen_error, plain
from poolnn._layers.nnx_pickles import restored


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
    _public: ClassVar[Any]  # The class in `poolnn.nnx` that this is, or derives from.
    __signature__ = _ConstructorSignature()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ == "poolnn.nnx":
            cls._linen, cls._public = getattr(poolnn, cls.__name__), cls
            text = inspect.cleandoc(cls.__doc__ or "")
            if cls._linen._rank is None and ">>>" not in text:
                cls.__doc__ = text + explanation(cls._linen).replace("poolnn.", "poolnn.nnx.")
            cls.__doc__ = full_docstring(cls, cls.__init__, cls._linen._rank)

    def _set_options(self, arguments: Mapping[str, Any]) -> None:
        checked = self._linen(**{name: arguments[name] for name in self._names()}, parent=None)
        for name in self._names():
            setattr(self, name, self._attribute(name, checked))

    def _attribute(self, name: str, checked: Any) -> object:
        """What holds this option of a `checked` linen layer."""
        return nnx.static(getattr(checked, name))

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name in self._names() and not self._is_state(name):
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    def clone(self, **changes: Any) -> Self:
        """Make a layer with these options changed. A learned one starts from its present value.

        Whatever a subclass has added is copied, and its constructor does not run again.

        >>> poolnn.nnx.MaxPool2d(3, stride=2).clone(stride=1).stride
        1
        """
        twin = nnx.clone(self)
        for name in self._names():
            vars(twin).pop(name, None)
        self._public.__init__(twin, **self._options() | changes)
        return twin

    def __nnx_repr__(self) -> Iterator[Any]:
        defaults = self._at_defaults()
        for part in super().__nnx_repr__():
            if getattr(part, "key", None) not in defaults:
                yield part

    def _at_defaults(self) -> set[str]:
        """The attributes that are not worth printing."""
        return set(self._names()) - set(differing(self, self._fields()))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # By public name, options and plain state, so that a pickle outlives Flax's internals.
        given = differing(self, self._fields()).items()
        options = {name: value for name, value in given if not self._is_state(name)}
        build = functools.partial(self._public, **options)
        if type(self) is self._public and vars(self).keys() == vars(build()).keys():
            return build, (), self._stored_state() or None
        return super().__reduce_ex__(protocol)  # Only Flax knows how to store what a user added.

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))  # By way of a pickle's form, it would share no variable.
        vars(twin).update(vars(self))
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        if vars(self):  # The constructor has run.
            for name, value in state.items():
                setattr(self, name, restored(value))
            return
        # Before format 8, and for a user's own layer, Flax stores all attributes. An option could
        # be an array then, which Flax would trace.
        super().__setstate__(state)
        for name in state.keys() & self._names():
            if isinstance(state[name], np.ndarray):
                nnx.Module.__setattr__(self, name, nnx.static(plain(state[name])))

    def _stored_state(self) -> dict[str, Any]:
        """The attributes that change in training, in the form that a pickle holds."""
        return {}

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
        return [field.name for field in self._fields()]

    def _fields(self) -> list[dataclasses.Field[object]]:
        """Those of the options, positional ones first."""
        fields = sorted(dataclasses.fields(self._linen), key=lambda field: bool(field.kw_only))
        return [field for field in fields if field.name not in ("name", "parent")]
