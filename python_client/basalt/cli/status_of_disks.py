"""What status says of the disks of a SCSI target, over iSCSI and vhost alike."""

from collections.abc import Iterable, Iterator, Mapping

from .. import types
from ..disks import Disk
from . import status_of_access
from .tree import Node

# The missing settings, by the kind and name of what they are a part of, or else under None.
Gaps = dict[tuple[str, str] | None, list[types.MissingSetting]]


def nodes(
    noun: str, disks: Iterable[Disk], devices: Mapping[str, str], gaps: list[types.MissingSetting]
) -> Iterator[Node]:
    found = {
        number: (devices.get(bdev, bdev), status_of_access.logical_unit(reservations))
        for number, bdev, reservations in disks
    }
    for gap in gaps:
        found[int(gap["name"].rpartition("/")[2])] = f"MISSING: {gap['reason']}", []
    for number in sorted(found):
        text, details = found[number]
        yield Node(f"{noun} {number}: {text}", details)
