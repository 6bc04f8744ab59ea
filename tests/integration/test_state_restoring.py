"""What a start restores, and what becomes of settings whose devices are not there."""

import fcntl
import os
import socket
import threading

import pytest
from keeper import (
    OUTER_NQN,
    attach,
    bdev_names,
    configuration,
    connect_status,
    crash,
    create_null,
    missing,
    namespace_key,
    namespaces,
    state_file,
)
from served import NQN, create_delay, noise

from basalt import RpcError
from support import nvme
from support.builds import SAMPLES
from support.config_file import call, write_config
from support.daemon import DaemonExited, tcp_address
from support.storage import image
from support.waiting import wait_until

GIVEN_UUID = "3c1f7a52-9d04-4e6b-8a31-5b7e2f90c6d8"
GIVEN_NGUID = "00112233445566778899AABBCCDDEEFF"
DATA = noise(4096)


def test_everything_comes_back_in_its_order_with_its_identifiers(keeper, target, tmp_path):
    rpc = keeper.rpc
    rpc.log_set_level(level="ERROR")
    rpc.sock_impl_set_options(impl_name="posix", enable_quickack=True)
    rpc.bdev_set_options(bdev_auto_examine=False)
    rpc.bdev_examine(name="Null0")
    rpc.bdev_nvme_set_options(timeout_us=5_000_000)
    rpc.nvmf_set_config(discovery_filter="transport")
    rpc.nvmf_set_max_subsystems(max_subsystems=9)
    rpc.bdev_malloc_create(num_blocks=1 << 17, block_size=512, uuid=GIVEN_UUID)
    rpc.bdev_aio_create(name="Aio0", filename=str(image(tmp_path, data=DATA)))
    attach(rpc, target.address)
    attach(rpc, target.listen())
    rpc.bdev_nvme_set_multipath_policy(name="Nvme0n1", policy="active_active")
    rpc.bdev_enable_histogram(name="Nvme0n1", enable=True, opc="read")
    rpc.bdev_uring_create(name="Uring0", filename=str(image(tmp_path, name="other")))
    create_delay(rpc, "Early", "Null0")
    create_null(rpc, "Null0")
    create_delay(rpc, "Waiting", "Absent")
    rpc.bdev_error_create(base_name="Nvme0n1")
    export = keeper.export("Aio0", nqn=OUTER_NQN, serial_number="SN1")
    for name in ["Malloc0", "EE_Nvme0n1", "Early"]:
        rpc.nvmf_subsystem_add_ns(nqn=OUTER_NQN, namespace={"bdev_name": name})
    rpc.nvmf_subsystem_add_listener(nqn=nvme.DISCOVERY_NQN, listen_address=export.address)
    rpc.nvmf_subsystem_allow_any_host(nqn=nvme.DISCOVERY_NQN, allow_any_host=False)

    def everything():
        return configuration(rpc), bdev_names(rpc), rpc.nvmf_get_subsystems(), rpc.log_get_level()

    expected, saved = everything(), state_file(keeper).read_bytes()
    for restart in (crash, type(keeper).restart):
        restart(keeper)
        assert everything() == expected
        assert missing(rpc) == {}
    assert state_file(keeper).read_bytes() == saved
    with nvme.Controller(("127.0.0.1", export.port), OUTER_NQN) as controller:
        assert controller.io_queue().read(1, 0, len(DATA)) == DATA


def test_a_state_of_format_1_opens(keeper):
    """The sample was written by the first release, and must never change."""
    sample = SAMPLES / "state-format-1.txt"
    keeper.kill()
    state_file(keeper).write_bytes(sample.read_bytes())
    keeper.start()
    assert bdev_names(keeper.rpc) == ["Malloc0", "a b/é", "Delay0"]
    [subsystem] = keeper.rpc.nvmf_get_subsystems(nqn=NQN)
    assert subsystem["hosts"] == [{"nqn": "nqn.2026-01.org.example:host"}]
    assert [(each["nsid"], each["bdev_name"]) for each in subsystem["namespaces"]] == [
        (1, "Malloc0"),
        (2, "Delay0"),
    ]
    assert namespaces(keeper.rpc)[2]["uuid"] == GIVEN_UUID
    assert list(missing(keeper.rpc)) == ["bdev/Disk0", namespace_key(3)]
    # Each setting has the key and the text that it would be given now.
    assert state_file(keeper).read_bytes() == sample.read_bytes()


