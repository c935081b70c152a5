"""Trains RecTools' SASRec until it is stopped."""

from time import perf_counter

import pandas as pd
from pytorch_lightning import Callback, LightningModule, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rules import BLOCKS, DROPOUT, HEADS, LEARNING_RATE, WIDTH, WINDOW, Clock
from task import DATA, LOSS, validate
from torch.nn import MultiheadAttention


class Reporter(Callback):
    def on_fit_start(self, _: Trainer, module: LightningModule) -> None:
        """RecTools has one rate for all dropout, so that of the attention weights is unset here."""
        for layer in module.modules():
            if isinstance(layer, MultiheadAttention):
                layer.dropout = 0.0

    def on_train_epoch_start(self, *_: object) -> None:
        self.started = perf_counter()

    def on_train_epoch_end(self, _: Trainer, module: LightningModule) -> None:
        seconds, network = perf_counter() - self.started, module.torch_model.eval()
        table = network.item_model.get_all_embeddings()
        ndcg = validate(
            module.data_preparator.item_id_map.to_internal.to_dict(),
            lambda histories: network.encode_sessions({"x": histories}, table)[:, -1] @ table.T,
        )
        clock.end_turn(network, ndcg, seconds, int((step > 0).sum()))
        network.train()


def trainer() -> Trainer:
    return Trainer(
        accelerator="cpu",
        max_epochs=-1,
        callbacks=[Reporter()],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


# RecTools trains on each user's last window only, so it gets every window as a user.
window, item, step = DATA["windows"].T
times = pd.to_datetime(step, unit="s")
events = pd.DataFrame({"user_id": window, "item_id": item, "weight": 1.0, "datetime": times})
dataset, clock = Dataset.construct(events), Clock()
SASRecModel(
    n_blocks=BLOCKS,
    n_heads=HEADS,
    n_factors=WIDTH,
    dropout_rate=DROPOUT,
    session_max_len=WINDOW,
    batch_size=32,
    lr=LEARNING_RATE,
    loss=LOSS,
    n_negatives=10,
    get_trainer_func=trainer,
).fit(dataset)
