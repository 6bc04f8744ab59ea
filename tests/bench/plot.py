"""Bar charts in plain SVG."""

import math
from dataclasses import dataclass
from html import escape

from bench.markdown import number
from bench.spread import Spread

WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW_HEIGHT = 820, 270, 730, 40, 52, 26
INK, GRID, BAR, AIM = "#24292f", "#d8dee4", "#6ea8dc", "#cf4a00"


@dataclass(frozen=True)
class Bar:
    label: str
    spread: Spread
    aim: float | None = None


def ticks(largest: float) -> list[float]:
    """Round numbers from 0 to at least `largest`, in five steps or fewer."""
    power = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(power * each for each in (1, 2, 5, 10) if 5 * power * each >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(content)}</text>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    ends = f'x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"'
    return f'<line {ends} stroke="{colour}" stroke-width="{width}"/>'


def bar_chart(title: str, bars: list[Bar], baseline: float = 0) -> str:
    marks = ticks(max(baseline, *(max(bar.spread.high, bar.aim or 0) for bar in bars)))
    floor = TOP + ROW_HEIGHT * len(bars)
    height = floor + BOTTOM

    def x(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * value / marks[-1]

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<g font-weight="bold">{text(WIDTH / 2, 24, title, "middle")}</g>',
    ]
    for mark in marks:
        parts.append(line(x(mark), TOP, x(mark), floor, GRID))
        parts.append(text(x(mark), floor + 16, f"{mark:,.10g}", "middle"))
    for index, bar in enumerate(bars):
        y, spread = TOP + ROW_HEIGHT * (index + 0.5), bar.spread
        size = f'width="{x(spread.median) - LEFT:.1f}" height="16"'
        parts += [
            text(LEFT - 8, y + 4, bar.label, "end"),
            f'<rect x="{LEFT}" y="{y - 8:.0f}" {size} fill="{BAR}"/>',
            line(x(spread.low), y, x(spread.high), y, INK, 2),
            text(WIDTH - 12, y + 4, number(spread.median), "end"),
        ]
        if bar.aim:
            parts.append(line(x(bar.aim), y - 11, x(bar.aim), y + 11, AIM, 3))
    legend = "Bar: median. Black line: quartiles."
    if any(bar.aim for bar in bars):
        legend += " Orange mark: aim."
    parts.append(line(x(baseline), TOP, x(baseline), floor, INK))
    parts.append(text(WIDTH / 2, floor + 40, legend, "middle"))
    return "\n".join([*parts, "</svg>", ""])
