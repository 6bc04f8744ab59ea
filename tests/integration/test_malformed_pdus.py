"""A malformed or cut PDU ends its own connection, and nothing else."""

import pytest
from served import DIGESTS, KIB, catch_up, noise

from support.nvme import Closed, commands, pdu
from support.nvme.pdu import Fes, Flag, Offset, Type
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

SEQUENCE_ERROR = (Fes.SEQUENCE_ERROR, 0)
OUT_OF_RANGE = (Fes.DATA_OUT_OF_RANGE, 0)
LIMIT_EXCEEDED = (Fes.DATA_LIMIT_EXCEEDED, 0)
FLUSH = pdu.capsule(commands.flush(1).encode(0))


def invalid(field):
    return Fes.INVALID_HEADER_FIELD, field


def unsupported(field):
    return Fes.UNSUPPORTED_PARAMETER, field


def write_capsule(length=512):
    write = commands.write(1, 0, noise(length))
    return pdu.capsule(write.encode(0, in_capsule=True), write.data)


@pytest.fixture(autouse=True)
def bystander(target):
    """Another host, which must neither notice nor find anything stored."""
    queue = target.queue()
    yield
    assert queue.read(1, 0, 64 * KIB) == bytes(64 * KIB)


def assert_terminated(connection, wire, allowed):
    termination = connection.wait_terminated()
    assert (termination.fes, termination.fei) in allowed
    assert len(termination.header) >= pdu.COMMON_HEADER.size
    assert wire.startswith(termination.header), "the request quotes the header at fault"


# The PDU, its faults, then each (FES, FEI) that the specification allows.
FIRST_PDUS = {
    "unknown type": (pdu.ic_req(), {"type": 0x55}, invalid(Offset.TYPE)),
    "short header": (pdu.ic_req(), {"hlen": 64}, invalid(Offset.HLEN)),
    "short": (pdu.ic_req(), {"plen": 64}, invalid(Offset.PLEN)),
    "long": (pdu.ic_req(), {"plen": 132}, invalid(Offset.PLEN)),
    "version": (pdu.ic_req(pfv=1), {}, unsupported(Offset.PFV), invalid(Offset.PFV)),
    "alignment": (pdu.ic_req(hpda=32), {}, invalid(Offset.HPDA), unsupported(Offset.HPDA)),
    "command": (FLUSH, {}, SEQUENCE_ERROR),
    "data": (pdu.h2c_data(0, 0, 0, bytes(512)), {}, SEQUENCE_ERROR),
}

LATER_PDUS = {
    "second icreq": (pdu.ic_req(), {}, SEQUENCE_ERROR),
    **{
        f"type {kind:#x}": (FLUSH, {"type": kind}, invalid(Offset.TYPE))
        for kind in [*pdu.TARGET_HEADER_SIZES, 8, 0xFF]
    },
    "no header": (FLUSH, {"hlen": 0}, invalid(Offset.HLEN)),
    "long header": (write_capsule(), {"hlen": 255}, invalid(Offset.HLEN)),
    "no length": (FLUSH, {"plen": 0}, invalid(Offset.PLEN)),
    "shorter than its header": (FLUSH, {"plen": 71}, invalid(Offset.PLEN)),
    "4 GiB": (write_capsule(), {"plen": 2**32 - 1}, invalid(Offset.PLEN), LIMIT_EXCEEDED),
    "too much in the capsule": (write_capsule(16 * KIB), {}, invalid(Offset.PLEN), LIMIT_EXCEEDED),
    "data inside the header": (write_capsule(), {"pdo": 8}, invalid(Offset.PDO)),
    "data past the end": (
        write_capsule(),
        {"pdo": 252, "plen": 128},
        invalid(Offset.PDO),
        invalid(Offset.PLEN),
    ),
    "unsolicited data": (
        pdu.h2c_data(0, 0, 0, noise(512)),
        {},
        invalid(Offset.TTAG),
        invalid(Offset.CCCID),
        SEQUENCE_ERROR,
    ),
}


@pytest.mark.parametrize("case", FIRST_PDUS.values(), ids=FIRST_PDUS)
def test_a_bad_first_pdu_is_terminated(target, case):
    unit, faults, *allowed = case
    connection = target.connection()
    assert_terminated(connection, connection.send(unit, **faults), allowed)


@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
@pytest.mark.parametrize("case", LATER_PDUS.values(), ids=LATER_PDUS)
def test_a_bad_pdu_on_a_queue_is_terminated(target, case, negotiation):
    unit, faults, *allowed = case
    controller = target.controller(**negotiation)
    queue = controller.io_queue()
    assert_terminated(queue, queue.send(unit, **faults), allowed)
    catch_up(controller.io_queue())


@pytest.mark.parametrize(
    ("negotiation", "flags"),
    [({}, Flag.HDGST), ({}, Flag.DDGST), (DIGESTS, Flag.HDGST), (DIGESTS, Flag.DDGST)],
    ids=["surplus HDGST", "surplus DDGST", "missing DDGST", "missing HDGST"],
)
def test_digest_flags_must_be_as_negotiated(target, negotiation, flags):
    queue = target.queue(**negotiation)
    assert_terminated(queue, queue.send(write_capsule(), flags=flags), [invalid(Offset.FLAGS)])


