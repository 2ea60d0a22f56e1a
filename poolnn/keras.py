"""poolnn's layers in Keras 3 models, on the JAX backend."""

import functools
import inspect
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import poolnn
from poolnn._layers.interfaces.base import Interface, as_linen
from poolnn._layers.learning import LearningLayer
from poolnn._layers.linen import Layer, PoolingLayer
from poolnn._layers.segments import SegmentLayer
from poolnn._ops.boxes.arrays import as_boxes
from poolnn._ops.boxes.layers import BoxLayer
from poolnn._ops.lengths.api import within_sequence
from poolnn._ops.max.api import maximum
from poolnn._options.arrays import as_mask, check_not_wrapped, lacking_axes
from poolnn._options.check import Check, Size, is_int, is_sequence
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
_FORMAT = 8  # Files of earlier formats do not give theirs.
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
        is_old = "format" not in config["layer"]
        if is_old and isinstance(layer, SegmentLayer) and not layer._layout().rank:
            layer = layer.clone(spatial_dims=1)  # Then, that held whatever the ids looked like.
        wrapper = cls(**config | {"layer": layer})
        wrapper.layer = layer  # The stored layout holds, whatever Keras's default is now.
        return wrapper


def _in_keras_layout(layer: Layer) -> Layer:
    """A layer that says nothing of its axes follows `image_data_format`, as Keras's own do."""
    is_silent = layer.data_format is None and getattr(layer, "axis", None) is None
    is_list = isinstance(layer, SegmentLayer) and layer._regions().layout.rank == 1
    if is_silent and not is_list and keras.config.image_data_format() == "channels_first":
        return layer.clone(data_format="channels_first")
    return layer


def _as_json(value: object) -> object:
    """Keras would store a tuple as an object, and not turn it back."""
    return list(map(_as_json, value)) if isinstance(value, tuple) else value


