"""RBD images of a real cluster. This is one file, so that one cluster serves every test."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from keeper import bdev_names, configuration, crash, missing, namespaces, state_file
from refusals import refusal
from served import KIB, MIB, NAMESPACES_CHANGED, NQN, noise

from basalt import Client
from support import iscsi, nvme
from support.builds import ROOT
from support.ceph import POOL, USER, Ceph, new_key
from support.config_file import call, config_text
from support.daemon import RPC_PY, free_port
from support.fixtures import closed_afterwards
from support.iscsi import cdb
from support.iscsi.cdb import Sense
from support.nvme import Status, commands
from support.waiting import wait_until

OBJECT = 4 * MIB
SWAPPED = (Status.SUCCESS, Status.SUCCESS)
MISMATCHED = (Status.COMPARE_FAILURE, Status.FUSED_FAILED)
NOT_ATOMIC = (Status.FUSED_FAILED, Status.ATOMIC_WRITE_UNIT_EXCEEDED)
image_numbers = itertools.count()


@pytest.fixture(scope="module")
def build(build):
    """ThreadSanitizer cannot see the atomics by which Ceph's libraries order their own threads."""
    return replace(build, more_tsan_options="ignore_noninstrumented_modules=1")


@pytest.fixture(scope="module")
def ceph(tmp_path_factory):
    with closing(Ceph(tmp_path_factory.mktemp("ceph"))) as cluster:
        yield cluster


@pytest.fixture
def new_image(ceph):
    """Without exclusive-lock, as docs/ceph.md has it, unless the features say otherwise."""

    def create(mebibytes=8, features="layering"):
        name = f"image{next(image_numbers)}"
        ceph.rbd("create", name, "--size", mebibytes, "--image-feature", features)
        return name

    return create


@pytest.fixture
def image(new_image):
    return new_image()


@pytest.fixture
def connect():
    """Gives a controller of an export."""
    yield from closed_afterwards(
        lambda export: nvme.Controller(("127.0.0.1", export.port), export.nqn)
    )


@pytest.fixture
def pair(ceph, image, shared_daemon, gateway):
    """Two daemons that have the image as Ceph0."""
    for daemon in shared_daemon, gateway.daemon:
        create(daemon.rpc, ceph, image)
    return shared_daemon, gateway.daemon


def inline(ceph, **options):
    return {"mon_host": ceph.mon_host, "key": ceph.key} | options


def create(rpc, ceph, image, **params):
    usual = {"name": "Ceph0", "pool_name": POOL, "rbd_name": image, "block_size": 512}
    access = {} if "cluster_name" in params else {"user_id": USER, "config": inline(ceph)}
    return rpc.call("bdev_rbd_create", usual | access | params)


def by_files(ceph):
    return {"user_id": USER, "config_file": str(ceph.conf), "key_file": str(ceph.keyring)}


def bdev(daemon, name="Ceph0"):
    return daemon.rpc.bdev_get_bdevs(name=name)[0]


def details(daemon, name="Ceph0"):
    return bdev(daemon, name)["driver_specific"]["rbd"]


