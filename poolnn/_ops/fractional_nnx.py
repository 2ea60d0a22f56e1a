"""The NNX layers that have state: a learned option, or a random stream."""

from typing import Any, Self

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from poolnn._layers import nnx_pickles
from poolnn._layers.interfaces.base import PoolingInterface
from poolnn._layers.interfaces.global_ import GeMInterface
from poolnn._layers.interfaces.sized import FractionalInterface
from poolnn._layers.nnx import NNXLayer
from poolnn._ops.pooling import Pooling
from poolnn._options.check import Check, Size
from poolnn._options.keywords import explains_keywords
from poolnn._options.regions import Regions
from poolnn._options.spellings import DataFormat


class LearnsOption(PoolingInterface, NNXLayer):
    """A layer with an option, such as `p`, that is an `nnx.Param` if `learn_p` is set."""

    def _attribute(self, name: str, checked: Any) -> object:
        if name == checked._parameter and checked._learns():
            return nnx.data(nnx.Param(checked._first_value()))
        return super()._attribute(name, checked)

    def _stored_state(self) -> dict[str, Any]:
        name = self._linen._parameter
        return {name: nnx_pickles.stored_param(getattr(self, name))} if self._is_state(name) else {}

    def _is_state(self, name: str) -> bool:
        return name == self._linen._parameter and getattr(self, f"learn_{name}")

    def _options(self) -> dict[str, Any]:
        options = super()._options().items()
        return {name: value[...] if self._is_state(name) else value for name, value in options}

    def _regions(self) -> Regions:
        return self._without_value()._regions()

    def _build(self) -> Pooling[Array]:
        if not self._is_state(name := self._linen._parameter):
            return super()._build()
        return self._without_value()._pooling(getattr(self, name)[...], learned=True)

    def _without_value(self) -> Any:
        """A linen layer takes only a value that is known and above 0. This one may be neither."""
        return self._linen(**super()._options() | {self._linen._parameter: 1}, parent=None)


class LearnsExponent(GeMInterface, LearnsOption):
    """GeM, which may learn its `p`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle of format 3 or 4 holds a linen layer in place of every option but `p`.
        if layer := state.pop("layer", None):
            state = self._options_of(layer) | state
        super().__setstate__(state)


class DrawsSamples(FractionalInterface, NNXLayer):
    """Fractional pooling with a random stream of its own.

    Attributes:
        deterministic: Whether to use `samples=0.5`. `eval` sets it, and `train` clears it.
    """

    @explains_keywords
    def __init__(
        self,
        kernel_size: Size,
        output_size: Size,
        *,
        data_format: DataFormat | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
        rngs: nnx.Rngs | nnx.RngStream | None = None,
    ) -> None:
        """Make the layer, and check its options.

        Args:
            kernel_size: The size of the window: an int, or one for each pooled axis.
            output_size: The size of the output: an int, or one for each pooled axis.
            data_format: The layout of the input. None is channels last, with a batch axis.
                Spellings such as "NHWC" and "NCHW" need a batch axis too. "channels_last",
                "channels_first" and spellings without N, such as "HWC", also accept a single
                example.
            spatial_dims: The number of pooled axes. If nothing else gives it, every axis but the
                first and the channels is pooled, and a call under `vmap` is refused.
            axis: The axis or axes to pool, in place of `data_format`. The input then needs no batch
                or channel axis, and options for each axis follow the order given here.
            rngs: Where the windows' places are drawn from: an `nnx.Rngs`, whose stream "pooling" or
                else whose default stream is used, or a single stream.
        """
        self._set_options(locals())
        self.deterministic = False
        self.rngs = nnx.data(None if rngs is None else self._stream(rngs).fork())

    @explains_keywords
    def __call__(
        self,
        x: ArrayLike,
        *,
        key: ArrayLike | None = None,
        samples: ArrayLike | None = None,
        rngs: nnx.Rngs | nnx.RngStream | None = None,
    ) -> Array:
        """Pool `x`. Without `key` and `samples`, it draws from `rngs` or else from its own stream.

        Args:
            x: The input, of shape `(*batch, *spatial, channels)` unless `data_format` or `axis`
                says otherwise.
            key: A PRNG key from which `samples` are drawn. Pass either `key` or `samples`.
            samples: Numbers from 0 to 1 that place the windows. They broadcast to
                `(*other axes, number of pooled axes)`. Pass 0.5 for fixed windows, as in
                evaluation.
            rngs: Where the windows' places are drawn from: an `nnx.Rngs`, whose stream "pooling" or
                else whose default stream is used, or a single stream.

        Returns:
            The pooled array. `output_shape` gives its shape.
        """
        if key is None and samples is None:
            if self.deterministic:
                samples = 0.5
            else:
                key = self._stream(self.rngs if rngs is None else rngs)()
        return super().__call__(x, key=key, samples=samples)

    def set_view(self, deterministic: bool | None = None) -> None:
        """Set the mode for `nnx.view`.

        Args:
          deterministic: If True, the windows are fixed.
        """
        # `nnx.view_info` finds an argument above only if it is indented by two spaces.
        if deterministic is not None:
            self.deterministic = deterministic

    def clone(self, **changes: Any) -> Self:
        """Make a layer with these options changed. It copies this one's mode and stream."""
        twin = super().clone(**changes)
        twin.deterministic = self.deterministic
        if "rngs" not in changes and self.rngs is not None:
            twin.rngs = nnx.clone(self.rngs)
        return twin

    def _at_defaults(self) -> set[str]:
        unset = {name for name in ("deterministic", "rngs") if not getattr(self, name)}
        return super()._at_defaults() | unset

    def _stored_state(self) -> dict[str, Any]:
        return {"deterministic": self.deterministic, "rngs": nnx_pickles.stored_stream(self.rngs)}

    def _stream(self, rngs: object) -> nnx.RngStream:
        check = Check(type(self).__name__)
        if rngs is None:
            hint = "Build the layer with rngs=nnx.Rngs(0), or call model.eval() for fixed windows."
            raise check.bad_value("rngs, key or samples", "be given", None, hint)
        if isinstance(rngs, nnx.Rngs):
            return rngs["pooling"]
        if not isinstance(rngs, nnx.RngStream):
            hint = "A PRNG key goes to the call, as in layer(x, key=key)."
            raise check.bad_type("rngs", "be an nnx.Rngs or an nnx.RngStream", rngs, hint)
        return rngs
