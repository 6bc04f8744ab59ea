"""How controllers and their paths are restored, and what waits for them."""

import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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
    sealed,
    state_file,
)
from served import NQN, create_delay

from basalt import Client, RpcError
from support import nvme
from support.nvme import HOST_NQN, commands
from support.storage import image
from support.waiting import wait_until


@pytest.fixture
def remote(start_daemon, serve):
    """Its namespace 2 is the same after a restart."""
    daemon = start_daemon()
    target = serve(daemon)
    target.add_null()
    target.saved = daemon.folder / "saved.json"
    target.saved.write_text(daemon.saved_config())
    return target


def test_no_host_is_admitted_until_each_namespace_is_back(keeper, remote):
    """The subsystems share a port, and only one waits for the slow device."""
    attach(keeper.rpc, remote.address)
    slow = keeper.export(create_null(keeper.rpc, "Null0"), nqn=OUTER_NQN)
    keeper.rpc.nvmf_subsystem_add_ns(nqn=OUTER_NQN, namespace={"bdev_name": "Nvme0n2"})
    quick = keeper.export(create_null(keeper.rpc, "Null1"), port=slow.port)
    keeper.kill()

    remote.daemon.suspend()
    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(keeper.start)
        first = wait_until(lambda: connect_status(slow.port, quick.nqn), "the port", interval=0.002)
        held = connect_status(slow.port, OUTER_NQN)
        remote.daemon.resume()
        starting.result()
        assert (first, held) == ((nvme.Status.SUCCESS, False), (nvme.Status.CONNECT_BUSY, False))
        with nvme.Controller(("127.0.0.1", slow.port), OUTER_NQN) as controller:
            assert controller.active_namespaces() == [1, 2]
        # It would be killed when the thread that started it ends.
        keeper.stop()


def test_a_target_that_is_down_or_lost_is_attached_again(keeper, remote):
    rpc = keeper.rpc
    attach(rpc, remote.address, ctrlr_loss_timeout_sec=1)
    rpc.bdev_nvme_set_multipath_policy(name="Nvme0n2", policy="active_active")
    keeper.export("Nvme0n2", nqn=OUTER_NQN)
    expected = configuration(rpc)

    remote.daemon.kill()
    wait_until(lambda: len(missing(rpc)) == 3, "the controller to be given up")
    crash(keeper)
    assert list(missing(rpc)) == [
        f"controller/Nvme0/path/TCP,IPv4,127.0.0.1,{remote.export.port},,",
        "controller/Nvme0/policy/Nvme0n2",
        namespace_key(1, OUTER_NQN),
    ]
    remote.daemon.start("-c", remote.saved)
    assert rpc.state_retry()["missing"] == []
    assert configuration(rpc) == expected


def test_a_detached_path_stays_gone_and_the_last_takes_its_namespaces(keeper, remote):
    rpc, second = keeper.rpc, remote.listen()
    attach(rpc, remote.address)
    attach(rpc, second)
    keeper.export("Nvme0n2", nqn=OUTER_NQN)
    rpc.bdev_nvme_detach_controller(name="Nvme0", trsvcid=str(second[1]))
    crash(keeper)
    assert len(rpc.bdev_nvme_get_controllers()[0]["ctrlrs"]) == 1
    assert list(namespaces(rpc, OUTER_NQN)) == [1]

    remote.daemon.kill()
    crash(keeper)
    with pytest.raises(RpcError, match="has no such path"):
        rpc.bdev_nvme_detach_controller(name="Nvme0", trsvcid=str(second[1]))
    rpc.bdev_nvme_detach_controller(name="Nvme0", trtype="tcp")
    crash(keeper)
    assert missing(rpc) == {}


def test_what_is_deleted_while_it_is_being_tried_stays_deleted(keeper, remote):
    attach(keeper.rpc, remote.address)
    remote.daemon.kill()
    crash(keeper)
    keeper.suspend()
    remote.daemon.start("-c", remote.saved)
    remote.daemon.suspend()
    keeper.resume()
    established = f":{remote.export.port:04X} 01 "
    wait_until(lambda: established in Path("/proc/net/tcp").read_text(), "the attempt to begin")

    keeper.rpc.bdev_nvme_detach_controller(name="Nvme0")
    remote.daemon.resume()
    remote.daemon.wait_for_log("has left controller")
    assert bdev_names(keeper.rpc) == []
    keeper.restart()
    assert bdev_names(keeper.rpc) == []


def test_what_is_made_on_a_controller_as_it_is_detached_goes_with_it(keeper, remote):
    """The first bdev has a write to wait for, and the second is there meanwhile."""
    rpc = keeper.rpc
    attach(rpc, remote.address)
    export = keeper.export("Nvme0n1", nqn=OUTER_NQN)
    with (
        nvme.Controller(("127.0.0.1", export.port), OUTER_NQN) as host,
        Client(keeper.socket) as other,
        ThreadPoolExecutor(1) as pool,
    ):
        queue = host.io_queue()
        queue.read(1, 0, 512)
        remote.daemon.suspend()
        queue.submit(commands.write(1, 0, bytes(512)))
        # A connection is read in order.
        queue.execute(commands.read(9, 0, 512))
        detaching = pool.submit(other.bdev_nvme_detach_controller, name="Nvme0")
        wait_until(lambda: "Nvme0n1" not in bdev_names(rpc), "the detachment to begin")
        create_delay(rpc, "Delay0", "Nvme0n2")
        remote.daemon.resume()
        detaching.result()
    assert (bdev_names(rpc), missing(rpc)) == ([], {})


