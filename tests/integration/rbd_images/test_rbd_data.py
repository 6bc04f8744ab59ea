"""What hosts read and write, through one daemon or two."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from keeper import crash, namespaces
from refusals import refusal
from served import KIB, MIB, NAMESPACES_CHANGED, NQN, noise

from rbd_images.bdevs import bdev, create, details, inline
from support import iscsi
from support.blobfs import dump
from support.ceph import POOL, USER
from support.config_file import call, config_text
from support.iscsi import cdb
from support.iscsi.cdb import Sense
from support.nvme import Status, commands
from support.waiting import wait_until

OBJECT = 4 * MIB
SWAPPED = (Status.SUCCESS, Status.SUCCESS)
MISMATCHED = (Status.COMPARE_FAILURE, Status.FUSED_FAILED)
NOT_ATOMIC = (Status.FUSED_FAILED, Status.ATOMIC_WRITE_UNIT_EXCEEDED)


@pytest.fixture
def pair(ceph, image, shared_daemon, gateway):
    """Two daemons that have the image as Ceph0."""
    for daemon in shared_daemon, gateway.daemon:
        create(daemon.rpc, ceph, image)
    return shared_daemon, gateway.daemon


# Data


@pytest.mark.both_builds
def test_what_hosts_write_is_what_rbd_exports(ceph, new_image, shared_daemon, connect, nvme_load):
    image = new_image(features="layering,exclusive-lock,object-map")
    create(shared_daemon.rpc, ceph, image)
    export = shared_daemon.export("Ceph0")
    assert nvme_load(export, "-V", "-M", 50, "-c", 2, "-q", 32, "-t", 0.3)["iops"] > 0
    controller = connect(export)
    queue, expected = controller.io_queue(), bytearray(noise(8 * MIB))
    for offset in range(0, len(expected), 128 * KIB):
        queue.write(1, offset // 512, bytes(expected[offset : offset + 128 * KIB]))

    def put(offset, data):
        expected[offset : offset + len(data)] = data

    across = OBJECT - 3 * 512
    queue.write(1, across // 512, noise(64 * KIB, 1), fua=True)
    put(across, noise(64 * KIB, 1))
    assert queue.read(1, across // 512, 64 * KIB) == noise(64 * KIB, 1)
    # Unlike a discard, this must reach ragged ends.
    queue.run(commands.write_zeroes(1, 3, 301))
    put(3 * 512, bytes(301 * 512))
    queue.run(commands.deallocate(1, [(2 * MIB // 512, MIB // 512)]))
    put(2 * MIB, bytes(MIB))
    queue.run(commands.copy(1, 1024, [(12288, 8)]))
    put(1024 * 512, expected[12288 * 512 :][: 8 * 512])
    queue.run(commands.compare(1, 0, bytes(expected[:4096])))
    assert queue.execute(commands.compare(1, 0, bytes(512))).status == Status.COMPARE_FAILURE
    queue.run(commands.flush(1))
    assert ceph.export(image) == expected

    # librbd skips so small a discard, so hosts must not be promised zeroes.
    queue.run(commands.deallocate(1, [(1, 1)]))
    assert queue.read(1, 1, 512) == expected[512:1024]
    assert controller.namespace(1).dlfeat & 7 == 0

    shared_daemon.rpc.bdev_rbd_delete(name="Ceph0")
    ceph.rbd("rm", image)


def test_a_long_range_is_cleared_to_its_end(ceph, new_image, shared_daemon, connect):
    image, last = new_image(600), 600 * MIB // 512 - 1
    create(shared_daemon.rpc, ceph, image)
    queue = connect(shared_daemon.export("Ceph0", dmrsl=last + 1)).io_queue()
    for block in 0, 256 * MIB // 512, last:
        queue.write(1, block, noise(512))
    queue.run(commands.deallocate(1, [(0, last + 1)]))
    assert json.loads(ceph.rbd("diff", image, "--format", "json")) == []


def test_a_user_who_may_only_read_gets_a_read_only_bdev(ceph, image, shared_daemon, connect):
    rpc, config = shared_daemon.rpc, inline(ceph, key=ceph.reader_key)
    denial = refusal(create, rpc, ceph, image, user_id="reader", config=config)
    assert denial.code == -13 and "client.reader may not open" in denial.message
    create(rpc, ceph, image, user_id="reader", config=config, read_only=True)
    queue = connect(shared_daemon.export("Ceph0")).io_queue()
    assert queue.read(1, 0, 512) == bytes(512)
    assert queue.execute(commands.write(1, 0, noise(512))).status == Status.WRITE_PROTECTED
    assert refusal(rpc.bdev_rbd_resize, name="Ceph0", new_size=16).code == -30


# Two daemons


@pytest.mark.parametrize("stacked", [False, True])
def test_compare_and_write_is_atomic_across_daemons(pair, connect, stacked):
    queues = []
    for daemon in pair:
        if stacked:
            daemon.rpc.bdev_error_create(base_name="Ceph0")
            daemon.rpc.bdev_split_create(base_bdev="EE_Ceph0", split_count=2)
        queues.append(connect(daemon.export("EE_Ceph0p1" if stacked else "Ceph0")).io_queue())
    for count in range(100):
        old, new = count.to_bytes(512), (count + 1).to_bytes(512)
        races = [(queue, queue.submit_fused(1, 5, old, new)) for queue in queues]
        outcomes = [tuple(queue.wait(half).status for half in halves) for queue, halves in races]
        assert sorted(outcomes) == [SWAPPED, MISMATCHED]
        assert [queue.read(1, 5, 512) for queue in queues] == [new, new]
    assert queues[0].compare_and_write(1, 0, bytes(1024), noise(1024)) == NOT_ATOMIC
    assert queues[0].read(1, 0, 1024) == bytes(1024)
    for daemon in pair if stacked else ():
        daemon.rpc.bdev_split_delete(base_bdev="EE_Ceph0")


def test_scsi_is_told_what_compare_and_write_can_do(ceph, new_image, shared_daemon):
    rpc = shared_daemon.rpc
    create(rpc, ceph, new_image())
    create(rpc, ceph, new_image(), name="Ceph1", block_size=4096)
    with closing(iscsi.Target(shared_daemon, "Ceph0", "Ceph1")) as target:
        session = target.session(luns=(0, 1))
        limits = [session.run(cdb.inquiry(page=0xB0), lun=lun)[5] for lun in (0, 1)]
        can = bdev(shared_daemon, "Ceph1")["supported_io_types"]["compare_and_write"]
        assert limits == [1, can]
        task = session.execute(cdb.compare_and_write(9, bytes(300) + b"x" * 212, noise(512)))
        assert (task.outcome, int.from_bytes(task.sense_data[3:7])) == (Sense.MISCOMPARE, 300)


def test_a_multipath_host_loses_nothing_with_one_of_two_daemons(
    ceph, new_image, shared_daemon, start_daemon, gateway, nvme_load
):
    image, victim = new_image(2), start_daemon()
    for daemon, first_id in (victim, 1), (shared_daemon, 1001):
        create(daemon.rpc, ceph, image, block_size=4096)
        export = daemon.export("Ceph0", nqn=NQN, min_cntlid=first_id, max_cntlid=first_id + 999)
        gateway.attach(("127.0.0.1", export.port))
    assert namespaces(victim.rpc) == namespaces(shared_daemon.rpc)
    gateway.rpc.bdev_nvme_set_multipath_policy(name="Nvme0n1", policy="active_active")

    def writes(daemon):
        return daemon.rpc.bdev_get_iostat(names=["Ceph0"])["bdevs"][0]["num_write_ops"]

    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-q", 32, "-t", 60).ready()
    wait_until(lambda: min(writes(victim), writes(shared_daemon)) > 500, "writes on both paths")
    victim.kill()
    before = writes(shared_daemon)
    wait_until(lambda: writes(shared_daemon) > before + 1000, "writes on the path that is left")
    assert load.finish()["errors"] == 0
    gateway.wait_for_paths(False, True)
    queue = gateway.queue()
    seen = b"".join(queue.read(1, lba, 128 * KIB, block_size=4096) for lba in range(0, 512, 32))
    assert ceph.export(image) == seen


def test_every_daemon_follows_the_size_of_the_image(ceph, image, pair, connect):
    here, there = pair
    controller = connect(there.export("Ceph0"))
    controller.enable_notices()
    queue = controller.io_queue()

    def expect(mebibytes, change):
        event = controller.request_event()
        change()
        # Sooner than the periodic check, so it was the cluster's notice.
        controller.admin.wait(event, timeout=2)
        assert controller.wait_for_event(event) == NAMESPACES_CHANGED
        assert controller.changed_namespaces() == [1]
        assert controller.namespace(1).nsze == mebibytes * MIB // 512
        queue.write(1, mebibytes * MIB // 512 - 1, noise(512))

    expect(12, lambda: here.rpc.bdev_rbd_resize(name="Ceph0", new_size=12))
    assert bdev(here)["num_blocks"] == 12 * MIB // 512
    expect(20, lambda: ceph.rbd("resize", image, "--size", 20))
    shrinking = refusal(here.rpc.bdev_rbd_resize, name="Ceph0", new_size=16)
    assert shrinking.code == -22 and "has 20 MiB" in shrinking.message
    expect(4, lambda: ceph.rbd("resize", image, "--size", 4, "--allow-shrink"))
    assert queue.execute(commands.read(1, OBJECT // 512, 512)).status == Status.LBA_OUT_OF_RANGE
    there.wait_for_log("has shrunk")


def test_a_resize_that_has_waited_for_another_does_not_shrink_the_image(ceph, image, shared_daemon):
    create(shared_daemon.rpc, ceph, image)
    lock = f"rbd_header.{details(shared_daemon)['image_id']}", "basalt_resize"

    def rados_lock(verb, *more):
        return ceph.run("rados", "-p", POOL, "lock", verb, *lock, *more)

    rados_lock("get")
    [holder] = json.loads(rados_lock("info"))["lockers"]
    with ThreadPoolExecutor(1) as pool:
        late = pool.submit(refusal, shared_daemon.rpc.bdev_rbd_resize, name="Ceph0", new_size=12)
        ceph.rbd("resize", image, "--size", 20)
        assert not late.done()
        rados_lock("break", holder["name"])
        assert "has 20 MiB" in late.result().message
    assert json.loads(rados_lock("info"))["lockers"] == []


def test_a_store_is_loaded_only_where_no_other_daemon_lives(ceph, new_image, keeper, gateway):
    image = new_image(64)
    create(keeper.rpc, ceph, image)
    keeper.rpc.bdev_lvol_create_lvstore(bdev_name="Ceph0", lvs_name="pool")
    other = gateway.rpc
    create(other, ceph, image)
    assert other.bdev_lvol_get_lvstores() == []
    assert refusal(other.bdev_lvol_create_lvstore, bdev_name="Ceph0", lvs_name="other")
    other.bdev_rbd_delete(name="Ceph0")
    # One that may only read does not answer its own roll call.
    reader = {"user_id": "reader", "config": inline(ceph, key=ceph.reader_key), "read_only": True}
    create(other, ceph, image, **reader)
    assert other.bdev_lvol_get_lvstores() == []
    other.bdev_set_options(bdev_auto_examine=False)
    other.bdev_examine(name="Ceph0")
    assert other.bdev_lvol_get_lvstores() == []
    other.bdev_examine(name="Ceph0", rescan=True)
    assert len(other.bdev_lvol_get_lvstores()) == 1
    other.bdev_rbd_delete(name="Ceph0")
    # Neither its predecessor nor its dead self is another daemon.
    for restart in keeper.upgrade, lambda: crash(keeper):
        restart()
        assert [store["name"] for store in keeper.rpc.bdev_lvol_get_lvstores()] == ["pool"]


def test_a_blobfs_is_mounted_only_where_no_other_client_lives(build, ceph, new_image, daemon):
    image = new_image(64)
    create(daemon.rpc, ceph, image)
    daemon.rpc.blobfs_create(bdev_name="Ceph0")
    where = {"pool_name": POOL, "rbd_name": image, "user_id": USER, "config": inline(ceph)}
    config = daemon.folder / "program.json"
    config.write_text(config_text(call("bdev_rbd_create", name="Disk", block_size=512, **where)))
    assert "it is open on another client too" in dump(build, config).stderr
    daemon.rpc.bdev_rbd_delete(name="Ceph0")
    mounted = dump(build, config)
    assert mounted.returncode == 0, mounted.stderr


def test_a_blocklisted_daemon_drops_its_store_and_loads_it_afresh(
    ceph, new_image, keeper, shared_daemon
):
    image, here, there = new_image(64), keeper.rpc, shared_daemon.rpc

    def open_on(rpc):
        create(rpc, ceph, image)
        rpc.bdev_split_create(base_bdev="Ceph0", split_count=2)

    def volumes(rpc):
        return [volume["name"] for volume in rpc.bdev_lvol_get_lvols()]

    open_on(here)
    here.bdev_lvol_create_lvstore(bdev_name="Ceph0p1", lvs_name="pool")
    address = details(keeper)["client_address"]
    with keeper.suspended():
        ceph.blocklist(address)
        open_on(there)
        there.bdev_lvol_create(lvs_name="pool", lvol_name="theirs", size_in_mib=4)
        there.bdev_rbd_delete(name="Ceph0")
    wait_until(lambda: volumes(here) == ["theirs"], "the store as the other daemon left it")