def _from_json(value: Any) -> Any:
    """Before format 8 an option could be a NumPy array, which Keras stored as an object."""
    is_array = isinstance(value, dict) and value.get("class_name") == "__numpy__"
    return value["config"]["value"] if is_array else value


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

    def __init__(self, layer: Interface, **options: Any) -> None:
        if (backend := keras.backend.backend()) != "jax":
            raise _check.bad_value("Keras's backend", "be 'jax'", backend, _SET_BACKEND)
        layer = as_linen(layer)
        if not isinstance(layer, Layer):
            raise _check.bad_type("layer", "be a poolnn layer, such as poolnn.MaxPool2d(2)", layer)
        kind = type(layer).__name__
        name = options.pop("name", None) or f"{kind}_{keras.backend.get_uid(kind)}"
        casts = options.pop("autocast", True)
        super().__init__(name=name, autocast=False, **options)  # It would round weights too.
        self.casts_x = casts
        self.layer = _in_keras_layout(layer)
        self.supports_masking = True
        if name := self._learned():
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
    ) -> Any:
        self._check_has_batch(x)
        if isinstance(self.layer, BoxLayer):
            per_box = _box_arrays(indices, output_size, boxes, batch_indices)
            if jax.tree.leaves((mask, x_mask, indices_mask, boxes_mask)):
                self._check_takes_mask()
            self._check_maps_have_batch(x, *per_box)
            turn: Any = {} if angles is None else {"angles": angles}
            return self.layer(self._cast(x), *per_box, **turn)
        mask = x_mask if mask is None else mask
        if mask is not None:
            self._check_takes_mask()
            mask = _with_rank_of(x, mask, self.layer)
        x = self._cast(x)
        arrays = {"mask": mask, "weights": weights, "segment_ids": segment_ids}
        given = arrays | {"key": key, "samples": samples, "output_size": output_size}
        given |= {"logits": logits, "lengths": lengths}
        # The layer refuses these three.
        given |= {"boxes": boxes, "batch_indices": batch_indices, "angles": angles}
        second = () if indices is None else (indices,)  # Ids may come in this place too.
        pool: Any = self.layer
        if name := self._learned():
            pool = functools.partial(pool.apply, {"params": {name: getattr(self, name).value}})
        return pool(x, *second, **{n: value for n, value in given.items() if value is not None})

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
        self._check_has_batch(x)  # `call` would show a stand-in for each None.
        if isinstance(self.layer, BoxLayer):
            if jax.tree.leaves([mask for name, mask in arrays.items() if name.endswith("mask")]):
                self._check_takes_mask()
            by_name = arrays.get("boxes"), arrays.get("batch_indices")
            per_box = *_box_arrays(indices, output_size, *by_name), arrays.get("angles")
            return self._pooled_boxes(x, *per_box)
        pools = isinstance(self.layer, PoolingLayer)
        unknown = _stand_in(self.layer._regions() if pools else None)

        def like(tensor: Any, broadcasts: bool = False) -> Any:
            if not hasattr(tensor, "shape"):  # such as a number for `samples`
                return tensor
            shape = [unknown if size is None else size for size in tensor.shape]
            if broadcasts:  # A size of 1 fits whatever a None, here or in `x`, turns out to be.
                shape = [1 if n is None or None in x.shape[1:] else n for n in tensor.shape]
            return jax.ShapeDtypeStruct(shape, tensor.dtype)

        def spec(result: jax.ShapeDtypeStruct) -> keras.KerasTensor:
            found = [size if is_int(size) else None for size in result.shape]
            shape = self.layer.output_shape(x.shape) if pools else found
            return keras.KerasTensor(shape, result.dtype.name)

        call = functools.partial(self.call, output_size=output_size)
        arrays = {name: array for name, array in arrays.items() if not name.endswith("mask")}
        positional = jax.tree.map(like, (x, indices))
        named = {name: like(array, broadcasts=name != "key") for name, array in arrays.items()}
        return jax.tree.map(spec, jax.eval_shape(call, *positional, **named))

    def compute_output_shape(self, input_shape: Any) -> Any:
        results = self.compute_output_spec(keras.KerasTensor(input_shape))
        return keras.tree.map_structure(lambda tensor: tensor.shape, results)

    def _learned(self) -> str | None:
        """The name of the layer's option that is a weight, if there is one."""
        learns = isinstance(self.layer, LearningLayer) and self.layer._learns()
        return self.layer._parameter if learns else None

    def _cast(self, x: object) -> Array | Sequence[Array]:
        return self.dtype_policy.convert_input(x, self.casts_x, self.input_dtype)

    def _pooled_boxes(self, x: Any, boxes: Any, *per_box: Any) -> Any:
        assert isinstance(self.layer, BoxLayer)
        pooling = self.layer._build()
        self._check_maps_have_batch(x, boxes, per_box[0])
        maps = pooling.regions.listed(x)
        shapes = (None if array is None else np.shape(array) for array in per_box)
        shape = pooling.regions.output_shape(
            [each.shape for each in maps], np.shape(boxes), *shapes
        )
        cell = jax.ShapeDtypeStruct((), maps[0].dtype)
        pooled = jax.eval_shape(lambda x: pooling.method.as_map(_check, "x", self._cast(x)), cell)
        return keras.KerasTensor(shape, pooled.dtype.name)

    def _check_has_batch(self, x: Any) -> None:
        """poolnn takes a single sample too, but in Keras the first axis is always the batch."""
        if isinstance(self.layer, PoolingLayer):
            dims, channel = self.layer._regions().layout.locate(x.shape)
            if 0 in (*dims, channel):
                channels = " and one of channels" * (channel is not None)
                rule = f"have a batch axis, {len(dims)} to pool{channels}"
                raise _check.bad_value("the shape of x", rule, tuple(x.shape))

    def _check_maps_have_batch(self, x: Any, boxes: Any, images: Any) -> None:
        assert isinstance(self.layer, BoxLayer)
        shapes = [np.shape(each) for each in keras.tree.flatten(x)]
        regions = self.layer._build().regions
        if is_sequence(boxes):
            boxes = as_boxes(regions, boxes, len(shapes[0]), images is not None)
        rank = len(regions.for_boxes(shapes, np.shape(boxes)).bins)
        if any(len(shape) < rank + 2 for shape in shapes):
            rule = f"have a batch axis, {rank} to pool and one of channels"
            hint = f"Boxes are a second argument, and their shape is {np.shape(boxes)}."
            raise _check.bad_value("the shape of x", rule, shapes, hint)

    def _check_takes_mask(self) -> None:
        if "mask" not in inspect.signature(self.layer.__call__).parameters:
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


def _box_arrays(
    second: object, third: object, boxes: object, batch_indices: object
) -> tuple[object, object]:
    """The boxes and their batch indices, each given by position or by name."""
    if second is None and boxes is None:
        raise _check.bad_type("boxes", "be given, as the call's second argument", None)
    return boxes if second is None else second, batch_indices if third is None else third


def _lacking(x: Array, mask: Array, layer: Layer) -> tuple[int, ...]:
    """The axes of `x` that Keras's mask lacks: the channels, or else all after its own."""
    channel = layer._regions().layout.locate(x.shape).channel
    return lacking_axes(mask.ndim, x.ndim, channel) or tuple(range(mask.ndim, x.ndim))


def _stand_in(regions: Regions | None) -> object:
    """A size for each None. No one number would fit every window, but the others take no symbol."""
    if isinstance(regions, FractionalRegions):
        return int(np.max(regions.kernel) + np.max(regions.output_size))
    return 1 if isinstance(regions, AdaptiveRegions) else jax.export.symbolic_shape("size")[0]


def _with_rank_of(x: Array, mask: Array, layer: Layer) -> Array:
    return jnp.expand_dims(mask, _lacking(x, mask, layer))
