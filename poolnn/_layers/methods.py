"""Methods that are put together from the arguments of functions, with signatures and docstrings."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter
from typing import Any, NamedTuple

from poolnn._options.keywords import explains_keywords


class Argument(NamedTuple):
    """A parameter, its entry under "Args:", and the function that declares it, if one does."""

    parameter: Parameter
    entry: str
    source: Callable[..., object] | None = None


def section(function: Callable[..., object], title: str) -> str:
    """The indented lines under this title in a docstring."""
    return (inspect.getdoc(function) or "").partition(f"\n{title}:\n")[2].partition("\n\n")[0]


def arguments_of(function: Callable[..., object]) -> dict[str, Argument]:
    texts = re.split(r"\n(?= {4}\w)", section(function, "Args"))  # Further lines are indented more.
    entries = {text.partition(":")[0].strip(): text for text in texts}
    parameters = inspect.signature(function).parameters.items()
    return {name: Argument(each, entries.get(name, ""), function) for name, each in parameters}


@dataclass(frozen=True)
class Method:
    """What users see of a layer's constructor or call.

    Attributes:
        returns: The annotation of the result.
        result: The lines under "Returns:".
    """

    name: str
    summary: str
    arguments: tuple[Argument, ...]
    returns: object = None
    result: str = ""

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {each.parameter.name: each.parameter for each in self.arguments}

    @property
    def docstring(self) -> str:
        return f"{self.summary}\n\n{self.sections()}"

    def sections(self, title: str = "Args") -> str:
        entries = "\n".join(each.entry for each in self.arguments)
        return f"{title}:\n{entries}" + (f"\n\nReturns:\n{self.result}" if self.result else "")

    def calling(self, body: Callable[[Any, dict[str, Any]], Any]) -> Callable[..., Any]:
        """A function that looks as if written out, and passes `body` its arguments by name."""
        parameters = [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD), *self.parameters.values()]
        signature = inspect.Signature(parameters, return_annotation=self.returns)
        defaults = {name: each.default for name, each in self.parameters.items()}

        def method(*positional: Any, **keywords: Any) -> Any:
            given = signature.bind(*positional, **keywords).arguments
            return body(given.pop("self"), defaults | given)

        method.__name__ = method.__qualname__ = self.name
        method.__doc__ = self.docstring
        annotations = {name: each.annotation for name, each in self.parameters.items()}
        method.__annotations__ = annotations | {"return": self.returns}
        vars(method)["__signature__"] = signature
        return explains_keywords(method)

    def add_to(self, layer: type, body: Callable[[Any, dict[str, Any]], Any]) -> None:
        method = self.calling(body)
        # Pickle finds a function by these two names.
        method.__module__, method.__qualname__ = layer.__module__, f"{layer.__name__}.{self.name}"
        setattr(layer, self.name, method)


def help_text(description: str | None, constructor: Method, call: Method) -> str:
    """A layer's whole docstring. `help` and Jupyter's `?` show that, and not its methods'."""
    parts = inspect.cleandoc(description or ""), constructor.sections(), call.sections("Call args")
    return "\n\n".join(parts)


def explanation(layer: type) -> str:
    """What lies between the summary and the arguments in a layer's `help_text`."""
    return (layer.__doc__ or "").partition("\n\nArgs:")[0].partition("\n\n")[2]
