"""Small, simulated files under the names that the manual uses. None holds any real data."""

import gzip
from functools import cache
from pathlib import Path

import polars as pl

from nextstop.assets.adding.demo.city import simulate_city
from nextstop.assets.adding.demo.feed import simulate_feed
from nextstop.assets.adding.demo.library import simulate_library


def _numbered(events):
    """One of the users is 42."""
    return events.with_columns(pl.col("user_id").str.extract(r"(\d+)$").cast(int) + 40)


@cache
def city():
    """Its busiest place is cafe-7."""
    events, place = _numbered(simulate_city(residents=8, places=30, days=80)), pl.col("place_id")
    return events.with_columns(place.replace(events["place_id"].mode().min(), "cafe-7"))


@cache
def feed():
    return _numbered(simulate_feed(users=20, videos=60)).rename({"video_id": "item_id"})


@cache
def library():
    tables = simulate_library(readers=30, articles=120)
    return tables | {name: _numbered(tables[name]) for name in ("events", "users")}


def flags():
    done = {kind: (pl.col("action") == kind).any().cast(int) for kind in ("click", "like", "share")}
    sets = (
        feed().group_by("user_id", "item_id", maintain_order=True).agg(pl.min("utc_time"), **done)
    )
    place, last = pl.int_range(pl.len()).over("user_id"), pl.len().over("user_id") - 5
    split = pl.when(place < last).then(pl.lit("train")).otherwise(pl.lit("test"))
    return sets.with_columns(follow=0, position=place, split=split)


def ready_split():
    left = (pl.len() - pl.int_range(pl.len())).over("user_id")
    split = left.cut([2, 4], labels=["test", "valid", "train"]).cast(str)
    return city().sort("utc_time").with_columns(split=split)


def eating_out():
    """With a category for each of the manual's patterns."""
    kinds = "Thai Restaurant,Burger Joint,Pizza Place,Café,Coffee Shop,Bakery,Deli,Diner,Food Truck"
    kinds = [*kinds.split(","), "Steakhouse", "Office", "Home"]
    number = (pl.col("place_id").rank("dense") - 1) % len(kinds)
    return city().with_columns(category=number.replace_strict(dict(enumerate(kinds))))


def reviews(target, source):
    side = pl.when(pl.col("category").is_in(["Café", "Restaurant"])).then(pl.lit(target))
    events = city().select("user_id", "place_id", "utc_time", domain=side.otherwise(pl.lit(source)))
    return events.unique(["user_id", "place_id"], keep="first", maintain_order=True).with_columns(
        pl.col("utc_time").shuffle(0).over("user_id")
    )


def lists(part):
    pairs = library()["events"].with_columns(pl.col("article_id").str.slice(-3))
    own = pairs.filter((pl.int_range(pl.len()) % 5 == 0) == (part == "test"))
    lines = own.group_by("user_id", maintain_order=True).agg(pl.col("article_id").str.join(" "))
    return "".join(f"{user} {items}\n" for user, items in lines.rows())


def today():
    """New events, or for the library new articles. A dataset reads its own columns of it."""
    articles = (
        library()["items"]
        .head(5)
        .with_columns(pl.format("new-{}", "article_id").alias("article_id"))
    )
    return city().tail(5).hstack(articles)


def _saves():
    return library()["events"]


def _parted_saves():
    is_test = pl.int_range(pl.len()) % 5 == 0
    return _saves().with_columns(
        split=pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
    )


_MAKERS = {
    "checkins.csv": city,
    "checkins/*.csv.gz": city,
    "foursquare-nyc.csv.gz": eating_out,
    "nyc-sthgcn.csv.gz": ready_split,
    "today.csv": today,
    "reviews.csv": lambda: reviews("food", "kitchen"),
    "food.csv": lambda: reviews("food", "kitchen").filter(domain="food"),
    "kitchen.csv": lambda: reviews("food", "kitchen").filter(domain="kitchen"),
    "amazon-food-kitchen.csv.gz": lambda: reviews("food", "kitchen"),
    "amazon-toy-game.csv.gz": lambda: reviews("toy", "game"),
    "feed.csv": flags,
    "qk-video.csv": lambda: flags().drop("utc_time"),
    "shop.csv": lambda: feed().with_columns(pl.col("action").replace("share", "purchase")),
    "saves.csv": _saves,
    "citeulike-a.csv.gz": _saves,
    "half.csv": _saves,
    "citeulike-t.csv.gz": _saves,
    "ml-100k.inter": _saves,
    "ml-1m.inter": lambda: city().select("user_id", "place_id", "utc_time"),
    "gowalla-lightgcn.csv.gz": _parted_saves,
    "quarter.csv": _saves,
    "ratings.csv": lambda: _saves().with_columns(rating=pl.int_range(pl.len()) % 3 + 3),
    "articles.csv": lambda: library()["items"],
    "citeulike-t-items.csv.gz": lambda: library()["items"],
    "ml-100k.user": lambda: library()["users"],
    "train.txt": lambda: lists("train"),
    "test.txt": lambda: lists("test"),
}


def write_stand_in(name):
    """Write the file `name` into the current folder, if there is a stand-in of that name."""
    path = Path(name.replace("*", "april"))
    if name in _MAKERS and not path.exists():
        made = _MAKERS[name]()
        text = (made if isinstance(made, str) else made.write_csv()).encode()
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path
