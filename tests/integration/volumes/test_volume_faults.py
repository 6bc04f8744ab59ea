"""Stores that are damaged or doubled, and devices that fail or stall beneath them."""

import lzma
import shutil

import pytest
from keeper import crash, missing
from pools import CLUSTER, faulty_base, inject
from refusals import refusal
from served import KIB, MIB, noise, pending_io

from support.builds import SAMPLES
from support.nvme import commands
from support.storage import run
from support.waiting import wait_until

SECOND_ROOT = 128 * KIB


def spoil(path, offset):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"spoilt")


def test_a_damaged_store_is_reported_and_never_written(pool):
    pool.create("precious")
    pool.detach()
    good = pool.file.read_bytes()
    pool.file.write_bytes(damaged := good.replace(b"precious", b"precioux"))
    pool.attach(pool.file)

    (fault,) = pool.faults()
    assert (fault["base_bdev"], "is damaged" in fault["reason"]) == ("Disk", True)
    pool.daemon.wait_for_log(fault["reason"])
    assert fault["reason"] in refusal(pool.create, "b").message
    assert refusal(pool.rpc.bdev_lvol_check, bdev_name="Disk").code == -117
    assert refusal(pool.rpc.bdev_lvol_create_lvstore, bdev_name="Disk", lvs_name="x").code == -16
    assert "claimed" in refusal(pool.serve, "Disk").message
    assert pool.file.read_bytes() == damaged

    with pool.file.open("r+b") as file:
        file.write(good)
    pool.rpc.bdev_examine(name="Disk", rescan=True)
    assert (pool.volumes(), pool.faults()) == (["precious"], [])


def test_one_damaged_root_is_reported_and_then_mended(pool):
    pool.create("a")
    spoil(pool.file, SECOND_ROOT + 40)
    error = refusal(pool.rpc.bdev_lvol_check, lvs_name="pool")
    assert (error.code, "one copy" in error.message) == (-117, True)
    assert pool.faults()[0]["lvs_name"] == "pool"
    pool.create("b")
    assert pool.rpc.bdev_lvol_check(lvs_name="pool")
    assert pool.faults() == []


def test_a_file_that_has_been_cut_short_is_named_as_the_cause(pool):
    pool.detach()
    run("truncate", "-s", "8M", pool.file)
    pool.attach(pool.file)
    assert "cut short" in pool.faults()[0]["reason"]


def test_what_is_left_of_a_store_under_a_new_table_is_passed_over(pool):
    pool.create("a")
    pool.detach()
    run("sh", "-c", "echo , | sfdisk -q -X dos $0", pool.file)
    before = pool.file.read_bytes()
    pool.attach(pool.file)
    assert (pool.volumes(), pool.faults(), pool.bdev("Disk")["claimed"]) == ([], [], False)
    pool.detach()
    assert pool.file.read_bytes() == before


def test_hosts_never_get_a_copy_of_their_store(make_pool, keeper, tmp_path):
    pool = make_pool(keeper)
    pool.create("a")
    pool.detach()
    pool.attach(shutil.copy(pool.file, tmp_path / "copy"), "Early")
    pool.rpc.bdev_aio_delete(name="Early")
    pool.attach(pool.file)
    nsid = pool.serve("pool/a")
    pool.write(nsid, 0, noise(KIB))
    pool.hang_up()
    pool.attach(tmp_path / "copy", "Copy")
    assert 'a copy of store "pool"' in pool.faults()[0]["reason"]

    away = pool.file.rename(tmp_path / "away")
    crash(keeper)
    assert (pool.volumes(), "may be a copy" in pool.faults()[0]["reason"]) == ([], True)
    away.rename(pool.file)
    pool.rpc.state_retry()
    wait_until(lambda: not missing(pool.rpc), "the namespace")
    assert pool.read(nsid, 0, KIB) == noise(KIB)


def test_a_second_store_of_one_name_waits_for_a_rename(make_pool, daemon, tmp_path):
    first = make_pool(daemon)
    first.detach()
    other = first.file.rename(tmp_path / "other")
    pool = make_pool(daemon)
    pool.attach(other, "Other")
    assert "rename" in pool.faults()[0]["reason"]
    pool.rpc.bdev_lvol_rename_lvstore(old_name="pool", new_name="second")
    pool.rpc.bdev_examine(name="Other", rescan=True)
    assert pool.rpc.bdev_lvol_get_lvstores(lvs_name="pool")[0]["uuid"] == first.uuid