def test_a_ram_disk_gets_a_new_identity_unless_it_was_given_one(keeper, serve):
    target = serve(keeper)
    target.add_delayed()
    target.rpc.bdev_malloc_create(name="Named", num_blocks=8, block_size=512, uuid=GIVEN_UUID)
    target.add_namespace("Named")
    target.add_ram_disk("ByNamespace", uuid=GIVEN_UUID.replace("3c", "4d"))
    target.add_ram_disk("ByNguid", nguid=GIVEN_NGUID)
    before = namespaces(keeper.rpc)
    crash(keeper)
    after = namespaces(keeper.rpc)
    kept = {
        n: [key for key in ("uuid", "nguid") if before[n][key] == after[n][key]] for n in before
    }
    assert kept == {1: [], 2: [], 3: ["uuid", "nguid"], 4: ["uuid", "nguid"], 5: ["nguid"]}


@pytest.fixture
def gap(keeper, serve, tmp_path):
    """Namespace 2 lies on a delay on a file, which has been moved to `away`."""
    target = serve(keeper)
    target.file, target.away = image(tmp_path, data=DATA), tmp_path / "away"
    target.rpc.bdev_aio_create(name="Base", filename=str(target.file))
    target.add_delayed()
    target.add_null()
    target.before = namespaces(target.rpc)
    target.file.rename(target.away)
    crash(keeper)
    return target


def test_the_rest_is_served_and_a_missing_device_keeps_its_place(gap):
    assert missing(gap.rpc) == {
        "bdev/Base": f'No such file or directory: bdev "Base": "{gap.file}" does not exist; '
        "put it back, or mount its file system",
        "bdev/Delay0": "it needs bdev/Base",
        namespace_key(2): "it needs bdev/Delay0",
    }
    assert gap.controller().active_namespaces() == [1, 3]
    assert gap.add_null("Null1") == 4
    with pytest.raises(RpcError, match="nsid 2 is kept for a namespace that is missing"):
        gap.add_null("Null2", nsid=2)
    with pytest.raises(RpcError, match="is missing; state_get_status says why"):
        gap.add_namespace("Base")
    assert str(gap.file) in gap.daemon.saved_config()

    crash(gap.daemon)
    gap.away.rename(gap.file)
    crash(gap.daemon)
    assert namespaces(gap.rpc)[2] == gap.before[2]
    assert gap.queue().read(2, 0, len(DATA)) == DATA


def test_a_device_that_returns_is_served_without_a_call(gap):
    queue = gap.queue()
    gap.away.rename(gap.file)
    wait_until(lambda: not missing(gap.rpc), "the device to be back")
    assert namespaces(gap.rpc)[2] == gap.before[2]
    assert queue.read(2, 0, len(DATA)) == DATA
    assert gap.daemon.log().count("bdev/Base is missing") == 1


def test_a_file_that_is_half_copied_back_is_not_served(gap):
    gap.file.write_bytes(DATA)
    assert "has fewer than the 32768 blocks" in gap.rpc.state_retry()["missing"][0]["reason"]
    gap.away.rename(gap.file)
    assert gap.rpc.state_retry()["missing"] == []


def test_another_disk_under_the_old_name_does_not_get_the_old_namespace(gap, tmp_path):
    gap.rpc.bdev_aio_create(name="Base", filename=str(image(tmp_path, name="stranger")))
    [still] = gap.rpc.state_retry()["missing"]
    assert "so it is another disk" in still["reason"]
    gap.call("remove_ns", nsid=2)
    assert gap.add_namespace("Delay0") == 2
    assert namespaces(gap.rpc)[2]["uuid"] != gap.before[2]["uuid"]


