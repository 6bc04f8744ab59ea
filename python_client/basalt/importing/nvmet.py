"""Converts what nvmetcli saves of the kernel's target."""

import posixpath
from typing import NamedTuple

from ..declared import spelling
from ..declared.calls import Values
from ..declared.errors import ConfigError
from ..declared.kinds import target
from .draft import MOST_NAMESPACES, Draft, address, free_name, room_for
from .nvmet_file import Node
from .nvmet_keys import HostKeys

DEFAULT_GROUP = 1
FILE_BLOCK_SIZE = 4096
# A port's, which become its transport's. Where ports differ, the largest is taken.
PORT_OPTIONS = {
    "param.inline_data_size": "in_capsule_data_size",
    "param.max_queue_size": "max_queue_depth",
}
ANA_STATES = {
    name.replace("_", "-"): name for name in ("optimized", "non_optimized", "inaccessible")
}


class Port(NamedTuple):
    where: str
    address: Values  # with secure_channel, if it requires TLS
    has_tls: bool
    nqns: list[str]
    states: dict[int, str]  # by ANA group


class Namespace(NamedTuple):
    node: Node
    nsid: int
    group: int


def convert(name: str, document: object, key_folder: str) -> Draft:
    root = Node(name, document)
    subsystems, ports, hosts = map(root.children, ("subsystems", "ports", "hosts"))
    if not isinstance(document, dict) or not document.keys() & {"subsystems", "ports", "hosts"}:
        raise ConfigError(f'{name} has neither "subsystems" nor "ports"; save it with nvmetcli')
    converter = _Converter(hosts, key_folder)
    converter.add_ports(name, ports)
    for subsystem in subsystems:
        converter.add_subsystem(subsystem)
    converter.finish(root)
    return converter.draft