def test_a_wrong_header_digest_is_terminated_and_quoted(target):
    queue = target.queue(**DIGESTS)
    wire = queue.send(write_capsule(), bad_header_digest=True)
    received_digest = int.from_bytes(wire[72:76], "little")
    assert_terminated(queue, wire, [(Fes.HEADER_DIGEST_ERROR, received_digest)])


# What differs from the right answer to an R2T for 8 KiB.
DATA_PDUS = {
    "unknown tag": ({"tag": 0xFFF0}, invalid(Offset.TTAG)),
    "wrong command": ({"cid": 999}, invalid(Offset.CCCID)),
    "too much": ({"data": noise(12 * KIB)}, OUT_OF_RANGE),
    "past the end": ({"offset": 8 * KIB}, OUT_OF_RANGE),
    "offset wraps": ({"offset": 2**32 - 4 * KIB}, OUT_OF_RANGE),
    "gap": ({"offset": 4 * KIB, "data": noise(4 * KIB)}, SEQUENCE_ERROR, invalid(Offset.DATAO)),
    "length disagrees": ({"length": 4 * KIB}, invalid(Offset.DATAL), invalid(Offset.PLEN)),
    "empty": (
        {"data": b"", "last": False},
        invalid(Offset.DATAL),
        invalid(Offset.PLEN),
        invalid(Offset.PDO),
    ),
    "last too early": ({"data": noise(4 * KIB)}, invalid(Offset.FLAGS)),
}


@pytest.mark.parametrize("case", DATA_PDUS.values(), ids=DATA_PDUS)
def test_a_bad_answer_to_an_r2t_is_terminated(target, case):
    changes, *allowed = case
    queue = target.queue()
    write = queue.submit(commands.write(1, 0, noise(8 * KIB)), answers_r2t=False)
    tag = queue.wait_for_r2t(write)[0]
    right = {"cid": write.cid, "tag": tag, "offset": 0, "data": write.command.data}
    assert_terminated(queue, queue.send(pdu.h2c_data(**right | changes)), allowed)


def test_data_past_the_pdu_limit_is_terminated(target):
    queue = target.queue()
    write = queue.submit(commands.write(1, 0, noise(128 * KIB)), answers_r2t=False)
    tag = queue.wait_for_r2t(write)[0]
    wire = queue.send(pdu.h2c_data(write.cid, tag, 0, noise(queue.max_h2c_data + 4)))
    also_out_of_range = [OUT_OF_RANGE] if queue.max_h2c_data >= 128 * KIB else []
    assert_terminated(queue, wire, [LIMIT_EXCEEDED, *also_out_of_range])


def test_data_for_a_write_that_has_all_of_it_is_terminated(target):
    nsid = target.add_stalled()
    queue = target.queue()
    write = queue.submit(commands.write(nsid, 0, noise(8 * KIB)))
    wire = queue.send(pdu.h2c_data(write.cid, queue.wait_for_r2t(write)[0], 0, noise(8 * KIB)))
    assert_terminated(queue, wire, [invalid(Offset.TTAG), SEQUENCE_ERROR, OUT_OF_RANGE])


def test_overfilling_a_queue_ends_it(target):
    nsid = target.add_stalled()
    queue = target.controller().io_queue(entries=8)
    for _ in range(300):
        queue.submit(commands.read(nsid, 0, 512))
    assert queue.wait_terminated().fes == Fes.SEQUENCE_ERROR


@pytest.mark.parametrize("faults", [{}, {"plen": 4096}], ids=["well formed", "malformed"])
def test_the_hosts_terminate_request_is_not_answered(target, faults):
    queue = target.queue(**DIGESTS)
    queue.send(pdu.h2c_term_req(Fes.SEQUENCE_ERROR, header=bytes(24)), **faults)
    assert queue.wait_closed() == b""


def test_replies_that_were_begun_are_not_torn_by_the_terminate_request(target):
    queue = target.queue()
    for _ in range(100):
        queue.submit(commands.read(1, 0, 128 * KIB))
    queue.process()
    queue.send(FLUSH, type=Type.R2T)
    with pytest.raises(Closed) as ended:
        while True:
            queue.process()
    assert getattr(ended.value, "fes", None) == Fes.INVALID_HEADER_FIELD


@pytest.mark.parametrize("hang_up", ["close", "reset"])
@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
def test_a_connection_cut_in_mid_pdu_stores_nothing_and_frees_all(target, negotiation, hang_up):
    """A buffer that was not freed fails the daemon's exit."""
    controller = target.controller(**negotiation)
    descriptors = target.daemon.descriptor_count()
    for length in (4 * KIB, 64 * KIB):
        for cut in (3, 20, 74, 700, 4000, -1):
            queue = controller.io_queue()
            write, unit = queue.prepare(commands.write(1, 0, noise(length)), answers_r2t=False)
            if not write.in_capsule:
                queue.send(unit)
                unit = pdu.h2c_data(write.cid, queue.wait_for_r2t(write)[0], 0, noise(length))
            queue.send_bytes(unit.encode(queue.sending)[:cut])
            getattr(queue, hang_up)()
    target.wait_for_queues(3)
    wait_until(lambda: target.daemon.descriptor_count() <= descriptors, "the sockets to close")
