"""Prints the seconds of each epoch of RecBole's LightGCN. It runs in RecBole's venv."""

import sys
import warnings
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import LightGCN
from recbole.trainer import Trainer

file, batch, epochs, threads = sys.argv[1], *map(int, sys.argv[2:])
del sys.argv[1:]  # RecBole reads settings from it
warnings.simplefilter("ignore")
torch.set_num_threads(threads)

Path("pairs").mkdir()
header = "user_id:token\titem_id:token"
np.savetxt("pairs/pairs.inter", np.load(file), "%d", "\t", header=header, comments="")
settings = {
    "data_path": ".",
    "use_gpu": False,
    "eval_args": {"split": {"RS": [1, 0, 0]}, "order": "RO", "group_by": "user", "mode": "full"},
    "embedding_size": 64,
    "n_layers": 3,
    "train_batch_size": batch,
}
config = Config("LightGCN", "pairs", config_dict=settings)
batches = data_preparation(config, create_dataset(config))[0]
trainer = Trainer(config, LightGCN(config, batches.dataset))
for epoch in range(epochs):
    started = perf_counter()
    trainer._train_epoch(batches, epoch)
    print(perf_counter() - started, flush=True)
