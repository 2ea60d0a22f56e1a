"""The one layer that has a parameter, as an NNX module. All others work in NNX as they are."""

from typing import Any, ClassVar, Self

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

import poolnn
from poolnn._layers.base import frozen_error
from poolnn._options.check import Size

__all__ = ["GlobalGeMPool", "GlobalGeMPool1d", "GlobalGeMPool2d", "GlobalGeMPool3d"]

_OPTIONS = ("p", "learn_p", "eps", "keepdims", "data_format", "spatial_dims", "axis")


class GlobalGeMPool(nnx.Module):
    """`poolnn.GlobalGeMPool` for NNX. With `learn_p=True`, its attribute `p` is an `nnx.Param`.

    `help(poolnn.GlobalGeMPool)` describes the options.

    >>> import poolnn.nnx
    >>> pool = poolnn.nnx.GlobalGeMPool(learn_p=True)
    >>> pool(jnp.ones((8, 7, 7, 32))).shape, pool.p[...].item()
    ((8, 32), 3.0)
    """

    _linen: ClassVar[type[poolnn.GlobalGeMPool]] = poolnn.GlobalGeMPool

    def __init__(
        self,
        p: Any = 3.0,
        learn_p: bool = False,
        *,
        eps: float = 1e-6,
        keepdims: bool = False,
        data_format: str | None = None,
        spatial_dims: int | None = None,
        axis: Size | None = None,
    ) -> None:
        layout: Any = {"data_format": data_format, "spatial_dims": spatial_dims, "axis": axis}
        self.layer = self._linen(p, learn_p, eps=eps, keepdims=keepdims, **layout)
        self.p = nnx.Param(self.layer._first_p()) if learn_p else self.layer.p

    def __setattr__(self, name: str, value: object) -> None:
        is_built = "p" in vars(self)
        if is_built and name in _OPTIONS and not (name == "p" and self.layer.learn_p):
            raise frozen_error(self, name, value)
        super().__setattr__(name, value)

    def clone(self, **changes: Any) -> Self:
        """A new layer with these options changed. It starts from the `p` that this one has now."""
        options = {name: getattr(self.layer, name) for name in _OPTIONS}
        options["p"] = self.p[...] if self.layer.learn_p else self.p
        return type(self)(**options | changes)

    def __call__(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        if not self.layer.learn_p:
            return self.layer.clone(p=self.p)(x, mask=mask)
        return self.layer._with_p(self.p[...], x, mask=mask)


class GlobalGeMPool1d(GlobalGeMPool):
    """`GlobalGeMPool` over one axis."""

    _linen = poolnn.GlobalGeMPool1d


class GlobalGeMPool2d(GlobalGeMPool):
    """`GlobalGeMPool` over two axes."""

    _linen = poolnn.GlobalGeMPool2d


class GlobalGeMPool3d(GlobalGeMPool):
    """`GlobalGeMPool` over three axes."""

    _linen = poolnn.GlobalGeMPool3d
