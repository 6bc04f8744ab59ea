"""The daemon's counters as Prometheus metrics. docs/gateway.md lists them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from .. import access, older, types
from ..connection import Connection, Params
from ..errors import BasaltError, RpcError
from . import scsi_metrics
from .families import Labels, counter, gauge, histogram

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BDEV_BYTES = {
    "read": "bytes_read",
    "write": "bytes_written",
    "unmap": "bytes_unmapped",
    "copy": "bytes_copied",
}

TRAFFIC = "nvmf_get_host_stats"
QUEUES = "nvmf_subsystem_get_qpairs"  # asked afterwards, of each subsystem that has hosts


def scrape(connect: Callable[[], Connection], log: Callable[[str], None]) -> bytes:
    try:
        with connect() as daemon:
            results = daemon.batch(QUERIES.items(), return_errors=True)
            # A daemon under --wait-for-rpc refuses most of the queries.
            answers = _successes(QUERIES, results)
            is_up = all(older.is_lacking(each) for each in results if isinstance(each, RpcError))
            if TRAFFIC in answers:
                answers[QUEUES] = _queues(daemon, answers[TRAFFIC])
    except BasaltError as error:
        log(f"no metrics: {error}")
        answers, is_up = {}, False
    registry = CollectorRegistry()
    registry.register(Scrape(answers, is_up))
    return generate_latest(registry)


def _successes(names: Iterable[str], results: list[Any]) -> dict[str, Any]:
    answers = zip(names, results, strict=True)
    return {name: result for name, result in answers if not isinstance(result, RpcError)}


def _queues(daemon: Connection, stats: types.HostStats) -> dict[str, list[types.Qpair]]:
    nqns = [subsystem["nqn"] for subsystem in stats["subsystems"] if subsystem["hosts"]]
    calls = [(QUEUES, {"nqn": nqn}) for nqn in nqns]
    return _successes(nqns, daemon.batch(calls, return_errors=True))


class Scrape(Collector):
    def __init__(self, answers: dict[str, Any], is_up: bool) -> None:
        self._answers, self._is_up = answers, is_up

    def collect(self) -> Iterator[Metric]:
        answers = self._answers
        yield gauge(
            "up", "Whether the daemon answered every query that it knows.", [], [([], self._is_up)]
        )
        for convert, methods in SOURCES:
            if all(method in answers for method in methods):
                yield from convert(*(answers[method] for method in methods))


def _bdev_io(iostat: Any) -> Iterator[Metric]:
    bdevs, labels = iostat["bdevs"], ["bdev", "op"]
    each = [([bdev["name"], op], bdev, op) for bdev in bdevs for op in BDEV_BYTES]
    yield counter(
        "bdev_operations",
        "Requests that the device has completed.",
        labels,
        ((values, bdev[f"num_{op}_ops"]) for values, bdev, op in each),
    )
    yield counter(
        "bdev_bytes",
        "Bytes in those requests.",
        labels,
        ((values, bdev[BDEV_BYTES[op]]) for values, bdev, op in each),
    )
    yield counter(
        "bdev_errors",
        "Requests that failed.",
        ["bdev"],
        (([bdev["name"]], sum(bdev["io_error"].values())) for bdev in bdevs),
    )
    yield histogram(
        "bdev_latency_seconds",
        "Time in the block layer and the device.",
        labels,
        (
            (
                values,
                bdev[f"{op}_latency_buckets"],
                bdev[f"{op}_latency_ticks"] / iostat["tick_rate"],
            )
            for values, bdev, op in each
            if op in ("read", "write")
        ),
    )


def _bdevs(bdevs: list[types.Bdev]) -> Iterator[Metric]:
    yield gauge(
        "bdev_size_bytes",
        "The device's capacity.",
        ["bdev"],
        (([bdev["name"]], bdev["num_blocks"] * bdev["block_size"]) for bdev in bdevs),
    )
    yield gauge(
        "bdev_info",
        "The device's kind and identity.",
        ["bdev", "product", "uuid", "alias"],
        (([bdev["name"], bdev["product_name"], bdev["uuid"], *_alias(bdev)], 1) for bdev in bdevs),
    )


def _alias(bdev: types.Bdev) -> Labels:
    """Only a volume has this label."""
    return bdev["aliases"][:1] if "lvol" in bdev["driver_specific"] else []


def _stores(stores: list[types.Lvstore], bdevs: list[types.Bdev]) -> Iterator[Metric]:
    """The bdevs tell all about volumes, which spares the daemon a second list of them."""
    homes = {store["uuid"]: store for store in stores}
    sizes, allocations = [], []
    provisioned = dict.fromkeys(homes, 0)
    for bdev in bdevs:
        volume = bdev["driver_specific"].get("lvol")
        if volume and (store := homes.get(volume["lvol_store_uuid"])):
            values = [bdev["name"], store["name"], *_alias(bdev)]
            size = bdev["num_blocks"] * bdev["block_size"]
            sizes.append((values, size))
            allocations.append((values, volume["num_allocated_clusters"] * store["cluster_size"]))
            provisioned[store["uuid"]] += 0 if volume["snapshot"] else size
    labels = ["bdev", "store", "alias"]
    yield gauge("volume_size_bytes", "The volume's capacity.", labels, sizes)
    yield gauge("volume_allocated_bytes", "What it takes of its store.", labels, allocations)
    rows = [([each["name"]], each, each["cluster_size"]) for each in stores]
    yield gauge(
        "store_size_bytes",
        "The store's room for data.",
        ["store"],
        ((values, store["total_data_clusters"] * unit) for values, store, unit in rows),
    )
    yield gauge(
        "store_free_bytes",
        "What is neither written nor reserved.",
        ["store"],
        ((values, store["free_clusters"] * unit) for values, store, unit in rows),
    )
    yield gauge(
        "store_provisioned_bytes",
        "The capacity of its volumes, without snapshots.",
        ["store"],
        ((values, provisioned[store["uuid"]]) for values, store, _ in rows),
    )


def _store_status(status: types.LvolStatus) -> Iterator[Metric]:
    yield gauge(
        "store_fault",
        "A store that is damaged or not loaded.",
        ["bdev", "store"],
        (([each["base_bdev"], each.get("lvs_name", "")], 1) for each in status["faults"]),
    )
    # A volume that is shrunk twice is cleared twice, and a series must not come twice.
    done: Counter[tuple[str, str]] = Counter()
    total: Counter[tuple[str, str]] = Counter()
    for each in status["operations"]:
        done[each["activity"], each["name"]] += each["done_bytes"]
        total[each["activity"], each["name"]] += each["total_bytes"]
    for name, text, counts in [
        ("done", "How far a long operation has come.", done),
        ("size", "How far it has to go in all.", total),
    ]:
        rows = ((list(key), count) for key, count in counts.items())
        yield gauge(f"operation_{name}_bytes", text, ["activity", "name"], rows)


def _traffic(
    kind: str, labels: Labels, rows: list[tuple[Labels, types.Traffic]], tick_rate: int
) -> Iterator[Metric]:
    each = [
        ([*values, op], transfers)
        for values, traffic in rows
        for op, transfers in (("read", traffic["read"]), ("write", traffic["write"]))
    ]
    yield counter(
        f"{kind}_operations",
        f"The {kind}'s completed commands.",
        [*labels, "op"],
        ((values, transfers["ops"]) for values, transfers in each),
    )
    yield counter(
        f"{kind}_bytes",
        "Bytes in those commands.",
        [*labels, "op"],
        ((values, transfers["bytes"]) for values, transfers in each),
    )
    yield counter(
        f"{kind}_errors",
        "I/O commands of any kind that failed.",
        labels,
        ((values, traffic["errors"]) for values, traffic in rows),
    )
    yield histogram(
        f"{kind}_latency_seconds",
        "Time from a command's arrival until its answer is sent.",
        [*labels, "op"],
        (
            (values, transfers["latency_buckets"], transfers["latency_ticks"] / tick_rate)
            for values, transfers in each
        ),
    )


def _subsystems(stats: types.HostStats) -> Iterator[Metric]:
    rows = [([subsystem["nqn"]], subsystem) for subsystem in stats["subsystems"]]
    traffic = [(values, subsystem["traffic"]) for values, subsystem in rows]
    yield from _traffic("subsystem", ["subsystem"], traffic, stats["tick_rate"])
    yield gauge(
        "subsystem_hosts",
        "Hosts that are connected.",
        ["subsystem"],
        ((values, len(subsystem["hosts"])) for values, subsystem in rows),
    )
    hosts = [([*values, host["nqn"]], host) for values, each in rows for host in each["hosts"]]
    yield from _hosts(hosts, stats["tick_rate"])


def _hosts(rows: list[tuple[Labels, types.HostTraffic]], tick_rate: int) -> Iterator[Metric]:
    labels = ["subsystem", "host"]
    traffic = [(values, host["traffic"]) for values, host in rows]
    yield from _traffic("host", labels, traffic, tick_rate)
    yield gauge(
        "host_controllers",
        "The host's controllers: one for each path.",
        labels,
        ((values, len(host["controllers"])) for values, host in rows),
    )
    yield gauge(
        "host_io_queues",
        "The I/O queues of those controllers.",
        labels,
        (
            (values, sum(controller["num_io_qpairs"] for controller in host["controllers"]))
            for values, host in rows
        ),
    )


def _protections(stats: types.HostStats, queues: dict[str, list[types.Qpair]]) -> Iterator[Metric]:
    tls, authenticated = [], []
    for subsystem in stats["subsystems"]:
        known = access.protections(queues.get(subsystem["nqn"], []))
        for host in subsystem["hosts"]:
            values = [subsystem["nqn"], host["nqn"]]
            own = [known[each["cntlid"]] for each in host["controllers"] if each["cntlid"] in known]
            tls.append((values, sum(each.tls for each in own)))
            authenticated.append((values, sum(each.authenticated for each in own)))
    labels = ["subsystem", "host"]
    yield gauge("host_tls_controllers", "The host's controllers that have TLS.", labels, tls)
    yield gauge(
        "host_authenticated_controllers",
        "The host's controllers that have passed DH-HMAC-CHAP.",
        labels,
        authenticated,
    )


def _clear_listeners(subsystems: list[types.Subsystem], config: access.Config) -> Iterator[Metric]:
    listeners = access.Listeners(config)
    counts = {each["nqn"]: len(listeners.in_the_clear(each)) for each in subsystems}
    yield gauge(
        "host_cleartext_listeners",
        "Listeners at which a host that has a psk can connect without TLS.",
        ["subsystem", "host"],
        (
            ([subsystem["nqn"], host["nqn"]], counts[subsystem["nqn"]])
            for subsystem in subsystems
            for host in subsystem["hosts"]
            if "psk" in host
        ),
    )


def _reservations(subsystems: list[types.Subsystem]) -> Iterator[Metric]:
    rows = [
        ([subsystem["nqn"], str(each["nsid"])], each["reservations"])
        for subsystem in subsystems
        for each in subsystem.get("namespaces", [])
        if "reservations" in each
    ]
    yield gauge(
        "namespace_registrants",
        "Hosts that are registered for reservations.",
        ["subsystem", "nsid"],
        ((values, len(table["registrants"])) for values, table in rows),
    )
    yield gauge(
        "namespace_reservation",
        "A host that holds the namespace's reservation.",
        ["subsystem", "nsid", "type", "hostid"],
        (
            ([*values, table["type"], each["hostid"]], 1)
            for values, table in rows
            for each in table["registrants"]
            if each["holder"]
        ),
    )


def _keys(keys: list[types.Key]) -> Iterator[Metric]:
    yield gauge(
        "key_absent",
        "Whether the key is removed or missing, and still named.",
        ["key", "kind"],
        (([key["name"], key["kind"]], key["removed"]) for key in keys),
    )


def _reactors(report: types.Reactors) -> Iterator[Metric]:
    rows = [([str(reactor["lcore"])], reactor) for reactor in report["reactors"]]
    yield counter(
        "reactor_busy_seconds",
        "Time spent working.",
        ["core"],
        ((values, reactor["busy"] / report["tick_rate"]) for values, reactor in rows),
    )
    yield counter(
        "reactor_idle_seconds",
        "Time spent waiting for work.",
        ["core"],
        ((values, reactor["idle"] / report["tick_rate"]) for values, reactor in rows),
    )


def _controllers(controllers: list[types.AttachedController]) -> Iterator[Metric]:
    rows = [([each["name"]], [path["state"] for path in each["ctrlrs"]]) for each in controllers]
    yield gauge(
        "nvme_paths",
        "Paths to an attached SSD or remote target.",
        ["controller"],
        ((values, len(states)) for values, states in rows),
    )
    yield gauge(
        "nvme_paths_up",
        "Those that are connected.",
        ["controller"],
        ((values, states.count("enabled")) for values, states in rows),
    )


def _state(state: types.StateStatus) -> Iterator[Metric]:
    for name, text, number in [
        ("kept", "Whether the daemon has a state folder.", "folder" in state),
        ("unsaved", "Whether changes cannot be saved now.", "unsaved" in state),
        ("missing_settings", "Saved settings that are not in effect.", len(state["missing"])),
    ]:
        yield gauge(f"state_{name}", text, [], [([], number)])


SOURCES: list[tuple[Callable[..., Iterator[Metric]], list[str]]] = [
    (_state, ["state_get_status"]),
    (_reactors, ["framework_get_reactors"]),
    (_bdevs, ["bdev_get_bdevs"]),
    (_bdev_io, ["bdev_get_iostat"]),
    (_stores, ["bdev_lvol_get_lvstores", "bdev_get_bdevs"]),
    (_store_status, ["bdev_lvol_get_status"]),
    (_subsystems, [TRAFFIC]),
    (_protections, [TRAFFIC, QUEUES]),
    (_clear_listeners, ["nvmf_get_subsystems", "framework_get_config"]),
    (_reservations, ["nvmf_get_subsystems"]),
    (_keys, ["keyring_get_keys"]),
    (_controllers, ["bdev_nvme_get_controllers"]),
    *scsi_metrics.SOURCES,
]
QUERIES: dict[str, Params] = {method: None for _, methods in SOURCES for method in methods}
QUERIES["bdev_get_iostat"] = {"latency_buckets": True}
QUERIES["framework_get_config"] = {"name": "nvmf"}
del QUERIES[QUEUES]
