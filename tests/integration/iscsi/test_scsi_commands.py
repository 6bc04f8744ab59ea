"""The disk's commands, where libiscsi's suite does not look."""

import struct
import uuid

import pytest
from disks import SECTORS, ram, slow
from scsi_disks import inject
from served import KIB, MIB, noise

from support.iscsi import IQN, Status, cdb
from support.iscsi.cdb import Sense
from support.storage import image


@pytest.fixture
def session(target):
    return target.session()


@pytest.fixture
def file(storage):
    return image(storage.folder())


def luns(session):
    return list(session.run(cdb.report_luns())[9::8])


def counts(rpc, name):
    return rpc.bdev_get_iostat(name=name)["bdevs"][0]


@pytest.mark.parametrize("opcode", [0x08, 0x28, 0xA8, 0x88])
def test_each_length_of_cdb_reaches_the_same_blocks(session, opcode):
    data = noise(256 * 512, opcode)
    session.run(cdb.write(0x1234, data, opcode=opcode + 2))
    assert session.run(cdb.read(0x1234, len(data))) == data
    assert session.run(cdb.read(0x1235, 512, opcode=opcode)) == data[512:1024]


def test_a_disk_past_two_tebibytes(rpc, serve):
    session = serve(rpc.bdev_null_create(name="huge", num_blocks=2**33, block_size=512)).session()
    assert session.run(cdb.Command(cdb.blocks(0x25, 0, 0), 8))[:4] == b"\xff" * 4
    assert struct.unpack_from(">QI", session.run(cdb.capacity())) == (2**33 - 1, 512)
    assert session.outcome(cdb.read(2**33 - 1, 512)) == Status.GOOD
    assert session.outcome(cdb.read(2**33 - 1, 1024)) == Sense.OUT_OF_RANGE


def test_a_disk_is_named_after_its_bdev_on_every_path(target, session):
    serial = uuid.UUID(target.rpc.bdev_get_bdevs(name="ram")[0]["uuid"]).hex.encode()
    page = session.run(cdb.inquiry(0x83))
    assert session.run(cdb.inquiry(0x80))[4:] == serial
    assert page[4:8] == b"\x01\x03\x00\x08" and f"{IQN},t,0x0001\0".encode() in page
    target.rpc.iscsi_target_node_add_lun(name=IQN, bdev_name=ram(target.rpc, "other"))
    assert session.run(cdb.inquiry(0x83), lun=1)[8:16] != page[8:16]


@pytest.mark.parametrize(
    ("command", "sense", "field"),
    [
        (cdb.Command(b"\xc0"), Sense.BAD_OPERATION, None),
        (cdb.Command(b"\x9e\x1f"), Sense.BAD_FIELD, 1),
        (cdb.Command(bytes(5) + b"\x04"), Sense.BAD_FIELD, 5),
        (cdb.read(0, MIB + 512), Sense.BAD_FIELD, 10),
        (cdb.read(2**64 - 1, 1024), Sense.OUT_OF_RANGE, None),
        (cdb.inquiry(0x99), Sense.BAD_FIELD, 2),
        (cdb.mode_sense(0x33), Sense.BAD_FIELD, 2),
        (cdb.mode_sense(0x08, control=3), Sense.CANNOT_SAVE, None),
        (cdb.verify(0, 2, bytes(512)), Sense.BAD_FIELD, None),
        (cdb.unmap(*[(0, 1)] * 257), Sense.BAD_PARAMETER, None),
    ],
)
def test_sense_data_names_the_fault(session, command, sense, field):
    task = session.execute(command)
    assert (task.outcome, task.data, task.sense_data[0]) == (sense, b"", 0x70)
    assert task.sense_data[15:] == (bytes([0xC0, 0, field]) if field else bytes(3))


@pytest.mark.parametrize(
    ("io_type", "command", "sense"),
    [
        ("read", cdb.read(0, 512), Sense.READ_ERROR),
        ("read", cdb.verify(0, 1000), Sense.READ_ERROR),
        ("write", cdb.write(0, bytes(512)), Sense.WRITE_ERROR),
        ("write", cdb.write_same(0, 1000, noise(512)), Sense.WRITE_ERROR),
        ("flush", cdb.flush(), Sense.WRITE_ERROR),
        ("unmap", cdb.unmap((0, 1), (8, 1)), Sense.WRITE_ERROR),
    ],
)
def test_a_device_error_reaches_the_initiator(faulty, io_type, command, sense):
    session = faulty.session()
    inject(faulty, io_type, "failure")
    assert [session.outcome(command), session.outcome(command)] == [sense, Status.GOOD]


def test_write_and_verify_reads_back_what_it_wrote(faulty):
    session = faulty.session()
    inject(faulty, "read", "corrupt_data", corrupt_offset=3, corrupt_value=1)
    command = cdb.write(0, noise(512), flags=2, opcode=0x8E)
    assert [session.outcome(command), session.outcome(command)] == [Sense.MISCOMPARE, Status.GOOD]


def test_a_cache_is_reported_and_flushed(rpc, serve, file):
    rpc.bdev_error_create(
        base_name=rpc.bdev_aio_create(name="ram", filename=str(file), block_size=512)
    )
    target = serve("EE_ram", ram(rpc, "plain"))
    session = target.session(luns=(0, 1))
    assert [session.run(cdb.mode_sense(0x08), lun=lun)[6] for lun in (0, 1)] == [4, 0]
    stop = cdb.Command(bytes([0x1B, 0, 0, 0, 0, 0]))
    for command in cdb.flush(), cdb.read(0, 512, cdb.FUA), stop:
        inject(target, "flush", "failure")
        assert [session.outcome(command), session.outcome(command)] == [
            Sense.WRITE_ERROR,
            Status.GOOD,
        ]


