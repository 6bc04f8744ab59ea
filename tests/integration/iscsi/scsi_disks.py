"""Ways to disturb an iSCSI target's disk, and to see what the target makes of it."""

import select

import pytest

from support.iscsi import LoginRefused, Opcode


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
