"""The methods, and what becomes of controllers and guests through restarts and upgrades."""

import json
import os
import socket
import stat
import struct
import threading
from pathlib import Path

import pytest
from disks import far, faulty, ram, slow
from keeper import configuration, crash, missing
from served import NQN, noise
from vhost_disks import controller, file, resume, serve_block, serve_scsi, stall, wait_for_requests

from basalt import RpcError
from support.iscsi import cdb
from support.iscsi.cdb import Sense
from support.vhost import Closed, ScsiGuest
from support.vhost.block import IO_ERROR, OK
from support.waiting import wait_until

BLK, SCSI = "vhost_create_blk_controller", "vhost_create_scsi_controller"
ADD, REMOVE = "vhost_scsi_controller_add_target", "vhost_scsi_controller_remove_target"
COALESCE = "vhost_controller_set_coalescing"


def test_controllers_are_listed_as_spdk_lists_them(shared_daemon, rpc):
    folder, core = shared_daemon.folder / "vhost", shared_daemon.build.cores[-1]
    serve_block(rpc, ram(rpc), readonly=True, cpumask=f"[{core}]")
    rpc.vhost_controller_set_coalescing(ctrlr="disk", delay_base_us=80, iops_threshold=100000)
    assert controller(rpc, "disk") == {
        "ctrlr": "disk",
        "cpumask": hex(1 << core),
        "delay_base_us": 80,
        "iops_threshold": 100000,
        "socket": str(folder / "disk"),
        "sessions": [],
        "backend_specific": {
            "block": {"readonly": True, "bdev": "ram", "transport": "vhost_user_blk"}
        },
    }
    assert [stat.S_IMODE(path.stat().st_mode) & 0o007 for path in (folder, folder / "disk")] == [
        0,
        0,
    ]
    assert rpc.virtio_blk_get_transports() == [{"name": "vhost_user_blk"}]

    serve_scsi(rpc, ram(rpc, "other"), delay=True)
    (target,) = controller(rpc, "host")["backend_specific"]["scsi"]
    assert target | {"id": 0} == {
        "scsi_dev_num": 0,
        "id": 0,
        "target_name": "Target 0",
        "luns": [{"id": 0, "bdev_name": "other"}],
    }
    assert os.listdir(folder) == ["disk"]
    rpc.vhost_start_scsi_controller(ctrlr="host")
    rpc.vhost_delete_controller(ctrlr="disk")
    assert os.listdir(folder) == ["host"]
    rpc.vhost_delete_controller(ctrlr="host")
    assert not any(bdev["claimed"] for bdev in rpc.bdev_get_bdevs())


def test_a_bad_call_says_why_and_changes_nothing(shared_daemon, rpc, attach):
    attach(serve_block(rpc, ram(rpc)))
    serve_scsi(rpc, ram(rpc, "first"))
    ram(rpc, "spare")
    rpc.bdev_null_create(name="odd", num_blocks=8, block_size=1536)
    before, folder = configuration(rpc), shared_daemon.folder / "vhost"
    new = {"ctrlr": "new", "dev_name": "spare"}
    add = {"ctrlr": "host", "scsi_target_num": 1, "bdev_name": "spare"}
    rates = {"ctrlr": "disk", "delay_base_us": 1, "iops_threshold": 0}
    (folder / "file").touch()
    with socket.create_server(str(folder / "theirs"), family=socket.AF_UNIX):
        for method, params, code, message in [
            (BLK, new | {"ctrlr": "host"}, -32602, "File exists: .* exists already"),
            (BLK, new | {"ctrlr": "file"}, -32602, "File exists: .* no socket"),
            (BLK, new | {"ctrlr": "theirs"}, -32602, "File exists: .* running program"),
            (BLK, new | {"ctrlr": "../rpc.sock"}, -32602, "Invalid argument: .* -S"),
            (BLK, new | {"ctrlr": "x" * 100}, -32602, "File name too long: .* shorter"),
            (BLK, new | {"dev_name": "spar"}, -32602, 'No such device: .* mean "spare"'),
            (BLK, new | {"dev_name": "ram"}, -32602, ".* claimed by vhost controller disk"),
            (BLK, new | {"dev_name": "odd"}, -32602, "Invalid argument: .* power of two"),
            (BLK, new | {"cpumask": "[1000]"}, -32602, "Invalid argument: .* no reactor"),
            (BLK, new | {"transport": "x"}, -32602, "Invalid argument: .* vhost_user_blk"),
            (SCSI, {"ctrlr": "file"}, -32602, "File exists"),
            (ADD, add | {"scsi_target_num": 0}, -32602, "File exists: .* target 0 already"),
            (ADD, add | {"scsi_target_num": 8}, -32602, "Invalid argument: .* 0 to 7"),
            (ADD, add | {"bdev_name": "none"}, -32602, "Invalid argument: .* not exist"),
            (ADD, add | {"ctrlr": "disk"}, -32602, "Invalid argument: .* block controller"),
            (ADD, add | {"ctrlr": "hast"}, -32602, 'No such device: .* mean "host"'),
            (REMOVE, {"ctrlr": "host", "scsi_target_num": 1}, -32602, ".* has no target 1"),
            (REMOVE, {"ctrlr": "host", "scsi_target_num": 8}, -32602, "Invalid argument"),
            (COALESCE, rates, -32602, "Invalid argument: .* at least 100"),
            ("vhost_delete_controller", {"ctrlr": "disk"}, -32602, f".* busy: .* {os.getpid()}"),
            ("vhost_delete_controller", {"ctrlr": "none"}, -32602, "No such device"),
            ("vhost_get_controllers", {"name": "none"}, -32603, "No such device"),
            ("virtio_blk_get_transports", {"name": "x"}, -19, "No such device"),
            ("virtio_blk_create_transport", {"name": "vhost_user_blk"}, -17, "File exists"),
        ]:
            with pytest.raises(RpcError, match=message) as failure:
                rpc.call(method, params)
            assert failure.value.code == code
    for name in "file", "theirs":
        (folder / name).unlink()
    assert (configuration(rpc), sorted(os.listdir(folder))) == (before, ["disk", "host"])
    assert not rpc.bdev_get_bdevs(name="spare")[0]["claimed"]


