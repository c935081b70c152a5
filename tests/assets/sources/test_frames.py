"""The fast forms against Polars' own plain ones."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from nextstop.assets.sources.frames import numbered, repeated, stable_order

cells = st.tuples(st.sampled_from(["b", "B", "é", "10", "9", None]), st.none() | st.integers(0, 2))
frames = st.lists(cells, max_size=40).map(
    lambda rows: pl.DataFrame(rows, {"id": pl.String, "time": pl.Int64}, orient="row")
)


@given(frames)
def test_repeated_rows(frame):
    rows = frame.rows()
    assert repeated(frame, ["id", "time"]).to_list() == [r in rows[:n] for n, r in enumerate(rows)]


def test_rows_that_only_share_a_hash_are_not_repeated(monkeypatch):
    monkeypatch.setattr(pl.DataFrame, "hash_rows", lambda frame: pl.zeros(len(frame), eager=True))
    assert repeated(pl.DataFrame({"id": ["a", "b", "a"]}), ["id"]).to_list() == [False, False, True]


@given(frames)
def test_numbers_are_dense_ranks(frame):
    assert (
        numbered(frame["id"]).to_list()
        == (frame["id"].rank("dense").fill_null(0).cast(int) - 1).to_list()
    )


@given(frames)
def test_the_order_is_that_of_a_stable_sort(frame):
    plain = frame.with_row_index().sort("id", "time", maintain_order=True)["index"]
    assert stable_order(frame.get_columns()).to_list() == plain.to_list()


def test_ids_that_only_share_a_hash_get_two_numbers(monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids, seed: real(ids, seed) * min(seed, 1))
    assert numbered(pl.Series(["b", "a", "b"])).to_list() == [1, 0, 1]
