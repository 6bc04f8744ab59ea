"""The old process and the new: many upgrades, failures at each step, clients and systemd."""

import os
import signal
import socket
import subprocess
import sys

import pytest
from disks import thin_volume
from raw_rpc import RawRpc, request
from served import KIB, MIB, noise
from successors import Step, children, held_at, meddled, script

from basalt import RpcError
from support.daemon import RPC_PY, Export
from support.nvme import Status, commands
from support.storage import image
from support.waiting import wait_until

BEFORE_THE_COMMIT = [step for step in Step if step < Step.COMMIT]


@pytest.mark.both_builds
def test_fifty_in_a_row_under_verified_load_leave_nothing_behind(target, storage, nvme_load):
    daemon, rpc = target.daemon, target.rpc
    rounds = 10 if daemon.build.sanitized else 50
    rpc.bdev_aio_create(name="File", filename=str(image(storage.folder())))
    rpc.bdev_malloc_create(name="Pool", num_blocks=128 * KIB, block_size=512)
    thin = thin_volume(rpc, "Pool", 32, 64 * KIB)
    nsids = [1, target.add_namespace("File"), target.add_namespace(thin)]
    options = ["-V", "-M", 50, "-c", 2, "-q", 16, "-r", 2000, "-t", 1000]
    shapes = [["-d"], ["-o", 64 * KIB], []]
    loads = [
        nvme_load.start(Export(target.nqn, target.export.port, nsid), *options, *shape).ready()
        for nsid, shape in zip(nsids, shapes, strict=True)
    ]
    descriptors, memory = set(), []
    for _ in range(rounds):
        daemon.upgrade()
        for name in "Malloc0", "File", thin:
            target.wait_for_load(name)
        descriptors.add(daemon.descriptor_count())
        memory.append(daemon.resident_bytes())
    for load in loads:
        load.finish()
    assert len(descriptors) == 1
    # Buffers come in slabs of 2 MiB, by the load of the moment.
    assert min(memory[-5:]) <= max(memory[:5]) + 2 * MIB


@pytest.fixture
def loaded(target, nvme_load):
    """Afterwards the same daemon must serve the same hosts, and be able to upgrade."""
    target.rpc.bdev_malloc_create(name="Pool", num_blocks=32 * KIB, block_size=512)
    thin = thin_volume(target.rpc, "Pool", 8, 64 * KIB)
    export = Export(target.nqn, target.export.port, target.add_namespace(thin))
    load = nvme_load.start(export, "-V", "-M", 50, "-r", 2000, "-t", 1000).ready()
    queue, daemon = target.queue(), target.daemon
    descriptors = daemon.descriptor_count()
    yield daemon
    assert daemon.rpc.framework_get_reactors()["pid"] == daemon.pid
    assert (children(daemon.pid), daemon.descriptor_count()) == ([], descriptors)
    queue.write(1, 0, noise(512))
    target.wait_for_load(thin)
    daemon.upgrade()
    assert queue.read(1, 0, 512) == noise(512)
    load.finish()


@pytest.mark.parametrize("step", BEFORE_THE_COMMIT, ids=lambda step: step.name)
def test_a_successor_killed_before_the_commit_changes_nothing(loaded, step):
    with pytest.raises(RpcError, match=r"the old daemon goes on, since .* has died of SIGKILL"):
        loaded.rpc.framework_upgrade(path=meddled(loaded, step, "kill"))


@pytest.mark.parametrize(
    ("step", "when"), [(Step.PREPARE, "as it got ready"), (Step.TAKE, "while hosts were paused")]
)
def test_a_successor_that_hangs_is_killed(loaded, step, when):
    timeout = 1 if step == Step.PREPARE else 60
    with pytest.raises(RpcError, match=f"has not answered in time, {when}"):
        loaded.rpc.framework_upgrade(path=meddled(loaded, step, "stop"), timeout_sec=timeout)


def test_a_program_that_cannot_take_over_is_explained(loaded):
    def refusal(path):
        with pytest.raises(RpcError) as raised:
            loaded.rpc.framework_upgrade(path=str(path))
        return str(raised.value)

    program = loaded.build.program
    assert "is relative" in refusal("basaltd")
    assert "/absent cannot be started (No such file or directory)" in refusal("/absent")
    assert "cannot be started (Permission denied)" in refusal("/etc/passwd")
    assert "has exited with status 0" in refusal(script(loaded, "true"))
    assert "too old to take over" in refusal(script(loaded, f"exec {program} --no-such-flag"))
    assert "too old: it takes over from formats 1 to 1, and is offered format 2" in refusal(
        meddled(loaded, Step.PREPARE, "raise")
    )
    assert "started with --state-dir, unlike" in refusal(
        script(loaded, f'exec {program} "$@" --state-dir state')
    )


def test_io_that_will_not_drain_is_named(target):
    stalled, queue = target.add_stalled(), target.queue()
    stuck = queue.submit(commands.read(stalled, 0, 512))
    queue.read(1, 0, 512)
    with pytest.raises(RpcError, match=f"namespace {stalled} of {target.nqn} has not drained"):
        target.rpc.framework_upgrade()
    assert children(target.daemon.pid) == []
    queue.read(1, 0, 512)
    target.call("remove_ns", nsid=stalled)
    assert queue.wait(stuck).status == Status.INVALID_NAMESPACE
    target.daemon.upgrade()


def test_a_store_that_will_not_rest_is_named(target):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=32 * KIB, block_size=512)
    target.rpc.bdev_error_create(base_name="Base")
    target.rpc.bdev_lvol_create_lvstore(bdev_name="EE_Base", lvs_name="store", cluster_sz=MIB)
    target.inject("flush", "failure", num=1)
    with pytest.raises(RpcError, match='store "store": bdev "EE_Base" failed to flush'):
        target.rpc.framework_upgrade()
    target.daemon.upgrade()


