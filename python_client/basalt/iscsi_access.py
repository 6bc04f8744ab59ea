"""What the iSCSI target has, and who is logged in. status, doctor and the metrics share this."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from . import types

QUERIES = [
    "iscsi_get_options",
    "iscsi_get_target_nodes",
    "iscsi_get_portal_groups",
    "iscsi_get_initiator_groups",
    "iscsi_get_auth_groups",
    "iscsi_get_connections",
]


class Iscsi(NamedTuple):
    """The answers to QUERIES."""

    options: types.IscsiOptions
    targets: list[types.IscsiTargetNode]
    portal_groups: list[types.IscsiCreatePortalGroup]
    initiator_groups: list[types.IscsiCreateInitiatorGroup]
    auth_groups: list[types.IscsiAuthGroup]
    connections: list[types.IscsiConnection]


def sessions(
    connections: Iterable[types.IscsiConnection],
) -> dict[str, list[types.IscsiConnection]]:
    """By their target's name, without those that are ending."""
    found = defaultdict(list)
    for each in connections:
        if each["state"] == "running":
            found[each["target_node_name"]].append(each)
    return found