def test_a_cpumask_keeps_queues_to_its_reactors(shared_daemon, rpc, attach):
    cores = shared_daemon.build.cores
    if len(cores) < 2:
        pytest.skip("this build is tested with one reactor")
    guest = attach(serve_block(rpc, ram(rpc), cpumask=hex(1 << cores[1])), queues=4)
    for queue in range(4):
        guest.write(0, noise(512), queue)
    channels = rpc.bdev_get_iostat(name="ram", per_channel=True)["channels"]
    assert [each["num_write_ops"] for each in channels if each["num_write_ops"]] == [4]


def test_a_saved_configuration_loads_and_the_state_outlasts_a_crash(
    start_daemon, keeper, attach, tmp_path
):
    rpc = keeper.rpc
    serve_block(rpc, file(rpc, tmp_path), readonly=True, cpumask=hex(1 << keeper.build.cores[0]))
    rpc.vhost_controller_set_coalescing(ctrlr="disk", delay_base_us=80, iops_threshold=1000)
    path = serve_scsi(rpc, file(rpc, tmp_path, "first"), file(rpc, tmp_path, "second"))
    serve_scsi(rpc, name="later", delay=True)
    rpc.vhost_scsi_controller_remove_target(ctrlr="host", scsi_target_num=0)
    guest = attach(path, ScsiGuest)
    guest.outcome(cdb.unit_ready(), target=1)
    guest.run(cdb.reserve_out(cdb.REGISTER, other_key=7, persist=True), target=1)
    before = configuration(rpc)

    crash(keeper)
    assert configuration(keeper.rpc) == before
    guest.reconnect()
    guest.outcome(cdb.unit_ready(), target=1)
    guest.run(cdb.reserve_out(cdb.RESERVE, key=7, kind=cdb.EXCLUSIVE), target=1)
    (tmp_path / "saved.json").write_text(keeper.saved_config())
    keeper.stop()
    assert os.listdir(Path(path).parent) == []
    loaded = start_daemon("-c", tmp_path / "saved.json", "-S", f"{keeper.folder}/elsewhere/")
    assert configuration(loaded.rpc) == before
    assert controller(loaded.rpc, "disk")["socket"] == f"{keeper.folder}/elsewhere/disk"


