"""The studies' arithmetic, and a short run of one through a remote shell."""

import argparse
import os
import re
import subprocess
import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench import plot
from bench.rig import BenchError
from bench.studies.initiators import Device, Figures, Load
from bench.studies.machines import Machine, Shell, cores_used
from bench.studies.plans import SMALL, doublings
from bench.studies.setting import Setting, core_list
from bench.studies.targets import Endpoint
from bench.studies.trials import Trial
from support.builds import ROOT
from support.ports import free_port


def test_cores_double_up_to_all_of_a_list() -> None:
    assert doublings(core_list("4,0-2,9-10,4")) == [[4], [4, 0], [4, 0, 1, 2], [4, 0, 1, 2, 9, 10]]
    assert doublings([3]) == [[3]]
    for text in "", "0x3", "3-1", "1,":
        with pytest.raises(argparse.ArgumentTypeError):
            core_list(text)


def test_waiting_and_stolen_time_is_no_use_of_a_core() -> None:
    before = "cpu  0 0 0 0 0 0 0 0 0 0\ncpu0 5 0 0 0 0 0 0 0 0 0\ncpu1 0 0 0 0 0 0 0 0 0 0"
    after = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 15 0 10 20 20 0 30 10 0 0\ncpu1 7 0 0 0 0 0 0 0 0 0"
    assert cores_used(before, after, [0]) == 0.5
    assert cores_used(before, after, None) == 1.5


class Brief:
    """A target, and an initiator that never connects to it."""

    def __init__(self, command: str) -> None:
        self.command = command

    def serving(self, at: Endpoint, cores: list[int]) -> AbstractContextManager[None]:
        return nullcontext()

    def prepare(self, machine: Machine, device: Device, load: Load) -> str:
        return self.command

    def finish(self, machine: Machine, device: Device) -> None:
        pass

    def read(self, output: str) -> Figures:
        return Figures(1, [])


@pytest.mark.parametrize(
    ("command", "complaint"), [("true", "each load ended before"), ("false", "status 1 from")]
)
def test_a_load_that_is_never_seen_is_not_waited_for(command: str, complaint: str) -> None:
    endpoint, brief = Endpoint(Shell(), "127.0.0.1", free_port()), Brief(command)
    trial = Trial(brief, [0], brief, Load(SMALL[0], [0], 1, 1, 0.1))
    with pytest.raises(BenchError, match=complaint):
        trial.iops_per_core(Setting([], Shell(), endpoint, False, [0], [0], None))


def test_a_line_chart_has_a_dot_for_each_figure() -> None:
    series = {"<a>": {"1": 5.0, "2": 9.0}, "b": {"1": 4.0, "2": 1.0}}
    chart = ElementTree.fromstring(plot.line_charts("T", "Cores", dict.fromkeys("wxyz", series)))
    assert len(chart.findall("{*}circle")) == 16


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the benchmark needs two cores")
def test_a_target_runs_through_the_remote_shell(tmp_path: Path) -> None:
    shell = tmp_path / "far shell"
    shell.write_text(f'#!/bin/sh\necho "$1" >>{tmp_path}/commands\nexec sh -c "$1"\n')
    shell.chmod(0o755)
    flags = ["--remote", "127.0.0.2", "--remote-shell", f"'{shell}'", "--rounds", "1"]
    output = subprocess.check_output(
        [sys.executable, "-P", "-m", "bench", "--only", "study-targets 4 KiB write", *flags],
        env={**os.environ, "PYTHONPATH": f"{ROOT}/python_client:{ROOT}/tests"},
        text=True,
    )
    assert re.search(r"\| 4 KiB write \| 1 +\| [\d,]+ IOPS", output)
    commands = (tmp_path / "commands").read_text()
    assert "basaltd" in commands and "basalt-perf" not in commands