@pytest.mark.parametrize("failing", ["write", "flush"])
def test_a_call_that_the_device_fails_changes_nothing(make_pool, keeper, failing):
    pool = make_pool(keeper, base=faulty_base)
    nsid = pool.serve(pool.create("a", 2 * MIB))
    pool.write(nsid, 0, noise(KIB))
    pool.queue.run(commands.flush(nsid))
    pool.hang_up()
    before = pool.rpc.bdev_get_bdevs()
    for method, params in [
        ("create", {"lvs_name": "pool", "lvol_name": "b", "size": 1}),
        ("snapshot", {"lvol_name": "pool/a", "snapshot_name": "s"}),
        ("resize", {"name": "pool/a", "size_in_mib": 1, "force": True}),
        ("rename_lvstore", {"old_name": "pool", "new_name": "other"}),
        ("delete", {"name": "pool/a", "force": True}),
        ("create_lvstore", {"bdev_name": "EE_Disk", "lvs_name": "new", "force": True}),
        ("delete_lvstore", {"lvs_name": "pool", "force": True}),
    ]:
        # The old store's closing takes one.
        inject(pool.rpc, failing, "failure", num=2 if method == "create_lvstore" else 1)
        assert "EE_Disk" in refusal(pool.rpc.call, f"bdev_lvol_{method}", params).message
        wait_until(lambda: not missing(pool.rpc), "the namespace")
        assert pool.rpc.bdev_get_bdevs() == before
        crash(keeper)
        assert pool.rpc.bdev_get_bdevs() == before
    assert pool.read(nsid, 0, KIB) == noise(KIB)


def test_a_stalled_device_can_be_taken_from_under_its_store(make_pool, daemon, in_background):
    pool = make_pool(daemon, base=faulty_base)
    nsid = pool.serve(pool.create("a"))
    pool.write(nsid, 0, noise(MIB))
    pool.snapshot("a", "s")
    inject(pool.rpc, "all", "pending", num=1 << 30)
    write = pool.queue.submit(commands.write(nsid, 0, noise(512)))
    calls = [in_background(daemon, "bdev_lvol_inflate", name="pool/a")]
    wait_until(lambda: pool.rpc.bdev_lvol_get_status()["operations"], "the copying")
    calls += [in_background(daemon, "bdev_lvol_delete_lvstore", lvs_name="pool", force=True)]
    wait_until(lambda: not pool.rpc.bdev_lvol_get_lvstores(), "the deletion to begin")
    pool.rpc.bdev_error_delete(name="EE_Disk")
    assert all(call.exception() for call in calls)
    assert pool.queue.wait(write).status != 0
    pool.rpc.bdev_examine(name="Disk", rescan=True)
    assert pool.volumes() == ["a", "s"]
    assert pool.content("pool/a", MIB) == noise(MIB)


def test_a_stalled_device_under_a_store_does_not_keep_the_daemon_from_stopping(make_pool, keeper):
    pool = make_pool(keeper, base=faulty_base)
    nsid = pool.serve(pool.create("a"))
    pool.write(nsid, 0, noise(KIB))
    inject(pool.rpc, "write", "pending")
    pool.queue.submit(commands.write(nsid, CLUSTER // 512, noise(512)))
    assert pool.read(nsid, 0, KIB) == noise(KIB)
    keeper.restart()
    pool.hang_up()
    assert pool.read(nsid, 0, KIB) == noise(KIB)


def test_a_volume_may_go_while_a_store_is_being_made_on_it(make_pool, daemon, in_background):
    pool = make_pool(daemon, base=faulty_base)
    daemon.ensure_transport()
    pool.create("a", 8 * MIB)
    inject(pool.rpc, "write", "pending")
    deletion = in_background(daemon, "bdev_lvol_delete", name="pool/a")
    wait_until(lambda: pending_io(pool.rpc), "the deletion to stick")
    params = {"bdev_name": "pool/a", "lvs_name": "inner", "cluster_sz": CLUSTER, "force": True}
    creation = in_background(daemon, "bdev_lvol_create_lvstore", **params)
    wait_until(lambda: pool.bdev("pool/a")["claimed"], "the creation to begin")
    pool.rpc.bdev_error_resume_pending(name="EE_Disk")
    assert (deletion.result(), creation.exception().code) == (True, -19)


def test_a_store_of_format_1_opens_whole(server, tmp_path):
    """The image was left by a kill. It holds every kind of record, and must never change."""
    path = tmp_path / "format-1.img"
    path.write_bytes(lzma.decompress((SAMPLES / "store-format-1.img.xz").read_bytes()))
    server.attach(path)
    volumes = {each["name"]: each for each in server.rpc.bdev_lvol_get_lvols(lvs_name="sample")}
    assert {
        name: (each["is_thin_provisioned"], each["is_snapshot"], each["is_clone"])
        for name, each in volumes.items()
    } == {
        "thick": (False, False, False),
        "origin": (True, False, True),
        "snapshot": (True, True, False),
        "clöne": (True, False, True),
    }

    def clusters(letters):
        return b"".join(letter.replace(".", "\0").encode() * CLUSTER for letter in letters)

    for name, letters in [
        ("thick", "t..u"),
        ("snapshot", "abc."),
        ("origin", "aB.D"),
        ("clöne", "Eb...F"),
    ]:
        assert server.bdev(f"sample/{name}")["num_blocks"] * 512 == len(letters) * CLUSTER
        assert server.content(f"sample/{name}", len(letters) * CLUSTER) == clusters(letters)
    server.rpc.bdev_lvol_inflate(name="sample/origin")
    assert server.rpc.bdev_lvol_check(lvs_name="sample")
