"""What a guest can do with a vhost-user-blk device."""

import os
import struct
from pathlib import Path

import pytest
from disks import SECTORS, far, faulty, ram, slow, thin_volume
from served import KIB, MIB, NQN, noise
from vhost_disks import (
    controller,
    file,
    grow,
    resume,
    serve_block,
    stall,
    wait_for_hang_up,
    wait_for_requests,
)

from support.vhost import Message, block
from support.vhost.block import IO_ERROR, OK, UNSUPPORTED
from support.vhost.front_end import state
from support.vhost.ring import PAGE, cut
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

# The offset of the data from a page, its length, and the lengths of its first descriptors.
LAYOUTS = {
    "one page": (0, 4 * KIB, []),
    "pages": (0, 64 * KIB, [4 * KIB] * 15),
    "unaligned": (3, 8 * KIB, [4 * KIB]),
    "parts of blocks": (0, 8 * KIB, [1, 510, 4000]),
    "long": (0, 2 * MIB + 4 * KIB, [8 * KIB]),
    "long, in parts of blocks": (0, 2 * MIB + 4 * KIB, [100, MIB]),
    "a ring's worth of sectors": (0, 1022 * 512, [512] * 1021),
}


@pytest.mark.parametrize("kind", ["ram", "slow", "file"])
def test_data_survives_however_the_guest_cuts_it_up(rpc, attach, tmp_path, kind):
    bdev = {"ram": ram, "slow": slow, "file": lambda rpc: file(rpc, tmp_path)}[kind](rpc)
    guest = attach(serve_block(rpc, bdev))
    for seed, (name, (offset, length, cuts)) in enumerate(LAYOUTS.items()):
        data, indirect = noise(length, seed), len(cuts) > 2
        out = cut(guest.memory.out(bytes(offset) + data, PAGE), offset)[1]
        assert guest.submit(block.WRITE, 8, cut(out, *cuts), indirect=indirect).wait() == OK, name
        assert guest.read(8, length) == data, name
        room = cut(guest.memory.room(offset + length, PAGE), offset)[1]
        assert guest.submit(block.READ, 8, cut(room, *cuts), indirect=indirect).wait() == OK, name
        assert guest.memory.read(room) == data, name


def test_header_data_and_status_may_share_descriptors(rpc, attach):
    guest = attach(serve_block(rpc, slow(rpc)))
    ring, memory, data = guest.rings[0], guest.memory, noise(1024)
    out, status = memory.out(struct.pack("<IIQ", block.WRITE, 0, 5) + data), memory.room(1)
    assert ring.wait(ring.submit([*cut(out, 7), status])) == 1
    room = memory.room(1025)
    assert ring.wait(ring.submit([guest.header(block.READ, 5), room])) == 1025
    assert memory.read(status, room) == b"\0" + data + b"\0"


def test_a_buffer_and_a_table_may_lie_across_two_regions(rpc, attach):
    guest = attach(serve_block(rpc, slow(rpc)))
    guest.memory.top = guest.seam - PAGE
    assert guest.write(0, noise(8 * KIB)) == OK
    room, status = guest.memory.room(8 * KIB), guest.memory.room(1)
    pieces, top, ring = [guest.header(block.READ), room, status], guest.memory.top, guest.rings[0]
    guest.memory.top = guest.seam - 16
    assert ring.wait(ring.submit([ring.indirect(pieces)])) == 8 * KIB + 1
    guest.memory.top = top
    assert guest.memory.read(room) == noise(8 * KIB)


@pytest.mark.parametrize(("cuts", "is_copied"), [([4 * KIB], False), ([100], True)])
def test_only_what_the_device_cannot_take_is_copied(rpc, attach, cuts, is_copied):
    guest = attach(serve_block(rpc, faulty(rpc)))
    stall(rpc)
    out = guest.memory.out(b"1" * 8 * KIB, PAGE)
    request = guest.submit(block.WRITE, 0, cut(out, *cuts))
    wait_for_requests(rpc, 1)
    rpc.thread_get_stats()
    guest.memory.bytes[out.address] = ord("2")
    resume(rpc)
    assert request.wait() == OK
    assert guest.read(0, 512)[:1] == (b"1" if is_copied else b"2")


