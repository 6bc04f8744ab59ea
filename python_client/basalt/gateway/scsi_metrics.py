"""The metrics of iSCSI. A disk's I/O is counted under its bdev, which serves nothing else."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from prometheus_client.core import Metric

from .. import iscsi_access, types
from .families import counter, gauge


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


SOURCES: list[tuple[Callable[..., Iterator[Metric]], list[str]]] = [
    (_targets, ["iscsi_get_target_nodes"]),
    (_sessions, ["iscsi_get_target_nodes", "iscsi_get_connections"]),
    (_logins, ["iscsi_get_stats"]),
]
