"""The NNX layer of a function. It takes its family and its rank from the linen layer."""

import dataclasses
import functools
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self, SupportsIndex

import jax.numpy as jnp
from flax import nnx
from jax import Array

from poolnn._layers.base import AnyLayer, differing, frozen_error, plain
from poolnn._layers.family import Family
from poolnn._layers.linen import Layer
from poolnn._layers.methods import Method, explanation, help_text
from poolnn._layers.nnx_pickles import restored, stored_param


class _ConstructorSignature:
    """For `inspect.signature`, which would otherwise show the `*args` of NNX's metaclass."""

    def __get__(self, layer: object, cls: type["NNXLayer"]) -> inspect.Signature | None:
        if layer is not None:  # The signature of a layer is that of its call.
            return None
        signature = inspect.signature(cls.__init__)
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class NNXLayer(AnyLayer, nnx.Module):
    """An NNX module whose attributes are the options of a pooling function."""

    _linen: ClassVar[Any]
    _public: ClassVar[Any]  # The class in `poolnn.nnx` that this is, or derives from.
    __signature__ = _ConstructorSignature()

    def __init_subclass__(cls, of: Any = None, **options: Any) -> None:
        """With `of`, make the NNX form of that linen layer."""
        super().__init_subclass__(**options)
        if of is None:
            return
        cls._linen, cls._public, cls._family, cls._rank = of, cls, of._family, of._rank
        constructor, call = cls._methods(cls._family)
        description = inspect.cleandoc(cls.__doc__ or "")
        if ">>>" not in description:
            description += "\n\n" + explanation(of).replace("poolnn.", "poolnn.nnx.")
        cls.__doc__ = help_text(description, constructor, call)
        if cls._rank is None:  # The 1d, 2d and 3d classes inherit these.
            constructor.add_to(cls, cls._set_up)
            call.add_to(cls, cls._run)
            # This also leaves each default on the class, for pickles that predate the option.
            cls._family.declare_fields(cls)
            dataclasses.dataclass(cls, init=False, eq=False, repr=False)

    @classmethod
    def _methods(cls, family: Family) -> tuple[Method, Method]:
        """The constructor and the call, to which a subclass may add arguments."""
        return family.constructor, family.call

    def _set_up(self, arguments: Mapping[str, Any]) -> None:
        """The body of `__init__`."""
        options = self._checked(arguments)
        for name, value in options.items():
            if name == self._family.learnable and options[f"learn_{name}"]:
                setattr(self, name, nnx.data(nnx.Param(jnp.array(value, jnp.float32))))
            else:
                setattr(self, name, nnx.static(value))

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) and name in self._family.options and name != self._learned():
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    def _learned_value(self, name: str) -> Array:
        return getattr(self, name)[...]

    def _present_options(self) -> dict[str, Any]:
        """The options, with the value of a learned one in place of its variable."""
        name = self._learned()
        return self._options() | ({name: self._learned_value(name)} if name else {})

    def _as_linen(self) -> Layer:
        return self._linen(**self._present_options(), parent=None)

    def clone(self, **changes: Any) -> Self:
        """Make a layer with these options changed. A learned one starts from its present value.

        Whatever a subclass has added is copied, and its constructor does not run again.

        >>> poolnn.nnx.MaxPool2d(3, stride=2).clone(stride=1).stride
        1
        """
        twin = nnx.clone(self)
        for name in self._family.options:
            vars(twin).pop(name, None)
        self._public.__init__(twin, **self._present_options() | changes)
        return twin

    def _given(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return differing(self, dataclasses.fields(self._public))

    def __nnx_repr__(self) -> Iterator[Any]:
        defaults = self._at_defaults()
        for part in super().__nnx_repr__():
            if getattr(part, "key", None) not in defaults:
                yield part

    def _at_defaults(self) -> set[str]:
        """The attributes that are not worth printing."""
        return {*self._family.options} - self._given().keys()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # By public name, options and plain state, so that a pickle outlives Flax's internals.
        options = {name: value for name, value in self._given().items() if name != self._learned()}
        build = functools.partial(self._public, **options)
        if type(self) is self._public and vars(self).keys() == vars(build()).keys():
            return build, (), self._stored_state() or None
        return super().__reduce_ex__(protocol)  # Only Flax knows how to store what a user added.

    def _stored_state(self) -> dict[str, Any]:
        """The attributes that change in training, in the form that a pickle holds."""
        name = self._learned()
        return {name: stored_param(getattr(self, name))} if name else {}

    def __copy__(self) -> Self:
        # `copy` would go through `__reduce_ex__`, and the twin would get variables of its own.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        if vars(self):  # The constructor has run, so `state` is that of `_stored_state`.
            for name, value in state.items():
                setattr(self, name, restored(value))
            return
        # Flax has stored all attributes: of a user's own layer, or of any before format 8.
        if "layer" in state and "data_format" not in state:
            # In formats 3 and 4, a linen layer held every option but the learnable one.
            state = state.pop("layer")._options() | state
        super().__setstate__(state)
        # An old option may be an array, which Flax would trace and which does not hash.
        for name in state.keys() & {*self._family.options} - {self._learned()}:
            nnx.Module.__setattr__(self, name, nnx.static(plain(state[name])))
