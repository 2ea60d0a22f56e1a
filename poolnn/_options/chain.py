"""The checks that turn a public function's options into an op that is ready for its arrays."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from poolnn._options.keywords import Function, explains_keywords
from poolnn._options.layout import Layout

Result = TypeVar("Result")


class Chain:
    """A function's checks. Each gets the last one's result, and the arguments that it names.

    Attributes:
        fixed: Arguments of the checks that the function lacks. A layer of one rank sets that rank.
        steps: Each check, with the names of the arguments that it takes.
        options: The arguments that some check takes. A layer gets these when it is built.
        arrays: The other arguments. The checked op gets these, and so does a layer's call.
    """

    def __init__(
        self, function: Callable[..., object], checks: Sequence[Callable[..., Any]], **fixed: object
    ) -> None:
        names = inspect.signature(function).parameters
        self.fixed = {"named_rank": None} | fixed
        self.steps = [(check, _taken_by(check, [*names, *self.fixed])) for check in checks]
        self.options = [name for name in names if any(name in taken for _, taken in self.steps)]
        self.arrays = [name for name in names if name not in self.options]

    def build(self, owner: str, options: Mapping[str, Any]) -> Any:
        """The checked op. Its errors name `owner`, the function or layer that the user called."""
        given, result = {**self.fixed, **options}, owner
        for check, names in self.steps:
            result = check(result, **{name: given[name] for name in names})
        return result

    def call(self, op: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        x, *others = self.arrays  # The input goes by position, since its name varies.
        return op(arguments[x], **{name: arguments[name] for name in others})


def _taken_by(check: Callable[..., object], names: Sequence[str]) -> list[str]:
    _, *parameters = inspect.signature(check).parameters
    return [name for name in parameters if name in names]


def checked_by(*checks: Callable[..., Any], **fixed: object) -> Callable[[Function], Function]:
    """Give a public function its checks. They follow `Layout.parse`, and the last gives the op.

    Args:
        *checks: The first gets the `Layout`, and each of the others the result of the one before.
        **fixed: Arguments of the checks that the function does not leave to its caller.
    """

    def decorate(function: Function) -> Function:
        vars(function)["_chain"] = Chain(function, [Layout.parse, *checks], **fixed)
        return explains_keywords(function)

    return decorate


def chain_of(function: Callable[..., object]) -> Chain:
    return vars(function)["_chain"]


def run(function: Callable[..., Result], arguments: Mapping[str, Any]) -> Result:
    """The body of a function that is `checked_by` some checks. `arguments` are its `locals()`."""
    chain = chain_of(function)
    return chain.call(chain.build(function.__name__, arguments), arguments)
