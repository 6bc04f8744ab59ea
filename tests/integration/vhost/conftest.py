from contextlib import ExitStack, closing

import pytest

from support.vhost import BlockGuest


@pytest.fixture
def rpc(shared_daemon):
    rpc = shared_daemon.rpc
    yield rpc
    for controller in rpc.vhost_get_controllers():
        rpc.vhost_delete_controller(ctrlr=controller["ctrlr"])


@pytest.fixture
def attach(rpc):
    """Makes guests, which hang up before their controllers are deleted."""
    with ExitStack() as stack:
        yield lambda path, kind=BlockGuest, **options: stack.enter_context(
            closing(kind(path, **options))
        )
