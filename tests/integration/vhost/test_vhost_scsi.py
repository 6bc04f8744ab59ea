"""vhost-user-scsi as a transport. The commands themselves are tested over iSCSI."""

import os
import struct
import threading
from contextlib import closing

import pytest
from disks import far, faulty, ram, slow
from served import KIB, MIB, noise
from vhost_disks import (
    controller,
    file,
    grow,
    resume,
    serve_scsi,
    stall,
    wait_for_hang_up,
    wait_for_requests,
)

from basalt import Client
from support.iscsi import cdb
from support.iscsi.cdb import Sense, Status
from support.vhost import Piece, ScsiGuest, scsi
from support.vhost.scsi import Response
from support.waiting import wait_until


@pytest.fixture
def boot(attach):
    def boot(path, **options):
        guest = attach(path, ScsiGuest, **options)
        assert guest.outcome(cdb.unit_ready()) == Sense.POWER_ON
        return guest

    return boot


@pytest.mark.parametrize("cuts", [None, [], [7, 30]])
def test_data_survives_however_the_guest_cuts_it_up(rpc, boot, cuts):
    guest = boot(serve_scsi(rpc, slow(rpc)), queues=2)
    for length in 512, MIB:
        write, read = cdb.write(3, noise(length)), cdb.read(3, length)
        assert guest.submit(write, queue=1, cuts=cuts).wait() == (Response.OK, Status.GOOD, b"")
        task = guest.submit(read, cuts=cuts)
        assert (*task.wait(), task.residue) == (Response.OK, Status.GOOD, noise(length), 0)


def test_replies_residues_and_sense(rpc, boot):
    guest = boot(serve_scsi(rpc, ram(rpc)))
    task = guest.submit(cdb.inquiry(room=1000))
    assert (len(task.wait()[2]), task.residue) == (96, 904)
    assert guest.outcome(cdb.read(2**40, 512)) == Sense.OUT_OF_RANGE
    assert guest.outcome(cdb.read(0, 512), lun=1) == Sense.NO_SUCH_UNIT
    guest.run(cdb.write(0, noise(4 * KIB)))
    guest.run(cdb.unmap((0, 4)))
    assert guest.run(cdb.read(0, 4 * KIB)) == bytes(2 * KIB) + noise(4 * KIB)[2 * KIB :]


def test_parameters_are_safe_from_the_guest_once_they_are_taken(rpc, boot):
    guest = boot(serve_scsi(rpc, faulty(rpc)))
    stall(rpc, io_type="read")
    task = guest.submit(cdb.compare_and_write(0, bytes(512), b"1" * 512))
    wait_for_requests(rpc, 1, "host")
    rpc.thread_get_stats()
    at = guest.memory.bytes.find(b"1" * 512)
    guest.memory.bytes[at] = ord("2")
    rpc.bdev_error_resume_pending(name="EE_ram")
    assert task.wait()[:2] == (Response.OK, Status.GOOD)
    assert guest.run(cdb.read(0, 512)) == b"1" * 512


def test_a_bad_request_fails_alone(rpc, boot):
    guest = boot(serve_scsi(rpc, ram(rpc)))
    write, read = cdb.write(0, noise(1024)), cdb.read(0, 1024)
    for target in 1, 8, 255:
        assert guest.submit(read, target).wait()[0] == Response.BAD_TARGET
    assert guest.submit(read._replace(room=512)).wait()[0] == Response.OVERRUN
    assert guest.submit(write._replace(room=512)).wait()[0] == Response.FAILURE
    assert guest.submit(write._replace(out=noise(512))).wait()[:2] != (Response.OK, Status.GOOD)

    ring, memory = guest.rings[scsi.FIRST_COMMANDS], guest.memory
    header = memory.out(guest.header(write))
    for out, length in (
        ([header, Piece(1 << 40, 1024)], 108),
        ([header._replace(length=50)], 108),
        ([header, memory.out(write.out)], 12),
    ):
        room = memory.room(length)
        ring.wait(ring.submit([*out, room]))
        assert memory.read(room)[11] == Response.FAILURE
    assert ring.wait(ring.submit([header, memory.out(write.out)])) == 0
    assert guest.control(b"\0\0\0\0") == guest.control(noise(24)) == bytes([Response.FAILURE])
    assert guest.run(read) == bytes(1024)


