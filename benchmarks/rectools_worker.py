"""Prints RecTools' median seconds per epoch. `against_rectools.py` runs it in RecTools' venv."""

import logging
import sys
import warnings
from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel


class Stopwatch(Callback):
    seconds: list[float] = []  # on the class, since RecTools trains with a copy of the trainer

    def on_train_epoch_start(self, *_: object) -> None:
        self.started = perf_counter()

    def on_train_epoch_end(self, *_: object) -> None:
        self.seconds.append(perf_counter() - self.started)


def main(file: str, loss: str, epochs: str, threads: str) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    torch.set_num_threads(int(threads))
    user, item, step = np.load(file).T
    times = pd.to_datetime(step, unit="s")
    events = pd.DataFrame({"user_id": user, "item_id": item, "weight": 1.0, "datetime": times})
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=int(epochs) + 1,
        callbacks=[Stopwatch()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    SASRecModel(
        n_blocks=2,
        n_heads=2,
        n_factors=64,
        dropout_rate=0.3,
        session_max_len=100,
        batch_size=32,
        lr=2e-3,
        loss=loss,
        n_negatives=10,
        get_trainer_func=lambda: trainer,
    ).fit(Dataset.construct(events))
    print(median(Stopwatch.seconds[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
