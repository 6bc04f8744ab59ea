"""status: the tree of what the daemon serves, to whom, and what is missing."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from .. import access, disks, iscsi_access, types
from ..wording import counted, size
from . import queries, status_of_access, status_of_iscsi, status_of_stores, status_of_vhost
from .display import endpoint, place
from .options import WATCHING_COMMANDS
from .session import Session
from .status_of_disks import Gaps
from .tree import Node, draw
from .usage import subcommand_parser

QUERIES: list[queries.Query] = [
    "spdk_get_version",
    "state_get_status",
    "nvmf_get_subsystems",
    "nvmf_get_host_stats",
    "bdev_get_bdevs",
    "bdev_nvme_get_controllers",
    ("framework_get_config", {"name": "bdev"}),
    ("framework_get_config", {"name": "nvmf"}),
    "keyring_get_keys",
    "bdev_lvol_get_lvstores",
    "bdev_lvol_get_lvols",
    "bdev_lvol_get_status",
    "vhost_get_controllers",
    *iscsi_access.QUERIES,
]
# Asked only where there is a controller, since an older daemon has no such section.
VHOST_CONFIG: queries.Query = ("framework_get_config", {"name": "vhost_scsi"})


class Guards(NamedTuple):
    """What protects the subsystems."""

    listeners: access.Listeners
    absent_keys: set[str]
    # By subsystem, where a host is connected.
    queues: dict[str, list[types.Qpair]]
    controllers: dict[str, list[types.Controller]]


def run(session: Session, words: list[str]) -> None:
    subcommand_parser("status", WATCHING_COMMANDS["status"], "status").parse(words)
    if session.options.dry_run:
        queries.print_requests(QUERIES)
        return
    answers = iter(queries.ask(session, QUERIES))
    version, state, subsystems, traffic, bdevs, controllers = islice(answers, 6)
    config, nvmf_config, keys, stores, volumes, work, vhost = islice(answers, 7)
    iscsi = iscsi_access.Iscsi(*answers)
    vhost_config = queries.ask(session, [VHOST_CONFIG])[0] if vhost else []
    devices = {bdev["name"]: _device(bdev) for bdev in bdevs}
    homes = {("subsystem", each["nqn"]) for each in subsystems}
    homes |= {("iscsi_target", each["name"]) for each in iscsi.targets}
    homes |= {("vhost_scsi", each["ctrlr"]) for each in vhost}
    gaps = _gaps(state["missing"], homes)
    served = {each["bdev_name"] for one in subsystems for each in one.get("namespaces", [])}
    served |= {each.bdev for one in iscsi.targets for each in disks.of_iscsi(one)}
    served |= {each.bdev for one in vhost for each in disks.of_vhost(one)}
    guards = _guards(session, subsystems, traffic, nvmf_config, keys)
    alarms = [*status_of_access.alarms(keys), *status_of_stores.alarms(work)]
    path_keys = access.path_keys(config + nvmf_config)
    trees = [
        Node(version["version"], [*_state(state), *alarms]),
        *_subsystems(subsystems, traffic, devices, gaps, guards),
        *status_of_iscsi.trees(iscsi, devices, gaps),
        *status_of_vhost.trees(vhost, vhost_config, devices, gaps),
        *_remainder(bdevs, served, gaps[None]),
        *_waiting(config, bdevs, state["missing"]),
        *status_of_stores.trees(stores, volumes, work),
        *(_attached(each, path_keys, guards.absent_keys) for each in controllers),
        *status_of_access.trees(keys, access.key_users(config + nvmf_config)),
    ]
    print("\n\n".join("\n".join(draw(tree)) for tree in trees))


def _guards(
    session: Session,
    subsystems: list[types.Subsystem],
    traffic: types.HostStats,
    config: access.Config,
    keys: list[types.Key],
) -> Guards:
    busy = [each["nqn"] for each in traffic["subsystems"] if each["hosts"]]
    reserved = [
        subsystem["nqn"]
        for subsystem in subsystems
        if any("reservations" in each for each in subsystem.get("namespaces", []))
    ]
    return Guards(
        access.Listeners(config),
        {key["name"] for key in keys if key["removed"]},
        queries.ask_each(session, "nvmf_subsystem_get_qpairs", busy),
        queries.ask_each(session, "nvmf_subsystem_get_controllers", reserved),
    )


def _state(state: types.StateStatus) -> Iterator[Node]:
    if "folder" in state:
        yield Node(f"the state is kept in {state['folder']}")
    else:
        yield Node("no state is kept; basaltd --state-dir DIR would keep it")
    if "unsaved" in state:
        yield Node(f"CHANGES CANNOT BE SAVED: {state['unsaved']}")
    if missing := state["missing"]:
        yield Node(
            f"{counted(len(missing), 'setting')} MISSING; mend the cause and run state_retry, "
            "or give up with state_forget"
        )


def _gaps(missing: list[types.MissingSetting], homes: set[tuple[str, str]]) -> Gaps:
    """The queries are not atomic, so each may list an object that another does not."""
    gaps: Gaps = defaultdict(list)
    for setting in missing:
        match setting["name"].split("/"):
            case [kind, name, part, _] if part != "option" and (kind, unquote(name)) in homes:
                gaps[kind, unquote(name)].append(setting)
            case _:
                gaps[None].append(setting)
    return gaps


def _subsystems(
    subsystems: list[types.Subsystem],
    traffic: types.HostStats,
    devices: dict[str, str],
    gaps: Gaps,
    guards: Guards,
) -> Iterator[Node]:
    connected = {each["nqn"]: each["hosts"] for each in traffic["subsystems"]}
    for subsystem in subsystems:
        nqn = subsystem["nqn"]
        tree = _subsystem(
            subsystem, devices, connected.get(nqn, []), gaps["subsystem", nqn], guards
        )
        if tree.children or subsystem["subtype"] != "Discovery":
            yield tree


def _remainder(
    bdevs: list[types.Bdev], served: set[str], missing: list[types.MissingSetting]
) -> Iterator[Node]:
    # A volume is listed with its store.
    listed = served | {bdev["name"] for bdev in bdevs if "lvol" in bdev["driver_specific"]}
    others = [
        Node(_device(bdev) + (": in use by a store or another bdev" if bdev["claimed"] else ""))
        for bdev in bdevs
        if bdev["name"] not in listed
    ]
    if others:
        yield Node("Bdevs that are not served", others)
    if missing:
        yield Node("Missing", [Node(f"{each['name']}: {each['reason']}") for each in missing])


def _waiting(
    config: list[dict[str, Any]], bdevs: list[types.Bdev], missing: list[types.MissingSetting]
) -> Iterator[Node]:
    """A bdev that waits for its base is only in the configuration."""
    known = {bdev["name"] for bdev in bdevs}
    known |= {unquote(setting["name"].removeprefix("bdev/")) for setting in missing}
    missing_splits = {each["params"].get("base_bdev") for each in missing}
    bases = {}
    for call in config:
        match call:
            case {"method": "bdev_delay_create", "params": {"name": name, "base_bdev_name": base}}:
                bases[name] = base
            case {"method": "bdev_error_create", "params": {"base_name": base}}:
                bases[f"EE_{base}"] = base
            case {"method": "bdev_split_create", "params": {"base_bdev": base}}:
                if f"{base}p0" not in known and base not in missing_splits:
                    bases[f"the parts of {base}"] = base
    if waiting := [Node(f"{name}: for {bases[name]}") for name in bases if name not in known]:
        yield Node("Bdevs that are WAITING for their base", waiting)


def _device(bdev: types.Bdev) -> str:
    capacity = size(bdev["num_blocks"] * bdev["block_size"])
    is_volume = "lvol" in bdev["driver_specific"] and bdev["aliases"]
    name = bdev["aliases"][0] if is_volume else bdev["name"]
    return f"{name} ({bdev['product_name']}, {capacity})"


def _subsystem(
    subsystem: types.Subsystem,
    devices: dict[str, str],
    connected: list[types.HostTraffic],
    gaps: list[types.MissingSetting],
    guards: Guards,
) -> Node:
    namespaces = _namespaces(subsystem, devices, gaps, guards)
    others = list(_listeners(subsystem, guards.listeners))
    for gap in gaps:
        kind, name = gap["name"].split("/")[2:]
        if kind not in ("namespace", "viewer"):
            others.append(Node(f"{kind} {unquote(name)}: MISSING: {gap['reason']}"))
    listed = {host["nqn"]: host for host in subsystem["hosts"]}
    protections = access.protections(guards.queues.get(subsystem["nqn"], []))
    hosts = [
        _host(host, listed.pop(host["nqn"], {"nqn": host["nqn"]}), protections, guards.absent_keys)
        for host in connected
    ]
    for nqn, entry in listed.items():
        keys = status_of_access.keys_of(entry, guards.absent_keys)
        hosts.append(Node(f"host {nqn}{keys}: allowed, not connected"))
    admitted = "any host" if subsystem["allow_any_host"] else "listed hosts only"
    if not subsystem["allow_any_host"] and not subsystem["hosts"]:
        admitted = "no host is allowed"
    return Node(f"{subsystem['nqn']} ({admitted})", [*namespaces, *others, *hosts])


def _namespaces(
    subsystem: types.Subsystem,
    devices: dict[str, str],
    gaps: list[types.MissingSetting],
    guards: Guards,
) -> Iterator[Node]:
    hosts = {c["hostid"]: c["hostnqn"] for c in guards.controllers.get(subsystem["nqn"], [])}
    texts: dict[int, str] = {}
    details: dict[int, list[Node]] = defaultdict(list)
    for each in subsystem.get("namespaces", []):
        texts[each["nsid"]] = devices.get(each["bdev_name"], each["bdev_name"])
        details[each["nsid"]] += status_of_access.namespace(each, hosts)
    for gap in gaps:
        kind, name = gap["name"].split("/")[2:]
        if kind == "namespace":
            texts[int(name)] = f"MISSING: {gap['reason']}"
        elif kind == "viewer":
            nsid, _, host = unquote(name).partition(",")
            details[int(nsid)].append(Node(f"visible to {host}: MISSING: {gap['reason']}"))
    return (Node(f"namespace {nsid}: {texts[nsid]}", details[nsid]) for nsid in sorted(texts))


def _listeners(subsystem: types.Subsystem, listeners: access.Listeners) -> Iterator[Node]:
    has_psk = any("psk" in host for host in subsystem["hosts"])
    laxity = ": admits hosts with a psk IN THE CLEAR too" if has_psk else ""
    for address in subsystem["listen_addresses"]:
        remark = ": TLS only" if listeners.requires_tls(subsystem, address) else laxity
        yield Node(f"listener {place(address)}{remark}")


def _host(
    host: types.HostTraffic,
    entry: types.Host,
    protections: dict[int, access.Protection],
    absent_keys: set[str],
) -> Node:
    controllers = [
        Node(
            f"controller {each['cntlid']}: from {endpoint(each['peer_address'])} "
            f"to {place(each['listen_address'])}, {counted(each['num_io_qpairs'], 'I/O queue')}"
            + status_of_access.protection(protections.get(each["cntlid"]), entry)
        )
        for each in host["controllers"]
    ]
    return Node(f"host {host['nqn']}{status_of_access.keys_of(entry, absent_keys)}", controllers)


def _attached(
    controller: types.AttachedController, path_keys: access.PathKeys, absent_keys: set[str]
) -> Node:
    paths = []
    for path in controller["ctrlrs"]:
        state = "connected" if path["state"] == "enabled" else f"DOWN ({path['state']})"
        if path["state"] != "enabled" and "last_error" in path:
            state += f": {path['last_error']}"
        trid = path["trid"]
        named = path_keys.get((controller["name"], trid["traddr"], trid.get("trsvcid")), {})
        keys = status_of_access.keys_of(named, absent_keys)
        paths.append(Node(f"path {place(trid)}{keys}: {state}"))
    return Node(f"Attached controller {controller['name']}", paths)
