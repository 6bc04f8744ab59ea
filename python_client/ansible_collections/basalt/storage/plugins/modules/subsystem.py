"""The module basalt.storage.subsystem."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..module_utils.converging import Call, Declaration, Options, converge, given
from ..module_utils.module import STATE, SWITCH, TEXT, Module

if TYPE_CHECKING:
    from basalt.declared import Setting, Snapshot

DOCUMENTATION = r"""
module: subsystem
short_description: Manage an NVMe-oF subsystem of the Basalt daemon
description:
  - Creates, changes or deletes a subsystem, with its namespaces, listeners and hosts.
  - A list that is given is the whole of it, unless I(append) is set. One that is left out stays
    as it is. No bdev is ever deleted.
extends_documentation_fragment: basalt.storage.connection
options:
  nqn:
    description: The subsystem's NQN. C(discovery) takes listeners, hosts and I(allow_any_host).
    type: str
    required: true
  state:
    description: Whether it should exist.
    choices: [present, absent]
    default: present
  serial_number:
    description: Up to 20 ASCII characters. Left out, one is made from the NQN.
    type: raw
  model_number:
    description: Up to 40 ASCII characters.
    type: raw
  max_namespaces:
    description: The highest namespace ID.
    type: int
  ana_reporting:
    description: Tell hosts each path's ANA state, for multipath.
    type: bool
  allow_any_host:
    description: Admit every host. Left out it is false, but stays with I(append) or C(discovery).
    type: bool
  options:
    description: Further parameters of C(nvmf_create_subsystem).
    type: dict
  namespaces:
    description: The bdevs that it offers.
    type: list
    elements: dict
    suboptions:
      bdev_name:
        description: The bdev's name or UUID, or a volume's C(STORE/NAME).
        type: raw
        required: true
      nsid:
        description: Left out, the ID that the bdev has there, or else the lowest that is free.
        type: int
      uuid:
        description: Left out, the bdev's.
        type: str
      nguid:
        description: 32 hexadecimal digits. Left out, made from the UUID.
        type: raw
      eui64:
        description: 16 hexadecimal digits.
        type: raw
      anagrpid:
        description: Its ANA group. Left out, its own ID.
        type: int
      hosts:
        description: The NQNs of the only hosts that see it. This implies I(no_auto_visible).
        type: list
        elements: str
      no_auto_visible:
        description: Show it only to its I(hosts). Left out, it stays as it is.
        type: bool
      ptpl_file:
        description: The absolute path of a file that keeps its reservations; C("") for none.
        type: str
  listeners:
    description: The addresses at which hosts reach it.
    type: list
    elements: dict
    suboptions:
      trtype:
        description: C(TCP) or C(RDMA), in any case.
        type: str
        default: TCP
      traddr:
        description: The IP address.
        type: raw
        required: true
      trsvcid:
        description: The port.
        type: int
        default: 4420
      ana_state:
        description: The state of every ANA group on this path.
        choices: [optimized, non_optimized, inaccessible]
      secure_channel:
        description: Admit hosts here only over TLS. Left out, it stays as it is.
        type: bool
  hosts:
    description:
      - The hosts that it admits. Each is an NQN, or a mapping with C(nqn) and any of C(psk),
        C(dhchap_key) and C(dhchap_ctrlr_key), which name keys of M(basalt.storage.key).
      - A key that is left out stays, and C("") takes it away. The host stays connected.
    type: list
    elements: raw
  append:
    description: Keep the namespaces, listeners and hosts that the lists leave out.
    type: bool
    default: false
  force:
    description: Go ahead even if connected hosts lose what they use, or reservations are dropped.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Offer a disk to one host
  basalt.storage.subsystem:
    nqn: nqn.2026-01.org.example:disk0
    namespaces:
      - bdev_name: Disk0
    listeners:
      - traddr: 192.0.2.1
    hosts:
      - nqn.2026-01.org.example:web1

- name: Offer each of two hosts its own disk, over TLS
  basalt.storage.subsystem:
    nqn: nqn.2026-01.org.example:web
    namespaces:
      - {bdev_name: pool/web1, hosts: ["nqn.2026-01.org.example:web1"]}
      - {bdev_name: pool/web2, hosts: ["nqn.2026-01.org.example:web2"]}
    listeners:
      - {traddr: 192.0.2.1, secure_channel: true}
    hosts:
      - {nqn: "nqn.2026-01.org.example:web1", psk: web1-tls, dhchap_key: web1}
      - {nqn: "nqn.2026-01.org.example:web2", psk: web2-tls}
"""

RETURN = r"""
changes:
  description: Each change, as C(rpc.py apply) prints it.
  returned: success
  type: list
  elements: str
notes:
  description: What was kept or skipped, and what the daemon is missing.
  returned: success
  type: list
  elements: str
