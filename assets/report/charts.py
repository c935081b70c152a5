"""The report's charts. Each is a `data:` address, so the page needs no other file."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from io import BytesIO
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ...models.data import Floats
from .entries import Entry

# Okabe and Ito's colours, which stay apart for colour-blind readers.
LINES = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#8c6d31"]
BUCKETS = ["#dbe7f3", "#9ec0e0", "#f6d186", "#e8893f", "#b3321f"]

_WIDTH_INCHES = 10.4
_CITY_DEGREES = 0.5
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["Inter", "Helvetica", "Arial", "DejaVu Sans"],
    "text.parse_math": False,  # names are text, whatever signs they hold
    "pdf.fonttype": 42,  # TrueType, since many publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "nextstop",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa4b1",
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "xtick.color": "#556070",
    "ytick.color": "#556070",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}

_KEEP: ContextVar[Callable[[str, Figure], None] | None] = ContextVar("keep", default=None)


@contextmanager
def keeping(keep: Callable[[str, Figure], None]) -> Iterator[None]:
    """Inside the block, `keep` is given the kind and the figure of each chart that is drawn."""
    token = _KEEP.set(keep)
    try:
        yield
    finally:
        _KEEP.reset(token)


@dataclass
class _Chart:
    panels: list[Axes]
    address: str = ""


@contextmanager
def _chart(name: str, count: int, columns: int, height: float, **share: Any) -> Iterator[_Chart]:
    """Yield `count` panels to draw in. The chart has its `address` once the block has ended."""
    rows = -(-count // columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((_WIDTH_INCHES, height * rows), layout="constrained")
        panels = list(figure.subplots(rows, columns, squeeze=False, **share).flat)
        for spare in panels[count:]:
            spare.set_visible(False)
        yield (chart := _Chart(panels[:count]))
        figure.savefig(svg := BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        if keep := _KEEP.get():
            keep(name, figure)
    chart.address = f"data:image/svg+xml;base64,{b64encode(svg.getvalue()).decode()}"


def learning_curves(
    groups: Mapping[str, Mapping[str, Entry]],
    baselines: Mapping[str, Mapping[str, float]],
    measure: str,
) -> str:
    """Plot validation by epoch, a panel for each group and its baselines. Dots mark kept epochs."""
    with _chart("learning-curves", len(groups), min(len(groups), 2), 3.1, sharey=True) as chart:
        for panel, (title, lines) in zip(chart.panels, groups.items(), strict=True):
            for number, (label, entry) in enumerate(lines.items()):
                _curves(panel, entry, label, number)
            for name, level in baselines[title].items():
                panel.axhline(level, color="#8a94a3", dashes=(4, 3), lw=1, label=name)
            panel.set(title=title, xlabel="epoch", ylabel=f"validation {measure}")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
            panel.legend(loc="best", ncols=1 + (len(lines) > 6))
    return chart.address


def _line(number: int) -> dict[str, Any]:
    dashes = ["-", "--", ":"][number // len(LINES) % 3]
    return {"color": LINES[number % len(LINES)], "linestyle": dashes}


def _curves(panel: Axes, entry: Entry, label: str, number: int) -> None:
    for order, trained in enumerate(entry.trained):
        epochs = trained.table("epochs")
        panel.plot(
            epochs["epoch"],
            epochs["valid_recall"].fill_null(epochs["valid_ndcg"]),
            **_line(number),
            alpha=0.35 if order else 1,
            linewidth=0.9 if order else 1.5,
            marker="o",
            markersize=4,
            markevery=[trained.facts["best_epoch"] - 1],
            label=None if order else label,
        )


def searches(trials: Mapping[str, pl.DataFrame], measure: str) -> str:
    """Plot each search's trials in their order, and the best so far."""
    with _chart("searches", len(trials), min(len(trials), 3), 2.4) as chart:
        for panel, (name, table) in zip(chart.panels, trials.items(), strict=True):
            complete, pruned = (table.filter(state=state) for state in ("complete", "pruned"))
            best = table.select(pl.when(state="complete").then("value").cum_max().forward_fill())
            panel.step(
                table["trial"], best, where="post", color=LINES[1], lw=1, label="best so far"
            )
            panel.scatter(complete["trial"], complete["value"], 16, LINES[0], label="complete")
            panel.scatter(
                pruned["trial"], pruned["value"], 16, "#8a94a3", marker="x", label="pruned"
            )
            panel.set(xlabel="trial", ylabel=f"validation {measure}")
            panel.set_title(fill(name.replace("@", " @"), 44), fontsize=8.5)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        chart.panels[0].figure.legend(
            *panel.get_legend_handles_labels(), loc="outside upper right", ncols=3
        )
    return chart.address


