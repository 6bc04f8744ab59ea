import pytest
from disks import ram

from support.fixtures import closed_afterwards
from support.iscsi import Target


@pytest.fixture
def serve_on():
    """Makes Targets, and closes their sessions afterwards."""
    yield from closed_afterwards(Target)


@pytest.fixture
def serve(shared_daemon, serve_on):
    return lambda *bdevs, **options: serve_on(shared_daemon, *bdevs, **options)


@pytest.fixture
def target(rpc, serve):
    return serve(ram(rpc))


@pytest.fixture
def faulty(rpc, serve):
    """Its LUN is an error bdev."""
    rpc.bdev_error_create(base_name=ram(rpc))
    return serve("EE_ram")
