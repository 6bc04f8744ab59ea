"""One guest with Soft-RoCE serves these tests, and their daemons run inside it."""

import pytest

from linux_host import LinuxHost, kept_running
from support.fixtures import closed_afterwards
from support.rdma.lab import ADDRESS, RdmaDaemon, RdmaGuest, disguise
from support.rdma.peer import Peer


@pytest.fixture(scope="package")
def running_guest():
    with kept_running(lambda: RdmaGuest("--nvme", "1")) as get:
        yield get


@pytest.fixture
def guest(running_guest):
    return running_guest()


@pytest.fixture
def start_guest_daemon(guest, build):
    """`device` is a kind that tests/tools/rdma-disguise.c knows, or None for plain Soft-RoCE."""

    def start(flags="", device=None, prefix=None):
        return RdmaDaemon(guest, build, flags, prefix or disguise(device))

    yield from closed_afterwards(start)


@pytest.fixture
def target(start_guest_daemon):
    return start_guest_daemon()


@pytest.fixture
def start_peer(guest, start_guest_daemon):
    yield from closed_afterwards(lambda: Peer(guest))


@pytest.fixture
def peer(start_peer):
    return start_peer()


@pytest.fixture
def linux(guest, start_guest_daemon):
    """Depends on the daemons so as to disconnect before they stop."""
    host = LinuxHost(guest, ADDRESS, "rdma")
    host.expect_warnings("speed is unknown")
    yield host
    host.close()
