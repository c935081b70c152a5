"""`Recipe.resolve` and `register`: a notebook or a script gets what the pipeline gets."""

from dataclasses import dataclass, replace

import pytest
from support import random_log, same_weights, small

from nextstop.assets import stages
from nextstop.assets.stages.splits import load_log
from nextstop.models import MODELS, SAMPLERS, Fitted, Recipe, SettingError, register, train
from nextstop.pipelines import Request, run

LOGS = {
    "sequences": replace(random_log(), catalogue=replace(random_log().catalogue, coordinates=None)),
    "places": random_log(),
    "two domains": random_log(sources=10),
    "no order": replace(random_log(), ordered=False),
}


def test_the_defaults_of_habit_and_lightgcn_by_hand():
    habit, graph = Recipe.resolve("habit"), Recipe.resolve(MODELS["lightgcn"](layers=2))
    assert (habit.sampler, habit.loss) == (
        SAMPLERS["familiar"](negatives=64, nearby=96, log_q=True),
        "softmax",
    )
    assert habit.training.changes() == {"averaging": 0.8, "learning_rate": 0.004, "patience": 4}
    assert Recipe.resolve("habit", random_log()).training.schedule == "linear"  # it has places
    assert (graph.sampler, graph.loss) == (SAMPLERS["uniform"](negatives=1), "bpr")
    assert (graph.model.layers, graph.training.batch_size) == (2, 8192)


@pytest.mark.parametrize("shape", LOGS)
def test_every_name_resolves_to_the_pipelines_recipe(workspace, shape):
    names = [*MODELS, *(f"sasrec+{name}" for name in SAMPLERS if name != "realhns")]
    for name in [*names, "gru4rec+dns-revisits@pool=50@loss=bpr", "heater@teacher=bpr-mf"]:
        assert Recipe.resolve(name, LOGS[shape]) == workspace.experiment(name, shape).recipe


def test_a_resolved_recipe_trains_to_the_pipelines_weights(town):
    town.build(name := "habit@width=8@epochs=2@min_steps=2")
    log = load_log(stages.SPLITS.fresh(town.task()))
    recipe = Recipe.resolve(MODELS["habit"](width=8), log, training={"epochs": 2, "min_steps": 2})
    stored = Fitted.load(stages.TRAINED_MODEL.fresh(town.task(name)).folder / "model")
    assert same_weights(train(recipe, log, device="cpu"), stored)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("habbit", {}, "Did you mean 'habit'"),
        ("habit", {"training": {"epoch": 3}}, "Did you mean 'training.epochs'"),
        ("habit@epochs=many", {}, "wrong type"),
        ("popular", {"sampler": "dns"}, "takes no sampler"),
        ("sasrec+full", {"loss": "bce"}, "takes the loss softmax"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(SettingError, match=message):
        Recipe.resolve(name, **options)


@dataclass(frozen=True, kw_only=True)
class MineConfig(SAMPLERS["dns"]):
    name = "my-dns"

    pool: int = 20


@pytest.fixture
def registries(monkeypatch):
    for registry in (MODELS, SAMPLERS):
        monkeypatch.setattr(registry, "_registered", {})


def test_a_registered_sampler_is_loaded_and_run(
    registries, town, tmp_path, without_charts, history_in_memory
):
    recipe = Recipe.resolve(small("sasrec"), sampler=MineConfig(), training={"epochs": 1})
    train(recipe, random_log(), device="cpu").save(tmp_path / "saved")
    with pytest.raises(SettingError, match=r"Unknown sampler 'my-dns'.*nextstop\.models\.register"):
        Fitted.load(tmp_path / "saved")
    assert register(MineConfig) is MineConfig
    assert Fitted.load(tmp_path / "saved").recipe == recipe
    name = "tiny@sampler.name=my-dns@epochs=1"
    summary = run(town.workspace, request=Request(name))
    assert summary.failures == []
    assert summary.reports["town"].leaderboard["experiment"].to_list() == [name]


def test_what_cannot_be_told_apart_is_not_registered(registries):
    class Undecorated(MODELS["sasrec"]):
        name = "my-plain"

    @dataclass(frozen=True, kw_only=True)
    class Unnamed(MODELS["sasrec"]): ...

    @dataclass(frozen=True, kw_only=True)
    class Clashing(MODELS["sasrec"]):
        name = "habit"

    refused = {Undecorated: "@dataclass", Unnamed: "name of its own", Clashing: "nextstop's"}
    for config, message in (refused | {int: "takes a class that extends"}).items():
        with pytest.raises(SettingError, match=message):
            register(config)
    assert "my-plain" not in MODELS and MODELS["habit"] is not Clashing


@pytest.mark.parametrize(
    ("config", "released", "name", "value"),
    [
        (MODELS["habit"], "sway", "transformer_weight", 0.5),
        (MODELS["cgi"], "pace", "gate_scale", 0.5),
        (SAMPLERS["exhans"], "pace", "decay_rate", 0.5),
        (SAMPLERS["gnno"], "pace", "growth_rate", 0.5),
        (SAMPLERS["familiar"], "own", "visited", 4),
    ],
)
def test_a_renamed_setting_keeps_its_released_name(config, released, name, value):
    renamed = config(**{name: value})
    assert config(**{released: value}) == renamed
    assert getattr(renamed, released) == value
    assert renamed.changes() == {released: value}
