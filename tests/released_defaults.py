"""The defaults of a release, and which of them have changed since without a higher version.

A fingerprint leaves out the settings that are at their default. So if a default changed and no
version rose, results that were stored with the old value would pass for fresh.
"""

import json
from contextlib import suppress
from dataclasses import fields

from nextstop.models import MODELS, SAMPLERS, SettingError

SHAPES = ("sequences", "places", "two domains", "no order")


def record_defaults(workspace):
    """A line of JSON for each model and sampler on each kind of dataset, with every setting."""
    for name in (*MODELS, *(f"sasrec+{sampler}" for sampler in SAMPLERS)):
        for shape in SHAPES:
            with suppress(SettingError):  # some are refused on some kinds of dataset
                recipe = workspace.experiment(name, shape).recipe
                found = {"identity": recipe.identity(), "tables": _tables(recipe)}
                yield json.dumps({"experiment": name, "shape": shape, **found})


def _tables(recipe):
    """With the settings that have no value, so that giving one a default counts as a change."""
    tables = recipe.tables()
    for role in tables.keys() & {"model", "sampler", "training"}:
        tables[role] |= {
            each.name: None
            for each in fields(getattr(recipe, role))
            if each.name not in tables[role]
        }
    return tables


def unversioned_changes(workspace, lines):
    """The settings in the recorded `lines` that differ today, without a higher version."""
    for then in map(json.loads, lines):
        name, shape = then["experiment"], then["shape"]
        recipe = workspace.experiment(name, shape).recipe
        identity, tables = json.loads(json.dumps([recipe.identity(), recipe.tables()]))
        raised, now = _raised(then["identity"], identity), dict(_flat(tables))
        for role in then["tables"].keys() & {"model", "sampler"}:
            then["tables"][role] = getattr(recipe, role).unaliased(then["tables"][role])
        for key, value in _flat(then["tables"]):
            if now.get(key) != value and not raised & _owners(name, key):
                yield f"{name} on {shape}: {key} was {value!r}, and is {now.get(key)!r}"


def _raised(then, now):
    """Which of `model`, `sampler` and `teacher` are the same as before, with a higher version."""
    roles = then.keys() & now.keys()
    found = {
        role
        for role in roles & {"model", "sampler"}
        if now[role][0] == then[role][0] and now[role][1] > then[role][1]
    }
    if "teacher" in roles and _raised(then["teacher"], now["teacher"]):
        found.add("teacher")
    return found


def _owners(experiment, key):
    """Those whose version may answer for a change of `key`."""
    table = key.partition(".")[0]
    if table == "model":
        return {"model"}
    if table == "sampler" and "+" in experiment:  # a model has no say over a sampler that is named
        return {"sampler"}
    return {"model", "teacher" if table == "teacher" else "sampler"}


def _flat(tables, prefix=""):
    for key, value in tables.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
