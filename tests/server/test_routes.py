"""What the routes answer."""

import asyncio

import httpx2
import polars as pl
import pytest
import torch
from served import EVENTS, LISTS, NOW, ODD_ITEM, ODD_USER, TINY, USER, client_of, event, ids

from nextstop.assets import champion, export, load_recommender, promote, similar
from nextstop.assets.serving import Engine
from nextstop.server.application import create_app
from nextstop.server.origins import Origin

QUERIES = [
    {},
    {"k": 3, "at": "2024-01-15 08:30", "explain": True},
    {"near": "0.01,-30.01", "within_km": 6, "category": ["café", "Bar"], "new_only": True},
    {"within_km": 2, "exclude": [ODD_ITEM]},
]


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("user", [USER, ODD_USER, "stranger"])
def test_a_list_is_the_one_that_python_gives(reader, shared_town, user, query):
    lists = load_recommender(shared_town.workspace, "town").recommend(user, **query).lists
    found = reader.get(LISTS, params={"user": user, **query}).json()
    assert found["model"] == champion(shared_town.workspace, "town").name
    assert found["items"] == lists.drop("user_id", "rank", "fallback").to_dicts()
    assert found["fallback"] == (user == "stranger")
    assert found["items"] or (user, "near" in query, "warnings" in found) == (
        "stranger",
        False,
        True,
    )
    posted = reader.post(LISTS, json={"requests": [{"user": user, **query}]}).json()
    assert posted == {"model": found.pop("model"), "results": [{"user": user, **found}]}


@pytest.mark.parametrize("experiment", [NOW, "habit-now@epochs=1@min_steps=2", TINY])
def test_the_list_puts_each_held_out_event_where_the_evaluator_did(town, experiment):
    town.build(experiment)
    promote(town.workspace, "town", experiment)
    events = town.query(
        "SELECT user_id, item_id, epoch(timestamp) AS time, rank FROM ranks JOIN splits "
        f"USING (user_id, position, item_id) WHERE experiment = '{experiment}'"
    ).to_dicts()
    requests = [{"user": each["user_id"], "at": each["time"], "k": 100} for each in events]
    with client_of(town) as client:
        results = client.post(LISTS, json={"requests": requests}).json()["results"]
    assert len(events) > 40
    for held_out, result in zip(events, results, strict=True):
        scores = {item["item_id"]: item["score"] for item in result["items"]}
        own = scores.pop(held_out["item_id"])
        assert held_out["rank"] == 1 + sum((s > own) + (s == own) / 2 for s in scores.values())


def test_a_large_catalogue_is_searched_by_the_models_index_unless_it_must_be_exact(
    town, monkeypatch
):
    promote(town.workspace, "town", TINY)
    whole = load_recommender(town.workspace, "town").recommend(USER, k=99).lists["item_id"]
    offered = whole.sort().head(20)
    monkeypatch.setattr("nextstop.models.evaluation.lists.SHORTLIST_FROM", 1)
    monkeypatch.setattr("nextstop.models.evaluation.lists._shortlist", lambda *_: torch.arange(20))
    assert set(whole[:10]) - set(offered)
    for exact, expected in ((True, whole), (False, whole.filter(whole.is_in(offered.implode())))):
        with client_of(town, exact=exact) as client:
            assert ids(client.get(LISTS, params={"user": USER})) == expected[:10].to_list()


def test_each_posted_request_has_its_own_history_candidates_and_exclusions(reader):
    usual = ids(reader.get(LISTS, params={"user": USER, "k": 100}))
    visit = {"item_id": usual[-1], "timestamp": "2024-06-01 09:00"}
    again = [visit | {"timestamp": f"2024-06-01 09:{minute:02}"} for minute in range(60)]
    requests = [
        {"user": USER, "k": 2, "history": [visit, visit | {"item_id": "nowhere"}]},
        {"user": USER, "k": 2, "history": again, "append": True},
        {"user": USER, "candidates": [usual[9], usual[4], "nowhere"]},
        {"user": USER, "k": 2, "exclude": usual[:2]},
        {"user": USER, "candidates": []},
        {"user": USER, "k": 2},
        {"user": USER, "k": 1, "at": 0},
    ]
    results = reader.post(LISTS, json={"requests": requests}).json()["results"]
    assert [[item["item_id"] for item in result["items"]] for result in results] == [
        [usual[-1], ODD_ITEM],
        [usual[-1], usual[0]],
        [usual[4], usual[9]],
        usual[2:4],
        [],
        usual[:2],
        [ODD_ITEM],
    ]
    assert [result["fallback"] for result in results] == [False] * 6 + [True]
    assert ["'nowhere'" in str(result.get("warnings")) for result in results[:3]] == [1, 0, 1]


