"""Files with huge lines or cells, and files that unpack to far more than their size."""

import bz2
import gzip
import json
import lzma
import zipfile
from functools import cache
from io import BytesIO

import polars as pl
import pytest
import xlsxwriter
from xopen import xopen

from nextstop.assets import add_dataset, recommend
from nextstop.assets.sources import file as files
from nextstop.assets.sources.events import read_events
from nextstop.models import NextstopError

ROW_LIMIT = "is past the limit of 2,000,000 bytes in a row"
LINE_LIMIT = "is past the limit of 32,000,000 characters in a line"
HEADER, ROW = "user,item,category\n", "u,i,fine\n"
MILLION = 1_000_000


def zstd(content):
    with xopen(buffer := BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(content)
    return buffer.getvalue()


PACKINGS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd}


@cache
def packed_million(packing):
    return PACKINGS[packing](b"7" * MILLION)


@pytest.fixture
def endless(tmp_path):
    """A file whose last line has 100 MB and is cut off, so that reading it all finds damage."""

    def endless(name, start=""):
        packing = name.rpartition(".")[2]
        line = (packed_million(packing) * 100)[:-10]
        (tmp_path / name).write_bytes(PACKINGS[packing](start.encode()) + line)
        return tmp_path / name

    return endless


@pytest.fixture
def read(workspace, tmp_path):
    def read(content, name="log.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        added = add_dataset(workspace, "log", tmp_path / name, settings=settings, replace=True)
        return read_events([tmp_path / name], added.settings)

    return read


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_huge_line_is_refused_before_its_end_in_every_packing(workspace, endless, packing):
    with pytest.raises(NextstopError, match=f"log.csv.{packing}, line 3 {ROW_LIMIT}"):
        add_dataset(workspace, "log", endless(f"log.csv.{packing}", HEADER + ROW))


def test_a_huge_line_in_a_zip_is_refused(read):
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", HEADER + ROW + "7" * 10 * MILLION)
    with pytest.raises(NextstopError, match=f"log.zip, line 3 {ROW_LIMIT}"):
        read(buffer.getvalue(), "log.zip")


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("log.csv.gz", "", f"line 1 {ROW_LIMIT}"),
        ("log.csv.gz", HEADER + ROW * 300_000, f"line 300002 {ROW_LIMIT}"),
        ("log.jsonl.gz", "", f"line 1 {LINE_LIMIT}"),
        ("log.jsonl.gz", '{"user": 1, "item": 2}\n' * 50_000, f"line 50001 {LINE_LIMIT}"),
        ("log.txt.gz", "1 2 3\n4 5\n" * 60_000, f"line 120001 {LINE_LIMIT}"),
    ],
    ids=["table", "late in a table", "JSON", "late in JSON", "late in lists"],
)
def test_a_huge_line_is_named_in_every_format(workspace, endless, name, start, message):
    with pytest.raises(NextstopError, match=message):
        add_dataset(workspace, "log", endless(name, start), settings={"bad_rows": "reject"})


def test_a_huge_line_is_named_in_places_content_and_a_history(town, endless):
    huge = endless("huge.csv.gz", "id,lat,lon\n")
    for key in ("places", "content.items", "content.users"):
        with pytest.raises(NextstopError, match=f"huge.csv.gz, line 2 {ROW_LIMIT}"):
            add_dataset(town.workspace, "log", town.file, settings={key: huge})
    town.build("popular")
    with pytest.raises(NextstopError, match=f"huge.csv.gz, line 2 {ROW_LIMIT}"):
        recommend(town.workspace, "town", "popular", history=huge)


@pytest.mark.parametrize(
    "cells",
    [
        "u,j," + "x" * 5 * MILLION,
        "u,j," + "x" * (2 * MILLION - 3),
        'u,j,"' + "é" * MILLION + '"',
        'u,j,"' + ("x" * 999 + "\n") * 5000 + '"',
        " " * 20_000 + "u,j," + "é" * MILLION,
    ],
    ids=["5 MB", "one byte over", "bytes count", "many lines", "blank at first"],
)
def test_a_huge_cell_is_not_blamed_on_a_quote(read, cells):
    with pytest.raises(NextstopError, match=f"log.csv, line 3 {ROW_LIMIT}") as error:
        read(HEADER + ROW + cells + "\n" + ROW)
    assert ("quote" in str(error.value).rpartition(ROW_LIMIT)[2]) == ("\n" in cells)


def test_a_row_at_the_limit_is_read_even_beside_bad_ones(read):
    longest = HEADER + "u,j," + "x" * (2 * MILLION - 4) + "\n"
    assert read(longest + ROW).events["item_id"].to_list() == ["j", "i"]
    quotes = "u,k,x" + '"' * (2 * MILLION - 5) + "\n"
    found = read(longest + quotes + "cut\n,i,no user\n", bad_rows="reject")
    assert found.events["item_id"].to_list() == ["j", "k"]
    assert found.rejects["line"].to_list() == [4, 5]


def test_json_lines_and_lists_may_have_longer_lines(read):
    # The sample that tells the encoding ends within one of these letters.
    line = json.dumps({"user": "é", "item": 12, "category": "€" * 4 * MILLION}, ensure_ascii=False)
    assert read(line, "log.jsonl").events["user_id"].to_list() == ["é"]
    items = " ".join(f"{number:01000}" for number in range(3000))
    assert len(read(f"1 {items}\n2 3\n", "log.txt").events) == 3001


def parquet(items, **options):
    pl.DataFrame({"user": "u", "item": items}).write_parquet(buffer := BytesIO(), **options)
    return buffer.getvalue()


def workbook(items):
    with xlsxwriter.Workbook(buffer := BytesIO()) as book:
        book.add_worksheet().write_column(0, 0, ["item", *items])
        book.worksheets()[0].write_column(0, 1, ["user", *"u" * len(items)])
    return buffer.getvalue()


def long_ids():
    return [f"{number:x>30000}" for number in range(100)]


SWOLLEN = {
    "pages.parquet": lambda: parquet(long_ids(), statistics=False),
    "repeated.parquet": lambda: parquet(long_ids()[:1] * 200, statistics=False),
    "packed.parquet.xz": lambda: lzma.compress(parquet(long_ids(), compression="uncompressed")),
    "book.xlsx": lambda: workbook(long_ids()),
}


@pytest.mark.parametrize("name", SWOLLEN)
def test_a_file_that_unpacks_out_of_all_proportion_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", MILLION)
    with pytest.raises(NextstopError, match=f"{name} unpacks past the limit of 1,000,000 bytes"):
        read(SWOLLEN[name](), name)


def test_a_small_file_may_unpack_to_any_multiple_of_its_size(read):
    name = "packed.parquet.xz"
    assert read(SWOLLEN[name](), name).events["item_id"].to_list() == long_ids()


@pytest.mark.parametrize(("name", "write"), [("log.parquet", parquet), ("log.xlsx", workbook)])
def test_a_large_file_that_is_packed_as_usual_is_read(read, monkeypatch, name, write):
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 10)
    assert len(read(write([f"item {number}" for number in range(200)]), name).events) == 200
