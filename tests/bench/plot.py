"""Charts in plain SVG."""

import math
from dataclasses import dataclass
from html import escape
from itertools import pairwise

from bench.markdown import number
from bench.spread import Spread

WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW_HEIGHT = 820, 270, 730, 40, 52, 26
INK, GRID, BAR, AIM = "#24292f", "#d8dee4", "#6ea8dc", "#cf4a00"
SERIES_COLOURS = ["#1f6feb", AIM, "#6e7781"]
COLUMNS, PANEL_HEIGHT = 3, 220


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


def opening(title: str, height: int) -> list[str]:
    return [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<g font-weight="bold">{text(WIDTH / 2, 24, title, "middle")}</g>',
    ]


def bar_chart(title: str, bars: list[Bar], baseline: float = 0) -> str:
    marks = ticks(max(baseline, *(max(bar.spread.high, bar.aim or 0) for bar in bars)))
    floor = TOP + ROW_HEIGHT * len(bars)
    height = floor + BOTTOM

    def x(value: float) -> float:
        return LEFT + (RIGHT - LEFT) * value / marks[-1]

    parts = opening(title, height)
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


def panel(name: str, series: dict[str, dict[str, float]], left: float, top: float) -> list[str]:
    width, floor = WIDTH / COLUMNS - 84, top + PANEL_HEIGHT - 44
    marks = ticks(max(value for each in series.values() for value in each.values()))
    steps = list(next(iter(series.values())))
    xs = [left + width * (index + 0.5) / len(steps) for index in range(len(steps))]

    def y(value: float) -> float:
        return floor - (floor - top - 26) * value / marks[-1]

    parts = [text(left + width / 2, top + 14, name, "middle")]
    parts += [text(x, floor + 16, step, "middle") for x, step in zip(xs, steps, strict=True)]
    for mark in marks:
        parts.append(line(left, y(mark), left + width, y(mark), GRID))
        parts.append(text(left - 6, y(mark) + 4, f"{mark:,.10g}", "end"))
    for values, colour in zip(series.values(), SERIES_COLOURS, strict=False):
        points = [(x, y(values[step])) for x, step in zip(xs, steps, strict=True)]
        parts += [line(*a, *b, colour, 2) for a, b in pairwise(points)]
        parts += [f'<circle cx="{a:.1f}" cy="{b:.1f}" r="4" fill="{colour}"/>' for a, b in points]
    return parts


def line_charts(title: str, axis: str, panels: dict[str, dict[str, dict[str, float]]]) -> str:
    """Each panel has the same series, and each series a value at each step of the axis."""
    height = TOP + PANEL_HEIGHT * math.ceil(len(panels) / COLUMNS) + 20
    parts = opening(title, height)
    for index, (name, series) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        parts += panel(name, series, 76 + column * WIDTH / COLUMNS, TOP + row * PANEL_HEIGHT)
    parts.append(text(76, height - 14, f"Across: {axis.lower()}. Dots: medians."))
    names = next(iter(panels.values()))
    for index, (name, colour) in enumerate(zip(names, SERIES_COLOURS, strict=False)):
        parts.append(f'<g fill="{colour}">{text(560 + 80 * index, height - 14, f"● {name}")}</g>')
    return "\n".join([*parts, "</svg>", ""])
