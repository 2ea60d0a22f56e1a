"""Public functions whose arguments are declared by a dataclass, and so shared with layers."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from poolnn._options.descriptions import in_manual_order, section

Parameters = ParamSpec("Parameters")
Call = TypeVar("Call")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., object])


def documented(function: Function) -> Function:
    """Describe every argument at the end of the docstring."""
    arguments = section("Args", inspect.signature(function).parameters)
    function.__doc__ = f"{inspect.getdoc(function)}\n\n{arguments}"
    return function


def takes(
    call: Callable[Parameters, Call],
) -> Callable[[Callable[[Call], Result]], Callable[Parameters, Result]]:
    """Turn a function of one `call` into a function of its fields.

    Type checkers, `inspect.signature` and `help` all see each field as a parameter.
    """
    fields = inspect.signature(call).parameters

    def decorate(body: Callable[[Call], Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(body).replace(
            parameters=[fields[name] for name in in_manual_order(fields)]
        )

        @functools.wraps(body)
        def function(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            try:
                signature.bind(*args, **keywords)
            except TypeError as error:  # The dataclass's own error would name the dataclass.
                raise TypeError(f"{body.__name__}() {error}") from None
            return body(call(*args, **keywords))

        vars(function)["__signature__"] = signature
        function.__annotations__ = {name: field.annotation for name, field in fields.items()}
        function.__annotations__["return"] = signature.return_annotation
        return documented(function)

    return decorate
