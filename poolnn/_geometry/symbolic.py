"""Axes whose size is a symbol, as in `jax.export`. Nothing here needs a constraint on it."""

from dataclasses import dataclass, replace

from jax.core import max_dim

from poolnn._geometry.axes import Windows


@dataclass(frozen=True)
class SymbolicWindows(Windows):
    """Windows of a fixed kernel on such an axis. `count` may turn out to be 0.

    The last window may reach up to `overhang` cells beyond the padding.
    """

    overhang: int = 0

    @property
    def padding(self) -> tuple[int, int]:
        return self.before, self.after + self.overhang

    @property
    def exact_stride(self) -> int:
        return self.stride

    def trimmed(self) -> "SymbolicWindows":
        return self

    def fitted(self) -> Windows:
        """At least one window, on a copy that is padded or cut to hold just the windows.

        Every difference between its sizes is a plain int, so it pools as a fixed axis does.
        """
        count = max_dim(self.count, 1)
        size = (count - 1) * self.stride + self.extent
        window = self.kernel, self.stride, self.dilation
        plain = Windows(self.dim, size, count, *window, first=self.first, span=self.span)
        return replace(plain, weights=self.weights)


@dataclass(frozen=True)
class SymbolicWhole(Windows):
    """One window over all of such an axis, so that its kernel is a symbol too."""

    def trimmed(self) -> "SymbolicWhole":
        return self
