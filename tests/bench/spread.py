"""The median and spread of repeated measurements, and of paired ratios."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import quantiles


@dataclass(frozen=True)
class Spread:
    """The quartiles: half of the values lie between low and high."""

    low: float
    median: float
    high: float


def spread_of(values: Iterable[float]) -> Spread:
    listed = list(values)
    if len(listed) == 1:
        return Spread(listed[0], listed[0], listed[0])
    return Spread(*quantiles(listed, n=4, method="inclusive"))


def paired_ratio(
    ours: Iterable[float], theirs: Iterable[float], lower_is_better: bool = False
) -> Spread:
    """Above 1 is in our favour. Dividing within each round cancels what slowed both sides."""
    over, under = (theirs, ours) if lower_is_better else (ours, theirs)
    return spread_of(a / b for a, b in zip(over, under, strict=True))