def test_a_moved_file_with_the_old_uuid_gets_the_old_namespace(gap):
    saved = gap.rpc.state_get_status()["missing"][0]["params"]
    gap.rpc.bdev_aio_create(name="Base", filename=str(gap.away), uuid=saved["uuid"])
    wait_until(lambda: not missing(gap.rpc), "the namespace to be back")
    crash(gap.daemon)
    assert namespaces(gap.rpc)[2] == gap.before[2]


@pytest.mark.parametrize(
    ("method", "params", "left"),
    [
        ("bdev_aio_delete", {"name": "Base"}, []),
        ("state_forget", {"name": "bdev/Base"}, []),
        ("bdev_delay_delete", {"name": "Delay0"}, ["bdev/Base"]),
        ("nvmf_subsystem_remove_ns", {"nqn": NQN, "nsid": 2}, ["bdev/Base", "bdev/Delay0"]),
        ("nvmf_delete_subsystem", {"nqn": NQN}, ["bdev/Base", "bdev/Delay0"]),
    ],
)
def test_what_is_missing_can_be_deleted(gap, method, params, left):
    gap.rpc.call(method, params)
    assert list(missing(gap.rpc)) == left
    crash(gap.daemon)
    assert list(missing(gap.rpc)) == left


def test_a_missing_bdev_is_deleted_only_as_its_own_kind(gap):
    with pytest.raises(RpcError, match="bdev_aio_create made it"):
        gap.rpc.bdev_malloc_delete(name="Base")
    assert "bdev/Base" in missing(gap.rpc)


def test_the_file_and_uuid_of_a_missing_bdev_are_kept_for_it(gap):
    saved = gap.rpc.state_get_status()["missing"][0]["params"]
    with pytest.raises(RpcError, match="its UUID is kept for bdev/Base"):
        gap.rpc.bdev_aio_create(name="Rival", filename=str(gap.away), uuid=saved["uuid"])
    with pytest.raises(RpcError, match="its UUID is kept for bdev/Base"):
        gap.rpc.bdev_null_create(name="Rival", num_blocks=1, block_size=512, uuid=saved["uuid"])
    gap.file.write_bytes(DATA)
    with pytest.raises(RpcError, match='that file is kept for bdev "Base"'):
        gap.rpc.bdev_uring_create(name="Rival", filename=str(gap.file), uuid=GIVEN_UUID)
    gap.rpc.bdev_aio_delete(name="Base")
    gap.rpc.bdev_uring_create(name="Rival", filename=str(gap.file))


def test_a_stack_with_its_own_uuid_does_not_hide_that_its_disk_is_another(keeper, tmp_path):
    file = image(tmp_path)
    keeper.rpc.bdev_aio_create(name="Base", filename=str(file))
    keeper.rpc.bdev_error_create(base_name="Base", uuid=GIVEN_UUID)
    keeper.export("EE_Base", nqn=NQN)
    file.unlink()
    crash(keeper)
    keeper.rpc.bdev_aio_create(name="Base", filename=str(image(tmp_path, name="stranger")))
    [still] = keeper.rpc.state_retry()["missing"]
    assert "so it is another disk" in still["reason"]


def test_a_stack_finds_a_ram_disk_that_it_was_given_by_uuid(keeper):
    keeper.rpc.bdev_malloc_create(num_blocks=8, block_size=512)
    fleeting = keeper.rpc.bdev_get_bdevs()[0]["uuid"]
    with pytest.raises(RpcError, match="another UUID after a restart; give its name"):
        keeper.rpc.bdev_error_create(base_name=fleeting)
    create_delay(keeper.rpc, "Delay0", fleeting)
    crash(keeper)
    assert bdev_names(keeper.rpc) == ["Malloc0", "Delay0"]


