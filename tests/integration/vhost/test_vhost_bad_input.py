"""A guest fails only its own request or queue, and a front end only its own connection."""

import os
import socket
import struct
import tempfile
from contextlib import ExitStack, suppress

import pytest
from disks import ram
from served import MIB, noise
from vhost_disks import controller, serve_block, wait_for_hang_up

from support.vhost import Closed, Message, Piece, block
from support.vhost.block import IO_ERROR, OK
from support.vhost.front_end import OWN_ADDRESS, memory_table, number, state
from support.vhost.ring import INDIRECT, NEXT, WRITE, descriptor
from support.waiting import wait_until

NOWHERE = 1 << 40


@pytest.fixture
def guest(rpc, attach):
    return attach(serve_block(rpc, ram(rpc)), queues=2)


def test_bad_data_fails_its_request(guest):
    good, end = guest.memory.out(noise(512)), guest.memory.size
    for name, data in {
        "outside memory": [good, Piece(NOWHERE, 512)],
        "past its end": [Piece(end - 512, 1024)],
        "around the address space": [Piece(2**64 - 512, 1024)],
        "over 4 GiB": [Piece(0, end)] * 129,
        "too many pieces": [good] * 1038,
        "readable after writable": [guest.memory.room(512), good],
        "the wrong way": [guest.memory.room(512)],
    }.items():
        assert guest.submit(block.WRITE, 0, data, indirect=True).wait() == IO_ERROR, name
    assert guest.submit(block.READ, 0, [good]).wait() == IO_ERROR
    assert guest.read(0, 1024) == bytes(1024)


def test_a_chain_with_no_status_is_given_back_and_not_run(guest):
    ring, memory = guest.rings[0], guest.memory
    header, data, status = guest.header(block.WRITE), memory.out(noise(512)), memory.room(1)

    def table(*descriptors):
        return memory.out(b"".join(descriptors))._replace(flags=INDIRECT)

    sound = ring.indirect([header, data, status])
    for name, pieces in {
        "none": [header, data],
        "outside memory": [header, data, Piece(NOWHERE, 1, WRITE)],
        "a loop": [table(descriptor(header, 1), descriptor(status, 1))],
        "a link out of its table": [table(descriptor(header, 1), descriptor(status, 2))],
        "a table in a table": [table(descriptor(sound))],
        "an empty table": [sound._replace(length=0)],
        "a ragged table": [sound._replace(length=49)],
        "a table outside memory": [sound._replace(address=NOWHERE)],
        "a table with a successor": [sound._replace(flags=INDIRECT | NEXT)],
    }.items():
        assert ring.wait(ring.submit(pieces)) == 0, name
    for link in "itself", ring.size:
        chain = ring.add([header, data, status])
        last = chain.slots[-1]
        ring.write(last, descriptor(status, last if link == "itself" else link))
        ring.offer(chain.slots[0])
        assert ring.wait(chain) == 0, link
    assert (memory.read(status), guest.read(0, 512)) == (b"\xee", bytes(512))

    assert ring.wait(ring.submit([header._replace(length=15), status])) == 1
    assert memory.read(status)[0] == IO_ERROR


@pytest.mark.parametrize(
    ("head", "advance", "cause"), [(128, 1, "outside its ring"), (0, 129, "more requests than")]
)
def test_a_bad_ring_stops_alone_until_a_reset(shared_daemon, guest, head, advance, cause):
    guest.rings[0].offer(head, advance)
    shared_daemon.wait_for_log(cause)
    assert (guest.write(0, noise(512), queue=1), guest.rings[0].used_index) == (OK, 0)
    guest.reset()
    assert guest.read(0, 512) == noise(512)


@pytest.mark.parametrize("used", [NOWHERE, 32 * MIB - 8, MIB + 1])
def test_a_ring_that_does_not_fit_never_starts(shared_daemon, guest, used):
    ring, logged = guest.rings[0], len(shared_daemon.log())
    places = (OWN_ADDRESS + at for at in (ring.table, used, ring.available))
    guest.tell(Message.SET_VRING_ADDR, state(0) + struct.pack("=4Q", *places, 0))
    wait_until(lambda: "queue 0 cannot start" in shared_daemon.log()[logged:], "a warning")
    assert guest.write(0, noise(512), queue=1) == OK


def test_a_damaged_record_of_requests_does_no_harm(guest):
    guest.stop()
    shape, fd = guest.inflight
    page_bytes = struct.unpack_from("=Q", shape)[0] // 2
    os.pwrite(fd, b"\xff" * page_bytes, 0)
    guest.start()
    assert guest.write(0, noise(512), queue=1) == OK
    wait_until(lambda: guest.rings[0].used_index == 128, "each marked head to be given back")


