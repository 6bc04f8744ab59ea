"""gen_nvme, which looks at this machine and needs no daemon."""

from pathlib import Path

from .machine import UIO, VFIO, Machine
from .options import HOST_COMMANDS
from .output import print_json, warn
from .session import Session
from .usage import subcommand_parser

MACHINE = Machine(Path("/"))


def run(session: Session, words: list[str]) -> None:
    parser = subcommand_parser("gen_nvme", HOST_COMMANDS["gen_nvme"], "gen_nvme > nvme.json")
    parser.parse(words)
    calls = [
        {
            "method": "bdev_nvme_attach_controller",
            "params": {"name": f"Nvme{index}", "trtype": "PCIe", "traddr": address},
        }
        for index, address in enumerate(_bound_controllers())
    ]
    if not calls:
        warn("no NVMe controller is bound for user space; basalt-setup bind ADDRESS binds one")
    print_json({"subsystems": [{"subsystem": "bdev", "config": calls}]})


def _bound_controllers() -> list[str]:
    addresses = [ssd.address for ssd in MACHINE.ssds() if ssd.driver in (VFIO, UIO)]
    # A domain may have more than four digits.
    return sorted(addresses, key=lambda address: (len(address), address))
