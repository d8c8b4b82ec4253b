"""Options of `train`. The checks, the dashboard's menus and the manual's table follow from their declarations."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_args

from permlab._core.errors import PermlabError, number, one_of, whole_number


@dataclass(frozen=True)
class Option:
    """Declare a parameter of a task or a model as an option of `train`, with its meaning and its limits.

    The parameter's type may be int, float, bool, or a `Literal` of words. A float is never negative.

    Args:
        meaning: One sentence, which the dashboard and the manual show.
        least: The smallest value of an int.
        most: The largest value of an int or a float.
        positive: Whether a float must be above 0.
        convert: A function that checks a value of any other type, and returns it in a form that JSON can hold.
        before: For an option that is newer than some stored runs, the value that those runs were trained with.
        stored_if_changed: Whether the stored settings omit the option while it has the value `before`. A sweep finds
            its runs by a checksum of their settings, so it then still finds the older runs.
        type: The parameter's type. Do not pass it: permlab reads it from the annotation.

    >>> from typing import Annotated
    >>> def network(shape, width: Annotated[int, Option("The width of the hidden layers.", 1, 1000)]): ...
    >>> declared_option(network, "width").check("width", 64)
    64
    """

    meaning: str
    least: int = 0
    most: float = math.inf
    positive: bool = False
    convert: Callable[[Any], Any] | None = None
    before: object = None
    stored_if_changed: bool = False
    type: object = None

    @property
    def choices(self) -> tuple[str, ...]:
        """The allowed words, if the type is a `Literal`. It is empty for other types."""
        return get_args(self.type)

    def check(self, name: str, value: object) -> Any:
        """Check a value against the type and the limits, and raise `PermlabError` if it does not fit.

        Args:
            name: The option's name, for the error message.
            value: The value that the user gave.

        Returns:
            The value in the form in which it is stored.
        """
        if self.choices:
            return one_of(name, value, self.choices)
        if self.type is int:
            return whole_number(name, value, self.least, int(min(self.most, 2**32)))
        if self.type is float:
            return number(name, value, positive=self.positive, most=self.most)
        if self.type is bool and not isinstance(value, bool):
            raise PermlabError(f"{name} is {value!r}; pass True or False")
        return self.convert(value) if self.convert else value


@cache
def declared_option(receiver: Callable[..., Any], name: str) -> Option:
    """The option that a function or class declares on its parameter `name`. Without a declaration, any value passes."""
    signature = inspect.signature(receiver)
    try:
        signature.bind_partial(**{name: None})
    except TypeError:
        raise PermlabError(
            f"the option {name!r} has a default, but {getattr(receiver, '__name__', receiver)} has no such parameter; "
            "add the parameter, or remove the default"
        ) from None
    match get_args(signature.parameters[name].annotation) if name in signature.parameters else ():
        case (annotated, Option() as option):
            return replace(option, type=annotated)
    return Option("")
