"""The disks that an iSCSI target or a vhost controller serves, in one form."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from . import types


class Disk(NamedTuple):
    number: int
    bdev: str
    reservations: types.ScsiReservations | None


def of_iscsi(target: types.IscsiTargetNode) -> list[Disk]:
    return [
        Disk(lun["lun_id"], lun["bdev_name"], lun.get("reservations")) for lun in target["luns"]
    ]


def of_vhost(controller: types.VhostController) -> list[Disk]:
    backend = controller["backend_specific"]
    if "block" in backend:
        return [Disk(0, backend["block"]["bdev"], None)] if "bdev" in backend["block"] else []
    return [
        Disk(target["scsi_dev_num"], lun["bdev_name"], lun.get("reservations"))
        for target in backend.get("scsi", [])
        for lun in target["luns"]
    ]
