"""What `/metrics` tells Prometheus. No label holds anything that a caller wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.03, 0.1, 0.3, 1, 3)
_SIZES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "nextstop_request_seconds",
            "The time from a request's arrival to its answer.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.batches = Histogram(
            "nextstop_batch_size",
            "How many requests were answered together.",
            ["dataset"],
            buckets=_SIZES,
            registry=registry,
        )
        self.fallbacks = Counter(
            "nextstop_fallbacks",
            "Lists for users of whom the model could read nothing.",
            ["dataset"],
            registry=registry,
        )
        self.events = Counter(
            "nextstop_events", "New live events that were stored.", ["dataset"], registry=registry
        )
        self.failures = Counter(
            "nextstop_refresh_failures",
            "Failed attempts to take up a new model, or to read the live events.",
            ["dataset", "of"],
            registry=registry,
        )
        self.model = Gauge(
            "nextstop_model", "1 for the model in use.", ["dataset", "model"], registry=registry
        )
