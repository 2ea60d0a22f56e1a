"""How a function's arguments are divided between the constructor and the call of its layers."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Any

from poolnn._layers.methods import Argument, Method, arguments_of, section
from poolnn._options.chain import Chain, chain_of


@dataclass(frozen=True)
class Family:
    """The layers of one function: of any rank, in linen and in NNX.

    Attributes:
        learnable: The option that may be learned, such as "p". It brings the option `learn_p`.
        ranks: How the docstrings of the 1d, 2d and 3d classes start. None means there are none.
        by_position: The function's keywords that a layer's call also takes by position.
        summary: The first line of the call's docstring, if it is not the function's.
        result: What the call's docstring says that it returns, if not what the function's does.
    """

    function: Callable[..., object]
    learnable: str | None
    ranks: str | None
    by_position: Collection[str]
    summary: str | None
    result: str | None

    @cached_property
    def chain(self) -> Chain:
        return chain_of(self.function)

    @cached_property
    def constructor(self) -> Method:
        return Method("__init__", "Make the layer, and check its options.", (*self._options(),))

    def _options(self) -> Iterator[Argument]:
        arguments = arguments_of(self.function)
        for name in self.chain.options:
            parameter, entry, _ = arguments[name]
            if name != self.learnable:
                yield arguments[name]
                continue
            # It may be given as a list, and NNX may keep it as a variable.
            yield Argument(parameter.replace(annotation=Any), entry)
            yield Argument(
                Parameter(f"learn_{name}", parameter.kind, default=False, annotation=bool),
                f"    learn_{name}: Whether to learn `{name}`. If so, it is the initial value of\n"
                "        a float32 parameter of that name.",
            )

    @cached_property
    def call(self) -> Method:
        arguments = arguments_of(self.function)
        for name in self.by_position:
            positional = arguments[name].parameter.replace(kind=Parameter.POSITIONAL_OR_KEYWORD)
            arguments[name] = arguments[name]._replace(parameter=positional)
        # Positional arguments come first, and then `mask`.
        names = sorted(self.chain.arrays, key=lambda n: (arguments[n].parameter.kind, n != "mask"))
        return Method(
            "__call__",
            self.summary or (self.function.__doc__ or "").partition("\n")[0],
            tuple(arguments[name] for name in names),
            inspect.signature(self.function).return_annotation,
            f"    {self.result}" if self.result else section(self.function, "Returns"),
        )

    @cached_property
    def bind(self) -> Callable[..., dict[str, Any]]:
        """For Keras: takes a layer and a call's arguments, and returns those by name."""
        return self.call.calling(lambda layer, arguments: arguments)

    @cached_property
    def fields(self) -> list[Parameter]:
        """The options of the layout, then those of the regions, then the op's own."""
        (_, of_layout), (_, of_regions), *_ = self.chain.steps
        options = self.constructor.parameters.values()
        return sorted(options, key=lambda p: (p.name not in of_layout, p.name not in of_regions))

    @cached_property
    def options(self) -> list[str]:
        """The options' names, positional ones first. Layers print and store them in this order."""
        return [each.name for each in sorted(self.fields, key=lambda each: each.kind)]

    def declare_fields(self, layer: type) -> None:
        """Write the options into a class, for `dataclass` to find."""
        layer.__annotations__ = {each.name: each.annotation for each in self.fields}
        for each in self.fields:
            default = dataclasses.MISSING if each.default is each.empty else each.default
            is_keyword = each.kind is Parameter.KEYWORD_ONLY
            setattr(layer, each.name, dataclasses.field(default=default, kw_only=is_keyword))
