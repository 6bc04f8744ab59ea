"""The collection's modules for stores, volumes and rate limits."""

import os

from declarations import NQN, namespaces_of, ram_disk
from served import MIB


def test_a_volume_from_its_store_to_its_deletion(converge, task, rpc):
    rpc.call(**ram_disk(num_blocks=65536))
    db = {"store": "pool", "name": "db"}
    assert "needs store pool" in str(task("volume", check=True, **db, size="1M")["warnings"])
    converge("store", name="pool", bdev="Malloc0", cluster_size="1M")
    converge("volume", **db, size="2M", thin=True)
    grown = converge("volume", **db, size="3M")
    assert grown["diff"]["after"] == f"volume pool/db\n  size {3 * MIB}\n  thin_provision true\n"
    converge("subsystem", nqn=NQN, namespaces=[{"bdev_name": "pool/db"}])
    converge("rate_limits", bdev="pool/db", rw_ios_per_sec=2000)
    facts = task("facts")["ansible_facts"]["basalt"]
    assert [facts["stores"][0]["name"], facts["volumes"][0]["alias"]] == ["pool", "pool/db"]
    converge("rate_limits", bdev=facts["volumes"][0]["uuid"], state="absent")

    for module, options, complaint in [
        ("volume", db, "in use by namespace 1"),
        ("store", {"name": "pool"}, "in use by volume pool/db"),
        ("bdev", {"name": "Malloc0"}, "in use by store pool"),
        ("bdev", {"name": "pool/db"}, "basalt.storage.volume deletes it"),
    ]:
        assert complaint in task(module, **options, state="absent")["msg"]
    assert namespaces_of(rpc)
    converge("volume", **db, state="absent", force=True)
    assert (namespaces_of(rpc), rpc.bdev_lvol_get_lvols()) == ({}, [])


def test_a_store_goes_with_its_snapshots_only_by_force(converge, task, rpc, image):
    os.truncate(path := image(), 32 * MIB)
    rpc.bdev_aio_create(name="Disk0", filename=str(path))
    rpc.bdev_lvol_create_lvstore(bdev_name="Disk0", lvs_name="pool")
    rpc.bdev_lvol_create(lvs_name="pool", lvol_name="db", size_in_mib=4)
    rpc.bdev_lvol_snapshot(lvol_name="pool/db", snapshot_name="monday")
    rpc.bdev_lvol_clone(snapshot_name="pool/monday", clone_name="trial")
    assert "taken by store pool" in task("store", name="new", bdev="Disk0", force=True)["msg"]
    gone = converge("store", name="pool", state="absent", force=True)
    assert "-  volume pool/monday: with store pool" in gone["changes"]
    assert rpc.bdev_lvol_get_lvstores() == []
