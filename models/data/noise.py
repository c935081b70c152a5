"""Random (user, item) pairs to add to a log, which show how robust a model is to noise."""

from dataclasses import replace

import numpy as np

from ..core import SettingError
from .log import Log, Part


def with_false_pairs(train: Log, share: float, seed: int) -> Log:
    """The training rows with false pairs added as `HISTORY`: `share` of them for each true pair.

    Users get them in proportion to their true pairs, at uniformly drawn warm items. Held-out rows
    are not consulted, so one may be true by chance. Each copies the time of a row of its user.
    """
    known, first = np.unique(train.pairs(), return_index=True)
    count, random = round(share * len(known)), np.random.default_rng(seed)
    row = random.choice(first, 4 * count + 100)
    warm = train.warm_items()
    allowed = np.arange(train.catalogue.items) if warm is None else warm
    item = allowed[random.integers(len(allowed), size=len(row))]
    pairs = train.sequence[row] * train.catalogue.items + item
    new = np.sort(np.unique(pairs, return_index=True)[1])
    new = new[~np.isin(pairs[new], known)][:count]
    if len(new) < count:
        raise SettingError("This log is too dense for so many false pairs. Lower false_pairs.")
    new = new[np.argsort(row[new], kind="stable")]
    values = {name: column[row[new]] for name, column in train.columns().items()}
    values |= {"item": item[new], "part": np.full(count, Part.HISTORY)}
    columns = {
        name: np.insert(a, row[new] + 1, values[name]) for name, a in train.columns().items()
    }
    offsets = train.offsets + np.searchsorted(row[new], train.offsets)
    return replace(train, offsets=offsets, **columns)  # type: ignore[arg-type]
