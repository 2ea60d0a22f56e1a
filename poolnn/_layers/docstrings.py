"""What `help` shows for a layer: the docstrings of its family, its constructor and its call.

An editor finds each of these in the source. `help` and Jupyter's `?` show only the class's own.
"""

import inspect
import re
from collections.abc import Callable


def full_docstring(layer: type, constructor: Callable[..., None], rank: int | None) -> str:
    """Join the docstrings. A layer of one `rank` gets its family's example in that rank."""
    text = inspect.cleandoc(layer.__doc__ or "")
    if rank is not None:
        text += _in_rank(explanation(layer.__bases__[0]), rank)
    call = _sections(layer.__call__).replace("Args:", "Call args:", 1)
    return text + _sections(constructor) + call


def explanation(layer: type) -> str:
    """The part of a full docstring that lies between the summary and the arguments."""
    text = layer.__doc__ or ""
    return text[text.find("\n\n") : text.find("\n\nArgs:")]


def _sections(method: Callable[..., object]) -> str:
    """A method's docstring without its summary."""
    _, gap, sections = (inspect.getdoc(method) or "").partition("\n\n")
    return gap + sections


def _in_rank(text: str, rank: int) -> str:
    """Rename the 2-D layers, and turn each pair of equal sizes into `rank` of them."""
    text = text.replace("2d(", f"{rank}d(")
    return re.sub(r"\b(\d+), \1\b", lambda pair: ", ".join([pair[1]] * rank), text)
