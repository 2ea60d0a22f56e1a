"""What NNX adds to fractional pooling. It is apart, so that `import poolnn` does not load NNX."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from flax import nnx

from poolnn._layers.family import Family
from poolnn._layers.methods import Method, arguments_of
from poolnn._layers.nnx import NNXLayer
from poolnn._layers.nnx_pickles import stored_stream
from poolnn._options.check import Check


class DrawsSamples(NNXLayer):
    """Fractional pooling with a random stream of its own.

    Attributes:
        deterministic: Whether to use `samples=0.5`. `eval` sets it, and `train` clears it.
    """

    @classmethod
    def _methods(cls, family: Family) -> tuple[Method, Method]:
        rngs = arguments_of(cls._stream)["rngs"]
        summary = (
            "Pool `x`. "
            "Without `key` and `samples`, it draws from `rngs` or else from its own stream."
        )
        return (
            replace(family.constructor, arguments=(*family.constructor.arguments, rngs)),
            replace(family.call, arguments=(*family.call.arguments, rngs), summary=summary),
        )

    def _set_up(self, arguments: Mapping[str, Any]) -> None:
        super()._set_up(arguments)
        rngs = arguments["rngs"]
        self.deterministic = False
        self.rngs = nnx.data(None if rngs is None else self._stream(rngs=rngs).fork())

    def _run(self, arguments: dict[str, Any]) -> Any:
        if arguments["key"] is None and arguments["samples"] is None:
            if self.deterministic:
                arguments["samples"] = 0.5
            else:
                rngs = self.rngs if arguments["rngs"] is None else arguments["rngs"]
                arguments["key"] = self._stream(rngs=rngs)()
        return super()._run(arguments)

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
        return {"deterministic": self.deterministic, "rngs": stored_stream(self.rngs)}

    def _stream(self, *, rngs: nnx.Rngs | nnx.RngStream | None = None) -> nnx.RngStream:
        """The stream that `rngs` stands for. The constructor and the call take this argument.

        Args:
            rngs: Where the windows' places are drawn from: an `nnx.Rngs`, whose stream "pooling" or
                else whose default stream is used, or a single stream.
        """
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