def score_buckets(shares: Mapping[str, Floats]) -> str:
    """Stack five shares of scores by epoch for each experiment, the hardest at the bottom."""
    top = min(1.1 * max(table[:, 1:].sum(1).max() for table in shares.values()) + 0.01, 1)
    with _chart("negatives", len(shares), 4, 1.75, sharey=True) as chart:
        for panel, (name, table) in zip(chart.panels, shares.items(), strict=True):
            # Each epoch is a step, so that a single one shows too.
            edges, steps = np.arange(len(table) + 1), np.vstack([table, table[-1:]])
            panel.stackplot(edges, steps.T[::-1], colors=BUCKETS[::-1], step="post", linewidth=0)
            panel.set(xlim=(0, len(table)), ylim=(0, top))
            panel.set_title(fill(name.replace("@", " @"), 34), fontsize=8.5)
            panel.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            panel.yaxis.set_major_formatter(PercentFormatter(1))
    return chart.address


def curricula(epsilons: Mapping[str, Floats]) -> str:
    with _chart("curricula", 1, 1, 2.6) as chart:
        panel = chart.panels[0]
        for number, (name, values) in enumerate(epsilons.items()):
            epochs = np.arange(len(values)) + 1
            panel.plot(epochs, values, marker=".", label=name, **_line(number))
        panel.set(xlabel="epoch", ylabel="ε", ylim=(0, 1.05))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend(loc="lower left", ncols=3)
    return chart.address


def first_events(recalls: Mapping[str, list[float]]) -> str:
    with _chart("first-events", 1, 1, 3.2) as chart:
        panel = chart.panels[0]
        for number, (name, values) in enumerate(recalls.items()):
            panel.plot(values, marker="o", markersize=4, label=name, **_line(number))
        panel.set(xlabel="events given", ylabel="Recall@100")
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return chart.address


def attention(maps: Mapping[str, Floats], sets: list[str], names: list[str]) -> str:
    """Draw one user's attention maps. Each row is an event, labelled with its behaviours."""
    ratios = [{"events": 3, "behaviours": 1}[kind] for kind in maps]
    with _chart("attention", len(maps), len(maps), 5, sharey=True, width_ratios=ratios) as chart:
        for panel, (kind, weights) in zip(chart.panels, maps.items(), strict=True):
            if kind == "events":  # against a row's even share, or the first rows would outshine all
                ratio = weights * np.arange(1, len(sets) + 1)[:, None]
                shown = np.ma.masked_where(np.triu(np.ones_like(ratio), 1) > 0, ratio)
                title, columns = "Attention by Hamming distance, over an even share", sets
            else:
                shown, title, columns = np.ma.array(weights), "Weight of each view", names
            image = panel.pcolormesh(shown, cmap="Blues", edgecolors="white", linewidth=0.4)
            panel.figure.colorbar(image, shrink=0.6)
            panel.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90)
            panel.set_yticks(np.arange(len(sets)) + 0.5, sets)
            panel.set(title=title, ylim=(len(sets), 0))
    return chart.address


def distances(table: pl.DataFrame) -> str:
    with _chart("distances", 1, 1, 2.4) as chart:
        bars = chart.panels[0].bar(table["km"], table["share"], color=LINES[0], width=0.7)
        chart.panels[0].bar_label(bars, fmt="{:.1%}", padding=2)
        chart.panels[0].set(xlabel="km from the user's check-in before", yticks=[])
        chart.panels[0].spines["left"].set_visible(False)
    return chart.address


def map_of(places: pl.DataFrame) -> str:
    """The places, sized by their events. Beside a wide map stands its busiest part."""
    north, east = pl.col("latitude"), pl.col("longitude")
    views = {"All places": places}
    extent = pl.max_horizontal(north.max() - north.min(), east.max() - east.min())
    if places.select(extent).item() > 2:
        cell = [north // _CITY_DEGREES, east // _CITY_DEGREES]
        hub = places.sort(pl.sum("events").over(cell), "events", "item_id").row(-1, named=True)
        away = pl.max_horizontal((north - hub["latitude"]).abs(), (east - hub["longitude"]).abs())
        views["The busiest area"] = places.filter(away < _CITY_DEGREES / 2)
    with _chart("map", len(views), len(views), 5.2 if len(views) == 1 else 4) as chart:
        for panel, (title, view) in zip(chart.panels, views.items(), strict=True):
            x, y, events = view.select(east, north, "events").to_numpy().T
            sizes = 3 + 90 * np.sqrt(events / events.max()) ** 1.5
            panel.scatter(x, y, sizes, LINES[0], alpha=0.35, linewidths=0, rasterized=True)
            panel.set_aspect(1 / max(np.cos(np.deg2rad(np.median(y))), 0.1), adjustable="datalim")
            panel.set(title=title, xlabel="longitude", ylabel="latitude")
    return chart.address
