"""Devices, their data and the settings pass to the successor."""

import base64
import fcntl
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from disks import thin_volume
from gateway import GATEWAY_NQN, Gateway
from raw_rpc import RawRpc, request
from served import KIB, MIB, create_delay, noise
from successors import Step, held_at, meddled

from basalt import RpcError
from support.daemon import DaemonExited, free_port, tcp_address
from support.keys import Key
from support.nvme import HOST_NQN, Controller, Status, commands
from support.storage import MEDIA, image, run
from support.waiting import wait_until

CLUSTER = 64 * KIB


def add_thin_volume(target, base, mebibytes, store="store"):
    return thin_volume(target.rpc, base, mebibytes, CLUSTER, store)


def picture(daemon):
    rpc = daemon.rpc
    return {
        "config": daemon.saved_config(),
        "bdevs": sorted(rpc.bdev_get_bdevs(), key=lambda bdev: bdev["name"]),
        "subsystems": rpc.nvmf_get_subsystems(),
        "stores": rpc.bdev_lvol_get_lvstores(),
        "state": rpc.state_get_status(),
        "level": rpc.log_get_print_level(),
    }


def test_every_kind_of_object_is_as_it_was(either_daemon, serve, storage):
    target, rpc, folder = serve(either_daemon), either_daemon.rpc, storage.folder()
    rpc.log_set_print_level(level="NOTICE")
    partitioned = image(folder, name="gpt.img")
    run("sh", "-c", "printf ',2M\\n,2M\\n' | sfdisk -q -X gpt $0", partitioned)
    rpc.bdev_uring_create(name="Gpt", filename=str(partitioned), block_size=512)
    for name in "Pool", "Whole", "Below":
        rpc.bdev_malloc_create(name=name, num_blocks=64 * KIB, block_size=512)
    outer = add_thin_volume(target, "Pool", 24)
    inner = add_thin_volume(target, outer, 8, "inner")
    rpc.bdev_split_create(base_bdev="Whole", split_count=2)
    create_delay(rpc, "Waiting", "Absent")
    served = [inner, "Gptp2", "Wholep1", create_delay(rpc, "Delay", "Below")]
    nsids = [1, *map(target.add_namespace, served)]
    hidden = target.add_null(no_auto_visible=True)
    rpc.nvmf_ns_add_host(nqn=target.nqn, nsid=hidden, host=HOST_NQN)
    rpc.bdev_set_qos_limit(name=inner, rw_ios_per_sec=100_000)
    rpc.nvmf_discovery_add_referral(address=tcp_address(free_port()))
    queue = target.queue()
    for nsid in nsids:
        queue.write(nsid, 0, noise(4 * KIB, nsid))
    rpc.bdev_lvol_snapshot(lvol_name=inner, snapshot_name="then")
    before = picture(either_daemon)

    for _ in range(2):
        either_daemon.upgrade()
        assert picture(either_daemon) == before
    for nsid in nsids:
        assert queue.read(nsid, 0, 4 * KIB) == noise(4 * KIB, nsid)
        queue.write(nsid, 8, noise(512))
    queue.read(hidden, 0, 512)


def test_what_was_deleted_stays_deleted(either_daemon, serve):
    target = serve(either_daemon)
    target.add_delayed()
    target.rpc.bdev_malloc_delete(name="Base")
    before = picture(either_daemon)
    either_daemon.upgrade()
    assert picture(either_daemon) == before


def test_a_store_stays_though_its_device_would_no_longer_be_examined(target):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=16 * KIB, block_size=512)
    add_thin_volume(target, "Base", 1)
    target.rpc.bdev_set_options(bdev_auto_examine=False)
    target.daemon.upgrade()
    assert [each["name"] for each in target.rpc.bdev_lvol_get_lvstores()] == ["store"]


