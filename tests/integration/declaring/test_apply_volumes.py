"""apply with stores, volumes, partitions, splits and rate limits."""

import os
import subprocess

import pytest
from declarations import NQN, delay, file, namespace, namespaces_of, null, ram_disk, subsystem
from keeper import bdev_names, configuration, crash
from served import MIB

from support.config_file import call

UNSEEN = " (unless it is found on the device)"


def store(bdev="Disk0", name="pool", **params):
    return call(
        "bdev_lvol_create_lvstore", bdev_name=bdev, lvs_name=name, **{"cluster_sz": MIB} | params
    )


def volume(name="db", **params):
    size = {} if "size" in params else {"size_in_mib": 2}
    return call("bdev_lvol_create", lvol_name=name, **{"lvs_name": "pool"} | size | params)


def split(base="Disk0", count=2, **params):
    return call("bdev_split_create", base_bdev=base, split_count=count, **params)


def limits(name, **params):
    return call("bdev_set_qos_limit", name=name, **params)


def volumes_of(rpc):
    """Each one's UUID and MiB."""
    return {
        each["alias"]: (each["uuid"], each["num_clusters"]) for each in rpc.bdev_lvol_get_lvols()
    }


def limits_of(rpc, name):
    rates = rpc.bdev_get_bdevs(name=name)[0]["assigned_rate_limits"]
    return {name: rate for name, rate in rates.items() if rate}


@pytest.fixture
def rpc(daemon):
    return daemon.rpc


@pytest.fixture
def apply(apply_to, daemon):
    return lambda config, *flags: apply_to(daemon, config, *flags)


@pytest.fixture
def settle(apply):
    """A dry run tells what a real one does, after which nothing is left to do."""

    def run(config, *flags):
        foreseen = apply(config, "--dry-run", *flags).changes
        done = apply(config, *flags)
        assert done.changes == foreseen
        assert apply(config, *flags).changes == []
        return done

    return run


@pytest.fixture
def disk(image):
    os.truncate(path := image(), 64 * MIB)
    return path


@pytest.fixture
def partitioned(disk):
    table = b"label: gpt\n,16M\n,16M\n"
    subprocess.run(["/sbin/sfdisk", "-q", disk], input=table, check=True, capture_output=True)
    return disk


def test_volumes_are_made_and_used_by_alias(settle, apply, daemon, rpc, disk):
    config = [
        *(subsystem(), namespace("Slow"), namespace("pool/db"), delay("Slow", "pool/log")),
        limits("pool/db", rw_ios_per_sec=5000),
        call("bdev_enable_histogram", name="pool/db", enable=True),
        *(volume(), volume("log", size=MIB + 1, thin_provision=True), store(), file(disk)),
    ]
    assert settle(config).changes[1:4] == [
        f"+  store pool: bdev_name Disk0, cluster_sz {MIB}{UNSEEN}",
        f"+  volume pool/db: size {2 * MIB}{UNSEEN}",
        f"+  volume pool/log: size {MIB + 1}, thin_provision true{UNSEEN}",
    ]
    uuid = volumes_of(rpc)["pool/db"][0]
    assert namespaces_of(rpc) == {1: "Slow", 2: uuid}
    assert limits_of(rpc, uuid) == {"rw_ios_per_sec": 5000}
    assert apply(config, "--prune") == (0, "No changes.\n", "")
    assert apply(daemon.saved_config(), "--prune") == (0, "No changes.\n", "")


def test_volumes_grow_and_are_never_shrunk_or_pruned(settle, rpc):
    base = [ram_disk(num_blocks=65536), store("Malloc0")]
    assert UNSEEN not in settle([*base, volume(), volume("spare")]).output
    before = volumes_of(rpc)
    by_uuid = volume(size_in_mib=5, lvs_name=None, uuid=rpc.bdev_lvol_get_lvstores()[0]["uuid"])
    assert settle([*base, by_uuid]).changes == [f"~  volume pool/db: size {2 * MIB} -> {5 * MIB}"]
    assert "only bdev_lvol_resize shrinks it" in settle([*base, volume()], "--prune").errors
    assert settle([], "--prune").changes == []
    assert volumes_of(rpc) == before | {"pool/db": (before["pool/db"][0], 5)}


