"""The words in which models give their reasons."""

from math import isfinite


def joined(*phrases: str) -> str:
    return "; ".join(filter(None, phrases))


def say_visits(times: int, *, places: bool) -> str:
    how_often = {1: "once", 2: "twice"}.get(times, f"{times:,} times")
    return f"{'here' if places else 'chosen'} {how_often}" if times else ""


def say_popularity(count: int, noun: str = "event") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)} in all"


def say_distance(km: float) -> str:
    """A distance to about two digits. An unknown one gives no words."""
    if not isfinite(km):
        return ""
    metres = round(km * 1000, -1)
    return f"{metres:.0f} m away" if metres < 1000 else f"{km:,.{int(km < 9.95)}f} km away"
