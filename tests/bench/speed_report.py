"""The tables and plots of one speed section."""

from statistics import median

from bench import markdown, plot
from bench.page import Block
from bench.speed import Rounds
from bench.spread import Spread, paired_ratio, spread_of
from bench.workloads import Row

# A generator that found work for this share of its time had little to spare.
SATURATED = 0.9
MARK = "†"


def figures(row: Row, rounds: Rounds, name: str) -> list[float]:
    return [run.figures[row.figure.key] for run in rounds[name]]


def ratio(row: Row, rounds: Rounds, ours: str, peer: str) -> Spread:
    return paired_ratio(
        figures(row, rounds, ours), figures(row, rounds, peer), row.figure.lower_is_better
    )


def generator_busy(rounds: Rounds, name: str) -> float:
    return median(float(run.figures["busy"]) for run in rounds[name])


def figure_cell(row: Row, rounds: Rounds, name: str) -> str:
    if name not in rounds:
        return markdown.ABSENT
    text = markdown.quantity(median(figures(row, rounds, name)), row.figure.unit)
    return f"{text} {MARK}" if generator_busy(rounds, name) >= SATURATED else text


def ratio_cell(row: Row, rounds: Rounds, ours: str, peer: str) -> str:
    return markdown.ratio(ratio(row, rounds, ours, peer)) if peer in rounds else markdown.ABSENT


def meets_aim(row: Row, rounds: Rounds) -> bool:
    """False if it has none, or no peer ran."""
    ours, *peers = rounds
    return bool(row.aim and peers and ratio(row, rounds, ours, peers[0]).median >= row.aim)


def aim_cell(row: Row, rounds: Rounds, ours: str, peer: str) -> str:
    if row.aim is None or peer not in rounds:
        return markdown.ABSENT
    return markdown.verdict(f"{row.aim:.1f}", meets_aim(row, rounds))


def speed_table(names: list[str], results: dict[Row, Rounds]) -> str:
    """Aims are ratios to the first peer."""
    ours, *peers = names
    aimed_at = peers[:1] if any(row.aim for row in results) else []
    header = ["Workload", *names, *(f"Ratio to {peer}" for peer in peers), *["Aim"] * len(aimed_at)]
    lines = [
        [
            row.name,
            *(figure_cell(row, rounds, name) for name in names),
            *(ratio_cell(row, rounds, ours, peer) for peer in peers),
            *(aim_cell(row, rounds, ours, peer) for peer in aimed_at),
        ]
        for row, rounds in results.items()
    ]
    return markdown.table(header, lines)


def cost_cells(names: list[str], rounds: Rounds) -> list[str]:
    def side_by_side(texts: dict[str, str]) -> str:
        return " / ".join(texts.get(name, markdown.ABSENT) for name in names)

    ours, *peers = names
    work = {name: [run.work_us for run in runs] for name, runs in rounds.items()}
    cpu = {name: median(run.usage.cpu_percent for run in runs) for name, runs in rounds.items()}
    return [
        side_by_side({name: markdown.number(median(work[name])) for name in rounds}),
        *(
            markdown.ratio(paired_ratio(work[ours], work[peer], lower_is_better=True))
            if peer in rounds
            else markdown.ABSENT
            for peer in peers
        ),
        side_by_side({name: f"{cpu[name]:.0f}" for name in rounds}),
        side_by_side({name: f"{100 * generator_busy(rounds, name):.0f}" for name in rounds}),
    ]


def cost_table(names: list[str], results: dict[Row, Rounds]) -> str:
    header = [
        " / ".join(names),
        "Work per I/O, µs",
        *(f"Work ratio to {peer}" for peer in names[1:]),
        "Daemon CPU, %",
        "Generator busy, %",
    ]
    lines = [[row.name, *cost_cells(names, rounds)] for row, rounds in results.items()]
    return markdown.table(header, lines)


def chart(key: str, names: list[str], results: dict[Row, Rounds]) -> str:
    """Ratios to the first peer; without one, the figures that share the first row's unit."""
    ours, *peers = names
    bars = [
        plot.Bar(row.name, ratio(row, rounds, ours, peer), row.aim)
        for peer in peers[:1]
        for row, rounds in results.items()
        if peer in rounds
    ]
    if bars:
        title = f"{key.capitalize()}: {ours}'s ratio to {peers[0]} (above 1 is better)"
        return plot.bar_chart(title, bars, baseline=1)
    unit = next(iter(results)).figure.unit
    bars = [
        plot.Bar(row.name, spread_of(figures(row, rounds, ours)))
        for row, rounds in results.items()
        if row.figure.unit == unit
    ]
    return plot.bar_chart(f"{key.capitalize()}: {ours}, in {unit}", bars)


def report(key: str, names: list[str], results: dict[Row, Rounds]) -> Block:
    parts = [speed_table(names, results)]
    if MARK in parts[0]:
        parts.append(
            f"{MARK} The load generator was at least {SATURATED:.0%} busy and may be the limit, "
            "so see the work per I/O too."
        )
    parts.append(cost_table(names, results))
    return Block(key, "\n\n".join(parts), chart(key, names, results))
