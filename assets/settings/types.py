"""Types of settings that take what people type: one name for a list, or a number for a name."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

T = TypeVar("T")

MOST = 2**31 - 1


def cleaned(clean: Callable[[T], T]) -> object:
    """For `Annotated`: a value as it is read goes through `clean`, which may raise a ValueError."""
    return AfterValidator(clean)


def label(name: str) -> str:
    return name.strip().lower()


def _text(given: object) -> object:
    return str(given) if type(given) is int else given


def _listed(given: object) -> object:
    return tuple(map(_text, given if isinstance(given, list) else [given]))


NOT_EMPTY = Field(min_length=1)
_FEW = Field(max_length=1000)

Name = Annotated[str, NOT_EMPTY]
Column = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[Name, ...], NOT_EMPTY, _FEW, BeforeValidator(_listed)]
Labels = Annotated[tuple[Annotated[Name, cleaned(label)], ...], _FEW, BeforeValidator(_listed)]
