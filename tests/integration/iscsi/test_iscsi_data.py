"""Data arrives whole, however the login and the initiator have it travel."""

import random

import pytest
from disks import SECTORS, ram, slow
from scsi_disks import inject, is_silent, resume, stalled
from served import KIB, MIB, noise

from support.iscsi import IQN, Opcode, Pdu, Status, cdb
from support.iscsi.pdu import IMMEDIATE, NO_TAG
from support.iscsi.session import DIGESTS, HEAD_OF_QUEUE, ORDERED
from support.load import IscsiExport
from support.storage import image
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

AGREEMENTS = {
    "usual": {},
    "digests": DIGESTS,
    "all solicited": {"InitialR2T": "Yes", "ImmediateData": "No"},
    "immediate only": {"InitialR2T": "Yes"},
    "unsolicited only": {"ImmediateData": "No"},
    "odd lengths": {
        "MaxRecvDataSegmentLength": 1001,
        "MaxBurstLength": 7001,
        "FirstBurstLength": 777,
    }
    | DIGESTS,
}


@pytest.fixture(params=["ram", "slow", "file"])
def any_target(request, rpc, serve, storage):
    if request.param == "file":
        return serve(
            rpc.bdev_aio_create(name="file", filename=str(image(storage.folder())), block_size=512)
        )
    return serve(ram(rpc) if request.param == "ram" else slow(rpc, 50))


@pytest.mark.parametrize("offers", AGREEMENTS.values(), ids=AGREEMENTS)
def test_what_is_written_is_read(any_target, offers):
    session = any_target.session(**offers)
    lengths = [512, 4 * KIB, 64 * KIB, 65 * KIB] + [MIB] * ("DataDigest" not in offers)
    data = {4096 * i: noise(length, i) for i, length in enumerate(lengths)}
    for task in [session.submit(cdb.write(*each)) for each in data.items()]:
        assert (session.wait(task).outcome, task.residual) == (Status.GOOD, 0)
    reads = [session.submit(cdb.read(first, len(each))) for first, each in data.items()]
    assert [session.wait(task).data for task in reads] == list(data.values())


