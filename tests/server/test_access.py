"""Who is let in, what is refused, and what the server keeps to itself."""

import json
import logging
import re

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from served import EVENTS, LISTS, ODD_ITEM, TINY, USER, Server, client_of, event

from nextstop.assets import promote
from nextstop.assets.serving import Engine
from nextstop.server import limits

TOKEN = "s3cret-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def paths(app):
    for route in app.routes:
        path = re.sub(r"\{.*?\}", "town", getattr(route, "path", "/"))
        yield from ((method, path) for method in getattr(route, "methods", None) or ["GET"])


def test_with_a_token_every_route_but_healthz_needs_it(shared_town):
    wrong = [
        f"Bearer {TOKEN}x",
        f"Bearer {TOKEN[:-1]}",
        "Bearer",
        TOKEN,
        "Basic !",
        f"Basic {TOKEN}",
    ]
    with client_of(shared_town, TOKEN) as client:
        routes = {*paths(client.app), ("GET", "/"), ("GET", "/nothing"), ("GET", "/healthz/")}
        assert {("GET", "/docs"), ("GET", "/metrics"), ("POST", EVENTS)} <= routes
        for method, path in routes:
            for headers in ({}, *({"Authorization": each} for each in wrong)):
                status = client.request(method, path, headers=headers).status_code
                assert (status == 401) == (path != "/healthz"), path
            assert client.request(method, path, headers=BEARER).status_code not in (401, 403)
        assert client.get("/openapi.json", headers=BEARER).json()["security"] == [{"token": []}]
        assert client.get(LISTS, headers=BEARER | {"Host": "api.example"}).status_code == 200


def test_a_browser_gives_the_token_as_a_password_which_no_other_site_can_use(shared_town):
    with client_of(shared_town, TOKEN) as client:
        assert "Basic realm" in client.get("/docs").headers["WWW-Authenticate"]
        assert client.get("/docs", auth=("anyone", TOKEN)).status_code == 200
        assert client.get("/docs", auth=(TOKEN, "")).status_code == 401
        for origin, status in (("http://localhost", 200), ("https://other.example", 403)):
            found = client.get(LISTS, auth=("", TOKEN), headers={"Origin": origin})
            assert found.status_code == status


@pytest.mark.parametrize(
    ("headers", "at_fault"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, None),
        ({"Host": "[::1]:8000"}, None),
        ({"Host": "LOCALHOST"}, None),
        ({"Host": "other.example", "Origin": "http://other.example"}, "Host"),
        ({"Host": "localhost.other.example"}, "Host"),
        ({"Host": "127.0.0.1.other.example:80"}, "Host"),
        ({"Host": "other.example@localhost"}, "Host"),
        ({"Host": ""}, "Host"),
        ({"Origin": "http://other.example"}, "Origin"),
        ({"Origin": "http://localhost:3000"}, "Origin"),
        ({"Origin": "null"}, "Origin"),
    ],
)
def test_without_a_token_foreign_hosts_and_origins_are_refused(reader, headers, at_fault):
    for found in (
        reader.get(LISTS, headers=headers),
        reader.post(EVENTS, json={"events": []}, headers=headers),
    ):
        assert found.status_code == (403 if at_fault else 200)
        assert not at_fault or found.json()["detail"][0]["loc"] == ["header", at_fault]


def test_serving_other_machines_needs_a_token(nextstop, monkeypatch):
    monkeypatch.setenv("NEXTSTOP_TOKEN", " ")
    monkeypatch.setattr("nextstop.server.running._bound", lambda *_: pytest.fail("It listens."))
    ran = nextstop("serve", "--host", "0.0.0.0")
    assert ran.code == 1 and "NEXTSTOP_TOKEN" in ran.err
    assert "`nextstop run` chooses one" in nextstop("serve").err


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("k", [0, limits.K + 1, "ten"]),
        ("at", ["soon", "03/04/2012", "0001-01-01", "9" * 99, "8am CST"]),
        ("near", ["91,0", "nan,0", "1,2,3", "here"]),
        ("within_km", [0, "inf", "nan"]),
        ("category", ["Cafe"]),
        ("user", ["u" * (limits.TEXT + 1)]),
        ("new_only", ["perhaps"]),
        ("behaviours", ["like"]),
        ("within", [2]),
    ],
)
def test_a_bad_value_is_named(reader, field, values):
    for value in values:
        found = reader.get(LISTS, params={field: value})
        assert (found.status_code, found.json()["detail"][0]["loc"]) == (422, ["query", field])
        value = [value] if field in ("category", "behaviours") else value
        found = reader.post(LISTS, json={"requests": [{}, {field: value}]})
        assert found.json()["detail"][0]["loc"][:4] == ["body", "requests", 1, field]


VISIT = {"item_id": ODD_ITEM, "timestamp": "2024-01-01"}


