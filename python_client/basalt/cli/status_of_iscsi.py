"""What status says of iSCSI's targets, sessions and groups."""

from collections.abc import Iterator, Mapping
from typing import Any

from .. import disks, types
from ..iscsi_access import Iscsi, sessions
from ..wording import some
from . import status_of_disks
from .status_of_disks import Gaps
from .tree import Node


def trees(iscsi: Iscsi, devices: Mapping[str, str], gaps: Gaps) -> Iterator[Node]:
    logged_in = sessions(iscsi.connections)
    listening = {group["tag"] for group in iscsi.portal_groups}
    with_users = {group["tag"] for group in iscsi.auth_groups if group["secrets"]}
    for target in iscsi.targets:
        name, luns = target["name"], disks.of_iscsi(target)
        parts = [
            *status_of_disks.nodes("LUN", luns, devices, gaps["iscsi_target", name]),
            *(_map(each, listening) for each in target["pg_ig_maps"]),
            *(_session(each, target) for each in logged_in[name]),
        ]
        admitted = _chap(target, with_users) if target["pg_ig_maps"] else "no initiator is allowed"
        yield Node(f"{name} (iSCSI, {admitted})", parts)
    groups = [
        *(_portal_group(each, iscsi.options, with_users) for each in iscsi.portal_groups),
        *map(_initiator_group, iscsi.initiator_groups),
        *map(_auth_group, iscsi.auth_groups),
    ]
    if groups:
        yield Node("iSCSI groups", groups)


def _chap(demands: Mapping[str, Any], with_users: set[int]) -> str:
    if not demands.get("require_chap"):
        return "no CHAP required"
    tag = demands.get("chap_group", 0)
    lack = "" if tag in with_users else ", which has NO SECRET"
    return f"{'mutual ' if demands.get('mutual_chap') else ''}CHAP by auth group {tag}{lack}"


def _map(pair: types.IscsiMap, listening: set[int]) -> Node:
    lack = "" if pair["pg_tag"] in listening else ", which is MISSING"
    return Node(f"for initiator group {pair['ig_tag']} at portal group {pair['pg_tag']}{lack}")


def _session(session: types.IscsiConnection, target: types.IscsiTargetNode) -> Node:
    words = [f"from {session['initiator_addr']} to {session['target_addr']}"]
    if "chap_user" in session:
        words.append(f"CHAP user {session['chap_user']}")
    elif target["require_chap"]:
        words.append("NOT AUTHENTICATED")
    words += ["header digests"] if session["header_digest"] else []
    words += ["data digests"] if session["data_digest"] else []
    return Node(f"initiator {session['initiator_name']}: {', '.join(words)}")


def _portal_group(
    group: types.IscsiCreatePortalGroup, options: types.IscsiOptions, with_users: set[int]
) -> Node:
    portals = ", ".join(f"{each['host']}:{each['port']}" for each in group["portals"])
    remarks = [f"discovery: {_chap(group.get('discovery_auth') or options, with_users)}"]
    remarks += ["private"] if group.get("private") else []
    remarks += ["WAITING for iscsi_start_portal_group"] if group.get("wait") else []
    return Node(f"portal group {group['tag']}: {portals} ({'; '.join(remarks)})")


def _initiator_group(group: types.IscsiCreateInitiatorGroup) -> Node:
    names, networks = some(group["initiators"]) or "no one", some(group["netmasks"]) or "nowhere"
    return Node(f"initiator group {group['tag']}: {names} from {networks}")


def _auth_group(group: types.IscsiAuthGroup) -> Node:
    users = [each["user"] + (" (mutual)" if "muser" in each else "") for each in group["secrets"]]
    return Node(f"auth group {group['tag']}: {some(users) or 'no user'}")
