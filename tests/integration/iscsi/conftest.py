from contextlib import ExitStack, closing

import pytest
from scsi_disks import ram

from support.iscsi import Target


@pytest.fixture
def rpc(shared_daemon):
    rpc = shared_daemon.rpc
    yield rpc
    for node in rpc.iscsi_get_target_nodes():
        rpc.iscsi_delete_target_node(name=node["name"])
    for kind in "portal_group", "initiator_group", "auth_group":
        for group in rpc.call(f"iscsi_get_{kind}s"):
            rpc.call(f"iscsi_delete_{kind}", {"tag": group["tag"]})


@pytest.fixture
def serve_on():
    """Makes Targets, and closes their sessions afterwards."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            closing(Target(*arguments, **options))
        )


@pytest.fixture
def serve(shared_daemon, rpc, serve_on):
    return lambda *bdevs, **options: serve_on(shared_daemon, *bdevs, **options)


@pytest.fixture
def target(rpc, serve):
    return serve(ram(rpc))


@pytest.fixture
def faulty(rpc, serve):
    """Its LUN is an error bdev."""
    rpc.bdev_error_create(base_name=ram(rpc))
    return serve("EE_ram")