def rpc_py(daemon, *words, stdin=""):
    command = [sys.executable, RPC_PY, "-s", daemon.socket, *map(str, words)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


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


# Faults


def test_each_failure_names_its_cause_and_leaves_nothing(ceph, new_image, daemon, tmp_path):
    rpc, image, cached, wrong_key = daemon.rpc, new_image(), new_image(), new_key()
    ceph.rbd("config", "image", "set", cached, "rbd_cache", "true")
    resting = len(daemon.threads())
    assert "librbd" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    for params, code, cause in [
        ({"config": inline(ceph, key=wrong_key)}, -13, "refuse client.basalt, whose key is wrong"),
        ({"user_id": "nobody"}, -13, "refuse client.nobody"),
        ({"pool_name": "nope"}, -2, 'pool "nope" does not exist'),
        ({"rbd_name": "nope"}, -2, 'image "rbd/nope" does not exist'),
        ({"rbd_name": cached}, -22, "has rbd_cache on"),
        ({"image_id": "1234"}, -6, "it is another image"),
        ({"block_size": 100}, -22, "block_size 100"),
        ({"cluster_name": "nope"}, -19, 'cluster "nope" is not registered'),
        ({"config": inline(ceph, mon_hots="")}, -22, 'no option "mon_hots"'),
        ({"config": inline(ceph, key=wrong_key[:-4])}, -22, "is no Ceph key"),
        ({"config": inline(ceph) | {" key": wrong_key}}, -22, "an option's name"),
        ({"config": inline(ceph, keyring=wrong_key)}, -22, "keyring holds a key itself"),
        ({"config": {"mon_host": ceph.mon_host, "keyfile": f"{tmp_path}/no"}}, -2, "/no cannot"),
        ({"config": f"key={wrong_key}"}, -32602, "must be an object of strings"),
        ({"config": {"key": 1}}, -32602, "must be a string"),
    ]:
        error = refusal(create, rpc, ceph, image, **params)
        assert (error.code, cause in error.message) == (code, True), error.message
        assert wrong_key[:-4] not in error.message + daemon.log()
    assert bdev_names(rpc) == [] and not list(daemon.folder.glob("*secrets/*"))
    # A sanitizer may have started one of its own.
    wait_until(lambda: len(daemon.threads()) <= resting + 1, "Ceph's threads to end")


def test_a_library_that_cannot_be_loaded_is_named(ceph, start_daemon, tmp_path):
    (tmp_path / "librbd.so.1").touch()
    daemon = start_daemon(env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "install librbd1" in refusal(create, daemon.rpc, ceph, "any").message


def test_a_silent_cluster_holds_nothing_up(ceph, image, daemon, start_daemon, connect):
    """One test, so that all of its waits pass together."""
    stopping = start_daemon()
    controllers = []
    for each in daemon, stopping:
        # That timeout would fail a write which can still land, so it must not take effect.
        create(each.rpc, ceph, image, config=inline(ceph, rados_osd_op_timeout="1"))
        controllers.append(connect(each.export("Ceph0")))
    queues = [controller.io_queue() for controller in controllers]
    daemon.rpc.bdev_malloc_create(name="Malloc0", num_blocks=8, block_size=512)
    other_queue = connect(daemon.export("Malloc0")).io_queue()
    nowhere = inline(ceph, mon_host=f"v2:127.0.0.1:{free_port()}")

    def aside(function, *arguments, **params):
        def timed():
            started = time.monotonic()
            with closing(Client(daemon.socket, 30)) as rpc:
                return function(rpc, *arguments, **params), time.monotonic() - started

        return pool.submit(timed)

    def failure(rpc, **params):
        return refusal(create, rpc, ceph, image, **params)

    def resize(rpc):
        return refusal(rpc.bdev_rbd_resize, name="Ceph0", new_size=12)

    with ThreadPoolExecutor(6) as pool, ceph.stalled():
        resizes = [(aside(resize), "may still take that size") for _ in range(2)]
        no_monitor = aside(failure, name="A", config=nowhere)
        no_osd = aside(failure, name="B")
        writes = [queue.submit(commands.write(1, 0, noise(512))) for queue in queues]
        read = queues[0].submit(commands.read(1, 8, 512))
        # Nothing shows when librbd has them. From then on, only the read may be aborted.
        time.sleep(1)
        for request in writes[0], read:
            controllers[0].admin.submit(commands.abort(queues[0].qid, request.cid))
        assert queues[0].wait(read).status == Status.ABORT_REQUESTED and not writes[0].done
        other_queue.write(1, 0, noise(512))

        stop = pool.submit(stopping.stop)
        _, seconds = aside(Client.bdev_rbd_delete, name="Ceph0").result()
        assert seconds < 10 and queues[0].wait(writes[0]).status == Status.ANA_INACCESSIBLE
        daemon.wait_for_log("315360000`")
        assert re.search(r"1 stalled writes have been failed.* add \S+ 315360000`", daemon.log())
        stop.result()
        for attempt, cause in (
            (no_monitor, "no monitor"),
            (no_osd, "OSDs have not answered"),
            *resizes,
        ):
            error, seconds = attempt.result()
            assert error.code == -110 and cause in error.message and seconds < 10
    wait_until(lambda: not any("rbd" in each["Name"] for each in daemon.threads()), "the closing")
    create(daemon.rpc, ceph, image)
    assert bdev(daemon)["num_blocks"] == 8 * MIB // 512


def test_an_image_is_not_opened_while_its_deleted_bdev_still_writes(
    ceph, new_image, shared_daemon, gateway, connect
):
    image, owner, rpc = (
        new_image(features="layering,exclusive-lock"),
        gateway.daemon,
        shared_daemon.rpc,
    )
    for daemon in owner, shared_daemon:
        create(daemon.rpc, ceph, image)
    connect(owner.export("Ceph0")).io_queue().write(1, 0, noise(512))
    queue = connect(shared_daemon.export("Ceph0")).io_queue()
    with ThreadPoolExecutor(1) as pool, closing(Client(shared_daemon.socket, 30)) as second:
        # The write waits for the owner's lock, while the cluster still answers.
        with owner.suspended():
            write = queue.submit(commands.write(1, 0, noise(512, 1)))
            # Nothing shows when librbd has it.
            time.sleep(0.3)
            deletion = pool.submit(second.bdev_rbd_delete, name="Ceph0")
            wait_until(lambda: bdev_names(rpc) == [], "the name to be free")
            error = refusal(create, rpc, ceph, image)
            assert error.code == -16 and "may still be on their way" in error.message
        deletion.result()
    queue.wait(write)
    create(rpc, ceph, image)


def test_a_blocklisted_daemon_says_that_its_path_is_inaccessible_and_returns(
    ceph, new_image, daemon, connect
):
    image = new_image(features="layering,exclusive-lock")
    daemon.rpc.bdev_rbd_register_cluster(name="ceph", **by_files(ceph))
    create(daemon.rpc, ceph, image, cluster_name="ceph")
    queue, address = connect(daemon.export("Ceph0")).io_queue(), details(daemon)["client_address"]
    queue.write(1, 0, noise(512, 1))
    ceph.blocklist(address)

    def write():
        return queue.execute(commands.write(1, 1, noise(512, 2))).status

    assert wait_until(write, "a write to fail") == Status.ANA_INACCESSIBLE
    wait_until(lambda: write() == Status.SUCCESS, "a new connection")
    assert queue.read(1, 0, 1024) == noise(512, 1) + noise(512, 2)
    assert details(daemon)["client_address"] != address
    daemon.wait_for_log("has blocklisted")


def test_a_deleted_image_goes_missing_and_no_other_takes_its_place(ceph, image, keeper):
    create(keeper.rpc, ceph, image)
    keeper.export("Ceph0")
    # `rbd rm` refuses while a daemon watches the image, unless that has been cut off for long.
    ceph.run("rados", "-p", POOL, "rm", f"rbd_header.{details(keeper)['image_id']}")
    wait_until(lambda: "bdev/Ceph0" in missing(keeper.rpc), "the bdev to go")
    keeper.wait_for_log("has been deleted")
    ceph.rbd("rm", image)
    ceph.rbd("create", image, "--size", 8)
    keeper.rpc.state_retry()
    assert "it is another image" in missing(keeper.rpc)["bdev/Ceph0"]

    # A create that is refused at its last step leaves the missing bdev's key as it is.
    keeper.rpc.bdev_null_create(name="Null0", num_blocks=8, block_size=512)
    reader = {"user_id": "reader", "config": inline(ceph, key=ceph.reader_key), "read_only": True}
    twin = refusal(create, keeper.rpc, ceph, image, uuid=bdev(keeper, "Null0")["uuid"], **reader)
    assert "cannot have the UUID" in twin.message
    [key_file] = (state_file(keeper).parent / "secrets").iterdir()
    assert key_file.read_text().strip() == ceph.key
    keeper.rpc.bdev_rbd_delete(name="Ceph0")
    assert missing(keeper.rpc) == {}


# Settings


def core_mask(thread):
    return int(thread["Cpus_allowed"].replace(",", ""), 16)


def test_bdevs_share_a_registered_cluster(ceph, new_image, start_daemon, build):
    daemon = start_daemon("-m", hex(1 << build.cores[0]))
    rpc = daemon.rpc
    assert rpc.bdev_rbd_get_clusters_info() == []
    assert rpc.bdev_rbd_register_cluster(name="ceph", **by_files(ceph)) == "ceph"
    assert refusal(rpc.bdev_rbd_register_cluster, name="ceph", **by_files(ceph)).code == -17
    info = {"cluster_name": "ceph"} | by_files(ceph)
    assert rpc.bdev_rbd_get_clusters_info(name="ceph") == info
    assert rpc.bdev_rbd_get_clusters_info() == [info]
    names = [create(rpc, ceph, new_image(), name=None, cluster_name="ceph") for _ in range(2)]
    assert names == ["Ceph0", "Ceph1"]
    assert len({details(daemon, name)["client_address"] for name in names}) == 1
    assert len({bdev(daemon, name)["uuid"] for name in names}) == 2

    spare = os.sched_getaffinity(0) - {build.cores[0]} or os.sched_getaffinity(0)
    theirs = [each for each in daemon.threads() if re.match("msgr|io_context|rbd_", each["Name"])]
    assert len(theirs) > 4
    for thread in theirs:
        assert core_mask(thread) == sum(1 << core for core in spare), thread["Name"]
        assert int(thread["SigBlk"], 16) >> (signal.SIGHUP - 1) & 1, thread["Name"]

    assert refusal(rpc.bdev_rbd_unregister_cluster, name="ceph").code == -16
    for name in names:
        rpc.bdev_rbd_delete(name=name)
    rpc.bdev_rbd_unregister_cluster(name="ceph")
    assert refusal(rpc.bdev_rbd_get_clusters_info, name="ceph").code == -19

    mask = hex(1 << build.cores[0])
    rpc.bdev_rbd_register_cluster(name="pinned", core_mask=mask, **by_files(ceph))
    assert mask in [hex(core_mask(each)) for each in daemon.threads() if "msgr" in each["Name"]]


def test_the_state_has_no_key_and_returns_with_the_cluster(ceph, new_image, keeper, tmp_path):
    rpc, config = keeper.rpc, inline(ceph, client_mount_timeout="1")
    rpc.log_set_print_level(level="DEBUG")
    rpc.bdev_rbd_register_cluster(name="ceph", user_id=USER, config_param=config)
    create(rpc, ceph, new_image(), cluster_name="ceph")
    create(rpc, ceph, new_image(), name="Ceph1", config=config)
    keeper.export("Ceph0", nqn=NQN)
    before = configuration(rpc)
    replies = json.dumps([before, rpc.bdev_get_bdevs(), rpc.bdev_rbd_get_clusters_info()])

    with ceph.stalled("mon"):
        crash(keeper)
        reasons = missing(rpc)
        replies += json.dumps([rpc.state_get_status(), configuration(rpc)])
    assert "no monitor" in reasons["ceph_cluster/ceph"] and "no monitor" in reasons["bdev/Ceph1"]
    assert reasons["bdev/Ceph0"] == "it needs ceph_cluster/ceph"
    wait_until(lambda: not rpc.state_retry()["missing"], "the settings to return")
    assert configuration(rpc) == before

    assert ceph.key not in replies + keeper.log() + (tmp_path / "state/state").read_text()
    files = list((tmp_path / "state/secrets").iterdir())
    assert [(file.read_text().strip(), file.stat().st_mode & 0o777) for file in files] == [
        (ceph.key, 0o600)
    ] * 2
    for name in "Ceph0", "Ceph1":
        rpc.bdev_rbd_delete(name=name)
    rpc.bdev_rbd_unregister_cluster(name="ceph")
    assert not any(file.exists() for file in files)


def test_an_upgrade_passes_the_image_and_its_lock_on(ceph, new_image, daemon, nvme_load, connect):
    image = new_image(2, features="layering,exclusive-lock,object-map")
    daemon.rpc.bdev_rbd_register_cluster(name="ceph", user_id=USER, config_param=inline(ceph))
    create(daemon.rpc, ceph, image, cluster_name="ceph")
    export = daemon.export("Ceph0")
    queue = connect(export).io_queue()
    load = nvme_load.start(export, "-V", "-M", 50, "-q", 16, "-t", 60).ready()
    daemon.upgrade()
    assert load.finish()["errors"] == 0
    # An idle daemon that kept the lock would stall its successor until its watch had lapsed.
    daemon.upgrade()
    queue.write(1, 0, noise(512))
    watchers = json.loads(ceph.rbd("status", image, "--format", "json"))["watchers"]
    assert [each["address"] for each in watchers] == [details(daemon)["client_address"]]


def test_spdks_file_is_imported_and_applied(ceph, new_image, daemon, tmp_path):
    first, second = new_image(), new_image()
    cluster = {"name": "ceph", "user_id": USER, "config_param": inline(ceph)}
    image = {"pool_name": POOL, "rbd_name": first, "block_size": 512, "cluster_name": "ceph"}

    def document():
        return config_text(
            call("bdev_rbd_create", **image), call("bdev_rbd_register_cluster", **cluster)
        )

    def apply(text, *flags):
        done = rpc_py(daemon, "apply", "-", *flags, stdin=text)
        assert ceph.key not in done.stdout + done.stderr
        return [line.split(":")[0] for line in done.stdout.splitlines()[:-1]] or done.stderr

    assert "hold a key itself" in apply(document())
    imported = rpc_py(daemon, "import", "-", "--key-dir", tmp_path, stdin=document()).stdout
    assert apply(imported) == ["+  Ceph cluster ceph", "+  bdev Ceph0"]
    assert not apply(daemon.saved_config())
    uuid = bdev(daemon)["uuid"]

    cluster["config_param"] = {"mon_host": ceph.mon_host, "keyfile": f"{tmp_path}/ceph-1.key"}
    cluster["config_param"]["client_mount_timeout"] = 5
    assert apply(document()) == ["-+ Ceph cluster ceph", "-+ bdev Ceph0"]
    assert bdev(daemon)["uuid"] == uuid
    image["rbd_name"] = second
    assert apply(document()) == ["-+ bdev Ceph0"] and bdev(daemon)["uuid"] != uuid

    options = [f"--config={key}={value}" for key, value in inline(ceph).items()]
    made = rpc_py(daemon, "bdev_rbd_create", POOL, first, 4096, "--user", USER, *options)
    assert made.stdout == "Ceph1\n"
    assert "removes it when" in apply(daemon.saved_config().replace("4096,", "512,"))
    assert len(apply('{"subsystems": []}', "--prune")) == 3 and bdev_names(daemon.rpc) == []


def test_an_ini_file_names_its_images_in_turn(shared_daemon):
    done = rpc_py(shared_daemon, "import", "-", stdin="[Ceph]\nCeph rbd a\nCeph fast b 4096\n")
    calls = [call for each in json.loads(done.stdout)["subsystems"] for call in each["config"]]
    assert [call["params"] for call in calls] == [
        {"name": "Ceph0", "pool_name": "rbd", "rbd_name": "a", "block_size": 512},
        {"name": "Ceph1", "pool_name": "fast", "rbd_name": "b", "block_size": 4096},
    ]


def test_ansible_registers_the_cluster_with_its_image(ceph, image, shared_daemon):
    def task(**options):
        arguments = {"socket": str(shared_daemon.socket), "name": "Disk0"} | options
        done = subprocess.run(
            ["/usr/bin/python3", "-m", "ansible_collections.basalt.storage.plugins.modules.bdev"],
            input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
            env={"PYTHONPATH": str(ROOT / "python_client")},
            capture_output=True,
            text=True,
        )
        return json.loads(done.stdout)

    cluster = {"name": "shared"} | by_files(ceph)
    options = {"type": "rbd", "image": f"{POOL}/{image}", "cluster": cluster, "readonly": True}
    assert [task(**options).get("changed") for _ in range(2)] == [True, False]
    assert details(shared_daemon, "Disk0")["cluster_name"] == "shared"
    assert not bdev(shared_daemon, "Disk0")["supported_io_types"]["write"]
    assert task(state="absent")["changed"] and bdev_names(shared_daemon.rpc) == []
    shared_daemon.rpc.bdev_rbd_unregister_cluster(name="shared")


def test_an_installation_that_is_cut_short_enables_no_service(tmp_path):
    """Debian's own helper, as the packages call it, in a root of our own."""
    units = tmp_path / "lib/systemd/system"
    for folder in units, tmp_path / "bin", tmp_path / "etc/systemd/system":
        folder.mkdir(parents=True)
    (tmp_path / "bin/systemctl").touch(0o755)
    for name in "ceph.target", "other.target":
        (units / name).write_text("[Install]\nWantedBy=multi-user.target\n")
    script = """
        . scripts/install.sh
        as_root() { "${@/#\\/etc/$DPKG_ROOT/etc}"; }
        dpkg-query() { :; }
        install_packages() { deb-systemd-helper enable ceph.target other.target; exit; }
        install_ceph
    """
    env = os.environ | {"DPKG_ROOT": str(tmp_path), "DPKG_MAINTSCRIPT_PACKAGE": "ceph-common"}
    subprocess.run(["bash", "-euc", script], cwd=ROOT, env=env, check=True)
    assert [link.name for link in tmp_path.glob("etc/systemd/system/*.wants/*")] == ["other.target"]