LAYOUTS = {
    "a file": ("Disk0", []),
    "a split": ("Disk0p0", [split()]),
    "a stack": ("Top", [delay("Low", "Disk0"), delay("Top", "Low")]),
    "a split stack": ("Lowp0", [delay("Low", "Disk0"), split("Low")]),
    "a volume": (
        "outer/all",
        [store(name="outer"), volume("all", lvs_name="outer", size=32 * MIB)],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_blank_daemon_finds_the_store(settle, apply_to, rpc_py, daemon, disk, layout):
    base, layers = LAYOUTS[layout]
    config = [file(disk), *layers, store(base), subsystem(), namespace("pool/db")]
    settle([*config, volume(), volume("log")])
    before, saved = volumes_of(daemon.rpc), daemon.saved_config()
    served = {1: before["pool/db"][0]}
    for words in (["apply", "-"], ["load_config"]):
        daemon.restart()
        assert rpc_py("-s", daemon.socket, *words, stdin=saved).status == 0
        assert (volumes_of(daemon.rpc), namespaces_of(daemon.rpc)) == (before, served)
        assert apply_to(daemon, saved, "--prune").changes == []

    daemon.restart()
    done = settle([*config, volume(), volume("log", size_in_mib=3), volume("new")])
    assert "found store pool on its device, with 2 declared volumes" in done.errors
    after = volumes_of(daemon.rpc)
    del after["pool/new"]
    assert after == before | {"pool/log": (before["pool/log"][0], 3)}
    assert namespaces_of(daemon.rpc) == served


def test_an_alias_needs_no_declaration_of_its_volume(settle, daemon, disk):
    settle([file(disk), store(), volume()])
    daemon.restart()
    done = settle([file(disk), subsystem(), namespace("pool/db")])
    assert "bdev pool/db cannot be seen yet" in done.errors


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        ([store(name="other")], 'holds store "pool"; run rpc.py bdev_lvol_create_lvstore --force'),
        ([store(cluster_sz=2 * MIB)], "left as it is: its cluster_sz is"),
        ([store(), volume(thin_provision=True)], "left as it is: it is thick"),
    ],
)
def test_what_is_found_and_differs_is_left_alone(settle, apply, daemon, disk, other, complaint):
    settle([file(disk), store(), volume()])
    before = volumes_of(daemon.rpc)
    daemon.restart()
    assert complaint in apply([file(disk), *other]).complaint
    assert volumes_of(daemon.rpc) == before


def test_refusals_come_before_any_change(settle, apply, rpc, disk, image):
    settle([file(disk), store(), volume(), volume("thin", thin_provision=True), volume("old")])
    rpc.bdev_lvol_snapshot(lvol_name="pool/old", snapshot_name="monday")
    before = configuration(rpc), volumes_of(rpc)
    for complaint, calls in {
        "force would destroy": [store(force=True)],
        "cannot be moved to Null0": [store("Null0")],
        "cannot become 65536": [store(cluster_sz=65536)],
        "bdev Disk0 is taken by store pool": [store(name="other")],
        "cannot be made thin": [volume(thin_provision=True)],
        "make it thick with bdev_lvol_inflate": [volume("thin", thin_provision=False)],
        "a snapshot has that name": [volume("monday")],
        "thick volumes need 68 MiB more": [volume(size_in_mib=40), volume("new", size_in_mib=30)],
        "either size_in_mib or size": [volume(size=1, size_in_mib=1)],
        "either lvs_name or uuid": [volume(lvs_name=None)],
        "must be above 0": [volume(size=0)],
        "at most 63 bytes": [volume("é" * 32)],
        "needs store lake, which is neither": [volume(lvs_name="lake")],
        'did you mean "pool/db"': [limits("pool/dv", rw_ios_per_sec=1000)],
        "neither a partition that has been found": [subsystem(), namespace("Disk0p1")],
        "beyond the 2 parts": [split("Null0"), subsystem(), namespace("Null0p2")],
        "Disk0, which would serve other data": [file(image("other.img")), store()],
        "bdev Disk0 is in use by store pool": [file(image("other.img"))],
        "rescan is an action": [call("bdev_examine", name="Disk0", rescan=True)],
    }.items():
        assert complaint in apply([null(), *calls]).complaint
        assert (configuration(rpc), volumes_of(rpc)) == before
    assert "shares data with a snapshot" in settle([volume("old", thin_provision=False)]).errors


def test_pruning_spares_the_bdev_beneath_what_is_declared(settle, apply, rpc, partitioned):
    using = [subsystem(), namespace("pool/db"), namespace("Disk0p2")]
    settle([file(partitioned), store("Disk0p1"), volume(), *using])
    before = configuration(rpc)
    for calls in ([store("Disk0p1")], [volume()], using[:2], using[::2]):
        assert "bdev Disk0" in (complaint := apply(calls, "--prune").complaint)
        assert "declare that too" in complaint and configuration(rpc) == before
    assert settle([file(partitioned), *using], "--prune").changes == []
    found = volumes_of(rpc)
    assert "store pool is closed" in settle([], "--prune").errors
    assert bdev_names(rpc) == []
    assert "holds a partition table" in apply([file(partitioned), store(name="new")]).complaint
    assert "name a partition, as Disk0p1" in apply([store(name="new")], "--dry-run").complaint
    assert volumes_of(rpc) == found