def test_a_controller_of_the_daemons_own_is_attached_before_its_users_are_served(keeper, tmp_path):
    keeper.rpc.nvmf_create_subsystem(nqn=OUTER_NQN)
    keeper.rpc.bdev_aio_create(name="Aio0", filename=str(image(tmp_path)))
    attach(keeper.rpc, ("127.0.0.1", keeper.export("Aio0", nqn=NQN).port))
    keeper.rpc.nvmf_subsystem_add_ns(nqn=OUTER_NQN, namespace={"bdev_name": "Nvme0n1"})
    expected = configuration(keeper.rpc)
    crash(keeper)
    assert configuration(keeper.rpc) == expected
    assert "is missing" not in keeper.log()


def policy(rpc):
    return rpc.bdev_get_bdevs(name="Nvme0n2")[0]["driver_specific"]["mp_policy"]


@pytest.fixture
def lost_path(keeper, remote):
    """The keeper's only path is missing. The target listens at `other`."""
    attach(keeper.rpc, remote.address, hostnqn=HOST_NQN, multipath_opts={"policy": "active_active"})
    remote.other = remote.listen()
    remote.call("remove_listener", listen_address=remote.export.address)
    crash(keeper)
    return remote


def test_a_new_path_takes_after_one_that_is_missing(keeper, lost_path):
    with pytest.raises(RpcError, match=r"has a missing path.*different hostnqn"):
        attach(keeper.rpc, lost_path.other, hostnqn=HOST_NQN + "2")
    with pytest.raises(RpcError, match=r"has a missing path.*attached already"):
        attach(keeper.rpc, lost_path.address, name="Rival", hostnqn=HOST_NQN)
    attach(keeper.rpc, lost_path.other)
    assert policy(keeper.rpc) == "active_active"
    lost_path.call("add_listener", listen_address=lost_path.export.address)
    assert keeper.rpc.state_retry()["missing"] == []


def test_a_path_that_was_missing_does_not_bring_an_old_policy_back(keeper, lost_path):
    attach(keeper.rpc, lost_path.other, multipath_opts={"policy": "active_passive"})
    keeper.kill()
    lost_path.call("add_listener", listen_address=lost_path.export.address)
    keeper.start()
    assert (missing(keeper.rpc), policy(keeper.rpc)) == ({}, "active_passive")


def test_a_silent_path_does_not_keep_the_next_one_out(keeper, remote):
    attach(keeper.rpc, remote.address)
    attach(keeper.rpc, remote.listen())
    keeper.kill()
    remote.call("remove_listener", listen_address=remote.export.address)
    wait_until(lambda: not remote.call("get_controllers"), "the old controllers to go")
    with socket.create_server(remote.address) as silent, ThreadPoolExecutor(1) as pool:
        starting = pool.submit(keeper.start)
        with silent.accept()[0] as first:
            wait_until(lambda: remote.call("get_controllers"), "the second path")
            first.recv(4096)
            with pytest.raises(BlockingIOError):
                first.recv(1, socket.MSG_DONTWAIT)
            silent.close()
        starting.result()
        assert bdev_names(keeper.rpc) == ["Nvme0n1", "Nvme0n2"]
        keeper.stop()


def test_a_stack_whose_namespace_has_gone_is_missing(keeper, remote):
    attach(keeper.rpc, remote.address)
    create_delay(keeper.rpc, "Delay0", "Nvme0n2")
    keeper.kill()
    remote.call("remove_ns", nsid=2)
    keeper.start()
    assert list(missing(keeper.rpc)) == ["bdev/Delay0"]
    assert '"Nvme0n2" has not appeared' in missing(keeper.rpc)["bdev/Delay0"]
    keeper.rpc.bdev_nvme_detach_controller(name="Nvme0")
    assert missing(keeper.rpc) == {}


def test_a_namespace_knows_its_disk_whichever_controller_returns_first(keeper, remote):
    """The second bdev of one namespace cannot have that namespace's UUID."""
    attach(keeper.rpc, remote.address, name="First")
    attach(keeper.rpc, remote.listen(), name="Second")
    keeper.export("Secondn2", nqn=OUTER_NQN)
    before = namespaces(keeper.rpc, OUTER_NQN)
    keeper.rpc.bdev_nvme_detach_controller(name="First")
    crash(keeper)
    assert namespaces(keeper.rpc, OUTER_NQN) == before


def test_missing_paths_that_need_each_other_can_be_detached(keeper):
    call = 'bdev_nvme_attach_controller {"name":"N","trtype":"PCIe","traddr":"0000:ff:%s.0"}'
    first, second = (f"controller/N/path/0000:ff:{slot}.0" for slot in ("01", "02"))
    keeper.kill()
    state_file(keeper).write_text(
        sealed(
            f"set {first} needs {second} {call % '01'}", f"set {second} needs {first} {call % '02'}"
        )
    )
    keeper.start()
    keeper.rpc.bdev_nvme_detach_controller(name="N")
    assert missing(keeper.rpc) == {}
