"""Check-ins of a simulated city. No real person or place is in it."""

from datetime import UTC, datetime

import numpy as np
import polars as pl

from ....models.data import Floats, Ints

_START = datetime(2024, 1, 1, tzinfo=UTC)  # a Monday
_KM_PER_DEGREE = 111.2
_DISTRICTS = 9
# Category → its share of the public places.
_PUBLIC = {
    "Office": 0.07,
    "Café": 0.16,
    "Restaurant": 0.25,
    "Bar": 0.14,
    "Shop": 0.18,
    "Gym": 0.06,
    "Park": 0.08,
    "Museum": 0.06,
}
# A day's stops: (hour, chance of checking in, the categories to choose among).
_WEEKDAY = [
    (8, 0.5, ["Café"]),
    (9, 0.8, ["Office"]),
    (12, 0.6, ["Restaurant", "Café"]),
    (18, 0.5, ["Gym", "Shop", "Bar"]),
    (21, 0.6, ["Home"]),
]
_WEEKEND = [
    (10, 0.5, ["Café", "Park"]),
    (14, 0.6, ["Shop", "Museum", "Park"]),
    (19, 0.6, ["Restaurant", "Bar"]),
    (22, 0.6, ["Home"]),
]


class _City:
    """Public places clustered in districts, then one home for each resident. Positions are km."""

    def __init__(self, random: np.random.Generator, places: int, residents: int) -> None:
        self.random = random
        centres = random.normal(0, 4.5, (_DISTRICTS, 2))
        spread = np.repeat([0.7, 1.8], [places, residents])[:, None]
        around = centres[random.integers(_DISTRICTS, size=len(spread))]
        self.position: Floats = around + random.normal(0, spread, around.shape)
        public = random.choice(list(_PUBLIC), places, p=list(_PUBLIC.values()))
        public[: len(_PUBLIC)] = list(_PUBLIC)
        self.category = np.concatenate([public, np.repeat("Home", residents)])
        self.appeal = random.lognormal(0, 1, len(spread))

    def choose(self, category: str, here: int, visits: Ints, curiosity: float) -> int:
        """Return to a place by habit, or explore. Either way, nearer is likelier."""
        options = np.flatnonzero(self.category == category)
        known = visits[options]
        explores = self.random.random() < curiosity / (1 + known.sum()) ** 0.3 or not known.any()
        km = np.linalg.norm(self.position[options] - self.position[here], axis=1)
        weights = (self.appeal[options] if explores else known) / (0.5 + km) ** 2
        return int(self.random.choice(options, p=weights / weights.sum()))

    def live(self, home: int, days: int) -> list[tuple[int, int]]:
        """One resident's check-ins, as (place, seconds since the start)."""
        visits = np.zeros(len(self.category), dtype=np.int64)
        fixed = {"Home": home, "Office": self.choose("Office", home, visits, 1)}
        curiosity, keenness = self.random.uniform(0.2, 0.7), self.random.uniform(0.5, 1.1)
        checkins = []
        for day in range(days):
            here = home
            for hour, chance, choices in _WEEKDAY if day % 7 < 5 else _WEEKEND:
                if self.random.random() < chance * keenness:
                    category = choices[self.random.integers(len(choices))]
                    if category in fixed:
                        here = fixed[category]
                    else:
                        here = self.choose(category, here, visits, curiosity)
                    visits[here] += 1
                    seconds = (day * 24 + hour) * 3600 + int(self.random.integers(3000))
                    checkins.append((here, seconds))
        return checkins


def simulate_city(
    seed: int = 0, residents: int = 120, places: int = 600, days: int = 70
) -> pl.DataFrame:
    """Check-ins in time order. The city lies at 0° N, 30° W, in open ocean."""
    city = _City(np.random.default_rng(seed), places, residents)
    rows = [
        (who, *checkin) for who in range(residents) for checkin in city.live(places + who, days)
    ]
    resident, place, seconds = np.array(rows).T
    degrees = (city.position[place] / _KM_PER_DEGREE + [0, -30]).round(6)
    table = {
        "user_id": [f"sim-user-{number:03}" for number in resident],
        "place_id": [f"sim-place-{number:03}" for number in place],
        "category": city.category[place],
        "latitude": degrees[:, 0],
        "longitude": degrees[:, 1],
        "utc_time": _START + pl.Series(seconds * 1000).cast(pl.Duration("ms")),
    }
    return pl.DataFrame(table).sort("utc_time", "user_id")
