"""Prometheus metrics. Every label comes from the server, so users cannot multiply them."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600)

REQUEST_SECONDS = Histogram(
    "trine_request_seconds",
    "From a request's arrival to the end of its reply.",
    ["model", "route", "status"],
    buckets=SECONDS,
)
QUEUE_SECONDS = Histogram(
    "trine_queue_seconds", "How long work waited for a worker.", ["model"], buckets=SECONDS
)
BATCH_SIZE = Histogram(
    "trine_batch_size",
    "Sentences in a decoding step, or graphs or images in a run.",
    ["model"],
    buckets=[2**power for power in range(11)],
)
TOKENS = Counter("trine_tokens", "Tokens decoded, counting a sentence's beams as one.", ["model"])
WAITING = Gauge("trine_waiting_requests", "Requests in a model's queue.", ["model"])
IN_PROGRESS = Gauge("trine_requests_in_progress", "Requests that are being read or answered.")
BAD_BUNDLES = Gauge("trine_bad_bundles", "Folders that could not be loaded.")


@cache
def request_seconds(model: str, route: str, status: int) -> Histogram:
    return REQUEST_SECONDS.labels(model, route, status)


class Meter:
    """One model's workers report here."""

    def __init__(self, model: str) -> None:
        self.waited = QUEUE_SECONDS.labels(model).observe
        self._batch_size, self._tokens = BATCH_SIZE.labels(model), TOKENS.labels(model)

    def batch(self, size: int, tokens: int = 0) -> None:
        if size:
            self._batch_size.observe(size)
            self._tokens.inc(tokens)
