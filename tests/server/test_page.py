"""The page, in a real Chromium that can reach nothing but the test's server."""

import os
import re
import shutil
from contextlib import contextmanager

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright
from served import EVENTS, LISTS, ODD_USER, USER, Server, client_of, copy_of_town, event
from town import Town

from nextstop.assets import promote

MARKUP = '<img src=x onerror="document.title=1"><b>&amp;'
TOKEN = "sésame"
_FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
_FLAGS += " --disable-component-update --disable-sync"
_NO_OTHER_HOSTS = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    names = (
        os.environ.get("NEXTSTOP_TEST_CHROMIUM", "chromium"),
        "chromium-browser",
        "google-chrome",
    )
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium on the path, or named by NEXTSTOP_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=[*_FLAGS.split(), _NO_OTHER_HOSTS]
        )


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    """It has a token, and serves the town and `plain`, which has only users, items and an order."""
    folder = tmp_path_factory.mktemp("page")
    town = copy_of_town(folder)
    places = pl.read_csv(path := town.workspace.root / "places.csv")
    places.with_columns(Name=MARKUP + pl.col("place_id")).write_csv(path)
    plain = Town(town.workspace, folder, "plain")
    plain.events.with_columns(pl.col("user_id", "place_id") + MARKUP).write_csv(plain.file)
    plain.configure(columns={"user": "user_id", "item": "place_id"}, row_order=True, repeats=True)
    plain.build("most-visited")
    promote(town.workspace, "plain", "most-visited")
    with Server(town, "town", "plain", NEXTSTOP_TOKEN=TOKEN, NEXTSTOP_POSTGRES="") as server:
        server.town = town
        yield server


@contextmanager
def visiting(browser, server, **options):
    """The page must log no error, such as a breach of its policy, and ask no other host."""
    password = {"username": "", "password": TOKEN}
    with browser.new_context(http_credentials=password, **options) as context:
        page, errors, addresses = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(server.url)
        yield settled(page)
        assert [error for error in errors if "status of 422" not in error] == []
        assert all(address.startswith(server.url) for address in addresses)


@pytest.fixture
def page(browser, server):
    with visiting(browser, server) as page:
        yield page


def settled(page):
    page.locator("main[aria-busy=false]").wait_for()
    page.evaluate("new Promise(requestAnimationFrame)")
    return page


def api(server, **parameters):
    with server.client() as client:
        headers = {"Authorization": f"Bearer {TOKEN}".encode()}
        return client.get(LISTS, params={"explain": True, **parameters}, headers=headers).json()


def names(page):
    return settled(page).locator("#list .name").all_text_contents()


def named(answer):
    assert answer["items"]
    return [MARKUP + item["item_id"] for item in answer["items"]]


def test_it_shows_the_apis_list_for_a_user_a_time_and_a_point(page, server):
    page.get_by_label("User", exact=True).fill(ODD_USER)
    page.get_by_label("Local time").fill("2024-01-15T08:30")
    settled(page).locator("#map").click(position={"x": 30, "y": 30})
    near = page.get_by_label("Near").input_value()
    answer = api(server, user=ODD_USER, at="2024-01-15T08:30", near=near)
    assert names(page) == named(answer) and page.locator(".pin").count() == 10
    reasons = [item["reason"].lower() for item in answer["items"] if item["reason"]]
    assert reasons and reasons == [r.lower() for r in page.locator(".reason").all_text_contents()]

    theirs = server.town.events.filter(user_id=ODD_USER).sort("utc_time")
    earlier = theirs.filter(pl.col("utc_time").dt.to_string("%F %R") < "2024-01-15 08:30")
    summary = f"{len(earlier)} events .* {len(theirs) - len(earlier)} later events left out"
    expect(page.locator("#history-summary")).to_have_text(re.compile(summary))
    expect(page.locator("#history .name").first).to_have_text(MARKUP + earlier["place_id"][-1])
    page.locator("#history button").first.click()
    expect(page.locator("#history .name").first).to_have_text(MARKUP + earlier["place_id"][-2])
    assert page.locator("main img, main b").count() == 0 and page.title() == "nextstop"


