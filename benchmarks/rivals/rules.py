"""What is the same for every side of `against_rivals.py`: the model, and how time is counted."""

import json
from time import perf_counter
from typing import NamedTuple

import torch

BLOCKS, HEADS, WINDOW = 2, 2, 100
WIDTH = 64  # of the feed-forward layer too, since RecTools has no other choice
# It applies to the embeddings and twice in each block, and never to the attention weights.
DROPOUT = 0.3
LEARNING_RATE = 2e-3


class Turn(NamedTuple):
    """Some training and one validation. `seconds` is all of it, with any setting up before."""

    seconds: float
    ndcg: float
    training_seconds: float
    targets: int
    parameters: int


class Clock:
    """Runs from when the data is in memory, and stands still while the others have their turns."""

    def __init__(self) -> None:
        torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports modules for seconds
        self.started = perf_counter()

    def end_turn(self, model: torch.nn.Module, ndcg: float, training: float, targets: int) -> None:
        seconds, weights = perf_counter() - self.started, list(model.parameters())
        assert {each.dtype for each in weights} == {torch.float32}
        size = sum(each.numel() for each in weights)
        print(json.dumps(Turn(seconds, ndcg, training, targets, size)), flush=True)
        input()
        self.started = perf_counter()
