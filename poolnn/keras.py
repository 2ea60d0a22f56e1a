"""poolnn's layers in Keras 3 models, on the JAX backend."""

import functools
import itertools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import poolnn
from poolnn._layers.base import AnyLayer, Pools, as_linen
from poolnn._layers.linen import Layer
from poolnn._ops.lengths.api import within_sequence
from poolnn._ops.max.api import maximum
from poolnn._options.arrays import as_mask, check_not_wrapped, lacking_axes
from poolnn._options.check import Check, Size, is_int
from poolnn._options.regions import (
    AdaptiveRegions,
    FractionalRegions,
    GlobalRegions,
    Regions,
    SegmentRegions,
)
from poolnn._options.window import WindowRegions
from poolnn._xla.portable import portable_if_converting

_SET_BACKEND = "Set the environment variable KERAS_BACKEND=jax before Keras is imported."

try:
    import keras
except ModuleNotFoundError as error:
    if error.name == "keras":
        error.add_note("poolnn.keras needs the extra poolnn[keras]: pip install '.[keras]'")
    elif error.name in ("tensorflow", "torch", "openvino"):  # Keras imports its backend at once.
        error.add_note(f"poolnn.keras needs JAX as Keras's backend. {_SET_BACKEND}")
    raise

__all__ = ["Pooling"]

_check = Check("poolnn.keras.Pooling")
_FORMAT = 9  # It is stored with each layer. Files before format 8 hold no such number.
# The lengths of the present call, which Keras does not pass on to `compute_mask`.
_lengths: ContextVar[Any] = ContextVar("lengths", default=None)


class _Wrapper:
    """Stores `layer` by its public name and options, so that loading runs no code of the file's."""

    layer: Layer

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        with portable_if_converting():
            return super().__call__(*arguments, **keywords)  # type: ignore[misc]

    def get_config(self) -> dict[str, Any]:
        name = type(self.layer).__name__
        if getattr(poolnn, name, None) is not type(self.layer):
            raise _check.bad_type("layer", "be one of poolnn's own to be saved", type(self.layer))
        options = {option: _as_json(value) for option, value in self.layer._given().items()}
        config = super().get_config()  # type: ignore[misc]
        return config | {"layer": {"class": name, "options": options, "format": _FORMAT}}

    @classmethod
    def from_config(cls: Any, config: dict[str, Any]) -> Any:
        name, options = config["layer"]["class"], config["layer"]["options"]
        family = getattr(poolnn, name, None)
        if not (isinstance(family, type) and issubclass(family, Layer)):
            raise _check.bad_value("the stored layer", "be one that this poolnn has", name)
        layer = family(**{option: _from_json(value) for option, value in options.items()})
        regions, is_old = layer._regions(), "format" not in config["layer"]
        if is_old and isinstance(regions, SegmentRegions) and not regions.given.rank:
            # Before format 8, such a layer pooled one axis, whatever the shape of its ids.
            layer = layer.clone(spatial_dims=1)
        wrapper = cls(**config | {"layer": layer})
        wrapper.layer = layer  # Keep the stored layout, whatever Keras's default is now.
        return wrapper


def _in_keras_layout(layer: Layer) -> Layer:
    """A layer that says nothing of its axes follows `image_data_format`, as Keras's own do."""
    options, regions = layer._options(), layer._regions()
    is_silent = options["data_format"] is None and options.get("axis") is None
    is_list = isinstance(regions, SegmentRegions) and regions.layout.rank == 1
    if is_silent and not is_list and keras.config.image_data_format() == "channels_first":
        return layer.clone(data_format="channels_first")
    return layer


def _as_json(value: object) -> object:
    """Keras would store a tuple as an object, and not turn it back. It refuses a complex number."""
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    return list(map(_as_json, value)) if isinstance(value, tuple) else value


def _from_json(value: Any) -> Any:
    """Before format 8 an option could be a NumPy array, which Keras stored as an object."""
    if not isinstance(value, dict):
        return value
    return complex(**value) if "imag" in value else value["config"]["value"]


