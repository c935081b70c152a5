"""The error for a request that cannot be answered."""

from collections.abc import Iterator
from contextlib import contextmanager

from ...models import SettingError


class RequestError(SettingError):
    """A mistake in one field of a request. `field` is the path to it, such as ("history", 2)."""

    def __init__(self, message: str, *field: str | int) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def in_field(*field: str | int) -> Iterator[None]:
    """Blame `field` for a `SettingError` in the block. Nested blocks build up a path."""
    try:
        yield
    except SettingError as error:
        inner = error.field if isinstance(error, RequestError) else ()
        raise RequestError(str(error), *field, *inner) from None
