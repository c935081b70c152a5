"""Lenient types for settings: one name may stand for a list, and a number for a name."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

MOST = 2**31 - 1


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
_Label = Annotated[Name, AfterValidator(label)]
Labels = Annotated[tuple[_Label, ...], _FEW, BeforeValidator(_listed)]
