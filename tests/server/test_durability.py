"""Real servers under load: killed, given other champions, and two on one Postgres."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from random import Random
from threading import Event
from time import sleep

import httpx2
import pytest
from served import EVENTS, LISTS, ODD_ITEM, TINY, USER, Server, event, ids
from services import postgres_server, wait_for

from nextstop.assets import champion, load_recommender, promote, rollback
from nextstop.assets.live import open_log
from nextstop.pipelines import forget

WRITERS = 4


@contextmanager
def load(*callers):
    """Call each again and again in a thread of its own. A failure in one fails the test."""
    stop = Event()

    def repeat(caller):
        while not stop.is_set():
            caller()

    with ThreadPoolExecutor(len(callers)) as pool:
        running = [pool.submit(repeat, caller) for caller in callers]
        try:
            yield lambda: any(each.done() for each in running)
        finally:
            stop.set()
            for each in running:
                each.result()


class Writer:
    """One user's app. It sends three events at a time, and again until they are acknowledged."""

    def __init__(self, user):
        self.user, self.acknowledged, self.client = user, 0, None

    def events(self, start, stop):
        return [event(self.user, ODD_ITEM, minute) for minute in range(start, stop)]

    def __call__(self):
        batch = self.events(self.acknowledged, self.acknowledged + 3)
        with suppress(httpx2.TransportError):
            found = self.client.post(EVENTS, json={"events": batch})
            assert found.status_code == 200 and found.json()["new"] in (0, 3), found.text
            self.acknowledged += 3
            assert self.counted(self.client) == self.acknowledged

    def counted(self, client):
        found = client.get(LISTS, params={"user": self.user, "k": 1}).json()
        return 0 if found["fallback"] else int(found["items"][0]["score"])


def stored(town):
    with closing(open_log(town.workspace.root, "town")) as log:
        return Counter((e.user_id, e.timestamp // 1_000_000) for e in log.since(0).events)


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.slow)])
def test_every_acknowledged_event_outlives_sigkill_and_is_there_once(town, kills):
    writers, random = [Writer(f"writer {n}") for n in range(WRITERS)], Random(0)
    for _ in range(kills):
        with Server(town) as server, server.client() as client:
            for writer in writers:  # a batch may have been stored, and its answer lost
                assert writer.counted(client) - writer.acknowledged in (0, 3)
                writer.client = client
            goal = sum(writer.acknowledged for writer in writers) + 3 * WRITERS
            with load(*writers) as has_failed:
                wait_for(lambda: sum(w.acknowledged for w in writers) >= goal or has_failed())  # noqa: B023
                sleep(random.uniform(0, 0.1))
                server.process.kill()
    found = stored(town)
    sent = [e for writer in writers for e in writer.events(0, writer.acknowledged)]
    assert {(e["user_id"], e["timestamp"]) for e in sent} <= found.keys()
    assert set(found.values()) == {1} and len(found) - len(sent) <= 3 * WRITERS


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_promotions_and_rollbacks_under_load_fail_no_request_and_mix_no_models(town, rounds):
    users, expected, seen = [f"sim-user-{n % 10:03}" for n in range(150)], {}, []
    writer = Writer("writer")

    def remember():
        model = load_recommender(town.workspace, "town")
        lists = {user: model.recommend(user).lists["item_id"].to_list() for user in set(users)}
        expected[champion(town.workspace, "town").name] = lists

    def one():
        found = client.get(LISTS, params={"user": USER})
        assert ids(found) == expected[found.json()["model"]][USER]
        seen.append(found.json()["model"])

    def many():
        found = client.post(LISTS, json={"requests": [{"user": user} for user in users]}).json()
        lists = [[item["item_id"] for item in result["items"]] for result in found["results"]]
        assert lists == [expected[found["model"]][user] for user in users]

    def write(minutes=count()):  # noqa: B008
        events = writer.events(minute := next(minutes), minute + 1)
        assert client.post(EVENTS, json={"events": events}).json()["new"] == 1
        writer.acknowledged += 1

    remember()
    promote(town.workspace, "town", TINY)
    remember()
    rollback(town.workspace, "town")
    assert len({str(lists[USER]) for lists in expected.values()}) == 2
    with Server(town) as server, server.client() as client:
        with load(one, one, many, write) as has_failed:
            for _ in range(rounds):
                name = promote(town.workspace, "town", TINY).name
                wait_for(lambda: seen[-1:] == [name] or has_failed())  # noqa: B023
                name = rollback(town.workspace, "town").name
                wait_for(lambda: seen[-1:] == [name] or has_failed())  # noqa: B023
        assert writer.counted(client) == writer.acknowledged > 0


def test_two_servers_on_one_postgres_see_each_others_events_and_outlast_it(town, monkeypatch):
    writers = [Writer(f"writer {n}") for n in range(2)]
    with ExitStack() as database:
        monkeypatch.setenv("NEXTSTOP_POSTGRES", database.enter_context(postgres_server()))
        with Server(town) as one, Server(town) as other, one.client() as a, other.client() as b:
            writers[0].client, writers[1].client = a, b
            with load(*writers) as has_failed:
                wait_for(lambda: min(w.acknowledged for w in writers) >= 15 or has_failed())
            for writer, client in zip(writers, (b, a), strict=True):
                wait_for(lambda: writer.counted(client) == writer.acknowledged)  # noqa: B023
                assert client.post(EVENTS, json={"events": writer.events(0, 3)}).json()["new"] == 0
            assert len(stored(town)) == sum(writer.acknowledged for writer in writers)
            assert not (town.workspace.root / "live/town/events.db").exists()
            forget(town.workspace, "town", "writer 0")
            wait_for(lambda: writers[0].counted(a) == writers[0].counted(b) == 0)
            database.close()
            wait_for(lambda: "goes on serving" in one.printed)
            assert a.post(EVENTS, json={"events": writers[1].events(0, 1)}).status_code == 503
            assert writers[1].counted(a) == writers[1].acknowledged and "writer" not in one.printed
