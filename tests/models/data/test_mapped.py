"""A log that is mapped from files, and worked on in blocks, gives what a small one gives."""

import mmap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import make_log, random_log, same_weights, small

from nextstop.models import NextstopError, Part, Recipe, Timeline, evaluate, top_k, train
from nextstop.models.data import mapped, pair_windows
from nextstop.models.recommenders.places.habit import crowd

CPU = torch.device("cpu")


def shrink_limits(monkeypatch, rows=7):
    monkeypatch.setattr(mapped, "BLOCK_ROWS", rows)
    monkeypatch.setattr(mapped, "MAPPED_FROM_BYTES", 64)


def in_files(log):
    return log.end_to_end(block.log for block in log.blocks())


def test_blocks_are_laid_end_to_end_and_only_a_large_array_is_mapped(monkeypatch):
    shrink_limits(monkeypatch)
    wide, pieces = np.arange(20.0).reshape(10, 2), [slice(0, 3), slice(3, 3), slice(3, 10)]
    whole = mapped.concatenated({"wide": wide[at], "few": np.array([at.stop])} for at in pieces)
    mapped.release(*whole.values())
    np.testing.assert_equal(whole, {"wide": wide, "few": np.array([3, 3, 10])})
    shared = {k: np.shares_memory(mapped.as_tensor(v, CPU).numpy(), v) for k, v in whole.items()}
    assert shared == {"wide": True, "few": False}


def test_a_callers_own_mapping_keeps_its_changes(tmp_path):
    (path := tmp_path / "zeros").write_bytes(bytes(mmap.PAGESIZE))
    private = np.memmap(path, np.int64, "c")
    private[0] = 5
    mapped.release(private)
    assert private[0] == 5


def test_a_full_disk_is_named(monkeypatch):
    shrink_limits(monkeypatch)
    monkeypatch.setattr(mapped, "TemporaryFile", lambda: Path("/dev/full").open("wb"))  # noqa: SIM115
    with pytest.raises(NextstopError, match=r"No space left on device\. Make room there"):
        mapped.concatenated([{"item": np.arange(100)}])


def all_that_is_derived(log):
    timeline = Timeline(log)
    visited = timeline.visits.before(torch.arange(len(log.user)), torch.tensor(log.offsets[1:]))
    return [
        *(each.arrays() for each in (log, log.training(), log.without_test(), log.only("source"))),
        *(log.counts(), log.visitors(), log.matrix().toarray(), log.rows(Part.HISTORY)),
        *(pair_windows(log), timeline.visits.pair_numbers(), timeline.visits.most),
        [each.numpy() for each in (*visited, *timeline.columns.values())],
    ]


@given(
    st.lists(st.lists(st.integers(0, 5), max_size=12), min_size=1, max_size=8), st.integers(1, 20)
)
def test_all_that_is_derived_from_a_log_is_the_same_in_blocks(histories, rows):
    log = make_log([*histories, [1]], items=6, sources=2)
    held_out = np.where(log.item < 4, Part.TEST, Part.HISTORY)
    log = replace(
        log,
        catalogue=replace(log.catalogue, user_width=1),
        part=np.where(log.hour % 3 == 0, held_out, Part.TRAIN),
        user_content=np.arange(len(log.user), dtype=np.float32)[:, None],
    )
    expected = all_that_is_derived(log)
    assert np.array_equal(log.sequence_at(np.arange(len(log.item))), log.sequence)
    with pytest.MonkeyPatch.context() as monkeypatch:
        shrink_limits(monkeypatch, rows)
        np.testing.assert_equal(all_that_is_derived(in_files(log)), expected)


@pytest.mark.parametrize("name", ["sasrec+dop", "habit-now", "lightgcn"])
def test_training_on_a_mapped_log_gives_the_same_weights_metrics_and_lists(name, monkeypatch):
    monkeypatch.setattr(crowd, "_TREND_EVENTS", 50)  # fewer than there are, and tied in time
    log = random_log(held_out=(2, 2))
    log = replace(log, time=log.time % 10**6 // 10**5 * 10**5)
    model, _, sampler = name.partition("+")
    brief = {"epochs": 2, "min_steps": 2}
    recipe = Recipe.resolve(small(model), log, sampler=sampler or None, training=brief)
    whole = train(recipe, log, device="cpu")
    metrics, lists = evaluate(whole.model, log), top_k(whole.model, Timeline(log), 5)
    shrink_limits(monkeypatch, 30)
    log = in_files(log)
    assert np.shares_memory(Timeline(log).columns["item"].numpy(), log.item)
    cut = train(recipe, log, device="cpu")
    assert same_weights(cut, whole) and evaluate(cut.model, log) == metrics
    np.testing.assert_equal(vars(top_k(cut.model, Timeline(log), 5)), vars(lists))


def test_a_bad_item_is_found_in_any_block(monkeypatch):
    shrink_limits(monkeypatch)
    log = random_log()
    with pytest.raises(NextstopError, match="Items must be numbered"):
        replace(log, item=np.append(log.item[:-1], log.catalogue.items))