def test_what_spdk_has_saved_loads(start_daemon, tmp_path):
    def section(name, *calls):
        return {"subsystem": name, "config": [{"method": m, "params": p} for m, p in calls]}

    mask = f"{1 << min(os.sched_getaffinity(0)):x}"
    disk = {"dev_name": "A", "cpumask": mask, "readonly": False, "transport": "vhost_user_blk"}
    nulls = [("bdev_null_create", {"name": n, "num_blocks": 8, "block_size": 512}) for n in "AB"]
    sections = [
        section("bdev", *nulls),
        {"subsystem": "scsi", "config": None},
        section(
            "vhost_scsi",
            (SCSI, {"ctrlr": "s", "cpumask": mask, "delay": True}),
            (ADD, {"ctrlr": "s", "scsi_target_num": 0, "bdev_name": "B"}),
            ("vhost_start_scsi_controller", {"ctrlr": "s"}),
        ),
        section(
            "vhost_blk",
            (BLK, {"ctrlr": "b", **disk}),
            (COALESCE, {"ctrlr": "b", "delay_base_us": 80, "iops_threshold": 100000}),
        ),
    ]
    (tmp_path / "spdk.json").write_text(json.dumps({"subsystems": sections}))
    rpc = start_daemon("-c", tmp_path / "spdk.json").rpc
    for saved in sections[2:]:
        assert rpc.framework_get_config(name=saved["subsystem"]) == saved["config"]


def test_controllers_wait_for_a_missing_bdev(keeper, attach, tmp_path):
    rpc = keeper.rpc
    path = serve_block(rpc, file(rpc, tmp_path))
    serve_block(rpc, file(rpc, tmp_path, "unwanted"), "unwanted")
    serve_scsi(rpc, file(rpc, tmp_path, "first"), file(rpc, tmp_path, "second"))
    attach(path).write(0, noise(512))
    for name in "file", "unwanted", "first":
        (tmp_path / name).rename(tmp_path / f"{name}.away")
    crash(keeper)
    rpc = keeper.rpc
    assert {"vhost_blk/disk", "vhost_scsi/host/target/0"} < set(missing(rpc))
    with pytest.raises(RpcError, match="missing"):
        rpc.vhost_create_scsi_controller(ctrlr="disk")
    add = {"ctrlr": "host", "scsi_target_num": -1, "bdev_name": ram(rpc)}
    assert rpc.call(ADD, add) == 2
    rpc.vhost_delete_controller(ctrlr="unwanted")

    for name in "file", "unwanted", "first":
        (tmp_path / f"{name}.away").rename(tmp_path / name)
    rpc.state_retry()
    wait_until(lambda: not missing(rpc), "the settings to return")
    assert sorted(each["ctrlr"] for each in rpc.vhost_get_controllers()) == ["disk", "host"]
    assert attach(path).read(0, 512) == noise(512)


def test_an_attached_guest_gets_back_a_disk_that_was_lost(start_daemon, keeper, attach, tmp_path):
    remote, rpc = start_daemon(), keeper.rpc
    export = remote.export(file(remote.rpc, tmp_path), nqn=NQN)
    guest = attach(serve_block(rpc, far(rpc, export)))
    rpc.vhost_controller_set_coalescing(ctrlr="disk", delay_base_us=1, iops_threshold=1000)
    guest.write(0, noise(512))
    before = rpc.framework_get_config(name="vhost_blk")

    remote.rpc.nvmf_subsystem_remove_ns(nqn=NQN, nsid=1)
    wait_until(lambda: "vhost_blk/disk" in missing(rpc), "the disk to go")
    assert guest.read(0, 512) == IO_ERROR
    remote.rpc.nvmf_subsystem_add_ns(nqn=NQN, namespace={"bdev_name": "file"})
    wait_until(lambda: not missing(rpc), "the disk to return")
    assert guest.read(0, 512) == noise(512)
    assert rpc.framework_get_config(name="vhost_blk") == before


def test_no_request_is_lost_or_answered_twice_through_a_crash(keeper, attach, tmp_path):
    rpc = keeper.rpc
    rpc.bdev_error_create(base_name=file(rpc, tmp_path))
    guest = attach(serve_block(rpc, "EE_file"), queues=2)
    stall(rpc, 4, "EE_file")
    requests = [guest.start_write(at, noise(512, at), queue=at % 2) for at in range(4)]
    wait_for_requests(rpc, 4)
    # These overtake them, so the rings alone no longer tell what is left.
    for at in range(4, 8):
        assert guest.write(at, noise(512, at), queue=at % 2) == OK
    crash(keeper)
    requests += [guest.start_write(at, noise(512, at), queue=at % 2) for at in range(8, 12)]
    guest.reconnect()
    assert {request.wait() for request in requests} == {OK}
    assert guest.read(0, 12 * 512) == b"".join(noise(512, at) for at in range(12))
    assert keeper.rpc.bdev_get_iostat(name="EE_file")["bdevs"][0]["num_write_ops"] == 8


