"""Initiators that share a disk fence each other."""

import struct

import pytest
from disks import ram
from keeper import crash, missing
from scsi_disks import resume, stalled
from served import noise

from support.iscsi import INITIATOR, IQN, Status, cdb
from support.iscsi.cdb import Sense
from support.storage import image
from support.waiting import wait_until

READ, WRITE = cdb.read(0, 512), cdb.write(0, noise(512))
STOP = cdb.Command(bytes([0x1B, 0, 0, 0, 0, 0]))


def member(target, number, **offers):
    return target.session(name=f"{INITIATOR}{number}", isid=number, **offers)


def registered(target, count, persist=False, **offers):
    """Each one's key is its number, from 1."""
    members = [member(target, number, **offers) for number in range(1, count + 1)]
    for key, session in enumerate(members, 1):
        session.run(cdb.reserve_out(cdb.REGISTER, 0, key, persist=persist))
    return members


def keys(session):
    return sorted(
        key for (key,) in struct.iter_unpack(">Q", session.run(cdb.reserve_in(cdb.READ_KEYS))[8:])
    )


def rights(session):
    return "".join(
        right for right, command in (("r", READ), ("w", WRITE)) if not session.outcome(command)
    )


@pytest.mark.parametrize(
    ("kind", "registrant", "stranger"),
    list(zip(cdb.TYPES, ["r", "", "rw", "rw", "rw", "rw"], ["r", ""] * 3, strict=True)),
)
def test_each_type_admits_whom_it_should(target, kind, registrant, stranger):
    holder, second = registered(target, 2)
    outsider = member(target, 3)
    holder.run(cdb.reserve_out(cdb.RESERVE, 1, kind=kind))
    assert [rights(each) for each in (holder, second, outsider)] == ["rw", registrant, stranger]
    changes = cdb.flush(), cdb.unmap((0, 1)), cdb.write_same(0, 1, bytes(512)), STOP
    assert {outsider.outcome(each) for each in changes} == {Status.CONFLICT}
    assert {outsider.outcome(each) for each in (cdb.unit_ready(), cdb.capacity())} == {Status.GOOD}
    report = outsider.run(cdb.reserve_in(cdb.READ_RESERVATION))
    assert struct.unpack(">IIQ5xB2x", report) == (2, 16, int(kind < cdb.WRITE_ALL), kind)
    assert holder.outcome(cdb.reserve_out(cdb.RELEASE, 1, kind=0)) == Sense.BAD_RELEASE
    holder.run(cdb.reserve_out(cdb.RELEASE, 1, kind=kind))
    assert second.attentions() == [Sense.RESERVATIONS_RELEASED] * (kind > cdb.EXCLUSIVE)
    assert rights(outsider) == "rw"


def test_the_rules_of_registration(target):
    session = member(target, 1)
    for action, key, new_key, outcome, left in [
        (cdb.REGISTER, 0, 0, Status.GOOD, []),
        (cdb.REGISTER, 5, 6, Status.CONFLICT, []),
        (cdb.CLEAR, 0, 0, Status.CONFLICT, []),
        (cdb.REGISTER_IGNORING_KEY, 5, 6, Status.GOOD, [6]),
        (cdb.REGISTER, 0, 6, Status.CONFLICT, [6]),
        (cdb.REGISTER, 6, 7, Status.GOOD, [7]),
        (cdb.PREEMPT, 7, 99, Status.CONFLICT, [7]),
        (cdb.PREEMPT, 7, 0, Sense.BAD_PARAMETER, [7]),
        (cdb.REGISTER_IGNORING_KEY, 0, 0, Status.GOOD, []),
    ]:
        assert (session.outcome(cdb.reserve_out(action, key, new_key, 1)), keys(session)) == (
            outcome,
            left,
        )
    assert session.outcome(cdb.reserve_out(cdb.REGISTER, 0, 1, persist=True)) == Sense.BAD_PARAMETER


def test_full_status_names_each_port(target):
    (session,) = registered(target, 1)
    session.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.EXCLUSIVE))
    entry = session.run(cdb.reserve_in(cdb.FULL_STATUS))[8:]
    port = f"{INITIATOR}1,i,0x800000000001"
    assert struct.unpack_from(">Q4xBB4xHIBxH", entry) == (
        1,
        1,
        3,
        1,
        len(entry) - 24,
        0x45,
        len(entry) - 28,
    )
    assert entry[28:].rstrip(b"\0") == port.encode()
    (shown,) = target.rpc.iscsi_get_target_nodes()[0]["luns"][0]["reservations"]["registrants"]
    assert shown == {"initiator_port": port, "target_port": 1, "key": f"{1:016x}", "holder": True}


