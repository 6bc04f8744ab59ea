"""Judges how a running daemon admits hosts. docs/watching.md lists the checks."""

import stat
from collections.abc import Iterator
from pathlib import Path

from .. import access, types
from ..errors import BasaltError
from ..keys import named_by
from ..urls import hide_passwords
from ..wording import counted, some
from . import queries
from .display import place
from .machine_checks import Finding, Level
from .session import Session

QUERIES: list[queries.Query] = [
    "keyring_get_keys",
    "nvmf_get_subsystems",
    ("framework_get_config", {"name": "bdev"}),
    ("framework_get_config", {"name": "nvmf"}),
]


def findings(session: Session, root: Path | None) -> list[Finding]:
    """Key files are looked for under the root, if the daemon is on this machine."""
    try:
        keys, subsystems, bdev_config, nvmf_config = queries.ask(session, QUERIES)
        keyed = [each["nqn"] for each in subsystems if any(map(named_by, each["hosts"]))]
        queues = queries.ask_each(session, "nvmf_subsystem_get_qpairs", keyed)
    except BasaltError as error:
        return [Finding(Level.UNKNOWN, hide_passwords(str(error)))]
    users, listeners = access.key_users(bdev_config + nvmf_config), access.Listeners(nvmf_config)
    found = [each for key in keys for each in _key(key, users.get(key["name"], []), root)]
    for subsystem in subsystems:
        found += _doors(subsystem, listeners)
        found += _connections(subsystem, queues.get(subsystem["nqn"], []))
    fact = f"{counted(len(keys), 'key')}, and no way around one" if keys else "no key is in use"
    return found or [Finding(Level.OK, fact)]


def _key(key: types.Key, users: list[str], root: Path | None) -> Iterator[Finding]:
    name = key["name"]
    if key["removed"]:
        yield Finding(
            Level.PROBLEM,
            f"key {name} is not in the keyring, so {some(users)} can make no new connection",
            "add it with keyring_file_add_key; if it is missing, rpc.py status says why",
        )
    elif root and (fault := fault_of_file(root, key["path"])):
        yield Finding(
            Level.ADVICE,
            f"{key['path']} {fault}, so key {name} will be missing after a restart",
            "put the key there, with mode 600 and the daemon's user as its owner",
        )


def fault_of_file(root: Path, path: str) -> str | None:
    """Of one that holds a secret."""
    try:
        mode = (root / path.lstrip("/")).stat().st_mode
    except FileNotFoundError:
        return "has gone"
    except OSError:
        return None  # its folder is for the daemon's user alone
    return "is open to others" if mode & (stat.S_IRWXG | stat.S_IRWXO) else None


def _doors(subsystem: types.Subsystem, listeners: access.Listeners) -> Iterator[Finding]:
    nqn, hosts, clear = subsystem["nqn"], subsystem["hosts"], listeners.in_the_clear(subsystem)
    with_psk = [host["nqn"] for host in hosts if "psk" in host]
    if with_psk and clear:
        yield Finding(
            Level.ADVICE,
            f"{some(with_psk)} can reach {nqn} in the clear in spite of a psk, "
            f"at {some([place(each) for each in clear])}",
            "remove each such listener, and on TCP add it again with --secure-channel",
        )
    has_secure = len(clear) < len(subsystem["listen_addresses"])
    if has_secure and not with_psk:
        yield Finding(
            Level.PROBLEM,
            f"{nqn} has a listener that requires TLS, and no host with a psk",
            "give its hosts one with nvmf_subsystem_add_host or nvmf_subsystem_set_keys",
        )
    elif has_secure and not clear and (shut_out := [h["nqn"] for h in hosts if "psk" not in h]):
        yield Finding(
            Level.PROBLEM,
            f"every listener of {nqn} requires TLS, and there is no psk for {some(shut_out)}",
            "give each one with nvmf_subsystem_set_keys",
        )
    is_open = subsystem["allow_any_host"] and clear and subsystem["subtype"] != "Discovery"
    # Under another NQN, a host would not see a namespace that is shown to its own.
    is_bare = any("hosts" not in each for each in subsystem.get("namespaces", []))
    if is_open and is_bare and any("dhchap_key" in host for host in hosts):
        yield Finding(
            Level.ADVICE,
            f"{nqn} admits any host, so one that gives another NQN needs no key",
            f"run rpc.py nvmf_subsystem_allow_any_host -d {nqn}",
        )


def _connections(subsystem: types.Subsystem, queues: list[types.Qpair]) -> Iterator[Finding]:
    keyed = {host["nqn"] for host in subsystem["hosts"] if "dhchap_key" in host}
    if unchecked := sorted(keyed & {each["hostnqn"] for each in queues if "auth" not in each}):
        yield Finding(
            Level.ADVICE,
            f"{some(unchecked)} connected to {subsystem['nqn']} before a key was required",
            "disconnect each and connect it again, with its key",
        )
