"""Where the daemon's core spends its time, by perf."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass

from bench import markdown
from bench.rig import BenchError, Rig, output_of, progress
from bench.speed import targets_serving
from bench.workloads import Row

RUN_LENGTHS = 6
TOP_FUNCTIONS = 4
KERNEL = "[kernel.kallsyms]"


@dataclass(frozen=True)
class Profile:
    """Percentages of the samples."""

    kernel: float
    functions: list[tuple[str, float]]


def parse(script: str) -> Profile:
    """From the lines of `perf script -F ip,sym,dso`."""
    samples = re.findall(r"^\s*[0-9a-f]+ (\S+) \((.*)\)$", script, re.MULTILINE)
    if not samples:
        raise BenchError("perf took no samples")
    # Link-time optimisation adds suffixes such as .lto_priv.0.
    functions = Counter(function.split(".")[0] for function, _ in samples)
    return Profile(
        100 * sum(program == KERNEL for _, program in samples) / len(samples),
        [(name, 100 * count / len(samples)) for name, count in functions.most_common()],
    )


def take(rig: Rig, row: Row) -> Profile:
    progress(f"the profile of {row.name}")
    seconds = RUN_LENGTHS * rig.seconds
    with (
        tempfile.TemporaryDirectory() as folder,
        targets_serving(rig, row.device, rig.contenders[:1]) as (target,),
    ):
        target.resume()
        with rig.generator.start(
            target.export, "-t", 10 * seconds + 10, *row.options.split()
        ) as load:
            load.ready()
            record = ["record", "-q", "-e", "cpu-clock", "-C", str(rig.daemon_core)]
            output_of("perf", *record, "-o", f"{folder}/samples", "sleep", str(seconds))
        return parse(output_of("perf", "script", "-F", "ip,sym,dso", "-i", f"{folder}/samples"))


def table(profiles: dict[Row, Profile]) -> str:
    def top(profile: Profile) -> str:
        functions = profile.functions[:TOP_FUNCTIONS]
        return ", ".join(f"`{name}` {share:.0f}" for name, share in functions)

    lines = [[row.name, f"{each.kernel:.0f}", top(each)] for row, each in profiles.items()]
    return markdown.table(["Profile of Basalt's core", "Kernel, %", "Top functions, %"], lines)