@pytest.mark.slow
def test_the_map_puts_places_where_they_are_and_its_scale_is_true(page, server):
    best = api(server, user=page.get_by_label("User", exact=True).input_value())["items"][0]
    pin, box = page.locator(".pin").first.bounding_box(), page.locator("#map").bounding_box()
    number, unit = page.locator("#scale").text_content().split()
    km_in_pixel = (
        float(number) / {"m": 1000, "km": 1}[unit] / page.locator("#scale").bounding_box()["width"]
    )
    page.mouse.click(box["x"] + 10, box["y"] + 10)
    latitude, longitude = map(float, page.get_by_label("Near").input_value().split(","))
    # The town is on the equator, where a degree is 111.2 km either way.
    north, west = (111.2 * d for d in (latitude - best["latitude"], best["longitude"] - longitude))
    assert west / km_in_pixel == pytest.approx(pin["x"] + 13 - box["x"] - 10, abs=2)
    assert north / km_in_pixel == pytest.approx(pin["y"] + 13 - box["y"] - 10, abs=2)


@pytest.mark.slow
def test_it_works_by_keyboard_alone(page, server):
    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab never reaches {selector}.")

    tab_to("#user")
    page.keyboard.type(f"{USER}\n")
    assert names(page) == named(api(server, user=USER))
    tab_to("#map")
    points, scale = [], page.locator("#scale").text_content()
    for keys in (["Enter"], ["ArrowUp", "ArrowRight", "Enter"]):
        for key in keys:
            page.keyboard.press(key)
        points.append([*map(float, page.locator("#near").input_value().split(","))])
    assert points[1][0] > points[0][0] and points[1][1] > points[0][1]
    settled(page).keyboard.type("+++")
    expect(page.locator("#scale")).not_to_have_text(scale)
    tab_to("#list li:nth-child(2) button")
    page.keyboard.press("Enter")
    expect(page.locator(".pin.chosen bdi")).to_have_text(names(page)[1])
    expect(page.locator(".pin.chosen")).to_be_in_viewport()


@pytest.mark.slow
def test_a_refusal_is_shown_in_place_of_the_old_list(page):
    page.get_by_label("Near").fill("the moon")
    page.get_by_role("button", name="Recommend").click()
    expect(page.get_by_role("alert")).to_contain_text("near:")
    assert names(page) == []
    page.get_by_label("Clear the point").click()
    assert len(names(page)) == 10 and page.get_by_role("alert").count() == 0


def test_on_a_phone_nothing_sticks_out_and_data_without_coordinates_has_no_map(browser, server):
    with visiting(browser, server, **_PHONE) as page:
        page.locator("#map").tap(position={"x": 20, "y": 20})
        assert page.get_by_label("Near").input_value() and len(names(page)) == 10
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        page.get_by_label("Dataset").select_option("plain")
        assert len(names(page)) == 10 and all(name.endswith(MARKUP) for name in names(page))
        assert page.locator("#user").input_value() == f"sim-user-000{MARKUP}"
        assert (
            page.locator("#history li").count() > 10 and not page.locator("#history button").count()
        )
        assert not any(page.locator(part).is_visible() for part in ("#map", "#time", "#near"))
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_pages_routes_need_the_token_and_allow_only_its_own_files(shared_town):
    paths = ["/", "/page/page.js", "/page/town/overview", f"/page/town/history?user={USER}"]
    with client_of(shared_town, "secret") as client:
        assert {client.get(path).status_code for path in paths} == {401}
        client.auth = ("", "secret")
        assert {client.get(path).status_code for path in paths} == {200}
        policy = client.get("/").headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
        missing = ["/page/routes.py", "/page/..%2Froutes.py", "/page/village/overview"]
        assert {client.get(path).status_code for path in missing} == {404}
        assert client.get("/page/town/history?at=soon").json()["detail"][0]["loc"] == [
            "query",
            "at",
        ]


def test_a_history_has_live_events_at_their_local_time(town):
    town.configure(time={"zone": "Asia/Kolkata"})
    with client_of(town) as client:
        client.post(EVENTS, json={"events": [event("newcomer", "sim-place-001")]})
        history = client.get("/page/town/history?user=newcomer").json()
    (only,) = history["recent"]  # at 09:46:40 UTC
    assert (only["time"], only["is_live"]) == ("2024-07-03T15:16:40", True)
    assert history["visited"] == [[only["item"]["latitude"], only["item"]["longitude"], 1]]


@pytest.mark.slow
def test_the_docs_open_offline_behind_the_token_and_can_try_a_route(browser, server):
    with visiting(browser, server) as page:
        page.goto(f"{server.url}/docs")
        page.get_by_text("/recommendations").first.click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("item_id")