"""

PARAMETERS = {
    "serial_number": TEXT,
    "model_number": TEXT,
    "max_namespaces": {"type": "int"},
    "ana_reporting": {"type": "bool"},
    "allow_any_host": {"type": "bool"},
}
NAMESPACE = {
    "bdev_name": {**TEXT, "required": True},
    "nsid": {"type": "int"},
    "uuid": {"type": "str"},
    "nguid": TEXT,
    "eui64": TEXT,
    "anagrpid": {"type": "int"},
    "hosts": {"type": "list", "elements": "str"},
    "no_auto_visible": {"type": "bool"},
    "ptpl_file": {"type": "str"},
}
LISTENER = {
    "trtype": {"type": "str", "default": "TCP"},
    "traddr": {**TEXT, "required": True},
    "trsvcid": {"type": "int", "default": 4420},
    "ana_state": {"choices": ["optimized", "non_optimized", "inaccessible"]},
    "secure_channel": {"type": "bool"},
}
OPTIONS = {
    "nqn": {"type": "str", "required": True},
    "state": STATE,
    **PARAMETERS,
    "options": {"type": "dict"},
    "namespaces": {"type": "list", "elements": "dict", "options": NAMESPACE},
    "listeners": {"type": "list", "elements": "dict", "options": LISTENER},
    "hosts": {"type": "list", "elements": "raw"},
    "append": SWITCH,
    "force": SWITCH,
}
LISTS = {
    "namespaces": "nvmf_subsystem_add_ns",
    "listeners": "nvmf_subsystem_add_listener",
    "hosts": "nvmf_subsystem_add_host",
}
SHOW = "nvmf_ns_add_host"


def declare(options: Options, actual: Snapshot) -> Declaration:
    from basalt.declared import ConfigError, spelling

    nqn = spelling.nqn(options["nqn"])
    is_discovery = nqn == spelling.DISCOVERY_NQN
    if options["state"] == "absent":
        if is_discovery:
            raise ConfigError("the discovery subsystem always exists; give it listeners: []")
        return Declaration([], {"deletes": lambda setting: setting.values.get("nqn") == nqn})

    params = {**(options["options"] or {}), **given(options, *PARAMETERS), "nqn": nqn}
    if (old := actual.settings.get(f"subsystem {nqn}")) and (options["append"] or is_discovery):
        params.setdefault("allow_any_host", old.values.get("allow_any_host", False))
    method = "nvmf_subsystem_allow_any_host" if is_discovery else "nvmf_create_subsystem"
    whole = [] if options["append"] else [LISTS[name] for name in given(options, *LISTS)]
    calls = [("", method, params), *parts(nqn, options)]
    audiences = hosts_by_nsid(options, calls, actual)
    for nsid, (where, hosts) in audiences.items():
        calls += [(where, SHOW, {"nqn": nqn, "nsid": nsid, "host": host}) for host in hosts]

    def prunes(setting: Setting) -> bool:
        if setting.kind.method == SHOW:
            is_whole = setting.values["nsid"] in audiences and not options["append"]
        else:
            is_whole = setting.kind.method in whole
        return is_whole and setting.values["nqn"] == nqn

    return Declaration(calls, {"prunes": prunes})


def parts(nqn: str, options: Options) -> Iterator[Call]:
    for name, method in LISTS.items():
        for index, item in enumerate(options[name] or []):
            where = f"{name}[{index}]"
            if name == "listeners":
                address = given(item, "trtype", "traddr", "trsvcid")
                params = {"listen_address": address, **given(item, "ana_state", "secure_channel")}
            elif name == "namespaces":
                implied = {} if item["hosts"] is None else {"no_auto_visible": True}
                params = {"namespace": implied | given(item, *NAMESPACE.keys() - {"hosts"})}
            else:
                params = host_of(where, item)
            yield where, method, {"nqn": nqn, **params}


def host_of(where: str, item: object) -> Options:
    from basalt.declared import ConfigError

    if not isinstance(item, dict):
        return {"host": item}
    if "nqn" not in item or "host" in item:
        raise ConfigError(f"{where}: name the host with nqn")
    return {"host" if name == "nqn" else name: value for name, value in item.items()}


def hosts_by_nsid(
    options: Options, calls: list[Call], actual: Snapshot
) -> dict[int, tuple[str, list[str]]]:
    """Of the namespaces that list their hosts, each with its place in the task."""
    from basalt.declared import Entry, declared_settings

    lists = {
        f"namespaces[{index}]": item["hosts"]
        for index, item in enumerate(options["namespaces"] or [])
        if item["hosts"] is not None
    }
    entries = [Entry(*each) for each in calls] if lists else []
    return {
        setting.values["nsid"]: (f"{setting.where}.hosts", lists[setting.where])
        for setting in declared_settings(entries, actual, resets=False).values()
        if setting.where in lists
    }


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)