@keras.saving.register_keras_serializable("poolnn")
class Pooling(_Wrapper, keras.Layer):
    """A Keras layer around a poolnn layer. It reads Keras's mask, and passes one on.

    An output counts if any element of its window did, except that padding at the end of a sequence
    never adds an output. Global pooling, top k and segments end the mask. Import this module
    before you load a `.keras` file that holds such a layer.

    >>> import keras, poolnn.keras
    >>> pool = poolnn.keras.Pooling(poolnn.MaxPool1d(3, 2))
    >>> keras.Sequential([keras.Input((None, 16)), pool]).output_shape
    (None, None, 16)

    Args:
        layer: Any poolnn layer. Arrays such as `weights` are arguments of the call. A learned `p`
            or `temperature` becomes a weight of the Keras layer. If the layer has neither
            `data_format` nor `axis`, and does not pool segments along one axis, it follows Keras's
            present `image_data_format()`.
        **options: The options of any Keras layer, such as `name` and `dtype`.
    """

    def __init__(self, layer: AnyLayer, **options: Any) -> None:
        if (backend := keras.backend.backend()) != "jax":
            raise _check.bad_value("Keras's backend", "be 'jax'", backend, _SET_BACKEND)
        layer = as_linen(layer)
        if not isinstance(layer, Layer):
            raise _check.bad_type("layer", "be a poolnn layer, such as poolnn.MaxPool2d(2)", layer)
        kind = type(layer).__name__
        name = options.pop("name", None) or f"{kind}_{keras.backend.get_uid(kind)}"
        casts = options.pop("autocast", True)
        # Keras would cast every array of a call, such as the boxes. `_cast` narrows only `x`.
        super().__init__(name=name, autocast=False, **options)
        self.casts_x = casts
        self.layer = _in_keras_layout(layer)
        self.supports_masking = True
        if name := self.layer._learned():
            first = np.array(getattr(layer, name), "float32")
            start = keras.initializers.Constant(first)
            weight = self.add_weight(first.shape, start, "float32", autocast=False, name=name)
            setattr(self, name, weight)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"autocast": self.casts_x}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        for array in keras.tree.flatten((arguments, keywords)):
            if isinstance(array, np.ndarray):  # Keras narrows it before `call` sees it.
                check_not_wrapped(_check, "an array", array)
        token = _lengths.set(keywords.get("lengths"))
        try:
            return super().__call__(*arguments, **keywords)
        finally:
            _lengths.reset(token)

    def call(
        self,
        x: Any,
        indices: Array | None = None,
        output_size: Size | None = None,
        mask: Array | None = None,
        weights: Array | None = None,
        segment_ids: Array | None = None,
        key: Array | None = None,
        samples: Array | None = None,
        x_mask: Array | None = None,  # Keras's name for the mask, once there is a second array.
        boxes: Array | None = None,
        batch_indices: Array | None = None,
        indices_mask: Array | None = None,
        boxes_mask: Array | None = None,
        *,
        logits: Array | None = None,
        lengths: Array | None = None,
        angles: Array | None = None,
        **others: Array,
    ) -> Any:
        # Keras finds masks by these parameters' names, and its files store shapes under them.
        given = locals() | others
        del given["self"], given["x"], given["others"]
        arguments = self._arguments(x, given)
        mask = x_mask if mask is None else mask
        if mask is not None and "mask" in arguments:
            arguments["mask"] = _with_rank_of(x, mask, self.layer)
        pool: Any = self.layer
        if name := self.layer._learned():
            pool = functools.partial(pool.apply, {"params": {name: getattr(self, name).value}})
        return pool(self._cast(x), **arguments)

    def _arguments(self, x: Any, given: dict[str, Any]) -> dict[str, Any]:
        """Check a call. Return its arguments but `x`, under the layer's own names, with no mask."""
        masks = [given.pop(name, None) for name in ("mask", "x_mask")]
        of_second = [given.pop(name, None) for name in ("indices_mask", "boxes_mask")]
        if jax.tree.leaves(masks if self.layer._ignores_second_mask else masks + of_second):
            self._check_takes_mask()
        named = {name: value for name, value in given.items() if value is not None}
        # These are `call`'s names for the second and third argument, whatever the layer's are.
        in_place = itertools.takewhile(named.__contains__, ("indices", "output_size"))
        positional = [named.pop(name) for name in in_place]
        family = self.layer._family
        arguments = family.bind(self.layer, x, *positional, **named)
        del arguments[family.chain.arrays[0]]
        self.layer._check_batch(_check, x, arguments)
        return arguments

    def compute_mask(self, x: Any, mask: Any = None) -> Any:
        if not jax.tree.leaves(mask):  # A pyramid has a None for each map.
            return None
        self._check_takes_mask()
        if isinstance(self.layer._regions(), GlobalRegions | SegmentRegions):
            return None
        lengths = _lengths.get()
        pooled = PooledMask(self.layer)(x, mask, *([] if lengths is None else [lengths]))
        return (pooled, pooled) if isinstance(self.layer, poolnn.MaxPoolWithArgmax) else pooled

    def compute_output_spec(
        self, x: Any, indices: Any = None, output_size: Size | None = None, **arrays: Any
    ) -> Any:
        # `call` checks these too, but its errors would show a made-up size for each None.
        arguments = self._arguments(x, {"indices": indices, "output_size": output_size, **arrays})
        cell = jax.ShapeDtypeStruct((), jax.tree.leaves(x)[0].dtype)
        if known := self.layer._result(x, arguments, jax.eval_shape(self._cast, cell).dtype):
            shape, dtype = known
            return keras.KerasTensor(shape, dtype.name)
        unknown = _stand_in(self.layer._regions())

        def like(tensor: Any, broadcasts: bool = False) -> Any:
            if not hasattr(tensor, "shape"):  # such as a number for `samples`
                return tensor
            shape = [unknown if size is None else size for size in tensor.shape]
            if broadcasts:  # A size of 1 fits whatever a None, here or in `x`, turns out to be.
                shape = [1 if n is None or None in x.shape[1:] else n for n in tensor.shape]
            return jax.ShapeDtypeStruct(shape, tensor.dtype)

        def spec(result: jax.ShapeDtypeStruct) -> keras.KerasTensor:
            found = [size if is_int(size) else None for size in result.shape]
            shape = self.layer.output_shape(x.shape) if isinstance(self.layer, Pools) else found
            return keras.KerasTensor(shape, result.dtype.name)

        call = functools.partial(self.call, output_size=output_size)
        arrays = {name: array for name, array in arrays.items() if not name.endswith("mask")}
        positional = jax.tree.map(like, (x, indices))
        named = {name: like(array, broadcasts=name != "key") for name, array in arrays.items()}
        return jax.tree.map(spec, jax.eval_shape(call, *positional, **named))

    def compute_output_shape(self, input_shape: Any) -> Any:
        results = self.compute_output_spec(keras.KerasTensor(input_shape))
        return keras.tree.map_structure(lambda tensor: tensor.shape, results)

    def _cast(self, x: object) -> Array | Sequence[Array]:
        return self.dtype_policy.convert_input(x, self.casts_x, self.input_dtype)

    def _check_takes_mask(self) -> None:
        if "mask" not in self.layer._family.call.parameters:
            hint = "Ignoring it would pool the padding too. End the mask before this layer."
            raise _check.bad_value("layer", "take the mask that reaches it", self.layer, hint)