def test_a_bad_message_ends_its_own_connection(rpc, attach, guest):
    culprit = attach(guest.path)
    memory, kick = culprit.memory, culprit.rings[0].kick_fd
    with socket.socket(socket.AF_UNIX) as no_eventfd:
        for kind, payload, fds in [
            (0, b"", []),
            (1000, b"", []),
            (Message.SET_LOG_BASE, bytes(16), [memory.fd]),
            (Message.GET_FEATURES, bytes(300), []),
            (Message.GET_FEATURES, b"", [kick]),
            (Message.SET_FEATURES, b"1", []),
            (Message.SET_FEATURES, number(1 << 34), []),
            (Message.SET_PROTOCOL_FEATURES, number(1 << 1), []),
            (Message.SET_MEM_TABLE, memory_table((0, MIB)), []),
            (Message.SET_MEM_TABLE, memory_table((0, MIB))[:-1], [memory.fd]),
            (Message.SET_MEM_TABLE, memory_table((MIB, memory.size)), [memory.fd]),
            (Message.SET_MEM_TABLE, memory_table((0, MIB)), [kick]),
            (Message.SET_MEM_TABLE, memory_table(*[(0, MIB)] * 8), [memory.fd] * 9),
            (Message.SET_VRING_NUM, state(0, 0), []),
            (Message.SET_VRING_NUM, state(0, 100), []),
            (Message.SET_VRING_NUM, state(0, 2048), []),
            (Message.SET_VRING_ENABLE, state(128, 1), []),
            (Message.GET_VRING_BASE, state(2**32 - 1), []),
            (Message.SET_VRING_KICK, number(255), [kick]),
            (Message.SET_VRING_KICK, number(0), []),
            (Message.SET_VRING_KICK, number(0x100), []),
            (Message.SET_VRING_CALL, number(0), [no_eventfd.fileno()]),
            (Message.GET_CONFIG, struct.pack("=III", 0, 60, 0), []),
            (Message.GET_CONFIG, struct.pack("=III8x", 2**32 - 4, 8, 0), []),
            (Message.GET_INFLIGHT_FD, struct.pack("=QQHH4x", 0, 0, 65535, 65535), []),
            (Message.SET_INFLIGHT_FD, struct.pack("=QQHH4x", MIB, 32 * MIB, 1, 8), [memory.fd]),
        ]:
            culprit.connect()
            culprit.send(kind, payload, fds)
            with pytest.raises(Closed):
                culprit.receive()
    assert guest.write(0, noise(512)) == OK


@pytest.mark.parametrize("part", ["data", "rings", "record"])
def test_a_front_end_that_takes_its_memory_away_ends_only_itself(attach, guest, part):
    culprit = attach(guest.path)
    culprit.write(0, noise(512))
    if part == "data":
        os.ftruncate(culprit.memory.fd, culprit.seam)
        culprit.submit(block.READ, 0, [Piece(culprit.seam, 512, WRITE)])
    elif part == "rings":
        os.ftruncate(culprit.memory.fd, 0)
        os.eventfd_write(culprit.rings[0].kick_fd, 1)
    else:
        with tempfile.TemporaryFile() as record:
            record.truncate(MIB)
            culprit.tell(Message.SET_INFLIGHT_FD, culprit.inflight[0], [record.fileno()])
            record.truncate(0)
        culprit.submit(block.FLUSH)
    with pytest.raises(Closed):
        culprit.receive()
    assert guest.read(0, 512) == noise(512)


def test_a_front_end_that_stalls_holds_up_no_other(rpc, attach, guest):
    halting, deaf = attach(guest.path), attach(guest.path)
    whole = struct.pack("=III", Message.GET_VRING_BASE, 1, 8) + state(0)
    halting.socket.sendall(whole[:15])
    with suppress(BrokenPipeError, ConnectionResetError):
        while True:
            deaf.send(Message.GET_FEATURES)
    guest.reset()
    assert guest.write(0, noise(512)) == OK
    halting.socket.sendall(whole[15:])
    assert halting.receive()[0] == state(0)


def test_a_controller_takes_only_so_many_connections(rpc, attach):
    path = serve_block(rpc, ram(rpc))
    with ExitStack() as stack:
        for _ in range(17):
            last = stack.enter_context(socket.socket(socket.AF_UNIX))
            last.connect(path)
        assert last.recv(1) == b""
        assert len(controller(rpc, "disk")["sessions"]) == 16
    wait_for_hang_up(rpc)
    assert attach(path).write(0, noise(512)) == OK
