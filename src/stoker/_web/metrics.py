"""Prometheus metrics. They are read from the state when they are asked for, so they cost nothing between scrapes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CollectorRegistry, CounterMetricFamily, GaugeMetricFamily, Metric

from stoker import __version__
from stoker._web.pages import HEADERS

Values = float | Mapping[Any, float | None]  # by a tuple of their labels' values; None is not known


def gauge(name: str, meaning: str, values: Values, labels: Sequence[str] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"stoker_{name}", meaning, labels=labels), values)


def counter(name: str, meaning: str, values: Values, labels: Sequence[str] = ()) -> Metric:
    """Its name gains `_total`."""
    return _filled(CounterMetricFamily(f"stoker_{name}", meaning, labels=labels), values)


def exposition(role: str, metrics: Iterable[Metric]) -> web.Response:
    info = gauge("info", "The version, and what is running.", {(__version__, role): 1}, ("version", "role"))
    registry = CollectorRegistry()
    registry.register(_Ready([info, *metrics]))
    headers = HEADERS | {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=generate_latest(registry), headers=headers)


@dataclass(eq=False)  # the registry hashes it
class _Ready:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric(labels, value)
    return family