@pytest.mark.parametrize("offers", [{}, DIGESTS], ids=["plain", "digests"])
def test_pdus_may_have_any_length_and_be_cut_anywhere(any_target, offers):
    session, chance = any_target.session(**offers), random.Random(1)
    session.answers_r2t = False

    def dribble(pdus):
        wire = b"".join(pdu.encode(*session.connection.digests) for pdu in pdus)
        cuts = sorted(
            {*chance.choices(range(len(wire)), k=3), 47, 50, len(wire) - 5, len(wire) - 2}
        )
        for start, end in zip([0, *cuts], [*cuts, len(wire)], strict=True):
            session.connection.socket.sendall(wire[start:end])
            any_target.rpc.iscsi_get_stats()  # takes a turn of the reactor

    for seed, length in enumerate([512, 2 * KIB, 8 * KIB, 70 * KIB] * 2):
        data, segment = noise(length, seed), chance.randrange(length // 9, length) | 1
        immediate = min(length, 64 * KIB) if seed < 4 else chance.randrange(1, 512)
        task, pdus = session.prepare(cdb.write(0, data), immediate=immediate, segment=segment)
        dribble(pdus)
        if length > 64 * KIB:
            dribble(session.answer(task, session.wait_for_r2t(task), segment=segment))
        assert session.wait(task).outcome == Status.GOOD
        assert session.run(cdb.read(0, length)) == data


def test_further_header_segments_are_passed_over(target):
    session = target.session(**DIGESTS)
    task, (request,) = session.prepare(cdb.write(0, noise(512)))
    request.extra_header = bytes(1020)
    session.connection.send(request)
    assert session.wait(task).outcome == Status.GOOD
    assert session.run(cdb.read(0, 512)) == noise(512)


def test_a_write_that_is_cut_short_stores_nothing(target):
    session = target.session()
    _, pdus = session.prepare(cdb.write(0, noise(8 * KIB)), immediate=4 * KIB)
    session.connection.socket.sendall(b"".join(pdu.encode() for pdu in pdus)[:-1])
    session.close()
    wait_until(lambda: not target.rpc.iscsi_get_connections(), "the session to end")
    assert target.session().run(cdb.read(0, 8 * KIB)) == bytes(8 * KIB)


def test_an_initiator_that_does_not_read_gets_all_its_data_later(any_target):
    writer, data = any_target.session(), noise(8 * MIB)
    for at in range(8):
        writer.run(cdb.write(at * 2048, data[at * MIB :][:MIB]))
    reader = any_target.session(receive_buffer=64 * KIB)
    tasks = [reader.submit(cdb.read(at * 256, 128 * KIB)) for at in range(64)]
    assert writer.run(cdb.read(0, 512)) == data[:512]
    assert b"".join(reader.wait(task).data for task in tasks) == data


def test_an_initiator_that_does_not_read_holds_up_no_deletion(target):
    session = target.session(receive_buffer=4 * KIB)
    tasks = [session.submit(cdb.read(0, MIB)) for _ in range(32)]
    wait_until(lambda: not is_silent(session.connection), "data")
    target.rpc.bdev_malloc_delete(name="ram", force=True)
    assert {session.wait(task).outcome for task in tasks} == {Status.GOOD, cdb.Sense.NO_SUCH_UNIT}
    assert {task.data for task in tasks} == {bytes(MIB), b""}


def test_stalled_writers_that_fill_the_pool_stop_no_one(start_daemon, serve_on):
    daemon = start_daemon("-s", "16")
    target = serve_on(daemon, slow(daemon.rpc, 50))
    hoarders = [target.session() for _ in range(2)]
    for hoarder in hoarders:
        hoarder.answers_r2t = False
        for _ in range(32):
            hoarder.submit(cdb.write(4096, bytes(MIB)))
        hoarder.ping()
        assert 0 < sum(len(task.asked) for task in hoarder.tasks.values()) < 32
    session = target.session()
    writes = [session.submit(cdb.write(512 * i, noise(256 * KIB, i))) for i in range(8)]
    assert {session.wait(task).outcome for task in writes} == {Status.GOOD}
    assert all(session.run(cdb.read(512 * i, 256 * KIB)) == noise(256 * KIB, i) for i in range(8))


def test_the_window_is_the_queue_depth_and_wraps(rpc, serve):
    session = serve(slow(rpc, 1000), queue_depth=3).session(cmd_sn=2**32 - 10)
    assert session.max_cmd_sn == (session.cmd_sn + 2) % 2**32
    tasks = [session.submit(cdb.read(i, 512)) for i in range(20)]
    assert {session.wait(task).outcome for task in tasks} == {Status.GOOD}
    assert (session.cmd_sn, session.max_cmd_sn) == (12, 14)


@pytest.mark.parametrize("distance", [-1, 64, 2**31])
def test_a_command_outside_the_window_is_ignored(target, distance):
    session = target.session()
    _, (request,) = session.prepare(cdb.write(0, noise(512)))
    session.cmd_sn -= 1
    request.sn = (request.sn + distance) % 2**32
    session.connection.send(request)
    assert session.run(cdb.read(0, 512)) == bytes(512)


def test_an_ordered_command_divides_those_before_it_from_those_after(faulty):
    session = faulty.session()
    first = stalled(faulty, session, cdb.write(0, noise(512, 1)))
    ordered = session.submit(cdb.read(0, 512), attribute=ORDERED)
    last = session.submit(cdb.write(0, noise(512, 2)))
    assert session.run(cdb.read(0, 512), attribute=HEAD_OF_QUEUE) == bytes(512)
    resume(faulty)
    session.wait(last)
    assert session.ended[-3:] == [first, ordered, last]
    assert ordered.data == noise(512, 1)


@pytest.mark.parametrize(("room", "residual"), [(0, 1024), (700, 324), (1024, 0), (5000, -3976)])
def test_a_read_reports_its_residual(any_target, room, residual):
    session = any_target.session()
    session.run(cdb.write(SECTORS - 2, noise(1024)))
    task = session.execute(cdb.read(SECTORS - 2, 1024)._replace(room=room))
    assert (task.data, task.residual) == (noise(1024)[:room], residual)


@pytest.mark.parametrize(("given", "stored"), [(700, 512), (100 * KIB, 1024)])
def test_a_write_stores_only_whole_blocks_of_its_own_range(any_target, given, stored):
    session = any_target.session()
    task = session.execute(cdb.write(0, bytes(1024))._replace(out=noise(given)))
    assert (task.outcome, task.residual) == (Status.GOOD, 1024 - given)
    assert session.run(cdb.read(0, 2048)) == noise(given)[:stored].ljust(2048, b"\0")


def test_an_idle_session_lets_the_reactors_sleep(shared_daemon, target):
    session = target.session()
    session.run(cdb.write(0, noise(512)))
    wait_until(shared_daemon.is_asleep, "the reactors to sleep")
    assert session.run(cdb.read(0, 512)) == noise(512)


def test_a_ping_is_echoed(target):
    session = target.session(**DIGESTS)
    assert session.ping(noise(1001)) == noise(1001)
    pings = [
        session.number(Pdu(Opcode.NOP_OUT | IMMEDIATE, transfer_tag=NO_TAG)) for _ in range(100)
    ]
    session.connection.send(*pings)
    assert [session.next_other().tag for _ in pings] == [ping.tag for ping in pings]


def test_a_silent_initiator_is_pinged_and_then_dropped(daemon, serve_on):
    daemon.rpc.iscsi_set_options(nop_in_interval=1, nop_timeout=1)
    target = serve_on(daemon, ram(daemon.rpc))
    alive, dead = target.log_in(), target.log_in()
    for _ in range(2):
        ping = alive.next_other()
        alive.connection.send(
            Pdu(Opcode.NOP_OUT | IMMEDIATE, tag=NO_TAG, transfer_tag=ping.transfer_tag)
        )
    assert [pdu.opcode for pdu in dead.connection.last_words()] == [Opcode.NOP_IN]
    assert alive.attentions() == [cdb.Sense.POWER_ON]


@pytest.mark.parametrize("load", [("-M", 50), ("-o", 128 * KIB)], ids=["mixed", "long"])
def test_full_queues_on_several_sessions(any_target, nvme_load, load):
    figures = nvme_load(IscsiExport(IQN, any_target.address[1], 0), "-c", 3, "-t", 0.2, *load)
    (counts,) = [
        each for each in any_target.rpc.bdev_get_iostat()["bdevs"] if each["name"] != "under_slow"
    ]
    assert figures["ios"] == counts["num_read_ops"] + counts["num_write_ops"] > 0


def test_a_stalled_lun_that_fills_the_pool_stops_no_other(start_daemon, serve_on):
    daemon = start_daemon("-s", "16")
    daemon.rpc.bdev_error_create(base_name=ram(daemon.rpc))
    target = serve_on(daemon, "EE_ram", slow(daemon.rpc, 50))
    session = target.session(luns=(0, 1))
    inject(target, "read", num=40)
    for _ in range(40):
        session.submit(cdb.read(0, MIB))
    session.run(cdb.write(0, noise(MIB)), lun=1)
    assert session.run(cdb.read(0, MIB), lun=1) == noise(MIB)


def test_data_that_was_not_asked_for_takes_at_most_twice_the_pool(start_daemon, serve_on):
    daemon = start_daemon("-s", "16")
    session = serve_on(daemon, ram(daemon.rpc), queue_depth=1024).session()
    writes = [session.prepare(cdb.write(0, bytes(64 * KIB)), immediate=512) for _ in range(600)]
    session.connection.send(*(pdus[0] for _, pdus in writes))
    session.connection.send(*(pdus[1] for _, pdus in writes))
    outcomes = [session.wait(task).outcome for task, _ in writes]
    kept = 2 * 16 * MIB // len(daemon.build.cores) // (64 * KIB)
    assert outcomes == [Status.GOOD] * kept + [Status.FULL] * (600 - kept)
