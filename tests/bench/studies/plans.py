"""What each study varies and measures, and its table and plot."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median

from bench import markdown, plot
from bench.page import Block
from bench.rig import Rig, progress, take_turns
from bench.spread import paired_ratio
from bench.studies.initiators import PERCENTILES, Load, Workload
from bench.studies.setting import Setting, Stack
from bench.studies.trials import Trial

ROUNDS, CONNECTIONS, TAIL_SECONDS = 5, [1, 4, 8, 16, 64], 2
SMALL = [
    Workload("4 KiB read", "randread", 4096, 100),
    Workload("4 KiB write", "randwrite", 4096, 0),
    Workload("4 KiB 70/30", "randrw", 4096, 70),
]
LARGE = [
    Workload("128 KiB read", "read", 128 << 10, 100),
    Workload("128 KiB write", "write", 128 << 10, 0),
    Workload("128 KiB 70/30", "rw", 128 << 10, 70),
]

# One round's figure at each step of the study.
Series = dict[str, float]


def doublings(cores: list[int]) -> list[list[int]]:
    counts = {min(1 << power, len(cores)) for power in range(len(cores).bit_length() + 1)}
    return [cores[:count] for count in sorted(counts)]


def spread(
    setting: Setting, workload: Workload, connections: int, depth: int, seconds: float
) -> Load:
    """Over as many of the initiator's cores as divide the connections evenly."""
    most = len(setting.initiator_cores)
    count = max(each for each in range(1, most + 1) if connections % each == 0)
    return Load(workload, setting.initiator_cores[:count], connections // count, depth, seconds)


def target_scaling(setting: Setting, stack: Stack, workload: Workload, seconds: float) -> Series:
    if setting.ssd:
        return initiator_scaling(setting, stack, workload, seconds)
    series = {}
    for cores in doublings(setting.target_cores):
        load = spread(
            setting, workload, min(4 * len(cores), 64), 64 if workload in SMALL else 8, seconds
        )
        trial = Trial(stack.target, cores, setting.stacks[0].initiator, load)
        series[str(len(cores))] = trial.run(setting).iops
    return series


def initiator_scaling(setting: Setting, stack: Stack, workload: Workload, seconds: float) -> Series:
    series = {}
    for cores in doublings(setting.initiator_cores):
        load = Load(workload, cores, 1, 128 if workload in SMALL else 32, seconds)
        trial = Trial(setting.stacks[0].target, setting.target_cores, stack.initiator, load)
        series[str(len(cores))] = trial.run(setting).iops
    return series


def tail_latency(setting: Setting, stack: Stack, workload: Workload, seconds: float) -> Series:
    load = spread(setting, workload, 1, 1, max(seconds, TAIL_SECONDS))
    figures = Trial(stack.target, setting.target_cores[:1], stack.initiator, load).run(setting)
    return {f"p{rank}": us for rank, us in zip(PERCENTILES, figures.percentiles_us, strict=True)}


def efficiency(setting: Setting, stack: Stack, workload: Workload, seconds: float) -> Series:
    initiator = stack.initiator if setting.ssd else setting.stacks[0].initiator
    series = {}
    for count in CONNECTIONS:
        load = spread(setting, workload, count, 16, seconds)
        trial = Trial(stack.target, setting.target_cores, initiator, load)
        series[str(count)] = trial.iops_per_core(setting)
    return series


@dataclass(frozen=True)
class Study:
    key: str
    title: str
    step: str
    unit: str
    workloads: list[Workload]
    measure: Callable[[Setting, Stack, Workload, float], Series]


STUDIES = [
    Study("study-targets", "Target scaling", "Cores", "IOPS", SMALL + LARGE, target_scaling),
    Study("study-initiators", "Initiator scaling", "Cores", "IOPS", SMALL, initiator_scaling),
    Study("study-tails", "Latency at depth 1", "Percentile", "µs", SMALL, tail_latency),
    Study("study-connections", "IOPS per core used", "Connections", "IOPS", SMALL, efficiency),
]

# For each contender's name, its series in each round.
Rounds = dict[str, list[Series]]


def measure(rig: Rig, setting: Setting, study: Study, workload: Workload) -> Rounds:
    progress(f"{study.title}, {workload.name}")
    series = take_turns(
        setting.stacks,
        min(rig.rounds, ROUNDS),
        lambda stack: study.measure(setting, stack, workload, rig.seconds),
    )
    return {stack.name: each for stack, each in zip(setting.stacks, series, strict=True)}


def table_rows(study: Study, name: str, rounds: Rounds) -> Iterable[list[str]]:
    for step in next(iter(rounds.values()))[0]:
        ours, *others = ([series[step] for series in each] for each in rounds.values())
        cells = (
            [
                markdown.quantity(median(theirs), study.unit),
                markdown.ratio(paired_ratio(ours, theirs, lower_is_better=study.unit == "µs")),
            ]
            for theirs in others
        )
        yield [name, step, markdown.quantity(median(ours), study.unit), *itertools.chain(*cells)]


def medians(rounds: Rounds) -> dict[str, Series]:
    return {
        name: {step: median(series[step] for series in each) for step in each[0]}
        for name, each in rounds.items()
    }


def report(rig: Rig, setting: Setting, study: Study, workloads: list[Workload]) -> Block:
    results = {each.name: measure(rig, setting, study, each) for each in workloads}
    ours, *others = (stack.name for stack in setting.stacks)
    header = ["Workload", study.step, ours, *itertools.chain(*([each, "Ratio"] for each in others))]
    rows = [row for name, rounds in results.items() for row in table_rows(study, name, rounds)]
    panels = {name: medians(rounds) for name, rounds in results.items()}
    svg = plot.line_charts(f"{study.title} ({study.unit})", study.step, panels)
    return Block(study.key, markdown.table(header, rows), svg)
