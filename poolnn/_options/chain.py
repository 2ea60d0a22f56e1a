"""The checks that turn a public function's options into an op that is ready for its arrays."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from poolnn._options.check import NaN
from poolnn._options.keywords import Function, explains_keywords
from poolnn._options.layout import Layout

Result = TypeVar("Result")

_PLAIN = frozenset({type(None), bool, int, float, NaN, str})


class Chain:
    """A function's checks. Each gets the last one's result, and the arguments that it names.

    Attributes:
        fixed: Arguments of the checks that users do not pass, such as `last=True`.
        steps: Each check, with the names of the arguments that it takes.
        options: The arguments that some check takes. A layer gets these when it is built.
        arrays: The other arguments. The checked op gets these, and so does a layer's call.
    """

    def __init__(
        self, function: Callable[..., object], checks: Sequence[Callable[..., Any]], **fixed: object
    ) -> None:
        names = inspect.signature(function).parameters
        self.fixed: dict[str, object] = {"named_rank": None} | fixed
        self.steps = [(check, _taken_by(check, [*names, *self.fixed])) for check in checks]
        self.options = [name for name in names if any(name in taken for _, taken in self.steps)]
        self.arrays = [name for name in names if name not in self.options]

    def build(self, owner: str, options: Mapping[str, Any], rank: int | None = None) -> Any:
        """The checked op. It is built once for plain options, and each time for lists or arrays.

        Args:
            owner: The function or layer that the user called, which errors name.
            options: The value of each option, by name. Other entries are ignored.
            rank: The number of pooled axes, if the layer's name gives it.
        """
        values = tuple([options[name] for name in self.options])
        types = _types(values)
        if _PLAIN.issuperset(types):
            return _built_once(self, owner, values, rank, tuple(types))
        return self._build(owner, values, rank)

    def _build(self, owner: str, values: Sequence[object], rank: int | None) -> Any:
        given = self.fixed | dict(zip(self.options, values, strict=True))
        given["named_rank"] = rank or given["named_rank"]
        result = owner
        for check, names in self.steps:
            result = check(result, **{name: given[name] for name in names})
        return result

    def call(self, op: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
        x, *others = self.arrays  # The input goes by position, since its name varies.
        return op(arguments[x], **{name: arguments[name] for name in others})


@functools.lru_cache(maxsize=1024)
def _built_once(
    chain: Chain, owner: str, values: Sequence[object], rank: int | None, types: object
) -> Any:
    """The key holds `types`, because `2.0 == 2` and `True == 1`, and a check may refuse either."""
    return chain._build(owner, values, rank)


def _types(values: tuple[object, ...]) -> list[type]:
    """The type of each value, or for a tuple those of its entries."""
    types: list[type] = []
    for value in values:
        if type(value) is tuple:
            types += _types(value)
        else:
            types.append(type(value))
    return types


def _taken_by(check: Callable[..., object], names: Sequence[str]) -> list[str]:
    _, *parameters = inspect.signature(check).parameters
    return [name for name in parameters if name in names]


def checked_by(*checks: Callable[..., Any], **fixed: object) -> Callable[[Function], Function]:
    """Give a public function its checks. They follow `Layout.parse`, and the last gives the op.

    Args:
        *checks: The first gets the `Layout`, and each of the others the result of the one before.
        **fixed: Arguments for any check that names them, such as `last=True`.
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
