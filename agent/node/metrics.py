"""The node's figures, for Prometheus."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from ..calls.history import Point
from ..events import FRAUD_ALERTS, Event

_GAUGES = {
    "ready": "1 while new calls are taken",
    "calls": "Calls in progress",
    "workers": "Worker processes running",
    "workers_replaced": "Workers that have died or hung since the start",
    "lag_seconds": "How long the oldest request has waited for a worker",
    "load": "The share of their time that the workers need to keep up",
    "reduced": "1 while settled calls are scored less",
    "refusing": "1 while new calls are refused for the load",
    "redis": "1 while Redis answers",
    "database": "1 while the database answers",
    "verdicts_unpublished": "Verdicts dropped since the start because Redis was away too long",
    "rebuilding": "Voiceprints waiting to be rebuilt",
    "speakers": "Voiceprints being scored",
}


class Metrics:
    def __init__(self, status: Callable[[], Mapping[str, Any]]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        for name, text in _GAUGES.items():
            gauge = Gauge(f"callprint_{name}", text, registry=registry)
            gauge.set_function(lambda read=itemgetter(name): read(status()))
        self.refused = Counter("callprint_refused_calls", "Calls and OPTIONS turned away", registry=registry)
        self._ended = Counter(
            "callprint_ended_calls", "Ended calls", ["source", "profile", "decision"], registry=registry
        )
        self._alerts = Counter(
            "callprint_alerts", "Calls that ended with an alert", ["alert"], registry=registry
        )
        for alert in FRAUD_ALERTS:  # Prometheus sees no increase in a series that starts at 1
            self._alerts.labels(alert)
        self._validations = Counter(
            "callprint_number_validations",
            "Ended calls, by the carrier's word on the caller's number",
            ["verstat", "attestation"],
            registry=registry,
        )
        self._to_decision = Histogram(
            "callprint_decision_seconds",
            "Audio received before a call's first accept or reject",
            buckets=(1, 2, 3, 5, 7, 10, 15, 20, 30, 60),
            registry=registry,
        )

    def count(self, ended: Event, timeline: list[Point]) -> None:
        self._ended.labels(ended["source"], ended["profile"], ended["decision"]).inc()
        self._validations.labels(ended.get("verstat") or "none", ended.get("attestation") or "none").inc()
        for alert in ended["alerts"]:
            self._alerts.labels(alert).inc()
        if decided := next((point for point in timeline if point["decision"] in ("accept", "reject")), None):
            self._to_decision.observe(decided["audio_seconds"])

    def text(self) -> bytes:
        return generate_latest(self._registry)
