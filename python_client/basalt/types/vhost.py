# Generated from rpc/schema by generate.py. Do not edit.
from typing import NotRequired, TypedDict

from .iscsi import ScsiReservations


class VhostSession(TypedDict):
    vid: int
    id: int
    name: str
    # Whether the guest's driver has set up a queue.
    started: bool
    # The queues that it has set up.
    max_queues: int
    inflight_task_cnt: int
    # The process that has connected. SPDK lacks this.
    pid: int


class VhostBlock(TypedDict):
    readonly: bool
    # Left out if it has gone.
    bdev: NotRequired[str]
    transport: str


class VhostScsiLun(TypedDict):
    id: int
    bdev_name: str
    # SPDK lacks this.
    reservations: NotRequired[ScsiReservations]


class VhostScsiTarget(TypedDict):
    scsi_dev_num: int
    id: int
    target_name: str
    luns: list[VhostScsiLun]


class VhostBackend(TypedDict):
    block: NotRequired[VhostBlock]
    scsi: NotRequired[list[VhostScsiTarget]]


class VhostController(TypedDict):
    ctrlr: str
    # The reactors that may serve it, in hexadecimal.
    cpumask: str
    delay_base_us: int
    iops_threshold: int
    socket: str
    sessions: list[VhostSession]
    backend_specific: VhostBackend


class VirtioBlkTransport(TypedDict):
    name: str