@pytest.mark.parametrize("layout", LAYOUTS)
def test_volumes_come_back_with_a_bdev_that_is_made_again(settle, apply, rpc, disk, layout):
    base, layers = LAYOUTS[layout]
    using = [subsystem(), namespace("pool/db"), limits("pool/db", w_mbytes_per_sec=9)]
    settle([file(disk, block_size=512), *layers, store(base), volume(), *using])
    before = volumes_of(rpc), rpc.nvmf_get_subsystems(nqn=NQN), limits_of(rpc, "pool/db")
    assert "-+ namespace 1" in settle([file(disk, fallocate=False)]).output
    assert "another block_size" in apply([file(disk, block_size=4096)]).complaint
    # Only the daemon knows that this UUID is taken.
    settle([null(), split("Null0")])
    taken = rpc.bdev_get_bdevs(name="Null0p0")[0]["uuid"]
    complaint = apply([file(disk, uuid=taken)]).complaint
    assert "put back as they were" in complaint and "could not" not in complaint
    assert (volumes_of(rpc), rpc.nvmf_get_subsystems(nqn=NQN), limits_of(rpc, "pool/db")) == before


def test_a_store_on_a_missing_bdev_is_not_taken_for_absent(apply_to, keeper, disk):
    config = [store(), volume(), subsystem(), namespace("pool/db")]
    assert apply_to(keeper, [file(disk), *config]).changes
    served, moved = namespaces_of(keeper.rpc), disk.with_name("moved.img")
    disk.rename(moved)
    crash(keeper)
    assert "cannot be seen; bring it back" in apply_to(keeper, [file(moved), *config]).complaint
    assert "the missing namespace 1" in apply_to(keeper, [file(moved), *config[2:]]).complaint
    assert apply_to(keeper, keeper.saved_config(), "--prune").changes == []
    assert apply_to(keeper, [file(moved)]).changes
    keeper.rpc.state_retry()
    assert apply_to(keeper, [file(moved), *config]).changes == []
    assert namespaces_of(keeper.rpc) == served


def test_a_store_that_is_not_loaded_is_not_formatted(settle, apply, disk):
    settle([file(disk), store()])
    (copy := disk.with_name("copy.img")).write_bytes(disk.read_bytes())
    settle([file(copy, "Copy")])
    assert "it is a copy of store" in apply([store("Copy", "other")], "--dry-run").complaint


def test_a_store_is_found_by_a_declared_examination(settle, daemon, disk):
    settle([file(disk), store(), volume()])
    before = volumes_of(daemon.rpc)
    daemon.restart()
    manual = [call("bdev_set_options", bdev_auto_examine=False), call("bdev_examine", name="Disk0")]
    settle([store(), volume(), file(disk), *manual])
    assert volumes_of(daemon.rpc) == before


def test_splits(settle, apply, daemon, rpc, disk):
    settle([file(disk), split(count=9, split_size_mb=16), subsystem(), namespace("Disk0p3")])
    assert len(bdev_names(rpc)) == 5
    assert apply(daemon.saved_config(), "--prune").changes == []
    using = [file(disk), subsystem(), namespace("Disk0p1")]
    settle([*using, split()], "--prune")
    assert (
        rpc.bdev_get_bdevs(name="Disk0p1")[0]["num_blocks"] * 2
        == (rpc.bdev_get_bdevs(name="Disk0")[0]["num_blocks"])
    )
    assert "pruned with split of bdev Disk0" in apply(using, "--prune").complaint
    settle([], "--prune")
    assert (
        "give a split_size_mb that fits" in apply([file(disk), split(split_size_mb=99)]).complaint
    )


def test_a_split_volume(settle, daemon, rpc, disk):
    config = [file(disk), store(), volume(), split("pool/db")]
    settle(config)
    part = volumes_of(rpc)["pool/db"][0] + "p1"
    settle([*config, subsystem(), namespace(part)], "--prune")
    saved = daemon.saved_config()
    daemon.restart()
    settle(saved)
    assert namespaces_of(daemon.rpc) == {1: part}


def test_rate_limits(settle, rpc):
    settle([null(), limits("Null0", rw_ios_per_sec=1000), limits("Null0", r_mbytes_per_sec=5)])
    settle([limits("Null0", w_mbytes_per_sec=7, r_mbytes_per_sec=0)])
    assert limits_of(rpc, "Null0") == {"rw_ios_per_sec": 1000, "w_mbytes_per_sec": 7}
    settle([null(), limits("Null0", w_mbytes_per_sec=7)], "--prune")
    assert limits_of(rpc, "Null0") == {"w_mbytes_per_sec": 7}
    for lifting in ([limits("Null0", w_mbytes_per_sec=0)], []):
        settle([limits("Null0", w_mbytes_per_sec=7)])
        settle([null(), *lifting], "--prune")
        assert limits_of(rpc, "Null0") == {}
