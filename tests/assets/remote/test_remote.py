"""Events in a Postgres and an S3 server of the test's own, and lists written back to them."""

from contextlib import closing
from io import BytesIO
from urllib.parse import urlsplit
from uuid import uuid4

import boto3
import dagster as dg
import polars as pl
import psycopg2
import pytest
from polars.testing import assert_frame_equal
from services import Relay, postgres_server, s3_server
from town import Town

from nextstop.assets import add_dataset, recommend, save_lists
from nextstop.assets.live import Seal, renew_copy
from nextstop.assets.remote import parts
from nextstop.assets.serving import stored
from nextstop.assets.sources import limits, parsed
from nextstop.assets.stages import RAW_EVENTS
from nextstop.models import NextstopError
from nextstop.pipelines.definitions import defs
from nextstop.pipelines.orchestration import automation, copy_sources

SETTINGS = {"filter.min_length": 10, "filter.core": 2, "experiments": ["popular"]}
TABLE = 'Check "ins"; -- %s'
QUOTED = '"Check ""ins""; -- %s"'
COLUMNS = "user_id text, place_id text, category text, latitude float8, longitude float8"


class Database:
    """A new database with the town's events, which nextstop reaches through a relay."""

    def __init__(self, server, events):
        self.direct, name = server, f"d{uuid4().hex}"
        self.run(f"CREATE DATABASE {name}")
        self.direct, self.relay = (
            f"{server.rpartition('/')[0]}/{name}",
            Relay(urlsplit(server).port),
        )
        self.address = f"postgresql://test@127.0.0.1:{self.relay.port}/{name}"
        self.settings = {"table": TABLE}
        self.run(
            f"CREATE TABLE {QUOTED} ({COLUMNS}, utc_time timestamptz, note text DEFAULT 'unused')"
        )
        self.append(events)

    def run(self, statement):
        with closing(psycopg2.connect(self.direct)) as link:
            link.autocommit = True
            (cursor := link.cursor()).execute(statement)
            return cursor.fetchall() if cursor.description else None

    def append(self, events):
        with closing(psycopg2.connect(self.direct)) as link, link:
            copy = f"COPY {QUOTED} ({', '.join(events.columns)}) FROM STDIN (FORMAT csv, HEADER)"
            link.cursor().copy_expert(copy, BytesIO(events.write_csv().encode()))


class Bucket:
    """A new folder with the town's events in two Parquet files, likewise behind a relay."""

    def __init__(self, variables, events, monkeypatch):
        self.client, self.folder, self.parts = boto3.client("s3"), uuid4().hex, 0
        self.relay = Relay(urlsplit(variables["AWS_ENDPOINT_URL"]).port)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{self.relay.port}")
        self.address, self.settings = f"s3://lake/{self.folder}", {}
        if not self.client.list_buckets()["Buckets"]:
            self.client.create_bucket(Bucket="lake")
        self.client.put_object(Bucket="lake", Key=f"{self.folder}/_SUCCESS", Body=b"")
        for part in (events[:100], events[100:]):
            self.append(part)

    def append(self, events):
        events.write_parquet(buffer := BytesIO(), compression="uncompressed")
        key = f"{self.folder}/part={(number := self.parts)}/rows.parquet"
        self.client.put_object(Bucket="lake", Key=key, Body=buffer.getvalue())
        self.parts = number + 1


@pytest.fixture(scope="module")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture(scope="module")
def s3():
    with s3_server() as variables:
        yield variables


@pytest.fixture
def database(postgres, town):
    with closing((made := Database(postgres, town.events)).relay):
        yield made


@pytest.fixture
def bucket(s3, town, monkeypatch):
    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    with closing((made := Bucket(s3, town.events, monkeypatch)).relay):
        yield made


@pytest.fixture(params=["database", "bucket"])
def origin(request):
    return request.getfixturevalue(request.param)


def add(town: Town, origin, **settings):
    """Point the town's dataset at `origin`."""
    given = SETTINGS | origin.settings | settings
    return add_dataset(town.workspace, "town", origin.address, settings=given, replace=True)


def newcomers(town):
    return town.events.with_columns(user_id="new " + pl.col("user_id"))


def count(town):
    return RAW_EVENTS.require(town.task()).facts["events"]


def test_the_same_events_give_the_same_splits_from_every_source(town, origin):
    town.build()
    from_file = [town.query(f"FROM {view}") for view in ("splits", "items")]
    add(town, origin)
    town.build()
    for view, expected in zip(("splits", "items"), from_file, strict=True):
        assert_frame_equal(town.query(f"FROM {view}"), expected)
    assert all(b"unused" not in path.read_bytes() for path in town.dataset.files)
    renew_copy(town.dataset)
    assert RAW_EVENTS.fresh(town.task())


