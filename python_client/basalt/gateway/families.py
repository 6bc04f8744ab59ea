"""Makes Prometheus's families of metrics from rows of labels and numbers."""

import itertools
from collections.abc import Iterable

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

# Of the daemon's buckets, whose bounds are 2^i µs. Every one is a series for each device and
# host, so above 16 ms, where detail matters less, every second one is left out.
BOUNDS = {i: repr(2**i / 1e6) for i in [*range(2, 15), *range(16, 25, 2)]}

Labels = list[str]


def gauge(name: str, text: str, labels: Labels, rows: Iterable[tuple[Labels, float]]) -> Metric:
    family = GaugeMetricFamily(f"basalt_{name}", text, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def counter(name: str, text: str, labels: Labels, rows: Iterable[tuple[Labels, float]]) -> Metric:
    family = CounterMetricFamily(f"basalt_{name}", text, labels=labels)
    for values, number in rows:
        family.add_metric(values, number)
    return family


def histogram(
    name: str, text: str, labels: Labels, rows: Iterable[tuple[Labels, list[int], float]]
) -> Metric:
    family = HistogramMetricFamily(f"basalt_{name}", text, labels=labels)
    for values, counts, seconds in rows:
        totals = list(itertools.accumulate(counts))
        # Thousands of idle devices would otherwise fill each scrape with zeros.
        buckets = [(bound, totals[i]) for i, bound in BOUNDS.items()] if totals[-1] else []
        family.add_metric(values, [*buckets, ("+Inf", totals[-1])], seconds)
    return family
