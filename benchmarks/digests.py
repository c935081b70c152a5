"""A digest of the weights, and one of the metrics and lists, of a short run of everything.

Run it before and after a change that should move no result, on one machine, and compare the output.
The data is simulated.
"""

import hashlib
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import torch

from nextstop.assets import Workspace
from nextstop.models import MODELS, SAMPLERS, Catalogue, Log, Part, Timeline, evaluate, top_k, train

USERS, ITEMS, SOURCE_ITEMS = 24, 90, 20
BRIEF = ("epochs=2", "min_steps=3")
VARIANTS = (
    "habit@blend=0.5",
    "habit+dop",
    "catdm@filter=true",
    "geosan@decoder=true",
    "eidp@attention=probsparse@sparsity=2",
    "eidp-oracle+ask@warmup_epochs=1",
    "sasrec+full@precision=bfloat16",
    "lightgcn+dns",
    "cgi@false_pairs=0.1",
)


def simulated(*, two_domains: bool) -> Log:
    """Histories of very different lengths, with all that any model reads."""
    random = np.random.default_rng(0)
    lengths = random.choice([12, 20, 150], USERS)
    item = (random.random(lengths.sum()) ** 2 * ITEMS).astype(np.int64)
    left = np.concatenate([np.arange(length)[::-1] for length in lengths])
    part = np.select([left < 2, left < 4], [Part.TEST, Part.VALID], Part.TRAIN)
    sources = SOURCE_ITEMS * two_domains
    part = np.where((item >= ITEMS - sources) & (part != Part.TRAIN), Part.HISTORY, part)
    time = 1_300_000_000 + random.choice([600, 7200, 100_000], len(item)).cumsum()
    places = random.normal([40.7, -74.0], 0.03, (ITEMS, 2))
    content = random.normal(size=(ITEMS, 5)).astype(np.float32)
    catalogue = Catalogue(ITEMS, USERS, places, np.arange(ITEMS) % 4, sources, 3, 1, content)
    offsets, sets = np.cumsum([0, *lengths]), random.integers(1, 8, len(item))
    return Log(
        catalogue, offsets, np.arange(USERS), item, part, time, time // 3600 % 168, True, sets
    )


def digest(*arrays: object) -> str:
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in arrays)).hexdigest()[:12]


def line(workspace: Workspace, name: str, log: Log, shape: str) -> str:
    training = workspace.experiment(name, shape).recipe.tables().get("training", {})
    settings = [*BRIEF] * bool(training)
    settings += [f"{key}=1" for key in ("pretrain_epochs", "warmup_epochs") if training.get(key)]
    recipe = workspace.experiment("@".join([name, *settings]), shape).recipe
    fitted = train(recipe, log, device="cpu")
    weights = sorted(fitted.model.state_dict().items())
    names = [key.encode() for key, _ in weights]
    figures = [figure.value for figure in evaluate(fitted.model, log)]
    lists = top_k(fitted.model, Timeline(log), 10)
    losses = [[epoch.loss, *epoch.diagnostics.values()] for epoch in fitted.epochs]
    identity = repr(recipe.identity()).encode()
    digests = digest(names, *(tensor for _, tensor in weights)), digest(figures, lists.score)
    return f"{name} on {shape}: {' '.join(digests)} {digest(*losses)} {digest(identity)}"


def main() -> None:
    torch.set_num_threads(1)
    one, two = simulated(two_domains=False), simulated(two_domains=True)
    pairs = replace(one, ordered=False, held_out="sets", repeats=False)
    names = {name: MODELS[name]() for name in MODELS}
    names |= {f"sasrec+{name}": SAMPLERS[name]() for name in SAMPLERS}
    crossing = [name for name, config in names.items() if "two domains" in config.needs()]
    cases = [(name, one, "sequences") for name in [*names, *VARIANTS] if name not in crossing]
    cases += [(name, two, "two domains") for name in [*crossing, "habit", "item-knn"]]
    cases += [(name, pairs, "no order") for name in ("lightgcn+dns", "sgl", "dropoutnet", "ease")]
    with TemporaryDirectory() as home:
        for case in cases:
            print(line(Workspace.open(home), *case), flush=True)


if __name__ == "__main__":
    main()
