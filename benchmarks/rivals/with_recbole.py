"""Trains RecBole's SASRec until it is stopped. It makes one row of each prefix of a history."""

from itertools import chain, islice, repeat
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataloader import TrainDataLoader
from recbole.model.sequential_recommender import SASRec
from recbole.trainer import Trainer
from rules import BLOCKS, DROPOUT, HEADS, LEARNING_RATE, WIDTH, WINDOW, Clock
from task import DATA, LOSS, SEED, validate

# An epoch takes minutes, so it is validated this often instead, and may stop part of the way.
BATCHES_PER_TURN = 20

Path("events").mkdir()
header = "user_id:token\titem_id:token\ttimestamp:float"
np.savetxt("events/events.inter", DATA["events"], "%d", "\t", header=header, comments="")
settings = {
    "data_path": ".",
    "use_gpu": False,
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "user", "mode": "full"},
    "train_neg_sample_args": None,
    "MAX_ITEM_LIST_LENGTH": WINDOW,
    "n_layers": BLOCKS,
    "n_heads": HEADS,
    "hidden_size": WIDTH,
    "inner_size": WIDTH,
    "hidden_dropout_prob": DROPOUT,
    "attn_dropout_prob": 0.0,
    "hidden_act": "relu",
    "train_batch_size": 256,
    "learning_rate": LEARNING_RATE,
    "seed": int(SEED),
    "loss_type": LOSS,
}
config = Config("SASRec", "events", config_dict=settings)
dataset = create_dataset(config).build()[0]
clock = Clock()
model, batches = SASRec(config, dataset), TrainDataLoader(config, dataset, None, shuffle=True)
trainer = Trainer(config, model)
numbers = {int(item): n for item, n in dataset.field2token_id["item_id"].items() if n}


def scores(histories: torch.Tensor) -> torch.Tensor:
    padded_right = histories.gather(1, (histories == 0).argsort(dim=1, stable=True))
    lengths = (histories > 0).sum(1).clamp(min=1)
    return model.eval().full_sort_predict({"item_id_list": padded_right, "item_length": lengths})


endless = chain.from_iterable(repeat(batches))
while True:
    started = perf_counter()
    turn = list(islice(endless, BATCHES_PER_TURN))
    trainer._train_epoch(turn, 0)
    seconds = perf_counter() - started
    clock.end_turn(model, validate(numbers, scores), seconds, sum(map(len, turn)))
