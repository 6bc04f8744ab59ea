"""What status says of vhost controllers and their guests."""

from collections.abc import Iterator, Mapping

from .. import access, disks, types
from ..wording import counted
from . import status_of_disks
from .status_of_disks import Gaps
from .tree import Node


def trees(
    controllers: list[types.VhostController],
    scsi_config: access.Config,
    devices: Mapping[str, str],
    gaps: Gaps,
) -> Iterator[Node]:
    started = {
        call["params"]["ctrlr"]
        for call in scsi_config
        if call["method"] == "vhost_start_scsi_controller"
    }
    for controller in controllers:
        name, place, served = controller["ctrlr"], controller["socket"], disks.of_vhost(controller)
        if block := controller["backend_specific"].get("block"):
            kind = "vhost-user-blk, read-only" if block["readonly"] else "vhost-user-blk"
            texts = [devices.get(each.bdev, each.bdev) for each in served]
            parts = [Node(f"disk: {texts[0] if texts else 'MISSING: its bdev has gone'}")]
        else:
            kind = "vhost-user-scsi"
            place = place if name in started else "WAITING for vhost_start_scsi_controller"
            parts = list(status_of_disks.nodes("target", served, devices, gaps["vhost_scsi", name]))
        guests = [_guest(each) for each in controller["sessions"]] or [Node("no guest is attached")]
        yield Node(f"{name} ({kind}): {place}", parts + guests)


def _guest(session: types.VhostSession) -> Node:
    state = counted(session["max_queues"], "queue") if session["started"] else "no driver yet"
    return Node(f"guest in process {session['pid']}: {state}")