def test_preempt_and_abort_ends_the_victims_writes(faulty):
    winner, victim, bystander = registered(faulty, 3, InitialR2T="Yes")
    victim.run(cdb.reserve_out(cdb.RESERVE, 2, kind=cdb.WRITE_REGISTRANTS))
    lost, kept = (
        stalled(faulty, victim, WRITE),
        stalled(faulty, bystander, cdb.write(1, noise(512))),
    )
    winner.run(cdb.reserve_out(cdb.PREEMPT_AND_ABORT, 1, 2, cdb.WRITE_REGISTRANTS))
    resume(faulty)
    assert (victim.wait(lost).outcome, bystander.wait(kept).outcome) == (
        Status.TASK_ABORTED,
        Status.GOOD,
    )
    assert winner.run(cdb.read(0, 1024)) == bytes(512) + noise(512)
    assert victim.outcome(WRITE) == Status.CONFLICT
    assert (victim.attentions(), keys(victim)) == ([Sense.REGISTRATIONS_PREEMPTED], [1, 3])
    winner.run(cdb.reserve_out(cdb.CLEAR, 1))
    assert bystander.attentions() == [Sense.RESERVATIONS_PREEMPTED]


def test_a_write_whose_data_comes_after_the_reservation_is_refused(target):
    (holder,) = registered(target, 1)
    late = member(target, 2, InitialR2T="Yes", ImmediateData="No")
    late.answers_r2t = False
    task = late.submit(WRITE)
    r2t = late.wait_for_r2t(task)
    holder.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.WRITE_EXCLUSIVE))
    late.connection.send(*late.answer(task, r2t))
    assert (late.wait(task).outcome, holder.run(READ)) == (Status.CONFLICT, bytes(512))


def test_the_two_kinds_of_reservation_keep_each_other_out(target):
    first, second = member(target, 1), member(target, 2)
    first.run(cdb.reserve())
    assert second.outcome(cdb.release()) == Status.GOOD
    assert (rights(first), rights(second)) == ("rw", "")
    for command in cdb.reserve_in(cdb.READ_KEYS), cdb.reserve_out(cdb.REGISTER, 0, 1):
        assert first.outcome(command) == second.outcome(command) == Status.CONFLICT
    first.run(cdb.release())
    first.run(cdb.reserve_out(cdb.REGISTER, 0, 1))
    assert second.outcome(cdb.reserve()) == Status.CONFLICT


@pytest.mark.parametrize("persist", [True, False])
def test_only_what_is_to_persist_outlasts_a_crash(keeper, serve_on, persist):
    target = serve_on(keeper, ram(keeper.rpc))
    holder, _ = registered(target, 2, persist)
    holder.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.EXCLUSIVE))
    assert holder.run(cdb.reserve_in(cdb.CAPABILITIES))[2:4] == bytes([0x11, 0xB0 | persist])
    crash(keeper)
    holder, second = member(target, 1), member(target, 2)
    assert (keys(second), rights(second), rights(holder)) == (
        ([1, 2], "", "rw") if persist else ([], "rw", "rw")
    )
    if persist:
        second.run(cdb.reserve_out(cdb.REGISTER, 2, 2))
        crash(keeper)
        assert keys(member(target, 2)) == []


def test_reservations_outlast_an_upgrade(daemon, serve_on):
    target = serve_on(daemon, ram(daemon.rpc))
    holder, _ = registered(target, 2)
    holder.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.EXCLUSIVE))
    before = daemon.rpc.iscsi_get_target_nodes()
    daemon.upgrade()
    assert daemon.rpc.iscsi_get_target_nodes() == before
    assert [rights(member(target, number)) for number in (1, 2)] == ["rw", ""]


def test_a_missing_disk_returns_with_its_reservations(keeper, serve_on, storage):
    path = image(storage.folder())
    target = serve_on(
        keeper, keeper.rpc.bdev_aio_create(name="file", filename=str(path), block_size=512)
    )
    registered(target, 1, persist=True)[0].run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.EXCLUSIVE))
    keeper.kill()
    away = path.rename(path.with_name("away"))
    keeper.start()
    assert f"iscsi_target/{IQN}/lun/0" in missing(keeper.rpc)
    outsider = target.log_in()
    assert outsider.outcome(READ) == Sense.BECOMING_READY
    assert (outsider.run(cdb.inquiry())[0], len(outsider.run(cdb.report_luns()))) == (0x20, 16)
    away.rename(path)
    wait_until(lambda: not keeper.rpc.state_retry()["missing"], "the disk to return")
    assert (outsider.attentions(), rights(outsider)) == ([Sense.POWER_ON, Sense.LUNS_CHANGED], "")


def test_to_preempt_ones_own_key_aborts_ones_own_commands(faulty):
    (session,) = registered(faulty, 1)
    session.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.WRITE_REGISTRANTS))
    task = stalled(faulty, session, WRITE)
    session.run(cdb.reserve_out(cdb.PREEMPT_AND_ABORT, 1, 1, cdb.WRITE_REGISTRANTS))
    resume(faulty)
    assert (session.wait(task).outcome, session.run(READ)) == (Status.TASK_ABORTED, bytes(512))