@pytest.mark.parametrize(
    "step", [step for step in Step if step >= Step.COMMIT], ids=lambda step: step.name
)
def test_death_after_the_commit_is_an_ordinary_crash(keeper, serve, storage, step):
    target = serve(keeper)
    target.rpc.bdev_aio_create(name="File", filename=str(image(storage.folder())), block_size=512)
    thin = thin_volume(target.rpc, "File", 4, MIB)
    nsid = target.add_namespace(thin)
    target.queue().write(nsid, 0, noise(512))
    with pytest.raises(RpcError, match="has ended after it took over"):
        keeper.rpc.framework_upgrade(path=meddled(keeper, step, "kill"))
    assert keeper.process.wait(30) == 1
    keeper.kill()
    keeper.start()
    assert target.queue().read(nsid, 0, 512) == noise(512)


def hold(daemon, caller, step):
    caller.send(request("framework_upgrade", params={"path": meddled(daemon, step, "wait")}))
    wait_until((daemon.folder / "reached").exists, f"step {step.name}")
    (sponsor,) = children(daemon.pid)
    return children(sponsor)[0]


@pytest.mark.parametrize("step", [Step.PREPARED, Step.TAKEN], ids=lambda step: step.name)
def test_to_stop_the_daemon_ends_the_upgrade(target, step):
    target.queue()
    with RawRpc(target.daemon) as caller:
        successor = hold(target.daemon, caller, step)
        os.kill(target.daemon.pid, signal.SIGTERM)
        assert "the daemon is stopping" in caller.receive()["error"]["message"]
    target.daemon.stop()
    assert not os.path.exists(f"/proc/{successor}")


def test_a_successor_does_not_outlive_a_daemon_that_dies_before_the_commit(daemon):
    with RawRpc(daemon) as caller:
        successor = hold(daemon, caller, Step.TAKEN)
        os.kill(daemon.pid, signal.SIGKILL)
        daemon.process.wait()
    (daemon.folder / "go").touch()
    daemon.kill()
    daemon.wait_for_log("has not taken over")
    wait_until(lambda: not os.path.exists(f"/proc/{successor}/exe"), "it to end")


def test_clients_stay_connected_and_changes_wait_for_the_successor(daemon):
    create = request(
        "bdev_null_create", params={"name": "Null", "num_blocks": 8, "block_size": 512}
    )
    with RawRpc(daemon) as changer, RawRpc(daemon) as halting:
        with held_at(daemon, Step.PREPARED):
            changer.send(create, request("bdev_get_bdevs"))
            halting.send(request(), b'{"id": 2, "method": "spdk_ge')
            assert "result" in halting.receive()
            assert daemon.rpc.bdev_get_bdevs() == []
            assert not changer.has_reply()
        assert changer.receive()["result"] == "Null"
        assert len(changer.receive()["result"]) == len(daemon.rpc.bdev_get_bdevs()) == 1
        assert halting.exchange(b't_version"}')["id"] == 2


def test_a_query_that_is_waiting_is_answered_by_the_successor(daemon):
    with RawRpc(daemon) as client:
        client.send(request("bdev_get_bdevs", params={"name": "Late", "timeout": 60000}))
        daemon.upgrade()
        daemon.rpc.bdev_null_create(name="Late", num_blocks=8, block_size=512)
        assert client.receive()["result"][0]["name"] == "Late"


def test_the_rest_of_its_batch_is_not_made(daemon):
    calls = ["spdk_get_version", "framework_upgrade", "bdev_get_bdevs"]
    with RawRpc(daemon) as client, daemon.succeeded():
        replies = client.exchange([request(name, id_) for id_, name in enumerate(calls)])
    assert replies[1]["result"] is True
    assert "has not been made; send it again" in replies[2]["error"]["message"]


def test_the_default_program_is_what_lies_at_its_path_now(start_daemon, build, tmp_path):
    link = tmp_path / "basaltd"
    link.symlink_to(build.program)
    daemon = start_daemon(program=link)
    link.unlink()
    link.symlink_to(script(daemon, f'touch ran; exec {build.program} "$@"'))
    with daemon.succeeded():
        subprocess.run(
            [sys.executable, RPC_PY, "-s", daemon.socket, "framework_upgrade"], check=True
        )
    assert (daemon.folder / "ran").exists()


def test_the_successor_has_the_same_cores(start_daemon):
    daemon = start_daemon("-m", hex(1 << min(os.sched_getaffinity(0))))

    def cores():
        reactors = daemon.rpc.framework_get_reactors()["reactors"]
        return os.sched_getaffinity(daemon.pid), [reactor["lcore"] for reactor in reactors]

    before = cores()
    daemon.upgrade()
    assert cores() == before


def test_systemd_is_told_of_the_successor_before_that_feeds_the_watchdog(start_daemon):
    name = f"basalt-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(30)
        daemon = start_daemon(
            env={"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "4000000"},
            prefix=["sh", "-c", 'WATCHDOG_PID=$$ exec "$0" "$@"'],
        )
        main = daemon.pid
        daemon.upgrade()
        while True:
            text, ((_, _, credentials),), *_ = manager.recvmsg(256, 64)
            assert int.from_bytes(credentials[:4], sys.byteorder) == main
            if main == daemon.pid and text == b"WATCHDOG=1":
                break
            if text.startswith(b"MAINPID="):
                main = int(text.split()[0].removeprefix(b"MAINPID="))


def test_the_successor_has_left_the_old_daemon_by_the_time_it_is_named(daemon):
    """systemd would not wait for another's child to stop, but kill it."""
    with held_at(daemon, Step.LET_GO):
        assert children(daemon.pid) == []