class _Converter:
    def __init__(self, hosts: list[Node], key_folder: str) -> None:
        self.draft = Draft()
        self._ports: list[Port] = []
        self._nqns: set[str] = set()
        self._gains_nguid = False
        self._keys = HostKeys(self.draft, hosts, key_folder)

    def finish(self, root: Node) -> None:
        for port in self._ports:
            if not port.nqns:
                what = f"the port {spelling.address_text(port.address)}"
                self.draft.leave_out(port.where, what, "it has no subsystem")
            for nqn in sorted(set(port.nqns) - self._nqns):
                self.draft.leave_out(port.where, f"subsystem {nqn}", "the file does not define it")
        self._note_unread(root)
        self._keys.finish(root.where)
        if self._gains_nguid:
            self.draft.note(
                root.where,
                "a namespace that had no NGUID gets one, made from its UUID, so hosts must "
                "disconnect before the move and connect again after it",
            )

    def _note_unread(self, node: Node) -> None:
        if keys := list(node.unread()):
            self.draft.leave_out(node.where, ", ".join(keys), "Basalt has no such setting")

    def add_ports(self, name: str, nodes: list[Node]) -> None:
        options: dict[str, dict[str, int]] = {}  # by transport
        referrals = []
        for node in nodes:
            if not (port := self._port(node)):
                continue
            self._ports.append(port)
            largest = options.setdefault(port.address["trtype"], dict.fromkeys(PORT_OPTIONS, -1))
            for key in PORT_OPTIONS:
                largest[key] = max(largest[key], node.number(key, -1))
            referrals += node.children("referrals")
            node.text("portid")
            self._note_unread(node)
        if len(self._ports) > 1:
            # The kernel tells a host only of the port that it asks through.
            filtered = {"discovery_filter": "transport,address,svcid"}
            self.draft.add(name, "the discovery filter", "nvmf_set_config", filtered)
        for trtype, largest in options.items():
            self._add_transport(name, trtype, largest)
        for node in referrals:
            self._add_referral(node)

    def _add_transport(self, name: str, trtype: str, options: dict[str, int]) -> None:
        method, values = "nvmf_create_transport", {"trtype": trtype}
        for key, number in options.items():
            if number >= 0:
                values |= self.draft.option(name, key, method, PORT_OPTIONS[key], number)
        self.draft.add(name, f"transport {trtype}", method, values)

    def _port(self, node: Node) -> Port | None:
        place = _address(node)
        requirement, tls = node.text("addr.treq"), node.text("addr.tsas").startswith("tls")
        if place["trtype"] not in spelling.FABRICS:
            reason = "Basalt listens only on TCP and RDMA"
            self.draft.leave_out(
                node.where, f'the port of type "{place["trtype"].lower()}"', reason
            )
            return None
        if requirement == "required" or (tls and requirement != "not required"):
            if place["trtype"] != "TCP":
                what = f"the port {spelling.address_text(place)}"
                reason = "it requires a secure channel, and only TCP has one"
                self.draft.leave_out(node.where, what, reason)
                return None
            place["secure_channel"] = tls = True
        return Port(node.where, place, tls, node.names("subsystems"), self._states(node))

    def _states(self, port: Node) -> dict[int, str]:
        states = {DEFAULT_GROUP: "optimized"}
        for node in port.children("ana_groups"):
            state = node.text("ana.state", "optimized")
            if state not in ANA_STATES:
                self.draft.note(node.where, f'the ANA state "{state}" becomes inaccessible')
            states[node.number("grpid")] = ANA_STATES.get(state, "inaccessible")
            self._note_unread(node)
        return states

    def _add_referral(self, node: Node) -> None:
        place = _address(node)
        what = f"the referral to {spelling.address_text(place)}"
        if not node.flag("enable"):
            self.draft.leave_out(node.where, what, "it is disabled")
        elif not self.draft.has(what.removeprefix("the ")):
            place["secure_channel"] = node.text("addr.treq") == "required"
            added = self.draft.add(node.where, what, "nvmf_discovery_add_referral", place)
            if added and len(self._ports) > 1:
                self.draft.note(node.where, f"{what} is now given on every port")
            node.text("name")
            self._note_unread(node)

    def add_subsystem(self, node: Node) -> None:
        nqn, hosts = node.text("nqn", None), node.names("allowed_hosts")
        self._nqns.add(nqn)
        namespaces = [_namespace(each) for each in node.children("namespaces")]
        values = {
            "nqn": nqn,
            "serial_number": node.text("attr.serial"),
            "model_number": node.text("attr.model", "Linux"),
            "max_namespaces": room_for([n for each in namespaces for n in (each.nsid, each.group)]),
            "allow_any_host": node.flag("attr.allow_any_host"),
            "ana_reporting": True,  # the kernel always does
            "min_cntlid": node.text("attr.cntlid_min") or None,
            "max_cntlid": node.text("attr.cntlid_max") or None,
        }
        if values["allow_any_host"] and hosts:
            values["allow_any_host"] = False
            reason = "the kernel refuses it beside allowed_hosts, so only those are admitted"
            self.draft.leave_out(node.where, "allow_any_host", reason)
        if not self.draft.add(node.where, f"subsystem {nqn}", "nvmf_create_subsystem", values):
            return
        if not values["serial_number"]:
            self.draft.note(node.where, f"{nqn} has no serial number, so hosts will see a new one")
        uses_tls = any(port.has_tls for port in self._ports if nqn in port.nqns)
        for host in hosts:
            self._add_host(node.where, nqn, host, uses_tls)
        if uses_tls and not hosts:
            self.draft.note(
                node.where,
                f"{nqn} lists no host, and only a listed one can use TLS; add each with its psk",
            )
        groups = {each.group for each in namespaces if self._add_namespace(nqn, each)}
        for port in self._ports:
            if nqn in port.nqns:
                self._add_listener(nqn, port, groups)
        if any(each.flag("enable") for each in node.children("passthru")):
            reason = "Basalt passes no commands through; add the device's namespaces one by one"
            self.draft.leave_out(node.where, "the passthru controller", reason)
        self._note_unread(node)

    def _add_host(self, where: str, nqn: str, host: str, uses_tls: bool) -> None:
        try:
            keys = self._keys.declare(where, spelling.nqn(host), uses_tls=uses_tls)
        except ConfigError as error:
            self.draft.leave_out(where, f"host {host}", error)
            return
        values = {"nqn": nqn, "host": host, **keys}
        self.draft.add(where, f"host {host}", "nvmf_subsystem_add_host", values)
        # Discovery over TLS looks for the key among its own hosts.
        values = {"nqn": spelling.DISCOVERY_NQN, "host": host, "psk": keys.get("psk")}
        if uses_tls and not self.draft.has(target.HOST.key(values)):
            self.draft.add(where, f"discovery for {host}", "nvmf_subsystem_add_host", values)

    def _add_namespace(self, nqn: str, namespace: Namespace) -> bool:
        node, nsid, group = namespace
        what = f"namespace {nsid} of {nqn}"
        if not node.flag("enable"):
            device = node.text("device.path", "no device")
            self.draft.leave_out(node.where, f"{what} ({device})", "it is disabled")
            return False
        if not 0 < min(nsid, group) <= max(nsid, group) <= MOST_NAMESPACES:
            reason = f"its ID and its ANA group must be from 1 to {MOST_NAMESPACES}"
            self.draft.leave_out(node.where, what, reason)
            return False
        if not (bdev := self._add_bdev(node, what)):
            return False
        values = {"nqn": nqn, "bdev_name": bdev, "nsid": nsid, "anagrpid": group}
        for name in ("uuid", "nguid"):
            if (text := node.text(f"device.{name}")).strip("0-"):
                values[name] = text if name == "uuid" else text.replace("-", "").upper()
        if "uuid" not in values:
            self.draft.note(node.where, f"{what} has no UUID, so hosts will see a new one")
        self._gains_nguid |= "nguid" not in values
        node.text("resv.enable")  # Basalt always offers reservations
        self._note_unread(node)
        return self.draft.add(node.where, what, "nvmf_subsystem_add_ns", values)

    def _add_bdev(self, node: Node, what: str) -> str | None:
        path = node.text("device.path", None)
        name = free_name(
            posixpath.basename(path)[:200], lambda each: self.draft.has(f"bdev {each}")
        )
        values: Values = {"name": name, "filename": path}
        if not path.startswith("/dev/") or path.startswith("/dev/shm/"):
            values["block_size"] = FILE_BLOCK_SIZE
            self.draft.note(
                node.where,
                f"{path} gets blocks of {FILE_BLOCK_SIZE} bytes, as the kernel gives a file on "
                "most file systems; if hosts saw another size, change block_size",
            )
        return name if self.draft.add(node.where, what, "bdev_aio_create", values) else None

    def _add_listener(self, nqn: str, port: Port, groups: set[int]) -> None:
        states = {group: port.states.get(group, "inaccessible") for group in sorted(groups)}
        # Where groups differ, none is usable before it has its own state.
        distinct = set(states.values()) or {"optimized"}
        first = distinct.pop() if len(distinct) == 1 else "inaccessible"
        values = port.address | {"nqn": nqn, "ana_state": first}
        what = f"the listener of {nqn}"
        if self.draft.add(port.where, what, "nvmf_subsystem_add_listener", values):
            for group, state in states.items():
                if state != first:
                    self.draft.set_ana_state(values, group, state)


def _namespace(node: Node) -> Namespace:
    # nvmetcli has saved the group under both names, and as 0 on a kernel without ANA.
    group = node.number("ana_grpid", node.number("ana.grpid", 0))
    return Namespace(node, node.number("nsid"), group or DEFAULT_GROUP)


def _address(node: Node) -> Values:
    node.text("addr.adrfam")
    return address(node.text("addr.trtype"), node.text("addr.traddr"), node.text("addr.trsvcid"))