def test_task_management(rpc, boot):
    guest = boot(serve_scsi(rpc, faulty(rpc)))
    stall(rpc, 2)
    first, second = (guest.submit(cdb.write(0, noise(512))) for _ in range(2))
    wait_for_requests(rpc, 2, "host")
    assert guest.manage(scsi.QUERY_TASK, first.tag) == Response.SUCCEEDED
    assert guest.manage(scsi.ABORT_TASK, first.tag) == Response.OK
    first.ring.collect()
    assert (first.wait()[0], second.chain.written) == (Response.ABORTED, None)
    assert guest.manage(scsi.QUERY_TASK, first.tag) == Response.OK
    assert guest.manage(scsi.UNIT_RESET) == Response.OK
    assert second.wait()[0] == Response.ABORTED
    assert guest.outcome(cdb.unit_ready()) == Sense.UNIT_RESET
    assert guest.run(cdb.read(0, 512)) == bytes(512)

    assert guest.manage(scsi.UNIT_RESET, lun=1) == Response.INCORRECT_LUN
    assert guest.manage(scsi.UNIT_RESET, target=1) == Response.BAD_TARGET
    assert guest.manage(scsi.CLEAR_ACA) == guest.manage(8) == Response.REJECTED
    assert guest.control(struct.pack("<I8sI", 1, scsi.address(0), 2), 5) == bytes(5)


def test_a_guest_is_told_of_targets_that_come_grow_and_go(rpc, boot, tmp_path):
    guest = boot(serve_scsi(rpc, ram(rpc)))
    rpc.vhost_scsi_controller_add_target(
        ctrlr="host", scsi_target_num=5, bdev_name=file(rpc, tmp_path)
    )
    assert guest.next_event() == (scsi.ADDED, 5)
    assert guest.outcome(cdb.unit_ready(), target=5) == Sense.POWER_ON
    grow(rpc, tmp_path)
    assert guest.next_event() == (scsi.RESIZED, 5)

    ring, room = guest.rings[scsi.EVENTS], guest.memory.room(16)
    waiting = ring.submit([room])
    assert guest.outcome(cdb.unit_ready(), target=5) == Sense.CAPACITY_CHANGED
    rpc.vhost_scsi_controller_remove_target(ctrlr="host", scsi_target_num=5)
    assert ring.wait(waiting) == 16
    assert guest.memory.read(room) == struct.pack("<IBB6xI", 1, 1, 5, 2)
    assert guest.submit(cdb.unit_ready(), target=5).wait()[0] == Response.BAD_TARGET
    assert [each["device_name"] for each in rpc.scsi_get_devices()] == ["host:0"]


def test_a_bdev_that_is_deleted_takes_only_its_target(rpc, boot):
    guest = boot(serve_scsi(rpc, faulty(rpc), ram(rpc, "other")))
    stall(rpc)
    task = guest.submit(cdb.write(0, noise(512)))
    wait_for_requests(rpc, 1, "host")
    rpc.bdev_error_delete(name="EE_ram")
    assert task.wait()[:2] == (Response.OK, Sense.NO_SUCH_UNIT)
    assert guest.next_event() == (scsi.REMOVED, 0)
    assert guest.outcome(cdb.unit_ready(), target=1) == Sense.POWER_ON
    (left,) = controller(rpc, "host")["backend_specific"]["scsi"]
    assert (left["scsi_dev_num"], left["luns"]) == (1, [{"id": 0, "bdev_name": "other"}])


