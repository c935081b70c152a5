"""Reading settings, with messages that name the file, the key and the nearest known one."""

import json
import re
import tomllib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from ...models import SettingError
from ...models.core import Config, unknown
from ...models.training import parse_value

T = TypeVar("T", bound=Config)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,79}")


def is_name(name: str) -> bool:
    """Whether `name` is safe as a file name and as a partition key."""
    return bool(_NAME.fullmatch(name))


def require_name(kind: str, name: str) -> str:
    if not is_name(name):
        raise SettingError(
            f"{name!r} cannot name {kind}. Use up to 80 letters, digits and . _ + -, "
            "starting with a letter or a digit."
        )
    return name


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise SettingError(f"this is not TOML in UTF-8: {error}") from error


def parse_assignments(assignments: list[str]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key.strip() and equals):
            raise SettingError(f"{assignment!r} should have the form KEY=VALUE.")
        values[key.strip()] = parse_value(value.strip())
    return values


def validate(kind: type[T], values: Mapping[str, Any], table: str = "") -> T:
    """Build a `Config` from `values`, which lie in the TOML table `table`."""
    (adapter, schema), prefix = _adapter(cast(Hashable, kind)), f"{table}." if table else ""
    _refuse_unknown(values, schema, schema.get("$defs", {}), prefix)
    try:
        # As JSON, strict mode takes a list for a tuple and 1 for 1.0, but not "1" or true.
        built: T = adapter.validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        key = prefix + ".".join(map(str, fault["loc"]))
        if fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
            joint = "." if re.match(r"\w+ must ", message) else ": "  # it begins with its own key
            raise SettingError(key.rstrip(".") + joint + message if key else message) from None
        given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
        raise SettingError(f"{key}: {fault['msg']}{given}.") from None
    return built


@cache
def _adapter(kind: Any) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    return (adapter := TypeAdapter(kind)), adapter.json_schema()


@contextmanager
def located(where: object) -> Iterator[None]:
    """Say which file or name a refused setting came from."""
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{where}: {error}") from None


def _refuse_unknown(
    values: Mapping[str, Any], schema: dict[str, Any], shared: dict[str, Any], prefix: str
) -> None:
    known = schema.get("properties", {})
    for key, value in values.items():
        if key not in known:
            raise unknown("setting", prefix + key, (prefix + name for name in known))
        kind = known[key].get("anyOf", [known[key]])[0]  # an optional table is a union with null
        if "$ref" in kind and isinstance(value, Mapping):
            inner = shared[kind["$ref"].rsplit("/", 1)[1]]
            _refuse_unknown(value, inner, shared, f"{prefix}{key}.")
