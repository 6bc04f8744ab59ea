"""A cluster that refuses, is silent, or cuts the daemon off."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from keeper import bdev_names, missing, state_file
from refusals import refusal
from served import MIB, noise

from basalt import Client
from rbd_images.bdevs import bdev, by_files, create, details, inline
from support.ceph import POOL, new_key
from support.daemon import free_port
from support.nvme import Status, commands
from support.waiting import wait_until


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
