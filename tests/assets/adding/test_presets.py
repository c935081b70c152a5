"""Presets, against a server on loopback that holds made-up files."""

import gzip
import hashlib
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from threading import Thread

import pytest

from nextstop.assets.adding.presets import PRESETS
from nextstop.models import NextstopError

pytestmark = pytest.mark.usefixtures("without_dagster")

PUBLISHED = dict(PRESETS)
CHECK_IN = "{}\tv\tc\tCafé\t35.5\t139.5\t540\tFri Apr 13 18:00:09 +0000 2012\n"
SNAP = "1\t2010-10-17T01:48:53Z\t39.7\t-104.9\t{}\n"


def zipped(members):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text.encode("latin-1"))
    return buffer.getvalue()


FOURSQUARE = zipped(
    {
        "dataset_tsmc2014/dataset_TSMC2014_NYC.txt": CHECK_IN.format(1),
        "dataset_tsmc2014/dataset_TSMC2014_TKY.txt": CHECK_IN.format(2) + CHECK_IN.format(3),
        "dataset_tsmc2014/dataset_TSMC2014_readme.txt": "Made up.",
    }
)
CHECK_INS = gzip.compress((SNAP.format("a") + SNAP.format("0" * 32) + "2\t\t\t\t\n").encode())
BODIES = {
    "foursquare-nyc": (FOURSQUARE, 1),
    "foursquare-tky": (FOURSQUARE, 2),
    "brightkite": (CHECK_INS, 2),
    "gowalla": (CHECK_INS, 2),
    "movielens-1m": (zipped({"ml-1m/ratings.dat": "1::2::5::978300760", "ml-1m/README": "x"}), 1),
}


@pytest.fixture
def server(monkeypatch):
    """Gives its `answers` in turn. Every preset's address is pointed at it."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, length = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        for name, (body, rows) in BODIES.items():
            preset = PRESETS[name]
            url = f"http://127.0.0.1:{server.server_port}/{preset.url.rpartition('/')[2]}"
            digest = preset.digest and f"md5:{hashlib.md5(body).hexdigest()}"
            own = replace(preset, url=url, digest=digest, rows=preset.rows and rows)
            monkeypatch.setitem(PRESETS, name, own)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", BODIES)
def test_a_preset_is_fetched_once_and_takes_a_file_by_hand_too(name, server, nextstop, tmp_path):
    body, events = BODIES[name]
    server.answers = [(200, body, None)]
    fetched = nextstop("add", "a", "--preset", name)
    assert f"Found {events} events" in fetched.out, fetched.err
    assert all(text in fetched.err for text in ("Terms: ", "Cite: ", "100%"))
    assert nextstop("add", "again", "--preset", name).code == 0
    (file := tmp_path / PRESETS[name].url.rpartition("/")[2]).write_bytes(body)
    assert f"Found {events} events" in nextstop("add", "b", file, "--preset", name).out


@pytest.mark.parametrize(
    ("name", "answer", "cause"),
    [
        ("foursquare-tky", (200, FOURSQUARE[:100], len(FOURSQUARE)), "IncompleteRead"),
        ("foursquare-tky", (200, b"<html>Please log in", None), "Please log in"),
        ("foursquare-tky", (200, FOURSQUARE[:100], None), "damaged"),
        ("foursquare-tky", (200, zipped({"a_TKY.txt": CHECK_IN}), None), "has 1 rows"),
        ("foursquare-nyc", (200, zipped({"a_NYC.txt": CHECK_IN * 2}), None), "has 2 rows"),
        ("foursquare-nyc", (200, zipped({"a": "", "b": ""}), None), "should be *_NYC.txt"),
        ("gowalla", (404, b"gone", None), "404"),
        ("movielens-1m", (200, FOURSQUARE, None), "MD5"),
    ],
)
def test_a_failed_download_leaves_nothing(name, answer, cause, server, nextstop, workspace):
    server.answers = [answer, (200, BODIES[name][0], None)]
    failed = nextstop("add", "a", "--preset", name)
    assert failed.code == 1 and cause in failed.err and "by hand" in failed.err
    assert not [path for path in workspace.root.rglob("*") if path.is_file()]
    assert nextstop("add", "a", "--preset", name).code == 0


@pytest.mark.parametrize(("city", "rows"), [("NYC", 227_428), ("TKY", 573_703)])
def test_foursquares_archive_must_have_the_published_rows_even_if_fetched_before(
    city, rows, server, tmp_path
):
    name = f"foursquare-{city.lower()}"
    preset = replace(PUBLISHED[name], url=PRESETS[name].url)
    server.answers = [(200, zipped({f"a_{city}.txt": "row\r\n" * rows}), None)]
    preset.fetch(tmp_path).write_bytes(zipped({f"a_{city}.txt": "row\n" * (rows - 1)}))
    with pytest.raises(NextstopError, match=f"its owners published {rows:,}"):
        preset.fetch(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_the_user_names_may_have_any_rows(nextstop, tmp_path):
    (file := tmp_path / "dataset_tsmc2014.zip").write_bytes(FOURSQUARE)
    assert "Found 2 events" in nextstop("add", "a", file, "--preset", "foursquare-tky").out


def test_brightkites_blank_rows_and_placeholders_are_left_out_and_counted(server, nextstop):
    lines = [SNAP.replace("53Z", f"{n:02}Z").format(f"p{n}") for n in range(10)]
    body = gzip.decompress(CHECK_INS) + "".join(lines).encode()
    server.answers = [(200, gzip.compress(body), None)]
    nextstop("add", "a", "--preset=brightkite", "--set=filter.core=0", "--set=filter.min_length=0")
    assert nextstop("check", "a").code == 0
    funnel = nextstop("query", "SELECT events FROM funnel", "--csv").rows
    assert [row["events"] for row in funnel] == ["13", "12", "12", "11"]


def test_without_files_a_preset_must_have_an_address(nextstop):
    assert "Name the dataset's files" in nextstop("add", "a", "--preset=eidp-video").err
