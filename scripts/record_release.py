"""Record this version's interface, its defaults and a sample of what it stores in tests/releases.

All the data is simulated. Run it once for each release that adds to either.
"""

import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import chdir, suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))

import stand_ins
from release import answers, best_scores, http_answers, interface, server_of
from released_defaults import record_defaults
from support import fitted_at_random, log_for, small

from nextstop.assets import Workspace, add_dataset, export, rollback
from nextstop.models import MODELS, SAMPLERS, Fitted, Recipe
from nextstop.models.recommenders import BlendConfig
from nextstop.pipelines import Observer, Request, forget, pack, run

BRIEF = "@width=4@epochs=2@min_steps=2"
TINY = f"{BRIEF}@window=8@feed_forward=4"
EXPERIMENT = """seeds = [0, 1]
[model]
name = "gru4rec"
width = 4
hidden = 4
[sampler]
name = "dop"
[training]
epochs = 2
warmup_epochs = 1
"""
TEACHER = '[model]\nname = "wmf"\nwidth = 4\n'
STUDY = 'reference = "Counts"\n[arms]\nCounts = "most-visited"\nMine = "mine"\n'
BLEND = 'members = ["most-visited", "nearest-popular"]\n[model]\nname = "blend"\n'
# Name → its file, and its settings.
DATASETS = {
    "city": ("checkins.csv", {"experiments": [f"habit{TINY}"], "time.zone": "Europe/Oslo"}),
    "food": (
        "reviews.csv",
        {
            "experiments": [f"sasrec+exhans{TINY}@pretrain_epochs=1@warmup_epochs=1"],
            "domains.target": "food",
        },
    ),
    "feed": (
        "shop.csv",
        {
            "experiments": [f"eidp{BRIEF}@window=8"],
            "behaviours": {"target": ["like", "purchase"], "merge_minutes": 10},
        },
    ),
    "library": (
        "saves.csv",
        {
            "experiments": [f"dropoutnet{BRIEF}@hidden=4@teacher=narrow"],
            "split.method": "cold-items",
            "content.items": "articles.csv",
            "content.width": 4,
        },
    ),
    "graph": ("saves.csv", {"experiments": [f"cgi{BRIEF}"], "refit": True}),
}


class Interrupter(Observer):
    def epoch(self, work, seed, recipe, epoch):
        raise KeyboardInterrupt


def write_workspace():
    workspace = Workspace.open("workspace")
    with chdir(workspace.root):
        Path("experiments/mine.toml").write_text(EXPERIMENT)
        Path("experiments/narrow.toml").write_text(TEACHER)
        Path("studies/mine.toml").write_text(STUDY)
        stand_ins.write_stand_in("articles.csv")
        for name, (file, settings) in DATASETS.items():
            settings = {"filter.core": 0, "top_k": 3} | settings
            path = add_dataset(
                workspace, name, stand_ins.write_stand_in(file), settings=settings
            ).path
            path.write_text(path.read_text().replace(f"{workspace.root}/", ""))
    for datasets, request in (((), None), ("city", Request(study="mine"))):
        failures = run(workspace, datasets, request, device="cpu").failures
        assert not failures, failures
    for name, table in answers(workspace).items():
        table.write_parquet(f"answers/{name}.parquet", mkdir=True)
    return workspace


def write_serving():
    """A workspace behind a server, with champions, live events and a forgotten user.

    Its events come from a frame. It has a search, a blend and a warm start, and its last live
    event has not been sealed.
    """
    workspace, timed = Workspace.open("serving"), f"habit-now{BRIEF}@hidden=4@neighbours=4"
    (workspace.root / "experiments/mix.toml").write_text(BLEND)
    settings = {"filter.core": 0, "top_k": 3, "warm_start": True, "champion.among": [timed]}
    settings["experiments"] = [timed, "item-knn@trials=2", "mix"]
    add_dataset(workspace, "town", stand_ins.city(), settings=settings)

    def update():
        failures = run(workspace, device="cpu").failures
        assert not failures, failures

    def visit(user, hour):
        event = {"user_id": user, "item_id": "cafe-7", "timestamp": f"2024-04-01T{hour}:00:00Z"}
        with server_of(workspace) as client:
            client.post("/v1/town/events", json={"events": [event]}).raise_for_status()

    update()
    visit("42", 10)
    visit("43", 10)
    forget(workspace, "town", "43")
    update()
    rollback(workspace, "town")
    update()
    visit("42", 11)
    for name, table in (answers(workspace) | {"http": http_answers(workspace)}).items():
        table.write_parquet(f"serving-answers/{name}.parquet", mkdir=True)


def write_unfinished(workspace):
    """A pack that has not been unpacked, and a training that was stopped."""
    pack(workspace, "pack", "city", Request([f"sasrec+dns{TINY}"]))
    subprocess.run([sys.executable, "-m", "nextstop.models", "pack"], check=True)
    shutil.rmtree("pack/nextstop")
    shutil.copytree(workspace.root, "stopped")
    with suppress(KeyboardInterrupt):
        request = Request([f"sasrec+srns{TINY}"])
        run(Workspace.open("stopped"), "city", request, device="cpu", observer=Interrupter())


def write_models():
    for name, config in MODELS.items():
        if issubclass(config, BlendConfig):  # it needs members, so `write_serving` stores one
            continue
        sampler = SAMPLERS["uniform"]() if config.default_sampler else None
        teacher = Recipe(MODELS["wmf"]()) if config.default_teacher else None
        sizes = {size: 4 for size in ("width", "hidden") if hasattr(config, size)}
        model = fitted_at_random(name, log_for(name), **sizes)
        recipe = Recipe(small(name, **sizes), sampler, teacher=teacher)
        Fitted(recipe, 0, "cpu", model, [], 0).save(Path("models", name))
        np.savetxt(f"models/{name}/scores.txt", best_scores(name, model))


def kept(member):
    """Dagster's history holds this machine's paths, and is Dagster's to migrate."""
    if "dagster" in Path(member.name).parts or member.name.endswith(".lock"):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    folder = TESTS / "releases" / version("nextstop")
    folder.mkdir()
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    (folder / "interface.txt").write_text("\n".join(interface()) + "\n", "utf-8")
    with TemporaryDirectory() as draft, chdir(draft):
        workspace = write_workspace()
        defaults = "\n".join(record_defaults(workspace)) + "\n"
        (folder / "defaults.jsonl").write_text(defaults, "utf-8")
        export(workspace, "city", f"habit{TINY}", "exported")
        write_unfinished(workspace)
        write_serving()
        write_models()
        with tarfile.open(folder / "stored.tar.xz", "w:xz") as archive:
            archive.add(".", filter=kept)


if __name__ == "__main__":
    main()