def test_data_that_will_be_digested_is_copied(rpc, attach, daemon):
    export = daemon.export(ram(daemon.rpc), nqn=NQN)
    rpc.bdev_error_create(base_name=far(rpc, export, ddgst=True))
    guest = attach(serve_block(rpc, "EE_farn1"))
    stall(rpc, bdev="EE_farn1")
    out = guest.memory.out(b"1" * 512, PAGE)
    request = guest.submit(block.WRITE, 0, [out])
    wait_for_requests(rpc, 1)
    rpc.thread_get_stats()
    guest.memory.bytes[out.address] = ord("2")
    resume(rpc, "EE_farn1")
    assert (request.wait(), guest.read(0, 512)) == (OK, b"1" * 512)


def test_queues_work_side_by_side_and_rings_wrap(rpc, attach):
    guest = attach(serve_block(rpc, slow(rpc)), queues=4, ring_size=16)
    guest.stop()
    for ring in guest.rings:
        ring.offered = ring.seen = 65530
        ring.set_used_index(65530)
        guest.memory.halves[ring.available // 2 + 1] = 65530
    guest.start()
    for first in range(0, 100, 20):
        sectors = range(first, first + 20)
        requests = [guest.start_write(at, noise(512, at), queue=at % 4) for at in sectors]
        assert {request.wait() for request in requests} == {OK}
    assert guest.read(0, 100 * 512, queue=3) == b"".join(noise(512, at) for at in range(100))
    (session,) = controller(rpc, "disk")["sessions"]
    assert (session["started"], session["max_queues"], session["pid"]) == (True, 4, os.getpid())


def test_many_guests_with_many_queues_fit(rpc, attach):
    """DPDK takes its share of each queue from a heap that cannot grow."""
    path = serve_block(rpc, ram(rpc))
    for _ in range(4):
        assert attach(path, queues=128, ring_size=1024).write(0, noise(512), queue=127) == OK


def test_more_requests_than_slots_or_buffers_wait_their_turn(start_daemon, attach):
    rpc = start_daemon("-s", "4").rpc
    guest = attach(serve_block(rpc, faulty(rpc)), ring_size=1024)
    stall(rpc, 1000)
    data = cut(guest.memory.out(noise(64 * KIB)), 100)
    requests = [guest.submit(block.WRITE, at, data, indirect=True) for at in range(300)]
    wait_for_requests(rpc, 256)
    other = attach(serve_block(rpc, ram(rpc, "other"), "other"))
    assert other.submit(block.WRITE, 0, cut(other.memory.out(noise(MIB)), 100)).wait() == OK
    rpc.bdev_error_inject_error(name="EE_ram", io_type="clear", error_type="failure")
    resume(rpc)
    assert {request.wait() for request in requests} == {OK}


def test_flush_discard_zeroes_and_id(rpc, attach):
    guest = attach(serve_block(rpc, faulty(rpc)))
    guest.write(0, noise(MIB))
    assert guest.erase(block.DISCARD, 1, 2) == guest.erase(block.WRITE_ZEROES, 4, 1024, 1) == OK
    expected = bytearray(noise(MIB))
    expected[512:1536], expected[2048 : 2048 + 512 * KIB] = bytes(1024), bytes(512 * KIB)
    assert guest.read(0, MIB) == expected
    assert guest.erase(block.DISCARD, 0, 1, flags=1) == UNSUPPORTED
    assert guest.submit(99).wait() == UNSUPPORTED

    assert guest.submit(block.FLUSH).wait() == OK
    rpc.bdev_error_inject_error(name="EE_ram", io_type="flush", error_type="failure")
    assert guest.submit(block.FLUSH).wait() == IO_ERROR
    room = guest.memory.room(20)
    assert guest.submit(block.GET_ID, data=[room]).wait() == OK
    assert guest.memory.read(room) == b"EE_ram".ljust(20, b"\0")


@pytest.mark.parametrize(("refused", "fua"), [(0, False), (block.HAS_FLUSH, True)])
def test_a_driver_without_flush_gets_durable_writes(daemon, attach, tmp_path, refused, fua):
    """A store flushes its device for a write with FUA."""
    rpc = daemon.rpc
    file(rpc, tmp_path)
    rpc.bdev_error_create(base_name="file")
    volume = thin_volume(rpc, "EE_file", 4, MIB)
    guest = attach(serve_block(rpc, volume), refused_features=refused)
    rpc.bdev_error_inject_error(name="EE_file", io_type="flush", error_type="failure")
    assert guest.write(0, noise(PAGE)) == (IO_ERROR if fua else OK)
    rpc.bdev_error_inject_error(name="EE_file", io_type="clear", error_type="failure")


def test_ranges_are_checked_in_the_devices_own_blocks(rpc, attach):
    guest = attach(serve_block(rpc, ram(rpc, block_size=4096)))
    assert guest.shape() == (SECTORS, 4096)
    assert guest.write(SECTORS - 8, noise(PAGE)) == OK
    for sector, length in (1, PAGE), (0, 512), (0, 100), (SECTORS, PAGE), (2**64 - 8, 2 * PAGE):
        assert guest.write(sector, noise(length, 1)) == guest.read(sector, length) == IO_ERROR
    assert guest.erase(block.WRITE_ZEROES, SECTORS - 8, 16) == IO_ERROR
    assert guest.erase(block.DISCARD, SECTORS - 7, 7) == IO_ERROR
    assert guest.write(SECTORS - 4096, noise(3 * MIB)) == IO_ERROR
    assert guest.read(SECTORS - 4096, 2 * MIB) == bytes(2 * MIB - PAGE) + noise(PAGE)


def test_a_read_only_controller_refuses_every_change(rpc, attach, tmp_path):
    (tmp_path / "file").write_bytes(noise(PAGE))
    guest = attach(serve_block(rpc, file(rpc, tmp_path), readonly=True))
    assert guest.features & block.IS_READ_ONLY
    assert guest.write(0, bytes(512)) == IO_ERROR
    assert guest.erase(block.DISCARD, 0, 8) == guest.erase(block.WRITE_ZEROES, 0, 8) == IO_ERROR
    assert guest.read(0, PAGE) == noise(PAGE)


def test_a_device_short_of_memory_is_asked_again(rpc, attach):
    guest = attach(serve_block(rpc, faulty(rpc)))
    rpc.bdev_error_inject_error(name="EE_ram", io_type="write", error_type="nomem", num=3)
    assert (guest.write(0, noise(512)), guest.read(0, 512)) == (OK, noise(512))


def test_a_resize_is_announced(rpc, attach, tmp_path):
    guest = attach(serve_block(rpc, file(rpc, tmp_path)))
    grow(rpc, tmp_path)
    assert guest.channel.recv(100) == struct.pack("=III", 2, 1, 0)
    assert guest.shape() == (2 * SECTORS, 512)
    assert guest.write(2 * SECTORS - 1, noise(512)) == OK


def test_a_bdev_that_is_deleted_fails_its_guests_requests(rpc, attach):
    guest = attach(serve_block(rpc, faulty(rpc)))
    stall(rpc)
    request = guest.start_write(0, noise(512))
    wait_for_requests(rpc, 1)
    rpc.bdev_error_delete(name="EE_ram")
    assert request.wait() == guest.read(0, 512) == IO_ERROR
    assert "bdev" not in controller(rpc, "disk")["backend_specific"]["block"]
    assert rpc.framework_get_config(name="vhost_blk") == []
    guest.reset()
    assert guest.read(0, 512) == IO_ERROR


def test_a_new_driver_may_have_other_rings_and_features(rpc, attach):
    guest = attach(serve_block(rpc, ram(rpc)), refused_features=block.HAS_FLUSH | 1 << 32)
    guest.write(0, noise(512))
    assert guest.stop() == [1]
    guest.refused_features = 0
    guest.reset(queues=3, ring_size=256)
    assert guest.read(0, 512, queue=2) == noise(512)


def test_a_stopped_ring_is_left_alone_until_it_starts_again(rpc, attach):
    guest = attach(serve_block(rpc, ram(rpc)), queues=2)
    guest.ask(Message.GET_VRING_BASE, state(0))
    request = guest.start_write(0, noise(512))
    assert guest.read(0, 512, queue=1) == bytes(512)
    assert not request.has_ended
    guest.start_ring(0)
    assert request.wait() == OK


@pytest.mark.parametrize("change", ["reset", "memory"])
def test_a_change_waits_for_a_stalled_device_and_no_one_else_does(rpc, attach, change):
    guest = attach(serve_block(rpc, faulty(rpc)))
    stall(rpc)
    guest.memory.top = guest.seam
    request = guest.start_write(0, noise(PAGE))
    wait_for_requests(rpc, 1)
    if change == "reset":
        guest.send(Message.GET_VRING_BASE, state(0))
    else:
        guest.regions.pop()
        guest.send_memory()
    other = attach(serve_block(rpc, ram(rpc, "other"), "other"))
    assert other.write(0, noise(512)) == OK
    assert not guest.has_answer()
    resume(rpc)
    assert guest.receive()[0] == state(0, change == "reset")
    assert request.has_ended
    guest.memory.top = guest.seam // 2
    if change == "reset":
        guest.start_ring(0)
    assert guest.read(0, PAGE) == noise(PAGE)
    gone = guest.memory.room(512)._replace(address=guest.seam)
    assert guest.submit(block.READ, 0, [gone]).wait() == (change == "memory")


def test_a_guest_that_goes_leaves_nothing_behind(shared_daemon, rpc, attach):
    def holdings():
        maps = Path(f"/proc/{shared_daemon.pid}/maps").read_text()
        return shared_daemon.descriptor_count(), "memfd:guest" in maps, "inflight" in maps

    path = serve_block(rpc, faulty(rpc))
    attach(path).hang_up()
    wait_for_hang_up(rpc)
    before = holdings()
    guest = attach(path, queues=4)
    stall(rpc)
    guest.start_write(0, noise(512))
    wait_for_requests(rpc, 1)
    assert holdings()[1:] == (True, True)
    guest.send(Message.GET_VRING_BASE, state(0))
    guest.hang_up()
    wait_for_hang_up(rpc)
    assert holdings() == before == (before[0], False, False)
    assert os.listdir(Path(path).parent) == ["disk"]


def test_an_idle_guest_lets_the_reactors_sleep(shared_daemon, rpc, attach):
    guest = attach(serve_block(rpc, ram(rpc)), queues=2)
    guest.write(0, noise(512))
    wait_until(shared_daemon.is_asleep, "the reactors to sleep")
    assert guest.rings[0].wants_kicks
    assert guest.read(0, 512) == noise(512)


def test_coalescing_holds_interrupts_back_only_while_a_queue_is_busy(rpc, attach):
    guest = attach(serve_block(rpc, ram(rpc)))
    ring = guest.rings[0]

    def is_answered_quietly():
        ring.take_interrupts()
        request = guest.submit(block.FLUSH)
        wait_until(lambda: request.has_ended, "an answer", interval=0)
        rpc.thread_get_stats()
        return not ring.take_interrupts()

    assert not any(is_answered_quietly() for _ in range(50))
    rpc.vhost_controller_set_coalescing(ctrlr="disk", delay_base_us=200_000, iops_threshold=100)
    wait_until(is_answered_quietly, "an answer without an interrupt", interval=0)
    assert ring.take_interrupts(seconds=20)
    assert not is_answered_quietly()