@pytest.mark.parametrize(
    ("requests", "field"),
    [
        ([{}] * (limits.REQUESTS + 1), []),
        ([{"k": limits.K}] * (limits.ENTRIES // limits.K + 1), []),
        ([{"history": [VISIT] * (limits.HISTORY + 1)}], [0, "history"]),
        ([{"candidates": ["a"] * (limits.IDS + 1)}], [0, "candidates"]),
        ([{"exclude": ["a"] * (limits.IDS + 1)}], [0, "exclude"]),
        ([{"history": [VISIT, {"item_id": ODD_ITEM}]}], [0, "history", 1, "timestamp"]),
        ([{"near": [1, "a"]}], [0, "near"]),
        ([{"at": True}], [0, "at"]),
        ([{"append": True}], [0, "history"]),
        ([{"user": "\ud800"}], [0, "user"]),
        ([{"within_km": float("nan")}], [0, "within_km"]),
    ],
)
def test_a_body_past_a_limit_or_with_a_bad_part_is_named(reader, requests, field):
    headers = {"Content-Type": "application/json"}
    found = reader.post(LISTS, content=json.dumps({"requests": requests}), headers=headers)
    assert (found.status_code, found.json()["detail"][0]["loc"]) == (
        422,
        ["body", "requests", *field],
    )
    assert len(found.content) < 1000


def test_bodies_that_are_too_large_or_not_json(reader):
    def status(content, kind="application/json"):
        return reader.post(EVENTS, content=content, headers={"Content-Type": kind}).status_code

    empty = b'{"events": []}'
    assert status(empty.ljust(limits.BODY_BYTES)) == 200
    assert status(empty.ljust(limits.BODY_BYTES + 1)) == 413
    assert status(iter([empty, b" " * limits.BODY_BYTES])) == 413
    assert status(json.dumps({"events": [event(USER, "a")] * (limits.EVENTS + 1)})) == 422
    assert status(empty, "text/plain") == 415
    for content in (b"", b"{", b"\xff\xfe\x00", b"[" * 100_000, b"9" * 5000):
        assert status(content) in (400, 422)
    assert reader.get("/v1/twon/recommendations").status_code == 404


def test_a_failure_logs_neither_the_user_nor_the_position(reader, monkeypatch, caplog):
    def fail(_, asks):
        raise KeyError(asks[0].user, asks[0].options.near)

    monkeypatch.setattr(Engine, "answer", fail)
    caplog.set_level(logging.INFO, "nextstop.server")
    found = reader.get(LISTS, params={"user": USER, "near": "0.123456,-30"})
    logged = "".join(r.getMessage() for r in caplog.records if r.name == "nextstop.server")
    assert found.status_code == 500 and "KeyError" in logged and "in fail" in logged
    assert not re.search(f"{USER}|123456", logged + found.text)


def test_a_real_server_tells_nothing_of_its_callers_and_stops_cleanly(town):
    query = {"user": USER, "near": "0.123456,-30"}
    with Server(town, NEXTSTOP_TOKEN=TOKEN) as server, server.client() as client:
        assert client.get(LISTS, params=query).status_code == 401
        client.headers.update(BEARER)
        assert client.get(LISTS, params=query).status_code == 200
        assert client.get(LISTS, params=query | {"at": USER}).status_code == 422
        assert client.get(f"/v1/{USER}/similar?item=1").status_code == 404
        assert client.request(USER.upper(), f"/{USER}").status_code in (400, 404)
        client.post(EVENTS, json={"events": [event(USER, "a", latitude=0.123456, longitude=0)]})
        metrics = client.get("/metrics").text
        server.process.terminate()
        server.process.join(30)
        assert not server.process.is_alive()
    assert 'nextstop_request_seconds_count{route="recommend",status="200"} 1.0' in metrics
    assert 'nextstop_events_total{dataset="town"} 1.0' in metrics
    assert not re.search(f"(?i){USER}|0.123456|{TOKEN}|Traceback", metrics + server.printed)


@pytest.mark.parametrize("examples", [5, pytest.param(300, marks=pytest.mark.slow)])
def test_schemathesis_finds_no_failure_and_no_answer_outside_the_schema(
    town, examples, monkeypatch
):
    monkeypatch.chdir(town.workspace.root)
    promote(town.workspace, "town", TINY)
    wanted = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.response_schema_conformance,
    ]
    statuses = set()
    with Server(town) as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        for operation in (each.ok() for each in schema.get_all_operations()):
            for mode in schemathesis.GenerationMode:
                if "{" not in operation.path and mode.is_negative:
                    continue

                @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
                @given(operation.as_strategy(generation_mode=mode))
                def check(case):
                    found = case.call_and_validate(checks=wanted)
                    statuses.add((case.method, case.path.rpartition("/")[2], found.status_code))

                check()
    for method, route in (
        ("GET", "recommendations"),
        ("POST", "recommendations"),
        ("POST", "events"),
    ):
        assert {(method, route, 200), (method, route, 422)} <= statuses
