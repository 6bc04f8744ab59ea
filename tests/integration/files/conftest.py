from contextlib import ExitStack

import pytest
from confinement import allows_io_uring
from engines import AIO, URING

from support.nvme import Controller


@pytest.fixture(params=[AIO, URING], ids=lambda engine: engine.name)
def engine(request):
    if request.param is URING and not allows_io_uring():
        pytest.skip("io_uring is forbidden here")
    return request.param


@pytest.fixture
def connect():
    """Exports a bdev as namespace 1, and returns a host's controller and an I/O queue."""
    with ExitStack() as stack:

        def attach(daemon, name="File0"):
            export = daemon.export(name)
            controller = stack.enter_context(Controller(("127.0.0.1", export.port), export.nqn))
            return controller, controller.io_queue()

        yield attach
