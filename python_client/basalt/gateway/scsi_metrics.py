"""The metrics of iSCSI and vhost. A disk's I/O is counted under its bdev, which has one user."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from prometheus_client.core import Metric

from .. import disks, iscsi_access, types
from .families import Labels, counter, gauge


def _targets(targets: list[types.IscsiTargetNode]) -> Iterator[Metric]:
    yield gauge(
        "iscsi_target_chap_required",
        "Whether the target admits no one without CHAP.",
        ["target"],
        (([each["name"]], each["require_chap"]) for each in targets),
    )
    luns = [([each["name"], str(lun["lun_id"])], lun) for each in targets for lun in each["luns"]]
    yield gauge(
        "iscsi_lun_info",
        "The bdev that the LUN serves.",
        ["target", "lun", "bdev"],
        (([*values, lun["bdev_name"]], 1) for values, lun in luns),
    )
    tables = [(values, lun["reservations"]) for values, lun in luns if "reservations" in lun]
    yield gauge(
        "iscsi_lun_registrants",
        "Initiator ports that are registered for reservations.",
        ["target", "lun"],
        ((values, len(table["registrants"])) for values, table in tables),
    )
    yield gauge(
        "iscsi_lun_reservation",
        "An initiator port that holds the LUN's reservation.",
        ["target", "lun", "type", "initiator_port", "portal_group"],
        (
            ([*values, table["type"], each["initiator_port"], str(each["target_port"])], 1)
            for values, table in tables
            for each in table["registrants"]
            if each["holder"]
        ),
    )


def _sessions(
    targets: list[types.IscsiTargetNode], connections: list[types.IscsiConnection]
) -> Iterator[Metric]:
    logged_in = iscsi_access.sessions(connections)
    yield gauge(
        "iscsi_target_sessions",
        "Sessions that are logged in.",
        ["target"],
        (([each["name"]], len(logged_in[each["name"]])) for each in targets),
    )
    proofs: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for session in (each for target in targets for each in logged_in[target["name"]]):
        proofs[session["target_node_name"], session["initiator_name"]].append(
            "chap_user" in session
        )
    yield gauge(
        "iscsi_initiator_sessions",
        "The initiator's sessions: one for each path.",
        ["target", "initiator"],
        ((list(values), len(each)) for values, each in proofs.items()),
    )
    yield gauge(
        "iscsi_initiator_authenticated_sessions",
        "Those of its sessions that have passed CHAP.",
        ["target", "initiator"],
        ((list(values), sum(each)) for values, each in proofs.items()),
    )


def _logins(stats: types.IscsiStats) -> Iterator[Metric]:
    yield counter(
        "iscsi_logins",
        "Logins that have ended, those for discovery included.",
        ["result"],
        [(["admitted"], stats["logins"]), (["refused"], stats["refused_logins"])],
    )
    yield gauge("iscsi_pending_logins", "Those that are under way.", [], [([], stats["invalid"])])


def _controllers(controllers: list[types.VhostController]) -> Iterator[Metric]:
    rows = [
        (
            [each["ctrlr"], "blk" if "block" in each["backend_specific"] else "scsi"],
            each["sessions"],
        )
        for each in controllers
    ]
    yield gauge(
        "vhost_guests",
        "Virtual machines that are attached.",
        ["controller", "kind"],
        ((values, len(guests)) for values, guests in rows),
    )
    yield gauge(
        "vhost_queues",
        "The queues that their drivers have set up.",
        ["controller", "kind"],
        ((values, sum(each["max_queues"] for each in guests)) for values, guests in rows),
    )
    yield gauge(
        "vhost_pending_requests",
        "Their requests that are under way.",
        ["controller", "kind"],
        ((values, sum(each["inflight_task_cnt"] for each in guests)) for values, guests in rows),
    )
    yield gauge(
        "vhost_disk_info",
        "The bdev that the controller, or its target, serves.",
        ["controller", "target", "bdev"],
        ((values, 1) for each in controllers for values in _disks(each)),
    )


def _disks(controller: types.VhostController) -> Iterator[Labels]:
    is_block = "block" in controller["backend_specific"]
    for disk in disks.of_vhost(controller):
        yield [controller["ctrlr"], "" if is_block else str(disk.number), disk.bdev]


SOURCES: list[tuple[Callable[..., Iterator[Metric]], list[str]]] = [
    (_targets, ["iscsi_get_target_nodes"]),
    (_sessions, ["iscsi_get_target_nodes", "iscsi_get_connections"]),
    (_logins, ["iscsi_get_stats"]),
    (_controllers, ["vhost_get_controllers"]),
]
