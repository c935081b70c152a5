"""What a rival is given by `against_rivals.py`, and how it answers. It runs in the rival's venv."""

import logging
import sys
import warnings
from collections.abc import Callable

import numpy as np
import torch

FILE, LOSS, THREADS, SEED = sys.argv[1:]
DATA = dict(np.load(FILE))
del sys.argv[1:]  # RecBole reads settings from it

warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.set_num_threads(int(THREADS))
torch.manual_seed(int(SEED))


@torch.no_grad()
def validate(numbers: dict[int, int], scores: Callable) -> float:
    """NDCG@10 of the validation events.

    Args:
        numbers: The rival's number of each item that it knows. 0 is its padding.
        scores: [B, V] from histories [B, 100] that are padded on the left.
    """
    renumber = np.vectorize(lambda item: numbers.get(item, 0))
    histories, targets = (torch.tensor(renumber(DATA[name])) for name in ("histories", "targets"))
    known_last = histories.gather(1, (histories > 0).argsort(dim=1, stable=True))
    top = torch.cat([scores(some)[:, 1:].topk(10).indices + 1 for some in known_last.split(64)])
    gains = (top == targets[:, None]) / torch.arange(2, 12).log2()
    return gains.sum(1).mean().item()
