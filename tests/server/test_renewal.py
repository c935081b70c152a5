"""A running server takes up new champions and new events, and is not hurt by bad ones."""

import shutil

import pytest
from served import EVENTS, LISTS, NOW, ODD_ITEM, TINY, USER, client_of, event, ids
from services import wait_for

from nextstop.assets import champion, promote
from nextstop.assets.live import EventLog, LogError, seal
from nextstop.pipelines import forget
from nextstop.server import service


def serving(client):
    return client.get(LISTS).json()["model"]


def visits(client, user, item):
    """How many the champion counts, if it is one that counts them."""
    request = {"user": user, "candidates": [item]}
    (result,) = client.post(LISTS, json={"requests": [request]}).json()["results"]
    return 0 if result["fallback"] else int(result["items"][0]["score"])


@pytest.mark.parametrize("damaged", ["model/weights.safetensors", "items.parquet", "manifest.json"])
def test_a_damaged_champion_is_not_taken_up_until_it_is_mended(
    town, client, damaged, monkeypatch, caplog
):
    monkeypatch.setattr(service, "MODEL_SECONDS", 1000)
    monkeypatch.setattr(service, "RETRY_SECONDS", 0)
    before, whole = serving(client), promote(town.workspace, "town", TINY)
    content = (path := whole.folder / damaged).read_bytes()
    path.write_bytes(content[:-9] + b"\1" + content[-8:])
    client.service.refresh()
    client.service.refresh()
    assert serving(client) == before
    assert caplog.text.count(f"{before} goes on serving") == 1 and path.name in caplog.text
    assert (
        'nextstop_refresh_failures_total{dataset="town",of="model"}' in client.get("/metrics").text
    )
    path.write_bytes(content)
    client.service.refresh()
    assert serving(client) == whole.name


def test_a_loaded_model_needs_none_of_its_files(town, client):
    before = ids(client.get(LISTS, params={"user": USER}))
    for folder in ("store", "champions", "datasets"):
        shutil.rmtree(town.workspace.root / folder)
    client.service.refresh()
    assert client.post(EVENTS, json={"events": [event("new", ODD_ITEM)]}).json()["new"] == 1
    assert ids(client.get(LISTS, params={"user": USER})) == before
    assert visits(client, "new", ODD_ITEM) == 1


def test_after_a_run_a_live_event_still_counts_once_and_a_new_item_is_known(town, client):
    before, place = visits(client, USER, ODD_ITEM), {"latitude": 0.02, "longitude": -30.0}
    sent = [event(USER, ODD_ITEM), event("newcomer", "opened-today", **place)]
    client.post(EVENTS, json={"events": sent})
    assert client.get(LISTS, params={"user": "newcomer"}).json()["fallback"]
    town.append(f"{USER},{ODD_ITEM},Bar,0.01,-30.0,2024-03-01T10:00:00Z")
    seal(town.dataset)
    town.build()
    client.post(EVENTS, json={"events": [*sent, event(USER, ODD_ITEM, 1)]})
    client.service.refresh()
    assert visits(client, USER, ODD_ITEM) == before + 3
    town.build(NOW)
    renewed = promote(town.workspace, "town", NOW)
    client.service.refresh()
    assert serving(client) == renewed.name
    assert visits(client, USER, ODD_ITEM) == before + 3
    assert ids(client.get(LISTS, params={"user": "newcomer", "k": 1})) == ["opened-today"]


def test_an_event_that_the_files_have_to_the_second_is_not_counted_again(town, client):
    user, item, time = town.events.select("user_id", "place_id", "utc_time").row(0)
    before = visits(client, user, item)
    sent = [event(user, item) | {"timestamp": time.timestamp() + late} for late in (0.25, 1.25)]
    assert client.post(EVENTS, json={"events": sent}).json()["new"] == 2
    assert visits(client, user, item) == before + 1


def test_a_corrected_name_shows_without_a_run(town, client):
    places = town.workspace.root / "places.csv"
    places.write_text(places.read_text().replace("The ", "Le "))
    client.service.refresh()
    assert client.get(LISTS).json()["items"][0]["name"] == f"Le {ODD_ITEM}"
    assert serving(client) == champion(town.workspace, "town").name


def test_a_forgotten_user_becomes_a_stranger(town, client):
    client.post(EVENTS, json={"events": [event(USER, ODD_ITEM)]})
    forget(town.workspace, "town", USER)
    wait_for(lambda: client.get(LISTS, params={"user": USER}).json()["fallback"])
    assert client.post(EVENTS, json={"events": [event(USER, ODD_ITEM, 1)]}).json()["new"] == 0
    client.service.refresh()
    assert client.get(LISTS, params={"user": USER}).json() == client.get(LISTS).json()


def test_with_a_shared_log_the_very_next_request_has_another_servers_event(town, monkeypatch):
    monkeypatch.setattr(service, "LOG_SECONDS", 1000)
    monkeypatch.setattr(service, "SHARED_WAIT_SECONDS", 1000)
    monkeypatch.setattr(EventLog, "is_shared", True)
    with client_of(town) as one, client_of(town) as other:
        for minute in (1, 2):
            one.post(EVENTS, json={"events": [event("new", ODD_ITEM, minute)]})
            assert visits(other, "new", ODD_ITEM) == minute


def test_lists_go_on_while_the_log_is_out_of_reach(client, monkeypatch):
    def fail(*_):
        raise LogError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(EventLog, "append", fail)
        patch.setattr(EventLog, "since", fail)
        refused = client.post(EVENTS, json={"events": [event("new", ODD_ITEM)]})
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert ids(client.get(LISTS, params={"user": USER}))
    assert client.post(EVENTS, json={"events": [event("new", ODD_ITEM)]}).json()["new"] == 1
