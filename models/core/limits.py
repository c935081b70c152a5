"""The limit on the size of any one table."""

from .errors import SettingError

MAX_CELLS = 1 << 28


def require_size(what: str, rows: int, width: int, remedy: str, *, tables: int = 1) -> None:
    """Refuse a table that is too large, before any of it is allocated.

    Several `tables` of this shape share the limit.
    """
    if rows * width > (most := MAX_CELLS // tables):
        raise SettingError(
            f"{what} would hold {rows:,} × {width:,} numbers, past the limit of {most:,}. {remedy}"
        )
