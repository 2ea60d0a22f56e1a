"""The linen layer of a function."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from poolnn._layers.base import AnyLayer, as_tuples, differing, frozen_error
from poolnn._layers.family import Family
from poolnn._layers.methods import help_text
from poolnn._options.check import Check
from poolnn._options.keywords import explains_keywords
from poolnn._stored_names import PublicClass


class Layer(AnyLayer, nn.Module, metaclass=PublicClass, kw_only=True):
    """A linen module whose fields are the options of a pooling function."""

    # For `make stubs`: the base of the family's NNX class, and its docs if they are not these.
    _nnx_base: ClassVar[str] = "poolnn._layers.nnx:NNXLayer"
    _nnx_explanation: ClassVar[str | None] = None

    def __init_subclass__(
        cls,
        of: Callable[..., object] | None = None,
        learns: str | None = None,
        ranks: str | None = None,
        rank: int | None = None,
        **options: Any,
    ) -> None:
        """Make the class of a family, or of one rank. A user's subclass is left to Flax.

        Args:
            of: The function whose arguments and docs the family takes.
            learns: The option that may be learned.
            ranks: How the docstrings of the 1d, 2d and 3d classes start, if there are to be any.
            rank: The number of axes that such a class pools.
            **options: Flax's options for a class.
        """
        if of:
            about_call = cls._by_position, cls._call_summary, cls._call_result
            cls._family = Family(of, learns, ranks, *about_call)
            cls._family.declare_fields(cls)
        if not (of or rank):
            return super().__init_subclass__(**options)
        cls._rank = rank
        # Flax's `tabulate` and scopes see only the methods of a module's own class.
        cls._family.call.add_to(cls, cls._run)
        # Without `kw_only`, a stray positional argument would be taken for Flax's `parent`.
        super().__init_subclass__(kw_only=True, **options)
        _document(cls)

    def __post_init__(self) -> None:
        options = self._checked(self._options())
        for field in self._fields():  # A user's subclass may have added some.
            value = options.get(field.name, as_tuples(getattr(self, field.name)))
            object.__setattr__(self, field.name, value)
        super().__post_init__()
        object.__setattr__(self, "_is_built", True)

    @nn.nowrap
    def __setattr__(self, name: str, value: object) -> None:
        # If an option could be set, caches such as `nnx.jit`'s would go on using its old value.
        if "_is_built" in vars(self) and any(name == field.name for field in self._fields()):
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
    def _learned_value(self, name: str) -> Array:
        if self.scope is None:
            twin = f"poolnn.nnx.{type(self).__name__.rstrip('123d')}"
            hint = f"Call it in a linen module or through apply, or use {twin}."
            check = Check(type(self).__name__)
            raise check.bad_value(f"learn_{name}", "be False in a bare call", True, hint)
        return self._parameter()

    @nn.compact
    def _parameter(self) -> Array:
        name = str(self._learned())  # As an argument, `tabulate` would take "p" for a dtype.
        return self.param(name, lambda key: jnp.array(getattr(self, name), jnp.float32))

    @nn.nowrap
    def _fields(self) -> list[dataclasses.Field[object]]:
        return [field for field in dataclasses.fields(self) if field.name != "parent"]

    @nn.nowrap
    def _given(self) -> dict[str, Any]:
        return differing(self, self._fields())

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._given().items())
        return f"{type(self).__name__}({options})"

    def __reduce__(self) -> tuple[Callable[[], Self], tuple[()]]:
        # By public name and options alone, so that a pickle outlives Flax's internals and ours.
        return functools.partial(type(self), **self._given()), ()


def _document(layer: Any) -> None:
    """Give Flax's constructor the function's order of options, its docs and its helpful errors."""
    constructor, signature = layer._family.constructor, inspect.signature(layer.__init__)
    names = ["self", *constructor.parameters, "name", "parent"]
    parameters = [signature.parameters[name] for name in names]
    layer.__init__.__signature__ = signature.replace(parameters=parameters)
    layer.__init__.__doc__ = constructor.docstring
    layer.__init__ = explains_keywords(layer.__init__)
    layer.__doc__ = help_text(layer.__doc__, constructor, layer._family.call)
