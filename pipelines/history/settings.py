"""The workspace's `dagster.yaml`, which is the user's to edit."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import dagster as dg
import yaml
from dagster_shared.check import CheckError

from ...models import NextstopError
from ...models.core import replacing
from ..cluster import Cluster
from .damage import as_text, set_aside

SETTINGS = "dagster.yaml"
_TELEMETRY_OFF = "telemetry:\n  enabled: false\n"


def prepare_settings(home: Path) -> None:
    """Leave a file in `home` with which telemetry is off, unless the user has turned it on.

    A lost or damaged one gets the defaults.
    """
    path = home / SETTINGS
    defaults = (
        files(__package__) / ("cluster.yaml" if Cluster.configured() else SETTINGS)
    ).read_text()
    if path.exists() and (damage := _damage_of(path.read_bytes(), defaults)):
        set_aside(home, [path], f"{path} {damage}")
    if not path.exists():
        _write(path, defaults)
    text = path.read_text("utf-8")
    with settings_errors(home):
        settings = yaml.safe_load(text) or {}
        if not isinstance(settings, dict):
            raise yaml.YAMLError("It must hold settings, in the form `name: value`.")
        if "telemetry" not in settings:  # Dagster's default is to send it
            settings = yaml.safe_load(text := f"{text}\n{_TELEMETRY_OFF}")
            _write(path, text)
        if settings["telemetry"] not in ({"enabled": False}, {"enabled": True}):  # or it is on
            raise yaml.YAMLError("Keep telemetry off with `enabled: false`.")


@contextmanager
def settings_errors(home: Path) -> Iterator[None]:
    """Blame the file for what YAML or Dagster refuses in the block."""
    try:
        yield
    except (yaml.YAMLError, dg.DagsterError, CheckError) as error:
        reasons = [each.message for each in getattr(error, "errors", [])] or [str(error)]
        raise NextstopError(
            f"{home / SETTINGS} is not valid: {' '.join(reasons)}\n"
            "Correct it, or delete it to get the defaults back."
        ) from error


def _damage_of(content: bytes, defaults: str) -> str | None:
    """What a crash or a disk has done to the file, as against a user's editor."""
    try:
        text = as_text(content).strip()
    except ValueError:
        return "is damaged (it is no longer text)"
    if text != defaults.strip() and defaults.startswith(text):
        return "is cut short" if text else "is empty"
    return None


def _write(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")
