"""A bad PDU fails its command or its connection, and nothing else."""

import pytest
from scsi_disks import is_silent, rejections
from served import KIB, noise

from support.iscsi import Opcode, Pdu, Status, cdb
from support.iscsi.pdu import FINAL, IMMEDIATE, NO_TAG, words
from support.iscsi.session import DIGESTS

BAD_DIGEST, PROTOCOL_ERROR, NOT_SUPPORTED, INVALID_FIELD = 2, 4, 5, 9


@pytest.fixture
def target(target):
    """Another session must find the disk blank afterwards."""
    bystander = target.session()
    yield target
    assert bystander.run(cdb.read(0, 128 * KIB)) == bytes(128 * KIB)


@pytest.mark.parametrize(("byte", "reasons"), [(20, []), (60, [BAD_DIGEST]), (-1, [BAD_DIGEST])])
@pytest.mark.parametrize("cut", [False, True], ids=["whole", "cut"])
def test_a_wrong_digest_ends_the_connection(target, byte, reasons, cut):
    session = target.session(**DIGESTS)
    _, (request,) = session.prepare(cdb.write(0, noise(4 * KIB)))
    wire = bytearray(request.encode(True, True))
    wire[byte] ^= 1
    session.connection.socket.sendall(wire[: 1000 if cut else None])
    if cut and reasons:
        assert is_silent(session.connection, 0.05)
        session.connection.socket.sendall(wire[1000:])
    assert rejections(session) == reasons


@pytest.mark.parametrize(
    ("offers", "change"),
    [
        ({"ImmediateData": "No"}, {"data": noise(512)}),
        ({"InitialR2T": "Yes"}, {"flags": 0x21}),
        ({"FirstBurstLength": 512}, {"data": noise(1024)}),
        ({}, {"transfer_tag": 512}),
        ({}, {"flags": FINAL | 0x41}),
        ({}, {"opcode": Opcode.LOGIN}),
    ],
    ids=["immediate", "unsolicited", "past the burst", "past the length", "with a read", "login"],
)
def test_data_that_the_login_has_not_allowed_ends_the_connection(target, offers, change):
    session = target.session(**offers)
    _, (request, *_) = session.prepare(cdb.write(0, noise(1024)))
    vars(request).update(change)
    session.connection.send(request)
    assert rejections(session) == [PROTOCOL_ERROR]


def test_a_pdu_past_the_limit_ends_the_connection(target):
    session = target.session()
    header = bytearray(Pdu(Opcode.NOP_OUT | IMMEDIATE).encode())
    header[5:8] = (256 * KIB + 1).to_bytes(3)
    session.connection.socket.sendall(header)
    assert rejections(session) == [PROTOCOL_ERROR]


@pytest.mark.parametrize(
    "change",
    [
        {"tail": words(0, 1, 0)},
        {"tail": words(0, 0, 512)},
        {"tail": words(0, 0, 2**32 - 512)},
        {"transfer_tag": NO_TAG},
        {"data": noise(1536)},
        {"data": noise(512)},
    ],
    ids=["number", "offset", "huge offset", "tag", "too long", "too short"],
)
def test_data_out_of_sequence_fails_its_command_alone(target, change):
    session = target.session(InitialR2T="Yes", ImmediateData="No")
    session.answers_r2t = False
    task = session.submit(cdb.write(0, noise(1024)))
    (data,) = session.answer(task, session.wait_for_r2t(task))
    vars(data).update(change)
    session.connection.send(data)
    assert session.wait(task).outcome == cdb.Sense.LOST_DATA
    assert session.attentions() == []


def test_a_failed_write_is_answered_only_when_its_data_has_come(target):
    session = target.session()
    task, (request, data) = session.prepare(cdb.write(2**40, noise(1024)), immediate=512)
    session.connection.send(request)
    session.ping()
    assert not task.last
    session.connection.send(data)
    assert session.wait(task).outcome == cdb.Sense.OUT_OF_RANGE


def test_data_for_no_command_is_discarded(target):
    session = target.session()
    session.connection.send(Pdu(Opcode.DATA_OUT, tag=77, transfer_tag=3, data=noise(512)))
    assert session.outcome(cdb.unit_ready()) == Status.GOOD


@pytest.mark.parametrize("opcode", [0x10, 0x1C, Opcode.RESPONSE])
def test_an_unknown_opcode_is_rejected(target, opcode):
    session, request = target.session(), Pdu(opcode, tag=5, data=b"abcde")
    session.connection.send(request)
    answer = session.next_other()
    assert (answer.opcode, answer.response) == (Opcode.REJECT, NOT_SUPPORTED)
    assert answer.data == request.encode()[:48]
    assert session.outcome(cdb.unit_ready()) == Status.GOOD


@pytest.mark.parametrize(
    ("transfer_tag", "text"),
    [(NO_TAG, b"no pair\0"), (NO_TAG, b"X=" + bytes([65]) * 9000), (12345, b"")],
    ids=["no pair", "too long", "no such exchange"],
)
def test_bad_text_is_rejected(target, transfer_tag, text):
    session = target.session()
    answer = session.ask(Pdu(Opcode.TEXT, transfer_tag=transfer_tag, data=text))
    assert (answer.opcode, answer.response) == (Opcode.REJECT, INVALID_FIELD)
    assert session.text(Colour="red", MaxBurstLength=512)[0] == [
        ("Colour", "NotUnderstood"),
        ("MaxBurstLength", "Reject"),
    ]


def test_a_discovery_session_reaches_no_disk(target):
    session = target.log_in("")
    session.connection.send(*session.prepare(cdb.write(0, noise(512)))[1])
    assert rejections(session) == [PROTOCOL_ERROR]


def test_one_text_request_is_taken_at_a_time(target):
    session = target.log_in("")
    question = {"transfer_tag": NO_TAG, "data": b"SendTargets=All\0"}
    session.connection.send(*(session.number(Pdu(Opcode.TEXT, **question)) for _ in range(2)))
    assert {session.next_other().opcode for _ in range(2)} == {Opcode.REJECT, Opcode.TEXT_RESPONSE}
