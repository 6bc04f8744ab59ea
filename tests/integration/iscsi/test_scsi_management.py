"""Task management. What is aborted never reaches the disk afterwards."""

import pytest
from disks import far, ram
from scsi_disks import resume, stalled
from served import noise

from support.iscsi import IQN, Opcode, Status, cdb
from support.iscsi.cdb import Sense
from support.iscsi.session import (
    ABORT_TASK,
    ABORT_TASK_SET,
    CLEAR_ACA,
    CLEAR_TASK_SET,
    COLD_RESET,
    UNIT_RESET,
    WARM_RESET,
)
from support.waiting import wait_until

COMPLETE, NO_SUCH_TASK, NO_SUCH_LUN, NOT_SUPPORTED = 0, 1, 2, 5
SOLICITED = {"InitialR2T": "Yes", "ImmediateData": "No"}


def awaiting_data(session, first=0, **options):
    """A write that has been asked for its data, and the PDUs that would give it."""
    session.answers_r2t = False
    task = session.submit(cdb.write(first, noise(512)), **options)
    return task, session.answer(task, session.wait_for_r2t(task))


def test_an_aborted_task_is_never_answered_and_frees_its_slot(faulty):
    session = faulty.session()
    task = stalled(faulty, session, cdb.write(0, noise(512)))
    other = stalled(faulty, session, cdb.write(1, noise(512)))
    assert [session.manage(ABORT_TASK, task) for _ in range(2)] == [COMPLETE, NO_SUCH_TASK]
    resume(faulty)
    assert session.wait(other).outcome == Status.GOOD
    assert session.run(cdb.read(0, 1024)) == bytes(512) + noise(512)
    assert (task.last, session.max_cmd_sn - session.cmd_sn) == (None, 63)


def test_data_that_follows_an_abort_is_discarded(target):
    session = target.session(**SOLICITED)
    task, data = awaiting_data(session)
    assert session.manage(ABORT_TASK, task) == COMPLETE
    session.connection.send(*data)
    assert (session.run(cdb.read(0, 512)), task.last) == (bytes(512), None)


@pytest.mark.parametrize(
    ("function", "aborted", "attentions"),
    [
        (ABORT_TASK_SET, [], [[], []]),
        (CLEAR_TASK_SET, [0], [[], []]),
        (UNIT_RESET, [0], [[Sense.UNIT_RESET], []]),
        (WARM_RESET, [0, 1], [[Sense.UNIT_RESET]] * 2),
    ],
)
def test_each_function_has_its_own_reach(faulty, function, aborted, attentions):
    faulty.rpc.iscsi_target_node_add_lun(name=IQN, bdev_name=ram(faulty.rpc, "other"))
    own, other = faulty.session(luns=(0, 1)), faulty.session(luns=(0, 1), **SOLICITED)
    own_task = stalled(faulty, own, cdb.write(0, noise(512)))
    held = stalled(faulty, other, cdb.read(0, 512), "read")
    writes = [awaiting_data(other, 8, lun=lun) for lun in (0, 1)]
    assert own.manage(function) == COMPLETE
    resume(faulty)
    for lun, (task, data) in enumerate(writes):
        other.connection.send(*data)
        assert other.wait(task).outcome == (Status.TASK_ABORTED if lun in aborted else Status.GOOD)
    assert other.wait(held).outcome == (Status.TASK_ABORTED if aborted else Status.GOOD)
    for session in own, other:
        assert [session.attentions(lun) for lun in (0, 1)] == attentions
    assert (own.run(cdb.read(0, 512)), own_task.last) == (bytes(512), None)
    assert [lun for lun in (0, 1) if not any(own.run(cdb.read(8, 512), lun=lun))] == aborted


def test_a_cold_reset_ends_every_session_of_its_target(target):
    own, other, discovery = target.session(), target.session(), target.log_in("")
    assert own.manage(COLD_RESET) == COMPLETE
    assert own.connection.last_words() == other.connection.last_words() == []
    assert list(discovery.discover()) == [IQN]


def test_what_cannot_be_done_is_said(target):
    session = target.session()
    assert session.manage(UNIT_RESET, lun=9) == NO_SUCH_LUN
    assert session.manage(CLEAR_ACA) == session.manage(0) == session.manage(99) == NOT_SUPPORTED


@pytest.mark.parametrize("ending", ["close", "log_out"])
def test_a_session_takes_its_commands_with_it(faulty, ending):
    session = faulty.session(isid=1)
    stalled(faulty, session, cdb.write(0, noise(512)))
    getattr(session, ending)()
    successor = faulty.session(isid=1)
    resume(faulty)
    assert successor.run(cdb.read(0, 512)) == bytes(512)


def test_a_deleted_bdev_ends_its_commands(faulty):
    session = faulty.session()
    task = stalled(faulty, session, cdb.write_same(0, 1000, noise(512)))
    faulty.rpc.bdev_error_delete(name="EE_ram")
    assert session.wait(task).outcome == Sense.NO_SUCH_UNIT


@pytest.mark.parametrize("function", [UNIT_RESET, WARM_RESET])
def test_a_reset_releases_what_reserve_has_taken(target, function):
    holder, other = target.session(), target.session()
    holder.run(cdb.reserve())
    assert other.outcome(cdb.reserve()) == Status.CONFLICT
    assert other.manage(function) == COMPLETE
    assert [other.outcome(cdb.reserve()) for _ in range(2)] == [Sense.UNIT_RESET, Status.GOOD]


@pytest.fixture
def hung(start_daemon, serve_on):
    """A target whose LUN 0 can neither end nor abort a write, and the way to let it go on."""
    remote, daemon = start_daemon(), start_daemon()
    disk = far(daemon.rpc, remote.export(ram(remote.rpc)))
    remote.suspend()
    yield serve_on(daemon, disk, ram(daemon.rpc), queue_depth=128), remote.resume
    remote.resume()


def test_a_reset_waits_for_the_device_but_undoes_nothing_that_follows_it(hung):
    target, go_on = hung
    own, other = target.session(luns=(0, 1)), target.session(luns=(1,))
    own.submit(cdb.write(0, noise(512)))
    own.start_managing(WARM_RESET)
    assert wait_until(lambda: other.attentions(1), "the reset") == [Sense.UNIT_RESET]
    other.run(cdb.reserve(), lun=1)
    assert own.ping(b"first") == b"first"
    go_on()
    assert own.next_other().response == COMPLETE
    assert [own.outcome(cdb.reserve(), lun=1) for _ in range(2)] == [
        Sense.UNIT_RESET,
        Status.CONFLICT,
    ]


def test_too_many_aborts_at_once_are_rejected_and_the_session_stays(hung):
    target, go_on = hung
    session = target.session(luns=(0, 1))
    for task in [session.submit(cdb.write(i, noise(512))) for i in range(90)]:
        session.start_managing(ABORT_TASK, task)
    assert session.outcome(cdb.read(0, 512), lun=1) == Status.GOOD
    go_on()
    assert [session.next_other().opcode for _ in range(90)] == [Opcode.REJECT] * 11 + [
        Opcode.MANAGED
    ] * 79
