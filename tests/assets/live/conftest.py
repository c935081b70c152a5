from contextlib import ExitStack, closing
from uuid import uuid4

import psycopg2
import pytest
from services import postgres_server

from nextstop.assets import add_dataset
from nextstop.assets.live import open_log
from nextstop.assets.stages import RAW_EVENTS
from nextstop.assets.store import Task


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as address:
        yield address


@pytest.fixture
def new_database(postgres):
    """The address of a schema that is empty, which is quicker to make than a database."""
    name = f"s{uuid4().hex}"
    with closing(psycopg2.connect(postgres)) as connection, connection:
        connection.cursor().execute(f"CREATE SCHEMA {name}")
    return f"{postgres}?options=-csearch_path%3D{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("NEXTSTOP_POSTGRES", request.getfixturevalue("new_database"))
    return request.param


@pytest.fixture
def opened(workspace):
    """Opens a dataset's log, and closes it after the test."""
    with ExitStack() as stack:
        yield lambda name="shop": stack.enter_context(closing(open_log(workspace.root, name)))


@pytest.fixture
def shop(workspace, tmp_path):
    """Adds the dataset `shop` from the text of one file or of several, and reads it."""

    def add(files="user_id,item_id,timestamp\nann,tea,2024-01-01T10:00:00Z\n", **settings):
        files = {"shop.csv": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        given = {"filter.core": 0, "filter.min_length": 0}
        given |= {key.replace("__", "."): value for key, value in settings.items()}
        add_dataset(workspace, "shop", [tmp_path / n for n in files], settings=given, replace=True)
        return RAW_EVENTS.materialize(Task(workspace.dataset("shop"))).result

    return add