def test_a_mode_page_is_accepted_only_as_it_is(session):
    page = session.run(cdb.mode_sense(0x08))[4:]
    assert session.run(cdb.mode_sense(0x08, control=1))[6:] == bytes(18)
    assert session.outcome(cdb.mode_select(page)) == Status.GOOD
    assert session.outcome(cdb.mode_select(page[:2] + b"\x04" + page[3:])) == Sense.BAD_PARAMETER
    assert session.outcome(cdb.mode_select(page[:-1])) == Sense.BAD_LIST_LENGTH


def test_a_read_only_disk_says_so_and_changes_nothing(rpc, serve, file):
    session = serve(
        rpc.bdev_aio_create(name="file", filename=str(file), block_size=512, readonly=True)
    ).session()
    block = noise(512)
    changes = (
        cdb.write(0, block),
        cdb.write_same(0, 1, block),
        cdb.compare_and_write(0, bytes(512), block),
    )
    assert session.run(cdb.mode_sense(0x3F))[2] & 0x80
    assert {session.outcome(each) for each in changes} == {Sense.WRITE_PROTECTED}
    assert session.run(cdb.read(0, 512)) == bytes(512)


def test_write_same_and_unmap_keep_to_their_ranges(rpc, serve):
    session, model = serve(slow(rpc, 10)).session(), bytearray(MIB)
    session.run(cdb.write_same(3, 1500, noise(512)))
    model[3 * 512 : 1503 * 512] = noise(512) * 1500
    assert session.outcome(cdb.unmap((3, 1), (SECTORS, 1))) == Sense.OUT_OF_RANGE
    session.run(cdb.unmap((10, 5), (700, 0), (900, 100)))
    session.run(cdb.write_same(1200, 7, bytes(512), cdb.UNMAP))
    session.run(cdb.write_same(1300, 9, bytes(512)))
    for first, count in (10, 5), (900, 100), (1200, 7), (1300, 9):
        model[first * 512 : (first + count) * 512] = bytes(count * 512)
    assert session.run(cdb.read(0, MIB)) == model
    assert counts(rpc, "slow")["bytes_unmapped"] >= 112 * 512


def test_a_miscompare_gives_its_offset(session):
    data = noise(2 * KIB)
    session.run(cdb.write(0, data))
    task = session.execute(cdb.compare_and_write(0, data[:1300] + bytes(748), bytes(2 * KIB)))
    assert (task.outcome, task.sense_data[0], task.sense_data[3:7]) == (
        Sense.MISCOMPARE,
        0xF0,
        (1300).to_bytes(4),
    )
    assert session.run(cdb.read(0, 2 * KIB)) == data


def test_racing_increments_lose_none(rpc, serve):
    target = serve(slow(rpc, 20))
    sessions, wins = [target.session() for _ in range(4)], 0
    while wins < 100:
        attempts = [cdb.compare_and_write(0, wins.to_bytes(512), (wins + 1).to_bytes(512))] * 4
        tasks = [session.submit(each) for session, each in zip(sessions, attempts, strict=True)]
        outcomes = [
            session.wait(task).outcome for session, task in zip(sessions, tasks, strict=True)
        ]
        assert sorted(outcomes) == [Status.GOOD] + [Sense.MISCOMPARE] * 3
        wins += 1


def test_a_resize_is_told_once_to_each_session(rpc, serve):
    target = serve(rpc.bdev_null_create(name="null", num_blocks=2048, block_size=512))
    first, second = target.session(), target.session()
    rpc.bdev_null_resize(name="null", new_size=2)
    assert first.outcome(cdb.inquiry()) == Status.GOOD
    assert first.attentions() == [Sense.CAPACITY_CHANGED]
    assert second.run(cdb.request_sense())[12:14] == b"\x2a\x09"
    assert second.run(cdb.capacity())[:8] == (4095).to_bytes(8)


def test_luns_come_and_go_under_a_session(target, session):
    rpc = target.rpc
    rpc.iscsi_target_node_add_lun(name=IQN, bdev_name=ram(rpc, "other"), lun_id=255)
    assert (session.attentions(), session.attentions(255)) == (
        [Sense.LUNS_CHANGED],
        [Sense.POWER_ON],
    )
    assert luns(session) == [0, 255]
    assert session.outcome(cdb.unit_ready(), lun=b"\x40\xff" + bytes(6)) == Status.GOOD
    rpc.bdev_malloc_delete(name="ram", force=True)
    assert (luns(session), session.attentions(255)) == ([255], [])
    rpc.iscsi_target_node_remove_lun(name=IQN, lun_id=255)
    assert luns(session) == []


@pytest.mark.parametrize("lun", [1, 256, b"\x00\x00\x00\x01" + bytes(4), b"\xc1\x01" + bytes(6)])
def test_a_lun_that_is_not_there(session, lun):
    assert session.outcome(cdb.read(0, 512), lun=lun) == Sense.NO_SUCH_UNIT
    assert session.run(cdb.inquiry(), lun=lun)[0] == 0x7F
    assert session.run(cdb.request_sense(), lun=lun)[12] == 0x25


def test_a_write_does_not_reach_the_disk_that_replaces_its_own(target):
    session = target.session(InitialR2T="Yes", ImmediateData="No")
    session.answers_r2t = False
    task = session.submit(cdb.write(0, noise(512)))
    r2t = session.wait_for_r2t(task)
    target.rpc.iscsi_target_node_remove_lun(name=IQN, lun_id=0)
    target.rpc.iscsi_target_node_add_lun(name=IQN, bdev_name=ram(target.rpc, "other"))
    session.connection.send(*session.answer(task, r2t))
    assert session.wait(task).outcome == Sense.NO_SUCH_UNIT
    assert counts(target.rpc, "other")["bytes_written"] == 0
