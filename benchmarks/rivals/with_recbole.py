"""Trains RecBole's SASRec until it is stopped. It makes one row of each prefix of a history."""

from itertools import count
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.dataloader import TrainDataLoader
from recbole.model.sequential_recommender import SASRec
from recbole.trainer import Trainer
from task import DATA, LOSS, report

Path("events").mkdir()
header = "user_id:token\titem_id:token\ttimestamp:float"
np.savetxt("events/events.inter", DATA["events"], "%d", "\t", header=header, comments="")
settings = {
    "data_path": ".",
    "use_gpu": False,
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "user", "mode": "full"},
    "train_neg_sample_args": None,
    "MAX_ITEM_LIST_LENGTH": 100,
    "n_layers": 2,
    "n_heads": 2,
    "hidden_size": 64,
    "inner_size": 64,
    "hidden_dropout_prob": 0.3,
    "attn_dropout_prob": 0.3,
    "train_batch_size": 256,
    "learning_rate": 2e-3,
    "loss_type": LOSS,
}
config = Config("SASRec", "events", config_dict=settings)
dataset = create_dataset(config).build()[0]
model, batches = SASRec(config, dataset), TrainDataLoader(config, dataset, None, shuffle=True)
trainer = Trainer(config, model)
numbers = {int(item): n for item, n in dataset.field2token_id["item_id"].items() if n}


def scores(histories: torch.Tensor) -> torch.Tensor:
    padded_right = histories.gather(1, (histories == 0).argsort(dim=1, stable=True))
    lengths = (histories > 0).sum(1).clamp(min=1)
    return model.eval().full_sort_predict({"item_id_list": padded_right, "item_length": lengths})


for epoch in count():
    started = perf_counter()
    trainer._train_epoch(batches, epoch)
    report(perf_counter() - started, numbers, scores)