@keras.saving.register_keras_serializable("poolnn")
class PooledMask(_Wrapper, keras.Operation):
    """The mask after `layer`. A model that uses it explicitly stores this step by name."""

    def __init__(self, layer: Layer, name: str | None = None) -> None:
        super().__init__(name=name)
        self.layer = layer

    def call(self, x: Array, mask: Array, lengths: Array | None = None) -> Array:
        regions = self.layer._regions()
        plan = regions.plan(x.shape)
        full: Any = as_mask(_check, _with_rank_of(x, mask, self.layer), x.shape, plan)
        full = full.astype(bool)
        if lengths is not None:
            full = jnp.broadcast_to(full, x.shape)
        counts = maximum(regions)(full, lengths=lengths)
        if isinstance(regions, WindowRegions) and len(plan.axes) == 1:
            counts &= within_sequence(regions, full, plan.axes[0])
        return counts.any(_lacking(x, mask, self.layer))

    def compute_output_spec(
        self, x: keras.KerasTensor, mask: keras.KerasTensor, lengths: object = None
    ) -> keras.KerasTensor:
        lacking = _lacking(x, mask, self.layer)
        shape = enumerate(self.layer.output_shape(x.shape))
        return keras.KerasTensor([size for dim, size in shape if dim not in lacking], "bool")


def _lacking(x: Array, mask: Array, layer: Layer) -> tuple[int, ...]:
    """The axes of `x` that Keras's mask lacks: the channels, or else all after its own."""
    channel = layer._regions().layout.locate(x.shape).channel
    return lacking_axes(mask.ndim, x.ndim, channel) or tuple(range(mask.ndim, x.ndim))


def _stand_in(regions: Regions | None) -> object:
    """The size to trace with for a None: a symbol, or a number for regions that take no symbol."""
    if isinstance(regions, FractionalRegions):
        return int(np.max(regions.kernel) + np.max(regions.output_size))
    return 1 if isinstance(regions, AdaptiveRegions) else jax.export.symbolic_shape("size")[0]


def _with_rank_of(x: Array, mask: Array, layer: Layer) -> Array:
    return jnp.expand_dims(mask, _lacking(x, mask, layer))