def test_the_sensor_notices_news_cheaply_and_its_run_takes_them_in(
    town, origin, instance, monkeypatch
):
    def tick(cursor=None):
        reference = instance.get_ref()
        context = dg.build_sensor_context(instance_ref=reference, definitions=defs, cursor=cursor)
        return automation.on_change.evaluate_tick(context)

    monkeypatch.setattr(automation, "SETTLE_SECONDS", 0)
    add(town, origin, experiments=[])
    town.build()
    town.report()
    assert (quiet := tick()).skip_message == "Nothing is stale."
    origin.append(newcomers(town))
    assert not tick(quiet.cursor).run_requests  # it has asked within the last minute
    origin.relay.passed = 0
    (request,) = tick().run_requests
    assert origin.relay.passed < 3000
    assert copy_sources.execute_in_process(request.run_config).success
    assert [each.job_name for each in tick().run_requests] == ["prepare_data"]
    town.build()
    assert count(town) == 2 * len(town.events)


def test_only_new_objects_are_downloaded(town, bucket):
    add(town, bucket)
    bucket.append(newcomers(town)[:5])
    bucket.relay.passed = 0
    renew_copy(town.dataset)
    first, second, new = (path.stat().st_size for path in town.dataset.files)
    assert new < bucket.relay.passed < new + min(first, second)


@pytest.mark.parametrize("fault", ["down", "cut off", "silent"])
def test_a_failing_source_is_named_and_the_last_good_data_serves(
    town, origin, nextstop, without_dagster, without_charts, fault
):
    add(town, origin)
    town.build("popular")
    town.configure(timeout_seconds=1 if fault == "silent" else 300)
    origin.append(newcomers(town))
    origin.relay.passed, origin.relay.budget, origin.relay.stalls = 0, 6000, fault == "silent"
    if fault == "down":
        origin.relay.close()
    ran = nextstop("run", "town")
    assert ran.code == 1 and f"{origin.address} cannot be used" in ran.err
    assert town.stale() == [] and count(town) == len(town.events)
    assert not recommend(town.workspace, "town", "popular").warnings


def test_a_damaged_copy_is_never_read_and_is_made_again(town, origin):
    add(town, origin)
    whole = (path := town.dataset.files[0]).read_bytes()
    path.write_bytes(whole[:-50])
    with pytest.raises(NextstopError, match="no whole copy"):
        town.build()
    assert town.dataset.copy.news()
    renew_copy(town.dataset)
    assert town.dataset.files[0].read_bytes() == whole


def test_the_copy_stays_as_it_is_during_a_run_and_follows_changed_rows_after_it(town, database):
    add(town, database)
    (before,) = town.dataset.files
    database.run(f"DELETE FROM {QUOTED} WHERE user_id = 'sim-user-000'")
    with Seal.of(town.dataset).held():
        assert "same copied events" in renew_copy(town.dataset)[0]
    assert town.dataset.files == [before]
    renew_copy(town.dataset)
    assert not before.exists() and "sim-user-000" not in town.dataset.files[0].read_text()


def test_a_query_is_read_and_can_change_nothing(town, database, monkeypatch):
    database.settings = {}
    query = f"SELECT user_id, 7::numeric(9,3) AS item, utc_time FROM {QUOTED} WHERE note LIKE 'u%';"
    add(town, database, query=query)
    town.build()
    assert town.query("SELECT DISTINCT item_id FROM events").rows() == [("7",)]
    assert "127.0.0.1" not in str(town.dataset.settings.without_folders())
    database.run("CREATE SEQUENCE counter")
    with pytest.raises(NextstopError, match="read-only transaction"):
        add(town, database, query="SELECT nextval('counter') AS user_id, 1 AS item_id")
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(NextstopError, match=f"{database.address} takes .* the limit of 10 rows"):
        renew_copy(town.dataset)


def test_a_long_table_is_parsed_in_parts_and_only_its_end_again(town, database, monkeypatch):
    database.run(f"UPDATE {QUOTED} SET category = E'two\\nlines'")
    add(town, database)
    whole = RAW_EVENTS.materialize(town.task()).result.table("events")
    monkeypatch.setattr(parts, "ROWS_IN_A_PART", size := len(whole) // 3 + 1)
    monkeypatch.setattr(limits, "MAX_ROWS_IN_MEMORY", 2 * size + 1)  # it counts lines
    renew_copy(town.dataset)
    assert [path.name for path in town.dataset.files] == ["rows.csv", "rows-2.csv", "rows-3.csv"]
    assert_frame_equal(RAW_EVENTS.materialize(town.task()).result.table("events"), whole)
    names, read_rows = [], parsed.read_rows
    monkeypatch.setattr(
        parsed, "read_rows", lambda *own: names.append(own[0].file.path.name) or read_rows(*own)
    )
    database.append(town.events.head(5).with_columns(user_id=pl.lit("newcomer")))
    renew_copy(town.dataset)
    assert RAW_EVENTS.materialize(town.task()).result.facts["events"] == len(whole) + 5
    assert names == ["rows-3.csv", "rows-4.csv"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs either table=NAME or query=SQL"),
        ({"table": "public.absent"}, '"public.absent" does not exist'),
        ({"query": "SELECT 1 AS a, 2 AS b"}, r"^postgresql://\S+: it is not clear which column"),
    ],
)
def test_a_wrong_table_is_named_and_leaves_nothing(town, database, settings, message):
    with pytest.raises(NextstopError, match=message):
        add_dataset(town.workspace, "new", database.address, settings=settings)
    assert not list(town.workspace.root.glob("*/new*"))


