"""The machines, cores and contenders of the studies, from the command line."""

import argparse
import re
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from bench.rig import BenchError, Rig
from bench.studies.initiators import BasaltPerf, Initiator, LinuxInitiator, SpdkPerf
from bench.studies.machines import Machine, Shell
from bench.studies.targets import Endpoint, LinuxTarget, Target, UserTarget
from bench.tools import NVME_PERF, OURS, find_peer_program
from support.guest import Guest
from support.ports import free_port

LAB_SSD = "0000:00:10.0"


@dataclass(frozen=True)
class Stack:
    name: str
    target: Target
    initiator: Initiator


@dataclass(frozen=True)
class Setting:
    stacks: list[Stack]  # Basalt's first
    here: Machine
    endpoint: Endpoint
    is_remote: bool
    target_cores: list[int]
    initiator_cores: list[int]
    ssd: str | None  # which then takes the target's place


def core_list(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,2-5")
    spans = (part.split("-") for part in text.split(","))
    cores = [core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)]
    if not cores:
        raise argparse.ArgumentTypeError(f"{text!r} names no core")
    return list(dict.fromkeys(cores))


def pci_address(text: str) -> str:
    if text != "lab" and not re.fullmatch(r"[0-9a-f]{4}(:[0-9a-f]{2}){2}\.[0-7]", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an address such as 0000:17:00.0")
    return text


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the studies, which --only study chooses").add_argument
    add("--target-cores", type=core_list, metavar="LIST", help="such as 0,2-5; one by default")
    add("--initiator-cores", type=core_list, metavar="LIST", help="another by default")
    add("--remote", metavar="ADDRESS", help="run the targets there, from the same paths")
    add("--remote-shell", metavar="COMMAND", help="what runs a command line there (ssh ADDRESS)")
    add("--linux", action="store_true", help="also Linux's own target and initiator; needs root")
    add(
        "--ssd",
        type=pci_address,
        metavar="ADDRESS",
        help="load this local SSD in place of a target, and DESTROY its data; 'lab' with --lab",
    )
    add("--lab", action="store_true", help="run in an emulated guest, which shows no speed")


def stacks_of(rig: Rig, options: argparse.Namespace) -> list[Stack]:
    ours, *peers = rig.contenders
    stacks = [Stack(ours.name, UserTarget(ours.program), BasaltPerf(OURS))]
    for peer in peers:
        if not (program := find_peer_program(peer.program, NVME_PERF)):
            raise BenchError(f"the studies need {NVME_PERF}, beside {peer.program}")
        stacks.append(Stack(peer.name, UserTarget(peer.program), SpdkPerf(program)))
    for contender in rig.contenders:
        rig.ask_version(contender.name, contender.program)
    return stacks + [Stack("Linux", LinuxTarget(), LinuxInitiator())] * options.linux


@contextmanager
def arranged(rig: Rig, options: argparse.Namespace) -> Iterator[Setting]:
    if options.remote and (options.lab or options.ssd):
        raise BenchError("--remote goes with neither --lab nor --ssd")
    if options.ssd and options.lab != (options.ssd == "lab"):
        raise BenchError("--ssd lab and --lab go together")
    stacks = stacks_of(rig, options)
    if options.lab:
        with closing(Guest("--memory", "3072", "--nvme", "1")) as guest:
            guest.run("sysctl vm.nr_hugepages=768")
            endpoint = Endpoint(guest, "127.0.0.1", 4420)
            yield Setting(stacks, guest, endpoint, False, [0], [1], options.ssd and LAB_SSD)
        return
    there = Shell()
    if options.remote:
        there = Shell(tuple(shlex.split(options.remote_shell or "") or ["ssh", options.remote]))
    yield Setting(
        stacks,
        Shell(),
        Endpoint(there, options.remote or "127.0.0.1", free_port()),
        bool(options.remote),
        options.target_cores or [rig.daemon_core],
        options.initiator_cores or [rig.load_core],
        options.ssd,
    )
