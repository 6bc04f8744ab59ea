"""The partitions of tables that sfdisk has made, and splits."""

import json
import os
import struct
import subprocess
import zlib

import pytest
from keeper import crash, missing
from refusals import refusal
from served import KIB, MIB, noise

from support.storage import image, run
from support.waiting import wait_until

SCRIPT = """label: gpt
disk.img1: start=1MiB, size=2MiB, type=linux, name="données"
disk.img3: start=4MiB, size=1MiB, type=uefi
disk.img128: start=8MiB, size=4MiB, type=swap
"""
NAMES = ["Disk", "Diskp1", "Diskp3", "Diskp128"]
HEADER, ENTRIES = 512, 1024


def partition(path, script=SCRIPT):
    subprocess.run(["sfdisk", "-q", path], input=script, text=True, check=True)
    return path


@pytest.fixture
def disk(tmp_path):
    return partition(image(tmp_path))


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def reseal(path):
    patch(path, HEADER + 88, struct.pack("<I", zlib.crc32(path.read_bytes()[ENTRIES:][: 16 * KIB])))
    patch(path, HEADER + 16, bytes(4))
    patch(path, HEADER + 16, struct.pack("<I", zlib.crc32(path.read_bytes()[HEADER:][:92])))


@pytest.mark.parametrize("block_size", [512, 4096])
def test_each_partition_is_as_sfdisk_describes_it(server, disk, block_size):
    server.attach(disk, block_size=block_size)
    assert server.names() == NAMES
    table = json.loads(run("sfdisk", "--json", disk))["partitiontable"]
    for name, entry in zip(NAMES[1:], table["partitions"], strict=True):
        bdev = server.bdev(name)
        assert bdev["num_blocks"] * block_size == entry["size"] * 512
        assert bdev["driver_specific"]["gpt"] == {
            "base_bdev": "Disk",
            "offset_blocks": entry["start"] * 512 // block_size,
            "partition_table_guid": table["id"].lower(),
            "partition_type_guid": entry["type"].lower(),
            "unique_partition_guid": entry["uuid"].lower(),
            "partition_name": entry.get("name", ""),
        }


def test_a_table_with_large_sectors_is_read(server, storage):
    device = storage.loop(image(storage.folder()), "--sector-size", 4096)
    subprocess.run(
        ["sfdisk", "-q", "--no-tell-kernel", "-X", "gpt", device], input=b",2MiB", check=True
    )
    server.attach(device, block_size=4096)
    assert server.bdev("Diskp1")["num_blocks"] == 512


def test_partitions_are_served_side_by_side_and_after_a_restart(server, disk):
    server.attach(disk)
    first, last = server.serve("Diskp1"), server.serve("Diskp128")
    server.rpc.bdev_lvol_create_lvstore(bdev_name="Diskp3", lvs_name="pool", cluster_sz=4096)
    server.hang_up()
    crash(server.daemon)
    assert missing(server.rpc) == {}
    assert server.rpc.bdev_lvol_get_lvstores()[0]["base_bdev"] == "Diskp3"
    server.write(first, 2 * MIB - KIB, noise(KIB, 1))
    server.write(last, 0, noise(KIB, 2))
    data = disk.read_bytes()
    assert (data[3 * MIB - KIB : 3 * MIB], data[8 * MIB :][:KIB]) == (noise(KIB, 1), noise(KIB, 2))
    assert refusal(server.rpc.bdev_lvol_create_lvstore, bdev_name="Disk", lvs_name="x").code == -16
    assert "a partition of its own" in refusal(server.serve, "Disk").message


def test_a_disk_that_is_served_whole_stays_whole(server, disk, tmp_path):
    server.attach(disk)
    nsid = server.serve("Disk")
    assert "used whole" in refusal(server.serve, "Diskp1").message
    other = partition(image(tmp_path, name="other"), "label: gpt\n,1MiB\n,3MiB\n").read_bytes()
    server.write(nsid, 0, other[:MIB])
    server.hang_up()
    crash(server.daemon)
    assert server.read(nsid, 0, 16 * MIB)[:MIB] == other[:MIB]
    server.unserve(nsid)
    wait_until(lambda: server.names() == ["Disk", "Diskp1", "Diskp2"], "the host's table")
    assert server.bdev("Diskp2")["num_blocks"] * 512 == 3 * MIB


@pytest.mark.parametrize("grown", [False, True])
@pytest.mark.parametrize("offset", [HEADER, HEADER + 40, ENTRIES + 32])
def test_the_backup_stands_in_for_a_damaged_table(server, disk, offset, grown):
    patch(disk, offset, b"\x07")
    os.truncate(disk, (32 if grown else 16) * MIB)
    server.attach(disk)
    assert server.names() == NAMES
    assert server.bdev("Diskp1")["driver_specific"]["gpt"]["offset_blocks"] == 2048
    server.daemon.wait_for_log("the backup is used")


