import pytest

from nextstop.assets.settings.study import study_files
from nextstop.assets.store.studies import StudyRun
from nextstop.models import SettingError


@pytest.mark.parametrize(
    ("name", "sampler", "exclude", "loss"),
    [
        ("sasrec", "full", None, "softmax"),
        ("sasrec+uniform", "uniform", "prefix", "bce"),
        ("stan+dop-revisits", "dop", "none", "bce"),
        ("sasrec+dns@loss=bpr@exclude=train", "dns", "train", "bpr"),
    ],
)
def test_short_names(workspace, name, sampler, exclude, loss):
    recipe = workspace.experiment(name).recipe
    assert (recipe.sampler.name, getattr(recipe.sampler, "exclude", None)) == (sampler, exclude)
    assert recipe.loss == loss


def test_a_file_that_spells_out_defaults_is_the_same_recipe(workspace):
    (workspace.root / "experiments/mine.toml").write_text(
        'seeds = [2, 0]\n[model]\nname = "sasrec"\n'
        '[sampler]\nname = "dop"\nexclude = "none"\nnegatives = 10\n'
        '[loss]\nname = "bce"\n[training]\nepochs = 100\nwarmup_epochs = 0\n'
    )
    mine = workspace.experiment("mine")
    assert (mine.recipe, mine.seeds) == (workspace.experiment("sasrec+dop-revisits").recipe, (0, 2))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sasreq", "Did you mean 'sasrec'"),
        ("sasrec+dpo", "Did you mean 'dop'"),
        ("sasrec@epoch=3", "Did you mean 'epochs'"),
        ("sasrec@epochs=0", "at least 1"),
        ("sasrec@epochs=true", "training.epochs"),
        ("sasrec@loss=bce", "takes the loss softmax"),
        ("sasrec+ask@warmup_epochs=0", "needs training.warmup_epochs"),
        ("popular+dop", "fits itself"),
        ("../secret", "cannot name an experiment"),
    ],
)
def test_bad_experiments(workspace, name, message):
    with pytest.raises(SettingError, match=message):
        workspace.experiment(name)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"filter": {"min_lenght": 3}}, "Did you mean 'filter.min_length'"),
        ({"filter": {"core": "5"}}, "filter.core"),
        ({"filter": {"core": -1}}, "filter.core must be between 0 and"),
        ({"time": {"zone": "New York"}}, "America/New_York"),
        ({"split": {"ratios": [9, 1, 0]}}, "must both be above 0"),
    ],
)
def test_bad_dataset_settings_name_their_file(town, tables, message):
    town.configure(**tables)
    with pytest.raises(SettingError, match=rf"town\.toml: .*{message}"):
        town.workspace.dataset("town")


def test_an_experiment_that_the_dataset_cannot_serve_is_refused_by_name(town):
    town.configure(columns={"user": "user_id", "item": "place_id", "time": "utc_time"})
    with pytest.raises(SettingError, match=r"sasrec\+dop on town: dop needs coordinates"):
        town.dataset.experiment("sasrec+dop")


def test_every_shipped_study_resolves_to_distinct_arms(workspace, town):
    sizes = {}
    for name in study_files(workspace.root / "studies"):
        arms = StudyRun.of(town.dataset, name).arms
        shape = "two domains" if name.startswith("exhans") else "sequences"
        recipes = {workspace.experiment(arm.experiment, shape).recipe for arm in arms}
        sizes[name] = len(recipes)
        assert sizes[name] == len(arms)
    assert (len(sizes), sizes["dop-main"]) == (30, 25)


def test_eidps_control_is_trained_like_the_models_of_sets(workspace, town):
    arms = {arm.label: arm.experiment for arm in StudyRun.of(town.dataset, "eidp-main").arms}
    plain, sets = (
        workspace.experiment(arms[f"SASRec, {label}"]).recipe for label in ("trained alike", "sets")
    )
    assert (plain.sampler, plain.loss, plain.training) == (sets.sampler, sets.loss, sets.training)
    assert vars(plain.model).items() <= vars(sets.model).items()


def test_a_study_takes_another_model_and_overrides(workspace, town):
    arms = StudyRun.of(town.dataset, "dop-probes", ["stan"], ["epochs=5"]).arms
    assert [(arm.experiment, arm.against) for arm in arms[:2]] == [
        ("stan+uniform@epochs=5", None),
        ("stan+hardest@epochs=5", "stan+uniform@epochs=5"),
    ]


def test_one_name_serves_for_a_list(town):
    town.configure(experiments="popular")
    assert town.dataset.settings.experiment_names() == ["popular"]


def test_ignoring_every_item_is_refused_by_that_name(town):
    town.configure(filter={"core": 0, "ignore_items": town.events["place_id"].unique().to_list()})
    with pytest.raises(SettingError, match=r"town\.toml: no event is left after .*ignore_items"):
        town.build()