def test_two_guests_are_two_initiators_and_one_that_goes_lets_go(rpc, boot):
    path = serve_scsi(rpc, faulty(rpc))
    first, second = boot(path), boot(path)
    first.run(cdb.reserve())
    assert second.outcome(cdb.read(0, 512)) == Status.CONFLICT
    stall(rpc)
    first.submit(cdb.write(0, noise(512)))
    wait_for_requests(rpc, 1, "host")
    first.hang_up()
    second.hang_up()
    wait_for_hang_up(rpc, "host")
    assert boot(path).run(cdb.read(0, 512)) == bytes(512)


def test_an_abort_finds_a_command_however_many_are_before_it(rpc, boot):
    guest = boot(serve_scsi(rpc, faulty(rpc)), ring_size=1024)
    stall(rpc, 300)
    *others, last = (guest.submit(cdb.write(i, noise(512))) for i in range(300))
    assert guest.manage(scsi.ABORT_TASK, last.tag) == Response.OK
    resume(rpc)
    assert [task.wait()[0] for task in (others[-1], last)] == [Response.OK, Response.ABORTED]
    assert guest.run(cdb.read(298, 1024)) == noise(512) + bytes(512)


def test_another_guests_reset_has_a_command_sent_again(rpc, boot):
    path = serve_scsi(rpc, faulty(rpc))
    first, second = boot(path), boot(path)
    stall(rpc)
    task = second.submit(cdb.write(0, noise(512)))
    wait_for_requests(rpc, 1, "host")
    assert first.manage(scsi.UNIT_RESET) == Response.OK
    assert task.wait()[0] == Response.RESET


def test_queues_that_share_a_blocking_eventfd_hang_nothing(rpc, boot):
    guest = boot(serve_scsi(rpc, ram(rpc)), queues=2)
    kick = guest.rings[2].kick_fd
    os.dup2(kick, guest.rings[3].kick_fd)
    guest.start_ring(3)
    os.set_blocking(kick, True)
    for queue in 0, 1, 0:
        wait_until(lambda: all(ring.wants_kicks for ring in guest.rings), "the queues to rest")
        assert guest.run(cdb.read(0, 512), queue=queue) == bytes(512)


@pytest.fixture
def hung(start_daemon):
    """A daemon whose guest holds a reservation, and has left a write that cannot be aborted."""
    remote, daemon = start_daemon(), start_daemon()
    export = remote.export(ram(remote.rpc))
    path = serve_scsi(daemon.rpc, far(daemon.rpc, export))
    with closing(ScsiGuest(path)) as guest:
        guest.outcome(cdb.unit_ready())
        guest.run(cdb.reserve_out(cdb.REGISTER, 0, 1))
        guest.run(cdb.reserve_out(cdb.RESERVE, 1, kind=cdb.EXCLUSIVE))
        remote.suspend()
        guest.submit(cdb.write(0, noise(512)))
        wait_for_requests(daemon.rpc, 1, "host")
    yield daemon, path, remote.resume
    remote.resume()


def test_a_guest_that_returns_before_its_writes_have_ended_keeps_its_reservation(hung):
    _, path, go_on = hung
    with closing(ScsiGuest(path)) as guest:
        go_on()
        assert [guest.outcome(cdb.read(0, 512)) for _ in range(2)] == [Sense.POWER_ON, Status.GOOD]


def test_a_controller_may_have_the_name_of_one_that_is_still_being_deleted(hung):
    daemon, _, go_on = hung
    with Client(daemon.socket) as other:
        deletion = threading.Thread(target=other.vhost_delete_controller, kwargs={"ctrlr": "host"})
        deletion.start()
        try:
            wait_until(lambda: not daemon.rpc.vhost_get_controllers(), "the name to be free")
            with closing(ScsiGuest(serve_scsi(daemon.rpc, ram(daemon.rpc)))) as guest:
                assert guest.outcome(cdb.unit_ready()) == Sense.POWER_ON
        finally:
            go_on()
            deletion.join()