def test_similar_items_come_with_their_columns(town):
    with client_of(town) as client:
        refused = client.get("/v1/town/similar", params={"item": ODD_ITEM})
        assert refused.status_code == 422 and "no likeness" in refused.text
        promote(town.workspace, "town", TINY)
        client.service.refresh()
        found = client.get("/v1/town/similar", params={"item": ODD_ITEM, "k": 3}).json()["items"]
    assert found == similar(town.workspace, "town", ODD_ITEM, k=3).lists.drop("rank").to_dicts()
    assert len(found) == 3 and found[0]["name"] == f"The {found[0]['item_id']}"


def test_an_event_counts_once_and_in_the_very_next_request(client):
    def visits(**query):
        found = client.get(LISTS, params={"user": ODD_USER + "!", "k": 1, **query}).json()
        return found["fallback"] or (found["items"][0]["item_id"], int(found["items"][0]["score"]))

    first = event(ODD_USER + "!", "sim-place-001")
    assert visits() is True
    assert client.post(EVENTS, json={"events": [first, first]}).json() == {"received": 2, "new": 1}
    assert visits() == ("sim-place-001", 1)
    again = (
        first | {"timestamp": "2024-07-03T11:46:40+02:00"},
        first | event(ODD_USER + "!", "sim-place-001", 1),
    )
    assert client.post(EVENTS, json={"events": again}).json()["new"] == 1
    assert visits() == ("sim-place-001", 2)
    assert visits(at=first["timestamp"])[0] == "sim-place-001"
    assert visits(at=first["timestamp"] - 1) is True


def test_one_bad_event_stores_none(client):
    refused = client.post(EVENTS, json={"events": [event("new", ODD_ITEM), event("new", " ")]})
    assert refused.json()["detail"][0]["loc"] == ["body", "events", 1, "item_id"]
    assert client.service.loaded.log.since(0).events == []


@pytest.mark.parametrize("events", [True, False])
def test_an_export_serves_without_its_dataset(town, tmp_path, events):
    export(town.workspace, "town", NOW, tmp_path / "out", events=events)
    expected = load_recommender(town.workspace, "town").recommend(USER if events else "new").lists
    town.workspace.dataset_path("town").unlink()
    (town.workspace.root / "places.csv").unlink()
    with client_of(town, folder=tmp_path / "out") as client:
        found = client.get(LISTS, params={"user": USER}).json()
        assert pl.DataFrame(found["items"]).equals(expected.drop("user_id", "rank", "fallback"))
        client.post(EVENTS, json={"events": [event("new", "sim-place-001")]})
        assert ids(client.get(LISTS, params={"user": "new", "k": 1})) == ["sim-place-001"]


def test_requests_that_arrive_together_are_scored_together_and_fail_alone(shared_town, monkeypatch):
    app, sizes, answer = create_app([Origin(shared_town.workspace, "town")]), [], Engine.answer
    users = [f"sim-user-{number:03}" for number in range(8)]

    def counting(engine, asks):
        sizes.append(len(asks))
        assert "poison" not in [ask.user for ask in asks]
        return answer(engine, asks)

    async def ask(*users):
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            return await asyncio.gather(*(client.get(LISTS, params={"user": u}) for u in users))

    monkeypatch.setattr(Engine, "answer", counting)
    together = [each.json() for each in asyncio.run(ask(*users))]
    assert together == [asyncio.run(ask(user))[0].json() for user in users]
    assert sizes == [8] + [1] * 8
    assert [each.status_code for each in asyncio.run(ask(USER, "poison", USER))] == [200, 500, 200]


def test_the_docs_need_nothing_from_elsewhere(reader):
    page = reader.get("/docs").text
    assert "://" not in page and "swagger-ui-bundle.js" in page
    assert reader.get("/static-offline-docs/swagger-ui-bundle.js").status_code == 200
