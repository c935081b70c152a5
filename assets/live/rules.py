"""What a dataset asks of a live event, so that no accepted event can make a later run fail."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from ..settings import DatasetSettings, Domains
from ..sources import side_of
from .event import EventError, LiveEvent

# What `raw_events` calls the domains, unless a column names them.
SIDE_NAMES = {True: "target", False: "source"}


@dataclass(frozen=True)
class Rules:
    """`behaviours` are those that the files have, or None if they have not been read yet."""

    settings: DatasetSettings
    behaviours: Collection[str] | None = None

    def parse(self, batch: Sequence[object]) -> list[LiveEvent]:
        """Check what a caller sent. The first bad event raises an `EventError`."""
        events = []
        for index, sent in enumerate(batch):
            try:
                events.append(event := LiveEvent.parse(sent, self.settings.time.zone))
                self.require_usable(event)
                self._refuse_unread(event)
            except EventError as error:
                raise EventError(error.field, error.problem, index) from None
        return events

    def require_usable(self, event: LiveEvent) -> None:
        """Raise an `EventError` if the event lacks what every row of the dataset has."""
        settings, columns, domains = self.settings, self.settings.columns, self.settings.domains
        if settings.split.method == "column":
            raise EventError(
                None,
                "belongs to no part of this dataset's split, which its files give. Choose another "
                "split.method to take live events.",
            )
        has_own_order = event.order is not None and columns.order and not columns.time
        if settings.is_ordered and event.timestamp is None and not has_own_order:
            raise EventError("timestamp", "is missing.")
        if columns.rating and event.rating is None:
            raise EventError("rating", "is missing, and every event of this dataset has one.")
        if settings.behaviour_kinds:
            self._require_behaviours(event.behaviour)
        if domains and domains.by != "category" and is_target(event.domain, domains) is None:
            names = SIDE_NAMES.values() if domains.by == "file" else _domain_names(domains)
            raise EventError("domain", f"should be one of {', '.join(names)}.")

    def _require_behaviours(self, sent: tuple[str, ...] | None) -> None:
        kinds = self.settings.behaviour_kinds
        assert kinds is not None
        others = () if kinds.is_complete else self.behaviours
        known = list(dict.fromkeys([*kinds.named(), *(others or ()), *kinds.ignore]))
        if sent is None or (others is not None and not set(sent) <= set(known)):
            raise EventError("behaviour", f"should be one or more of {', '.join(known)}.")

    def _refuse_unread(self, event: LiveEvent) -> None:
        """Passing over one of these fields would change what the event means."""
        settings, domains = self.settings, self.settings.domains
        reads = {
            "behaviour": settings.behaviour_kinds,
            "rating": settings.columns.rating,
            "order": settings.columns.order,
            "domain": domains and domains.by != "category",
        }
        for name, is_read in reads.items():
            if not is_read and getattr(event, name) is not None:
                raise EventError(name, "is not a column of this dataset's events. Leave it out.")


@lru_cache(maxsize=1024)
def is_target(domain: str | None, domains: Domains) -> bool | None:
    """Whether an event's `domain` names the target or the source. None if it names neither."""
    if domain is None or domains.by == "file":
        return {name: side for side, name in SIDE_NAMES.items()}.get(domain or "")
    found: bool | None = pl.DataFrame({"domain": [domain]}).select(side_of(domains)).item()
    return found


def _domain_names(domains: Domains) -> list[str]:
    return [*domains.target, *(domains.source or ["or any other name for the source"])]
