"""Figures and tables as text that reads well both in a terminal and rendered."""

import math

from bench.spread import Spread

ABSENT = "-"


def number(value: float) -> str:
    """Three significant digits, and no more than three decimals."""
    if abs(value) < 0.0005:
        return "0"
    rounded = float(f"{value:.3g}")
    decimals = 2 - math.floor(math.log10(abs(rounded)))
    return f"{rounded:,.{min(max(decimals, 0), 3)}f}"


def quantity(value: float, unit: str) -> str:
    return number(value) + (unit if unit.startswith("%") else f" {unit}")


def ratio(spread: Spread) -> str:
    return f"{spread.median:.2f} ({spread.low:.2f} to {spread.high:.2f})"


def verdict(aim: str, met: bool) -> str:
    return f"{aim}: {'met' if met else '**missed**'}"


def judged(spread: Spread, aim: float) -> list[str]:
    """The cells of a ratio, and of whether its median reaches an aim."""
    return [ratio(spread), verdict(f"{aim:.1f}", spread.median >= aim)]


def table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
