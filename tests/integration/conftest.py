"""Most tests share their module's daemon, since starting one takes longer than they do."""

import socket
from contextlib import ExitStack, closing, contextmanager

import pytest
from fio_tool import Fio
from gateway import DEFAULT_OPTIONS, Gateway
from perf_tool import Perf
from served import Target

from support.daemon import Daemon
from support.fixtures import closed_afterwards
from support.storage import Storage
from support.waiting import wait_until


@pytest.fixture(scope="module")
def module_daemon(build):
    with closing(Daemon(build)) as daemon:
        yield daemon


@contextmanager
def borrowed(daemon):
    logged = len(daemon.log())
    daemon.ensure_transport()
    yield daemon
    try:
        delete_everything(daemon.rpc)
    except Exception:
        daemon.kill()
        daemon.start()
        raise
    finally:
        print(daemon.log()[logged:])


@pytest.fixture
def shared_daemon(module_daemon):
    """A daemon with the default TCP transport and nothing else. Leave its options as they are."""
    with borrowed(module_daemon) as daemon:
        yield daemon


def delete_everything(rpc):
    for controller in rpc.bdev_nvme_get_controllers():
        rpc.bdev_nvme_detach_controller(name=controller["name"])
    for subsystem in rpc.nvmf_get_subsystems()[1:]:
        rpc.nvmf_delete_subsystem(nqn=subsystem["nqn"])
    discovery = rpc.nvmf_get_subsystems()[0]
    for address in discovery["listen_addresses"]:
        rpc.nvmf_subsystem_remove_listener(nqn=discovery["nqn"], listen_address=address)
    for referral in rpc.nvmf_discovery_get_referrals():
        rpc.nvmf_discovery_remove_referral(address=referral["address"], subnqn=referral["subnqn"])
    for controller in rpc.vhost_get_controllers():
        rpc.vhost_delete_controller(ctrlr=controller["ctrlr"])
    for node in rpc.iscsi_get_target_nodes():
        rpc.iscsi_delete_target_node(name=node["name"])
    for kind in ("portal", "initiator", "auth"):
        for group in rpc.call(f"iscsi_get_{kind}_groups"):
            rpc.call(f"iscsi_delete_{kind}_group", {"tag": group["tag"]})
    for call in reversed(rpc.framework_get_config(name="bdev")):
        if call["method"].endswith("_create"):
            name = call["params"].get("name") or "EE_" + call["params"]["base_name"]
            rpc.call(call["method"].replace("_create", "_delete"), {"name": name})
    for key in rpc.keyring_get_keys():
        rpc.keyring_file_remove_key(name=key["name"])
    assert rpc.bdev_get_bdevs() == rpc.keyring_get_keys() == []


@pytest.fixture
def rpc(shared_daemon):
    return shared_daemon.rpc


@pytest.fixture
def serve():
    """Makes Targets, and closes their hosts afterwards."""
    yield from closed_afterwards(Target)


@pytest.fixture
def target(shared_daemon, serve):
    return serve(shared_daemon)


@pytest.fixture
def gateway_on():
    yield from closed_afterwards(Gateway)


@pytest.fixture(scope="module")
def module_gateway_daemon(build):
    with closing(Daemon(build)) as daemon:
        yield daemon


@pytest.fixture
def gateway(module_gateway_daemon):
    """A second daemon, to attach to the first."""
    with borrowed(module_gateway_daemon) as daemon, closing(Gateway(daemon)) as gateway:
        daemon.rpc.bdev_nvme_set_options(**DEFAULT_OPTIONS)
        daemon.rpc.bdev_set_options(bdev_auto_examine=True)
        yield gateway


@pytest.fixture
def attach_guest(rpc):
    """Connects to a vhost controller, as QEMU has before its guest's driver starts."""

    def attach(name):
        [controller] = rpc.vhost_get_controllers(name=name)
        guest = stack.enter_context(socket.socket(socket.AF_UNIX))
        guest.connect(controller["socket"])
        wait_until(lambda: rpc.vhost_get_controllers(name=name)[0]["sessions"], "the guest")
        return guest

    with ExitStack() as stack:
        yield attach


@pytest.fixture
def storage():
    with ExitStack() as stack:
        yield Storage(stack)


@pytest.fixture
def keeper(start_daemon, tmp_path):
    """A daemon with a state folder."""
    return start_daemon("--state-dir", tmp_path / "state")


@pytest.fixture
def fio(build, tmp_path):
    with closing(Fio(build, tmp_path)) as fio:
        yield fio


@pytest.fixture
def perf(build):
    return Perf(build)