def test_a_batch_that_the_guest_has_seen_is_not_made_again(rpc, attach):
    """The record is put back as a daemon leaves it that is killed just after it has answered."""
    guest = attach(serve_block(rpc, ram(rpc)))
    requests = [guest.start_write(at, noise(512)) for at in range(3)]
    assert {request.wait() for request in requests} == {OK}
    guest.stop()
    record = guest.inflight[1]
    for request in requests:
        os.pwrite(record, b"\1", 16 + 16 * request.chain.slots[0])
    os.pwrite(record, struct.pack("=H", 0), 14)
    guest.reconnect()
    assert guest.read(0, 512) == noise(512)
    assert rpc.bdev_get_iostat(name="ram")["bdevs"][0]["num_write_ops"] == 3


def test_requests_cut_off_by_a_hang_up_are_made_again_in_their_order(rpc, attach):
    guest = attach(serve_block(rpc, faulty(rpc)))
    guest.rings[0].free.reverse()
    stall(rpc, 3)
    requests = [guest.start_write(0, noise(512, seed)) for seed in range(3)]
    wait_for_requests(rpc, 3)
    guest.reconnect()
    assert {request.wait() for request in requests} == {OK}
    assert guest.read(0, 512) == noise(512, 2)


def test_a_stop_leaves_a_stuck_request_to_the_next_daemon(keeper, attach, tmp_path):
    rpc = keeper.rpc
    rpc.bdev_error_create(base_name=file(rpc, tmp_path))
    guest = attach(serve_block(rpc, "EE_file"))
    stall(rpc, bdev="EE_file")
    request = guest.start_write(0, noise(512))
    wait_for_requests(rpc, 1)
    keeper.restart()
    assert not request.has_ended
    guest.reconnect()
    assert (request.wait(), guest.read(0, 512)) == (OK, noise(512))


def test_a_block_guest_rides_out_upgrades(daemon, attach):
    guest = attach(serve_block(daemon.rpc, slow(daemon.rpc)))
    socket_file = os.stat(guest.path).st_ino
    for turn in range(2):
        upgrade, written = threading.Thread(target=daemon.upgrade), 0
        upgrade.start()
        try:
            while not guest.has_answer(0.002):
                request = guest.start_write(written, noise(512, turn))
                written += 1
                wait_until(lambda r=request: r.has_ended or guest.has_answer(0), "an answer", 20, 0)
        finally:
            upgrade.join()
        with pytest.raises(Closed):
            guest.receive()
        guest.reconnect()
        assert (request.wait(), guest.read(0, 512 * written)) == (OK, noise(512, turn) * written)
    assert os.stat(guest.path).st_ino == socket_file


def test_a_guest_goes_on_when_an_upgrade_cannot_drain(daemon, attach):
    guest = attach(serve_block(daemon.rpc, faulty(daemon.rpc)))
    stall(daemon.rpc)
    request = guest.start_write(0, noise(512))
    wait_for_requests(daemon.rpc, 1)
    with pytest.raises(RpcError, match="vhost controller disk has not ended"):
        daemon.rpc.framework_upgrade()
    assert guest.read(0, 512) == bytes(512)
    resume(daemon.rpc)
    assert (request.wait(), guest.read(0, 512)) == (OK, noise(512))
    assert attach(guest.path).read(0, 512) == noise(512)


def test_an_upgrade_needs_force_while_a_scsi_guest_is_attached(daemon, attach):
    guest = attach(serve_scsi(daemon.rpc, ram(daemon.rpc)), ScsiGuest)
    guest.outcome(cdb.unit_ready())
    guest.run(cdb.reserve_out(cdb.REGISTER, other_key=7))
    with pytest.raises(RpcError, match=f"process {os.getpid()} .* controller host, .* force"):
        daemon.rpc.framework_upgrade()
    guest.run(cdb.write(0, noise(512)))
    daemon.upgrade(force=True)
    with pytest.raises(Closed):
        guest.receive()
    guest.reconnect()
    assert guest.outcome(cdb.unit_ready()) == Sense.POWER_ON
    assert guest.run(cdb.read(0, 512)) == noise(512)
    assert guest.run(cdb.reserve_in(cdb.READ_KEYS))[8:] == (7).to_bytes(8)
    guest.hang_up()
    daemon.upgrade()


def test_a_controller_on_a_remote_disk_returns_after_an_upgrade(start_daemon, attach):
    remote, daemon = start_daemon(), start_daemon()
    export = remote.export(ram(remote.rpc), nqn=NQN)
    guest = attach(serve_block(daemon.rpc, far(daemon.rpc, export)))
    guest.write(0, noise(512))
    daemon.upgrade()
    guest.reconnect()
    assert guest.read(0, 512) == noise(512)