@pytest.mark.parametrize("medium", MEDIA)
def test_a_file_keeps_its_lock_and_its_size(target, storage, medium):
    path = storage.medium(medium)
    target.rpc.bdev_aio_create(name="File", filename=str(path), block_size=512)
    nsid, queue = target.add_namespace("File"), target.queue()
    queue.write(nsid, 0, noise(4 * KIB))
    before = target.rpc.bdev_get_bdevs(name="File")
    with path.open("rb+") as file:
        if medium != "block":
            file.truncate(32 * MIB)
            path.unlink()
        target.daemon.upgrade()
        with pytest.raises(BlockingIOError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert target.rpc.bdev_get_bdevs(name="File") == before
    assert queue.read(nsid, 0, 4 * KIB) == noise(4 * KIB)


def test_the_state_goes_on_with_its_lock_and_what_is_missing(keeper, start_daemon, tmp_path):
    path = image(tmp_path)
    keeper.rpc.bdev_aio_create(name="File", filename=str(path))
    keeper.stop()
    path.rename(tmp_path / "away")
    keeper.start()
    before = keeper.rpc.state_get_status()

    keeper.upgrade()
    assert keeper.rpc.state_get_status() == before
    with pytest.raises(DaemonExited, match="cannot lock"):
        start_daemon("--state-dir", tmp_path / "state")
    (tmp_path / "away").rename(path)
    assert keeper.rpc.state_retry()["missing"] == []
    keeper.rpc.bdev_null_create(name="Later", num_blocks=8, block_size=512)
    keeper.kill()
    keeper.start()
    assert [bdev["name"] for bdev in keeper.rpc.bdev_get_bdevs()] == ["File", "Later"]


def test_the_configuration_file_is_not_read_again(start_daemon, tmp_path):
    (tmp_path / "first.json").write_text('{"subsystems": []}')
    daemon = start_daemon("-c", tmp_path / "first.json", "--wait-for-rpc")
    with pytest.raises(RpcError, match="framework_start_init"):
        daemon.rpc.framework_upgrade()
    daemon.rpc.framework_start_init()
    (tmp_path / "first.json").unlink()
    daemon.upgrade()
    assert daemon.rpc.bdev_get_bdevs() == []


@contextmanager
def first_writes(queue, nsid, clusters):
    """Each write takes a cluster. Gives the stamps that the volume must hold."""
    stamps, done = {}, threading.Event()

    def write():
        for stamp in itertools.count(1):
            if done.is_set():
                return
            places = [(16 * stamp + i) * 7 % clusters for i in range(16)]
            queue.run(
                commands.deallocate(nsid, [(at * CLUSTER // 512, CLUSTER // 512) for at in places])
            )
            block = stamp.to_bytes(512, "little")
            writes = queue.execute_all(
                commands.write(nsid, at * CLUSTER // 512, block) for at in places
            )
            assert all(write.status == Status.SUCCESS for write in writes)
            stamps.update(dict.fromkeys(places, block))

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield stamps
        finally:
            done.set()
        writer.result()


def check_stamps(queue, nsid, stamps):
    reads = queue.execute_all(commands.read(nsid, at * CLUSTER // 512, KIB) for at in stamps)
    assert [read.data for read in reads] == [block + bytes(512) for block in stamps.values()]


@pytest.mark.parametrize("medium", ["tmpfs", "disk"])
def test_first_writes_to_a_thin_volume_run_through_each_upgrade(keeper, serve, storage, medium):
    target = serve(keeper)
    path = image(storage.folder("/dev/shm" if medium == "tmpfs" else "/var/tmp"), 64 * MIB)
    target.rpc.bdev_aio_create(name="File", filename=str(path), block_size=512)
    nsid, queue = target.add_namespace(add_thin_volume(target, "File", 32)), target.queue()
    with first_writes(queue, nsid, 32 * MIB // CLUSTER) as stamps:
        for _ in range(6):
            keeper.upgrade()
    assert len(stamps) > 16
    check_stamps(queue, nsid, stamps)
    keeper.rpc.bdev_lvol_check(lvs_name="store")
    keeper.kill()
    keeper.start()
    check_stamps(target.queue(), nsid, stamps)


@pytest.mark.parametrize("rounds", [1, 700], ids=["a new session", "two checkpoints"])
def test_a_successor_that_has_fallen_behind_loads_the_store_again(target, rounds):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=16 * KIB, block_size=512)
    nsid, queue = target.add_namespace(add_thin_volume(target, "Base", 4)), target.queue()
    target.daemon.upgrade()
    with held_at(target.daemon, Step.CAUGHT_UP):
        for stamp in range(rounds):
            queue.run(commands.deallocate(nsid, [(0, CLUSTER // 512)]))
            queue.write(nsid, 0, noise(512, stamp))
    queue.write(nsid, CLUSTER // 512, noise(512))
    assert queue.read(nsid, 0, 512) == noise(512, rounds - 1)
    target.rpc.bdev_lvol_check(lvs_name="store")


def test_the_old_daemon_is_the_first_to_flush_what_was_written_up_to_the_pause(target):
    """Else a successor that fails could take the only report of a failed write-back with it."""
    target.rpc.bdev_malloc_create(name="Base", num_blocks=32 * KIB, block_size=512)
    add_thin_volume(target, "Base", 4)
    target.daemon.upgrade()
    target.rpc.bdev_enable_histogram(name="Base", enable=True, opc="flush")

    def flushes_until(step):
        with pytest.raises(RpcError, match="SIGKILL"):
            target.rpc.framework_upgrade(path=meddled(target.daemon, step, "kill"))
        counts = base64.b64decode(target.rpc.bdev_get_histogram(name="Base")["histogram"])
        return sum(memoryview(counts).cast("Q"))

    before_the_pause = flushes_until(Step.CAUGHT_UP)
    assert flushes_until(Step.TAKE) > 2 * before_the_pause


def test_the_successor_writes_nothing_before_the_commit(target, storage):
    path = image(storage.folder())
    target.rpc.bdev_aio_create(name="File", filename=str(path), block_size=512)
    nsid = target.add_namespace(add_thin_volume(target, "File", 4))
    target.queue().write(nsid, 0, noise(512))
    target.daemon.upgrade()
    before = path.stat().st_mtime_ns, path.read_bytes()
    with held_at(target.daemon, Step.TAKEN):
        assert (path.stat().st_mtime_ns, path.read_bytes()) == before


@pytest.fixture
def gateway(either_daemon):
    with closing(Gateway(either_daemon)) as gateway:
        yield gateway


def test_io_waits_while_a_remote_controller_is_attached_again(target, gateway):
    gateway.attach(target.address)
    gateway.rpc.bdev_malloc_create(name="Local", num_blocks=8, block_size=512)
    queue, other = gateway.queue(), gateway.queue()
    gateway.rpc.nvmf_subsystem_add_ns(nqn=GATEWAY_NQN, namespace={"bdev_name": "Local"})
    queue.run(commands.register(1, 0, 0, 7))
    before = gateway.daemon.saved_config(), queue.run(commands.reservation_report(1)).data

    with held_at(gateway.daemon, Step.LET_GO):
        target.wait_for_queues(0)
        write = queue.submit(commands.write(1, 0, noise(4 * KIB)))
        other.read(2, 0, 512)
        with pytest.raises(TimeoutError):
            queue.wait(write, 0.2)
    assert queue.wait(write).status == Status.SUCCESS
    assert target.queue().read(1, 0, 4 * KIB) == noise(4 * KIB)
    assert (gateway.daemon.saved_config(), queue.run(commands.reservation_report(1)).data) == before


def test_io_also_waits_for_a_target_that_is_away_at_first(target, gateway):
    gateway.attach(target.address)
    queue = gateway.queue()
    with held_at(gateway.daemon, Step.LET_GO):
        target.call("remove_listener", listen_address=target.export.address)
        read = queue.submit(commands.read(1, 0, 512))
    assert gateway.rpc.state_get_status()["missing"]
    with pytest.raises(RpcError, match="still wait for a device"):
        gateway.rpc.framework_upgrade()
    target.listen(port=target.export.port)
    assert queue.wait(read).status == Status.SUCCESS


def test_a_write_that_waits_does_not_reach_the_next_holder_of_its_namespace_id(target, gateway):
    gateway.attach(target.address)
    for name in "Other", "Beside":
        gateway.rpc.bdev_malloc_create(name=name, num_blocks=8, block_size=512)
    queue = gateway.queue()
    gateway.rpc.nvmf_subsystem_add_ns(nqn=GATEWAY_NQN, namespace={"bdev_name": "Beside", "nsid": 9})
    with held_at(gateway.daemon, Step.LET_GO):
        target.call("remove_listener", listen_address=target.export.address)
        write = queue.submit(commands.write(1, 0, noise(512)))
    # The answer to a later command shows that the write has been received.
    queue.write(9, 0, bytes(512))
    removal = {"nqn": GATEWAY_NQN, "nsid": 1}
    addition = {"nqn": GATEWAY_NQN, "namespace": {"bdev_name": "Other", "nsid": 1}}
    with RawRpc(gateway.daemon) as client:
        client.exchange(
            [
                request("nvmf_subsystem_remove_ns", params=removal),
                request("nvmf_subsystem_add_ns", params=addition),
            ]
        )
    assert queue.wait(write).status == Status.INVALID_NAMESPACE
    assert queue.read(1, 0, 512) == bytes(512)


def test_a_write_whose_data_comes_late_does_not_reach_the_next_holder_of_its_id(target, gateway):
    gateway.attach(target.address)
    gateway.rpc.bdev_malloc_create(name="Other", num_blocks=8, block_size=512)
    queue = gateway.queue()
    write = queue.submit(commands.write(1, 0, noise(512)), in_capsule=False, answers_r2t=False)
    queue.wait_for_r2t(write)
    with held_at(gateway.daemon, Step.LET_GO):
        target.call("remove_listener", listen_address=target.export.address)
    gateway.rpc.nvmf_subsystem_remove_ns(nqn=GATEWAY_NQN, nsid=1)
    gateway.daemon.wait_for_log("has not come back")
    gateway.rpc.nvmf_subsystem_add_ns(nqn=GATEWAY_NQN, namespace={"bdev_name": "Other", "nsid": 1})
    queue.send_solicited(write)
    assert queue.wait(write).status == Status.INVALID_NAMESPACE
    assert queue.read(1, 0, 512) == bytes(512)


def test_a_host_may_add_queues_while_a_device_is_away(target, gateway):
    gateway.attach(target.address)
    with Controller(("127.0.0.1", gateway.export.port), GATEWAY_NQN) as controller:
        with held_at(gateway.daemon, Step.LET_GO):
            queue = controller.io_queue()
        queue.read(1, 0, 512)


def test_io_does_not_wait_for_a_silent_path_when_another_is_up(target, gateway):
    gateway.attach(target.address)
    link, queue = gateway.attach_through_link(target.listen()), gateway.queue()
    with held_at(gateway.daemon, Step.LET_GO):
        link.is_silent = True
        (gateway.daemon.folder / "go").touch()
        assert queue.wait(queue.submit(commands.read(1, 0, 512)), 8).status == Status.SUCCESS
        link.cut()


def test_it_is_refused_while_a_controller_lacks_its_key(target, gateway, tmp_path):
    key = Key.chap("host")
    target.call("add_host", host=HOST_NQN, dhchap_key=key.add(target.rpc, tmp_path, "theirs"))
    ours = key.add(gateway.rpc, tmp_path, "ours")
    gateway.attach(target.address, hostnqn=HOST_NQN, dhchap_key=ours)
    gateway.rpc.keyring_file_remove_key(name=ours)
    with pytest.raises(RpcError, match='could not connect again without key "ours"'):
        gateway.rpc.framework_upgrade()
    key.add(gateway.rpc, tmp_path, "ours")
    gateway.daemon.upgrade()
    gateway.queue().read(1, 0, 512)


def test_it_is_refused_while_a_controller_is_down(target, gateway):
    gateway.attach(target.address)
    target.call("remove_listener", listen_address=target.export.address)
    gateway.wait_for_paths(False)
    with pytest.raises(RpcError, match='controller "Nvme0" is down'):
        gateway.rpc.framework_upgrade()


def test_a_volume_on_the_daemons_own_subsystem_is_written_throughout(target):
    with closing(Gateway(target.daemon)) as loop:
        loop.attach(target.address)
        export = target.daemon.export(add_thin_volume(target, "Nvme0n1", 4))
        queue = target.queue(address=("127.0.0.1", export.port), nqn=export.nqn)
        with first_writes(queue, 1, 4 * MIB // CLUSTER) as stamps:
            for _ in range(2):
                target.daemon.upgrade()
                wait_until(lambda: target.counters("Nvme0n1")["num_write_ops"], "writes")
        check_stamps(queue, 1, stamps)
        target.rpc.bdev_lvol_check(lvs_name="store")