def test_two_damaged_tables_give_no_partition(server, disk):
    for offset in (ENTRIES + 32, 16 * MIB - 33 * 512 + 32):
        patch(disk, offset, b"\x07")
    server.attach(disk)
    assert server.names() == ["Disk"]
    server.daemon.wait_for_log("both copies of the GPT")


@pytest.mark.parametrize(
    "extent", [(2048, 4095), (1, 100), (9000, 8999), (30000, 2**64 - 1), (2**63, 2**63 + 1)]
)
def test_an_impossible_entry_is_left_out(server, disk, extent):
    patch(disk, ENTRIES + 2 * 128 + 32, struct.pack("<QQ", *extent))
    reseal(disk)
    server.attach(disk)
    assert server.names() == ["Disk", "Diskp1", "Diskp128"]


def test_with_examining_off_only_a_chosen_disk_shows_partitions(server, disk):
    server.rpc.bdev_set_options(bdev_auto_examine=False)
    server.attach(disk)
    assert server.names() == ["Disk"]
    server.rpc.bdev_examine(name="Disk")
    assert server.names() == NAMES
    crash(server.daemon)
    assert server.names() == NAMES


def test_the_parts_of_a_split_stay_in_place_when_the_base_grows(server, tmp_path):
    path = image(tmp_path, 9 * MIB)
    parts = server.rpc.bdev_split_create(base_bdev=server.attach(path), split_count=3)
    assert parts == ["Diskp0", "Diskp1", "Diskp2"]
    nsid = server.serve("Diskp1")
    os.truncate(path, 30 * MIB)
    crash(server.daemon)
    server.write(nsid, 0, noise(KIB))
    assert path.read_bytes()[3 * MIB :][:KIB] == noise(KIB)
    assert server.bdev("Diskp2")["driver_specific"]["split"]["offset_blocks"] == 6 * MIB // 512

    server.rpc.bdev_split_delete(base_bdev="Disk")
    crash(server.daemon)
    assert (server.names(), missing(server.rpc)) == (["Disk"], {})
    assert refusal(server.rpc.bdev_split_delete, base_bdev="Disk").code == -32602


def test_a_split_may_wait_for_its_base_and_have_fewer_parts(rpc):
    assert rpc.bdev_split_create(base_bdev="Null", split_count=9, split_size_mb=2) == []
    rpc.bdev_null_create(name="Null", num_blocks=5 * MIB // 512, block_size=512)
    assert [bdev["num_blocks"] for bdev in rpc.bdev_get_bdevs()] == [10240, 4096, 4096]
    assert "already" in refusal(rpc.bdev_split_create, base_bdev="Null", split_count=2).message
    rpc.bdev_split_delete(base_bdev="Null")
    assert (
        "fits"
        in refusal(rpc.bdev_split_create, base_bdev="Null", split_count=1, split_size_mb=6).message
    )


def test_a_guid_cannot_take_the_place_of_another_bdev(server, tmp_path):
    uuid = "3f2b8c1e-0000-4000-8000-000000000001"
    server.attach(partition(image(tmp_path), f"label: gpt\nsize=1MiB, uuid={uuid}\n"))
    server.rpc.bdev_null_create(name="Null", num_blocks=8, block_size=512, uuid=uuid)
    assert (server.names(), server.bdev(uuid)["name"]) == (["Disk", "Diskp1", "Null"], "Null")


def test_a_split_replaces_partitions_only_if_it_succeeds(server, disk):
    server.attach(disk)
    server.rpc.bdev_set_qos_limit(name="Diskp1", rw_ios_per_sec=1000)
    server.rpc.bdev_null_create(name="Diskp0", num_blocks=8, block_size=512)
    assert (
        "exists" in refusal(server.rpc.bdev_split_create, base_bdev="Disk", split_count=2).message
    )
    server.rpc.bdev_null_delete(name="Diskp0")
    assert server.names() == NAMES
    server.rpc.bdev_split_create(base_bdev="Disk", split_count=2)
    crash(server.daemon)
    assert server.bdev("Diskp1")["assigned_rate_limits"]["rw_ios_per_sec"] == 0
    assert missing(server.rpc) == {}


def test_a_missing_split_cannot_be_cut_otherwise(server, tmp_path):
    path = image(tmp_path)
    server.serve(server.rpc.bdev_split_create(base_bdev=server.attach(path), split_count=2)[1])
    path.unlink()
    crash(server.daemon)
    assert (
        "missing" in refusal(server.rpc.bdev_split_create, base_bdev="Disk", split_count=4).message
    )


def test_partitions_under_a_stack_have_the_same_names_after_a_restart(server, disk):
    server.rpc.bdev_error_create(base_name=server.attach(disk))
    names = ["Disk", *(f"EE_{name}" for name in NAMES)]
    assert server.names() == names
    crash(server.daemon)
    assert server.names() == names
