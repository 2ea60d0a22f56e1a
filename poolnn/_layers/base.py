"""What a layer does alike in linen and in NNX: it checks its options and runs its op."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from jax import Array

from poolnn._layers.family import Family
from poolnn._options.arrays import is_traced
from poolnn._options.check import Check, NaN, is_sequence, shown
from poolnn._options.parameters import Learned, check_learnable
from poolnn._options.regions import Shape


class AnyLayer:
    """A linen or NNX layer. Its options are its dataclass fields.

    A subclass that is no module, such as `Pools`, is a mixin for both the linen and the NNX class.
    """

    _family: ClassVar[Family]
    _rank: ClassVar[int | None] = None  # The 2 of `MaxPool2d`.
    # The call's extra positional arguments, and its docstring's summary and "Returns:".
    _by_position: ClassVar[tuple[str, ...]] = ()
    _call_summary: ClassVar[str | None] = None
    _call_result: ClassVar[str | None] = None
    # Whether Keras may ignore a mask on the call's second array, as it may on indices and ids.
    _ignores_second_mask: ClassVar[bool] = True

    @classmethod
    def _op_with(cls, options: Mapping[str, Any]) -> Any:
        return cls._family.chain.build(cls.__name__, options, cls._rank)

    @classmethod
    def _checked(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Check a constructor's arguments, and return the options as the layer keeps them."""
        cls._op_with(options)
        if name := cls._family.learnable:
            check_learnable(Check(cls.__name__), name, options[name], options[f"learn_{name}"])
        return {name: plain(options[name]) for name in cls._family.options}

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._family.options}

    def _learned(self) -> str | None:
        """The name of the option that this layer learns, if it learns one."""
        name = self._family.learnable
        return name if name and getattr(self, f"learn_{name}") else None

    def _learned_value(self, name: str) -> Array:
        raise NotImplementedError

    def _op(self) -> Any:
        """The checked op. A learned option may have no known value, so 1 stands in for it."""
        options = self._options()
        if name := self._learned():
            options[name] = 1
        return self._op_with(options)

    def _regions(self) -> Any:
        """Which cells each output pools. A layer that does not pool has None."""
        return getattr(self._op(), "regions", None)

    def _run(self, arguments: dict[str, Any]) -> Any:
        """The body of `__call__`."""
        if name := self._learned():
            op = self._op_with(self._options() | {name: Learned(self._learned_value(name))})
        else:
            op = self._op()
        return self._family.chain.call(op, arguments)

    def _as_linen(self) -> Any:
        """The linen layer with the same options."""
        return self

    def _check_batch(self, check: Check, x: Any, arguments: Mapping[str, Any]) -> None:
        """For Keras: refuse an input whose first axis this layer would not take for a batch."""

    def _result(self, x: Any, arguments: Mapping[str, Any], dtype: Any) -> tuple[Shape, Any] | None:
        """For Keras: the result's shape and dtype, once `x` has this dtype. None says to trace."""
        return None


class Pools(AnyLayer):
    """A layer whose output's shape follows from its input's."""

    _call_summary = "Pool `x`."
    _call_result = "The pooled array. `output_shape` gives its shape."

    def output_shape(self, input_shape: Sequence[int | None]) -> Shape:
        """Find the shape of the output without computing it.

        >>> poolnn.MaxPool2d(3, 2, "same").output_shape((None, 28, 28, 16))
        (None, 14, 14, 16)

        Args:
            input_shape: The shape of the input. None stands for a size that is not known.
        """
        return self._regions().output_shape(input_shape)

    def _check_batch(self, check: Check, x: Any, arguments: Mapping[str, Any]) -> None:
        dims, channel = self._regions().layout.locate(x.shape)
        if 0 in (*dims, channel):
            channels = " and one of channels" * (channel is not None)
            rule = f"have a batch axis, {len(dims)} to pool{channels}"
            raise check.bad_value("the shape of x", rule, tuple(x.shape))


def as_linen(layer: object) -> Any:
    """The linen form of any poolnn layer. Anything else is returned for the caller to refuse."""
    return layer._as_linen() if isinstance(layer, AnyLayer) else layer


def as_tuples(value: object) -> object:
    return tuple(map(as_tuples, value)) if is_sequence(value) else value


def plain(value: object) -> object:
    """An option with Python's numbers in place of arrays, so that it hashes, compares and saves."""
    if is_sequence(value):
        return tuple(map(plain, value))
    is_array = hasattr(value, "__array__") or isinstance(value, range)
    if is_array and not is_traced(value):
        value = as_tuples(np.asarray(value).tolist())
    return NaN(value) if isinstance(value, float) and math.isnan(value) else value


def differing(layer: object, fields: Iterable[dataclasses.Field[object]]) -> dict[str, Any]:
    """The fields that differ from their defaults: positional ones first, and linen's name last."""
    fields = sorted(fields, key=lambda field: (field.name == "name", field.kw_only))
    values = ((field, getattr(layer, field.name)) for field in fields)
    return {field.name: value for field, value in values if repr(value) != repr(field.default)}


def frozen_error(layer: object, name: str, value: object) -> AttributeError:
    return AttributeError(
        f"{type(layer).__name__}: {name} cannot be set, because layers are frozen. "
        f"Replace the layer with layer.clone({name}={shown(value)})."
    )
