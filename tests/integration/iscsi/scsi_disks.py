"""Disks to serve, and ways to disturb them."""

import select

import pytest
from served import MIB

from support.iscsi import LoginRefused, Opcode

BLOCKS = 16 * MIB // 512


def ram(rpc, name="ram", **params):
    return rpc.bdev_malloc_create(name=name, **{"num_blocks": BLOCKS, "block_size": 512} | params)


def slow(rpc, microseconds, name="slow"):
    """Its I/O ends in a later turn."""
    kinds = "avg_read", "p99_read", "avg_write", "p99_write"
    latencies = {f"{kind}_latency": microseconds for kind in kinds}
    return rpc.bdev_delay_create(name=name, base_bdev_name=ram(rpc, f"under_{name}"), **latencies)


def inject(target, io_type, error_type="pending", **params):
    target.rpc.bdev_error_inject_error(
        name="EE_ram", io_type=io_type, error_type=error_type, **params
    )


def stalled(target, session, command, io_type="write", **options):
    """Returns its task, once that is held at the error bdev."""
    inject(target, io_type)
    task = session.submit(command, **options)
    session.ping()
    assert not task.last
    return task


def resume(target):
    target.rpc.bdev_error_resume_pending(name="EE_ram")


def is_silent(connection, seconds=0.1):
    return not select.select([connection.socket], [], [], seconds)[0]


def refusal(log_in, *arguments, **options):
    with pytest.raises(LoginRefused) as refused:
        log_in(*arguments, **options)
    return refused.value.status


def rejections(session):
    """The reasons that the target gives before it hangs up."""
    return [pdu.response for pdu in session.connection.last_words() if pdu.opcode == Opcode.REJECT]