def test_a_path_that_cannot_be_saved_is_refused(start_daemon, tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    daemon = start_daemon("--state-dir", tmp_path / "state", preexec=lambda: os.chdir(folder))
    with pytest.raises(RpcError, match="not UTF-8"):
        daemon.rpc.bdev_aio_create(name="Aio0", filename=image(folder).name)


def test_a_file_that_the_killed_daemon_still_holds_is_waited_for(keeper, tmp_path):
    path = image(tmp_path)
    keeper.rpc.bdev_uring_create(name="Uring0", filename=str(path))
    keeper.kill()
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        threading.Timer(1, fcntl.flock, [file, fcntl.LOCK_UN]).start()
        keeper.start()
    assert bdev_names(keeper.rpc) == ["Uring0"]
    assert "is missing" not in keeper.log()


def test_a_host_is_told_to_try_again_at_a_port_that_has_opened_for_another(keeper, serve):
    target = serve(keeper)
    keeper.rpc.nvmf_create_subsystem(nqn=OUTER_NQN)
    keeper.kill()
    with socket.create_server(target.address):
        keeper.start()
    keeper.rpc.nvmf_subsystem_add_listener(nqn=OUTER_NQN, listen_address=target.export.address)
    assert connect_status(target.export.port, NQN)[1] is False
    wait_until(lambda: connect_status(target.export.port, NQN)[0] == 0, "the listener")


def test_a_listener_waits_for_its_address_and_returns_with_its_ana_states(keeper, serve):
    target = serve(keeper, ana_reporting=True)
    address, other = target.export.address, target.listen()
    target.call(
        "listener_set_ana_state", listen_address=address, ana_state="inaccessible", anagrpid=1
    )
    before = target.call("get_listeners")[0]
    keeper.kill()
    with socket.create_server(target.address), socket.create_server(other):
        keeper.start()
        key = f"subsystem/{NQN}/listener/TCP,127.0.0.1:{target.export.port}"
        assert list(missing(keeper.rpc))[::2] == [key, f"{key}/group/1"]
        target.call("remove_listener", listen_address=tcp_address(other[1]))
    assert keeper.rpc.state_retry()["missing"] == []
    assert target.call("get_listeners") == [before]


def config_file(folder, *names):
    calls = [call("bdev_null_create", name=name, num_blocks=8, block_size=512) for name in names]
    return write_config(folder, *calls)


def test_a_configuration_file_applies_only_until_something_is_saved(keeper, tmp_path):
    with pytest.raises(RpcError):
        keeper.rpc.bdev_null_delete(name="Absent")
    keeper.kill()
    with pytest.raises(DaemonExited, match="already exists"):
        keeper.start("-c", config_file(tmp_path, "Half", "Half"))

    good = config_file(tmp_path, "Null0")
    keeper.start("-c", good)
    crash(keeper)
    assert bdev_names(keeper.rpc) == ["Null0"]
    keeper.rpc.bdev_null_delete(name="Null0")
    crash(keeper, "-c", good)
    assert bdev_names(keeper.rpc) == []
    keeper.wait_for_log(f"{good} is not read")


def test_with_wait_for_rpc_options_come_first_and_the_rest_on_request(keeper, tmp_path):
    keeper.rpc.log_set_level(level="ERROR")
    create_null(keeper.rpc, "Null0")
    crash(keeper, "--wait-for-rpc")
    assert keeper.rpc.log_get_level() == "ERROR"
    keeper.rpc.log_set_level(level="WARNING")
    crash(keeper, "--wait-for-rpc")
    keeper.rpc.framework_start_init()
    assert (keeper.rpc.log_get_level(), bdev_names(keeper.rpc)) == ("WARNING", ["Null0"])
    with pytest.raises(DaemonExited, match="either -c or --wait-for-rpc"):
        crash(keeper, "--wait-for-rpc", "-c", config_file(tmp_path))


def test_without_a_state_folder_the_daemon_starts_blank(daemon):
    create_null(daemon.rpc, "Null0")
    daemon.restart()
    assert bdev_names(daemon.rpc) == []
    assert daemon.rpc.state_get_status() == daemon.rpc.state_retry() == {"missing": []}
