"""The sections of SPDK's INI files that make vhost controllers."""

from collections.abc import Callable

from ..declared.calls import Values
from ..declared.kinds import vhost
from .draft import Draft
from .ini_file import Section

TITLES = r"vhost(blk|scsi)\d+"
ADVICE = (
    "stop the guests for the move, since their disks get other identifiers; give basaltd the "
    "folder of their sockets with -S, and with -m every core that a controller's cpumask names"
)


def add(draft: Draft, named: Callable[[str], list[Section]]) -> None:
    """named gives the sections whose titles, in lower case, match a pattern."""
    for section in named(r"vhostblk\d+"):
        values, read_only = _controller(section), section.take("ReadOnly")
        values |= {"dev_name": section.require("Dev").text()}
        values |= {"readonly": bool(read_only and read_only.flag())}
        draft.add(section.where, vhost.BLOCK.key(values), vhost.BLOCK.method, values)
    for section in named(r"vhostscsi\d+"):
        values = _controller(section)
        lines = section.take_all("Target") + section.take_all("Dev")  # as it was called at first
        draft.add(section.where, vhost.SCSI.key(values), vhost.SCSI.method, values)
        for line in lines:
            number, bdev = line.fields("NUMBER BDEV")
            target = values | {"scsi_target_num": line.number(number), "bdev_name": bdev}
            draft.add(line.where, vhost.TARGET.key(target), vhost.TARGET.method, target)


def _controller(section: Section) -> Values:
    cores = section.take("Cpumask")
    return {"ctrlr": section.require("Name").text(), "cpumask": cores and cores.text()}
