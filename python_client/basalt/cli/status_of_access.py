"""What status says of keys, of who sees a namespace, and of reservations."""

from collections.abc import Iterator, Mapping, Sequence

from .. import access, types
from ..keys import named_by
from ..wording import counted, some
from .tree import Node

KINDS = {"tls": "TLS", "dhchap": "DH-HMAC-CHAP"}


def alarms(keys: list[types.Key]) -> Iterator[Node]:
    if absent := sum(key["removed"] for key in keys):
        yield Node(f"{counted(absent, 'key')} ABSENT; keyring_file_add_key puts one back")


def trees(keys: list[types.Key], users: Mapping[str, list[str]]) -> Iterator[Node]:
    nodes = []
    for key in keys:
        title, named = f"{key['name']} ({KINDS[key['kind']]})", users.get(key["name"], [])
        if key["removed"]:
            nodes.append(Node(f"{title}: ABSENT, so {some(named)} can make no new connection"))
        else:
            use = counted(len(named), "user") if named else "unused"
            nodes.append(Node(f"{title}: {key['path']}, {use}"))
    if nodes:
        yield Node("Keys", nodes)


def keys_of(user: Mapping[str, object], absent: set[str]) -> str:
    """To follow the name of a host or a path."""
    keys = [
        f"{role} {name}{' ABSENT' if name in absent else ''}"
        for role, name in named_by(user).items()
    ]
    return f" ({', '.join(keys)})" if keys else ""


def protection(has: access.Protection | None, host: Mapping[str, object]) -> str:
    """To follow a controller. In capitals, what it lacks though its host has the key."""
    if has is None:
        return ""
    words = ["TLS"] if has.tls else ["IN THE CLEAR"] if "psk" in host else []
    if has.authenticated or has.authenticating:
        words.append("authenticated" if has.authenticated else "authenticating")
    elif "dhchap_key" in host:
        words.append("NOT AUTHENTICATED")
    return "".join(f", {word}" for word in words)


def namespace(details: types.NamespaceDetails, hosts: Mapping[str, str]) -> Iterator[Node]:
    """hosts has the NQN of each host ID that is connected."""
    if details.get("hosts") == []:
        yield Node("visible to no host")
    yield from (Node(f"visible to {host}") for host in details.get("hosts", []))
    if table := details.get("reservations"):
        ids = [each["hostid"] for each in table["registrants"]]
        names = [f"{each} ({hosts[each]})" if each in hosts else each for each in ids]
        yield from _reservations(table, names, details.get("ptpl_file", "the state"))


def logical_unit(table: types.ScsiReservations | None) -> list[Node]:
    if not table:
        return []
    names = [each["initiator_port"] for each in table["registrants"]]
    return list(_reservations(table, names, "the state"))


def _reservations(
    table: types.Reservations | types.ScsiReservations, names: list[str], home: str
) -> Iterator[Node]:
    title = "not reserved" if table["type"] == "none" else f"reserved: {table['type']}"
    if table["persistent"]:
        title += f", kept in {home}"
    entries: Sequence[types.Registrant | types.ScsiRegistrant] = table["registrants"]
    registrants = [
        Node(f"{'holder' if each['holder'] else 'registrant'} {name}, key {each['key']}")
        for each, name in zip(entries, names, strict=True)
    ]
    if registrants:
        yield Node(title, registrants)