def test_an_object_a_glob_a_missing_one_and_a_wrong_key(town, bucket, monkeypatch):
    def events(ending):
        address = bucket.address + ending
        return add_dataset(town.workspace, "log", address, replace=True).counts["events"]

    assert (events("/part=0/rows.parquet"), events("/*=1/*.parquet")) == (
        100,
        len(town.events) - 100,
    )
    with pytest.raises(NextstopError, match=r"No object matches s3://lake/\w+/part"):
        events("/part")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-wrong-key")
    with pytest.raises(NextstopError, match="SignatureDoesNotMatch") as error:
        events("")
    assert "a-wrong-key" not in str(error.value)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1:1/d",
        "postgresql://me:hunter2/x@127.0.0.1:1/d",
        "postgresql://127.0.0.1:1/d?password=hunter2",
        "s3://me:hunter2@lake/a.csv",
    ],
)
def test_a_secret_in_an_address_is_neither_stored_nor_printed(workspace, nextstop, address):
    added = nextstop("add", "log", address, "--set", "table=t")
    written = nextstop("recommend", "log", "--to", address, "--table", "t")
    for ran in (added, written):
        assert ran.code == 1 and "variable" in ran.err and "hunter2" not in ran.out + ran.err
    assert workspace.names("datasets") == []


@pytest.fixture
def lists(town, monkeypatch):
    """All users' lists, which `save_lists` will make in several batches."""
    town.build("most-visited")
    monkeypatch.setattr(stored, "_ROWS_AT_ONCE", 50)
    return recommend(town.workspace, "town", "most-visited").lists


@pytest.fixture
def fail_halfway(monkeypatch):
    def fail_halfway():
        made = stored.Recommender.recommend

        def first_batch_only(model, users, **choices):
            if "sim-user-000" not in users:
                raise NextstopError("halfway")
            return made(model, users, **choices)

        monkeypatch.setattr(stored.Recommender, "recommend", first_batch_only)

    return fail_halfway


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_lists_replace_a_file_at_once(town, lists, nextstop, tmp_path, fail_halfway, kind):
    command = ["recommend", "town", "most-visited", "--to", path := tmp_path / f"lists.{kind}"]
    assert nextstop(*command).code == 0
    fail_halfway()
    assert nextstop(*command).code == 1
    assert_frame_equal(getattr(pl, f"read_{kind}")(path), lists)


def test_lists_go_to_a_bucket(town, lists, bucket):
    save_lists(town.workspace, "town", f"{bucket.address}/lists.parquet", "most-visited")
    body = bucket.client.get_object(Bucket="lake", Key=f"{bucket.folder}/lists.parquet")["Body"]
    assert_frame_equal(pl.read_parquet(body.read()), lists)


def test_lists_replace_a_table_at_once_and_no_other_table(town, lists, database, fail_halfway):
    def save(table='My "lists"', **choices):
        save_lists(town.workspace, "town", database.address, "most-visited", table=table, **choices)

    save(k=1)
    save(k=2, explain=True)
    database.run('CREATE VIEW shown AS SELECT * FROM "My ""lists"""')
    save()
    with pytest.raises(NextstopError, match="does not hold lists"):
        save(TABLE)
    fail_halfway()
    with pytest.raises(NextstopError, match="halfway"):
        save()
    names = ", ".join(lists.columns)
    assert database.run(f"SELECT {names} FROM shown ORDER BY user_id, rank") == lists.rows()
    assert database.run(f"SELECT count(*) FROM {QUOTED}") == [(len(town.events),)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "lists.txt"], "ends in .parquet or .csv"),
        (["--to", "https://example.invalid/lists.csv"], "ends in .parquet or .csv"),
        (["--to", "postgresql://127.0.0.1:1/d"], "needs --table NAME"),
        (["--table", "lists"], "needs --table NAME"),
        (["--to", "town.csv"], "town is read from town.csv"),
    ],
)
def test_where_lists_cannot_go(town, nextstop, monkeypatch, tmp_path, options, message):
    monkeypatch.chdir(tmp_path)
    ran = nextstop("recommend", "town", *options)
    assert ran.code == 1 and message in ran.err
