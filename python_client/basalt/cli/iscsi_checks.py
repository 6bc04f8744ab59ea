"""Judges how a running daemon admits iSCSI initiators. docs/watching.md lists the checks."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from .. import iscsi_access, types
from ..errors import BasaltError
from ..wording import counted, some
from . import queries
from .access_checks import fault_of_file
from .machine_checks import Finding, Level
from .session import Session

Secrets = Mapping[int, list[types.IscsiSecret]]  # by their auth group


def findings(session: Session, root: Path | None) -> list[Finding]:
    """Empty if iSCSI is not in use. Secrets' files are looked for under the root, if given."""
    try:
        iscsi = iscsi_access.Iscsi(*queries.ask(session, iscsi_access.QUERIES))
    except BasaltError:
        return []  # the check of access has said why
    secrets = {group["tag"]: group["secrets"] for group in iscsi.auth_groups}
    logged_in = iscsi_access.sessions(iscsi.connections)
    found = list(_files(secrets, root)) if root else []
    for group in iscsi.portal_groups:
        demands = group.get("discovery_auth") or iscsi.options
        found += _lockouts(f"discovery at portal group {group['tag']}", demands, secrets)
    for target in iscsi.targets:
        found += _lockouts(target["name"], target, secrets)
        found += _doors(target, iscsi)
        found += _ways_around(target, secrets, logged_in[target["name"]])
    if found or not iscsi.targets:
        return found
    guarded = sum(target["require_chap"] for target in iscsi.targets)
    return [Finding(Level.OK, f"{counted(len(iscsi.targets), 'target')}, {guarded} with CHAP")]


def _files(secrets: Secrets, root: Path) -> Iterator[Finding]:
    for tag, users in secrets.items():
        for user in users:
            for path in filter(None, [user.get("secret_file"), user.get("msecret_file")]):
                if fault := fault_of_file(root, path):
                    yield Finding(
                        Level.ADVICE,
                        f"{path} {fault}, so user {user['user']} of auth group {tag} will be "
                        "missing after a restart",
                        "put the secret there, with mode 600 and the daemon's user as its owner",
                    )


def _lockouts(what: str, demands: Mapping[str, Any], secrets: Secrets) -> Iterator[Finding]:
    tag = demands.get("chap_group", 0)
    users = secrets.get(tag, [])
    if demands.get("require_chap") and not users:
        method = "iscsi_auth_group_add_secret" if tag in secrets else "iscsi_create_auth_group"
        yield Finding(
            Level.PROBLEM,
            f"{what} requires CHAP, and auth group {tag} has no secret",
            f"add one with {method}; if one is missing, rpc.py status says why",
        )
    elif demands.get("mutual_chap") and (one_way := [u["user"] for u in users if "muser" not in u]):
        yield Finding(
            Level.PROBLEM,
            f"{what} requires mutual CHAP, and auth group {tag} has no muser for {some(one_way)}",
            "remove each secret, and add it again with a muser and an msecret",
        )


def _doors(target: types.IscsiTargetNode, iscsi: iscsi_access.Iscsi) -> Iterator[Finding]:
    listening = {group["tag"] for group in iscsi.portal_groups if not group.get("wait")}
    peopled = {
        group["tag"]
        for group in iscsi.initiator_groups
        if group["netmasks"] and not all(name.startswith("!") for name in group["initiators"])
    }
    maps = target["pg_ig_maps"]
    if not any(each["pg_tag"] in listening and each["ig_tag"] in peopled for each in maps):
        yield Finding(
            Level.ADVICE,
            f"no initiator can reach {target['name']}",
            "map an initiator group that has a name and a network to a portal group that listens",
        )


def _ways_around(
    target: types.IscsiTargetNode, secrets: Secrets, sessions: list[types.IscsiConnection]
) -> Iterator[Finding]:
    name, tag = target["name"], target["chap_group"]
    unchecked = sorted({each["initiator_name"] for each in sessions if "chap_user" not in each})
    if target["require_chap"] and unchecked:
        yield Finding(
            Level.ADVICE,
            f"{some(unchecked)} logged in to {name} before CHAP was required",
            "log each out and in again, with its secret",
        )
    elif not (target["require_chap"] or target["disable_chap"]) and secrets.get(tag):
        yield Finding(
            Level.ADVICE,
            f"{name} has the secrets of auth group {tag}, yet admits initiators that give none",
            f"set it with iscsi_target_node_set_auth -r -g {tag}",
        )
