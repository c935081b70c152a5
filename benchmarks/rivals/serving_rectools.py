"""Times RecTools' SASRec as it recommends for one user at a time, in its own process.

Its speed does not depend on its weights, so it trains for one step. It prints JSON.
"""

import json
import logging
import sys
import warnings
from time import perf_counter, process_time

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from rules import BLOCKS, HEADS, WIDTH, WINDOW

FEWEST_CALLS = 5

file, seconds = sys.argv[1], float(sys.argv[2])
warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
torch.set_num_threads(1)


def trainer() -> Trainer:
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    return Trainer(accelerator="cpu", max_steps=1, enable_model_summary=False, **quiet)


user, item, time = np.load(file)
times = pd.to_datetime(time, unit="s")
dataset = Dataset.construct(
    pd.DataFrame({"user_id": user, "item_id": item, "weight": 1.0, "datetime": times})
)
model = SASRecModel(
    n_blocks=BLOCKS,
    n_heads=HEADS,
    n_factors=WIDTH,
    session_max_len=WINDOW,
    batch_size=32,
    loss="BCE",
    get_trainer_func=trainer,
).fit(dataset)

users, calls = np.random.default_rng(0).permutation(np.unique(user)), []
model.recommend(users[:1], dataset, k=10, filter_viewed=False)
start, used = perf_counter(), process_time()
while perf_counter() - start < seconds or len(calls) < FEWEST_CALLS:
    began = perf_counter()
    model.recommend([users[len(calls) % len(users)]], dataset, k=10, filter_viewed=False)
    calls.append(perf_counter() - began)
totals = {"elapsed": perf_counter() - start, "processor": process_time() - used}
print(json.dumps({"seconds": calls, **totals}))
