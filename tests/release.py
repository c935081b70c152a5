"""What is recorded of a release, and asked again of every later one."""

import inspect
from dataclasses import fields, is_dataclass
from typing import get_args, get_type_hints

import polars as pl
import typer
from pages import ROOT
from starlette.testclient import TestClient
from support import log_for

from nextstop import assets, models, pipelines, server
from nextstop.assets import Database, recommend
from nextstop.assets.adding.presets import PRESETS
from nextstop.assets.serving.views import VIEWS
from nextstop.assets.settings.dataset import DatasetSettings
from nextstop.assets.settings.study import Study
from nextstop.models import MODELS, SAMPLERS, Timeline, Training, top_k
from nextstop.pipelines.cli.application import app
from nextstop.server.application import create_app
from nextstop.server.origins import Origin

RELEASES = sorted((ROOT / "tests/releases").iterdir())

# The public members of classes that also have others. Those of any other class are its fields.
MEMBERS = {
    "Workspace": "open root names report_path",
    "Added": "path counts bad_values warnings",
    "PaperTable": "cells caption warnings latex markdown",
    "Database": "__init__ query",
    "Recommender": "load recommend save",
    "Summary": "done failures warnings reports",
    "Observer": "started epoch finished",
    "Work": "job dataset experiment seeds assets",
    "Fitted": "model epochs best_epoch save load",
    "Timeline": "__init__",
    "Batch": "item user time hour behaviour mask",
    "Targets": "item mask",
    "Model": "__init__ fit encode",
    "ModelConfig": "build needs version has_vectors training_defaults",
    "Network": "__init__ forward own_loss",
    "Ranker": "catalogue",
    "Scorer": "candidates shared pool",
    "Sampler": "__init__ draw start_epoch scored_pools draw_pools excluded",
    "Epoch": "losses",
    "Part": "TRAIN VALID TEST HISTORY",
}


def interface():
    """One line for each name, argument, flag, setting, column and route that programs rely on."""
    return sorted({*_python(), *_commands(), *_settings(), *_views(), *_http()})


def _python():
    for package in (assets, models, pipelines, server):
        for name in package.__all__:
            yield from _described(f"python {package.__name__}.{name}", getattr(package, name))


def _described(line, thing):
    yield line
    if inspect.isclass(thing):
        own = [f.name for f in fields(thing)] if is_dataclass(thing) else []
        own += getattr(thing, "_fields", [])
        for member in MEMBERS.get(thing.__name__, " ".join(own)).split():
            if member in own or hasattr(thing, member):
                yield from _described(f"{line}.{member}", getattr(thing, member, None))
    elif inspect.isroutine(thing):
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            by_place = f" at {place}" * (each.kind is each.POSITIONAL_OR_KEYWORD)
            yield f"{line}({each.name}{by_place})"
            if each.default is not each.empty:  # once optional, it must stay so
                yield f"{line}({each.name}{by_place}, optional)"


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"command {name} {flag}" for each in command.params for flag in each.opts)


def _settings():
    tables = {"dataset": DatasetSettings, "study": Study, "training": Training}
    tables |= {f"model {name}": config for name, config in MODELS.items()}
    tables |= {f"sampler {name}": config for name, config in SAMPLERS.items()}
    for name, config in tables.items():
        yield f"settings {name}: {' '.join(_keys(config))}"
    yield from (f"preset {name}" for name in PRESETS)


def _keys(config):
    yield from config.aliases
    for setting in fields(config):
        kind = get_type_hints(config)[setting.name]
        inner = next(filter(is_dataclass, (kind, *get_args(kind))), None)
        yield from (f"{setting.name}.{key}" for key in _keys(inner)) if inner else [setting.name]


def _views():
    return (f"view {name}: {view.columns}" for name, view in VIEWS.items())


def _http():
    described = create_app([]).openapi()
    for path, methods in described["paths"].items():
        for method, route in methods.items():
            names = " ".join(each["name"] for each in route.get("parameters", []))
            yield from (f"http {method} {path}", f"http {method} {path}: {names}".strip(": "))
    for name, body in described["components"]["schemas"].items():
        if "properties" in body:
            yield f"http body {name}: {' '.join(body['properties'])}"


def atoms(lines):
    """Each line by itself, or each of its words after a colon."""
    split = (line.partition(": ") for line in lines)
    return {(head, word) for head, _, words in split for word in words.split() or [""]}


def answers(workspace):
    """Every view, and the lists that each experiment serves, as tables by name."""
    database = Database(workspace)
    assert database.warnings == []
    tables = {name: database.query(f"FROM {name} ORDER BY ALL") for name in VIEWS}
    served = (
        recommend(workspace, dataset, experiment, k=3, device="cpu").lists.select(
            "user_id", "score", dataset=pl.lit(dataset), experiment=pl.lit(experiment)
        )
        for dataset, experiment in tables["recommendations"]
        .select("dataset", "experiment")
        .unique(maintain_order=True)
        .rows()
    )
    return tables | {"served": pl.concat(served)}


def server_of(workspace, dataset="town"):
    """A client of a server for the dataset's champion."""
    return TestClient(create_app([Origin(workspace, dataset)]), "http://localhost")


def http_answers(workspace):
    """What that server gives a user with live events, a forgotten one, and one without either."""
    asked = {"k": 3, "at": "2024-04-02T08:30"}
    with server_of(workspace) as client:
        found = {
            user: client.get("/v1/town/recommendations", params={"user": user, **asked}).json()
            for user in ("42", "43", "44")
        }
    return pl.DataFrame(
        {"user": user, "model": answer["model"], "fallback": answer["fallback"], **item}
        for user, answer in found.items()
        for item in answer["items"]
    )


def best_scores(name, model):
    return top_k(model, Timeline(log_for(name)), k=3).score
