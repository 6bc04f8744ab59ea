"""I/O commands, and the ways in which their data travels."""

import pytest
from served import DIGESTS, DISK_BLOCKS, KIB, MIB, catch_up, noise

from support.nvme import Status, commands, pdu
from support.nvme.commands import Log, Property

pytestmark = pytest.mark.both_builds

NEGOTIATIONS = {
    "plain": {},
    "header digest": {"header_digest": True},
    "data digest": {"data_digest": True},
    "both digests": DIGESTS,
}


def test_the_hosts_digest_is_crc32c():
    assert pdu.digest(bytes(32)).hex() == "aa36918a"  # RFC 3720, B.4


@pytest.mark.parametrize("negotiation", NEGOTIATIONS.values(), ids=NEGOTIATIONS)
def test_what_is_written_is_read_back(target, negotiation):
    queue = target.queue(**negotiation)
    cases = [(512, True), (4096, True), (512, False), (4608, False), (128 * KIB, False)]
    for seed, (length, in_capsule) in enumerate(cases):
        data = noise(length, seed)
        write = queue.run(commands.write(1, 3, data), in_capsule=in_capsule)
        assert write.r2t is None if in_capsule else write.r2t[1:] == (0, length)
        assert queue.read(1, 3, length) == data
    assert queue.read(1, 2, 512) == queue.read(1, 3 + 256, 512) == bytes(512)


@pytest.mark.parametrize("size", [512, 4 * KIB, 8 * KIB, 32 * KIB, 128 * KIB])
def test_a_verified_load_finds_no_error(target, nvme_load, size):
    figures = nvme_load(target.export, "-V", "-M", 50, "-o", size, "-c", 2, "-q", 16, "-t", 0.3)
    assert (figures["errors"], figures["miscompares"]) == (0, 0)


@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
def test_solicited_data_may_come_in_pieces_between_other_commands(target, negotiation):
    queue = target.queue(**negotiation)
    writes = [
        queue.submit(commands.write(1, 32 * i, noise(16 * KIB, i)), answers_r2t=False)
        for i in range(3)
    ]
    tags = [queue.wait_for_r2t(write)[0] for write in writes]
    assert len(set(tags)) == 3
    step = 5004
    for offset in range(0, 16 * KIB, step):
        for write, tag in reversed(list(zip(writes, tags, strict=True))):
            piece = write.command.data[offset : offset + step]
            queue.send(pdu.h2c_data(write.cid, tag, offset, piece, last=len(piece) < step))
        catch_up(queue)
    assert [queue.wait(write).status for write in writes] == [Status.SUCCESS] * 3
    assert queue.read(1, 0, 48 * KIB) == b"".join(noise(16 * KIB, i) for i in range(3))


def test_a_full_queue_of_large_commands_completes(target):
    queue = target.queue()
    blocks = [noise(32 * KIB, i) for i in range(256)]
    writes = queue.execute_all(commands.write(1, 64 * i, data) for i, data in enumerate(blocks))
    assert {write.status for write in writes} == {Status.SUCCESS}
    reads = queue.execute_all(commands.read(1, 64 * i, 32 * KIB) for i in range(256))
    assert [read.data for read in reads] == blocks


@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
def test_long_writes_that_outrun_the_target_are_stored_whole(target, negotiation):
    """They lie in the socket back to back, so most receives end in the middle of one."""
    queue = target.queue(**negotiation)
    blocks = [noise(512 * (31 + 37 * i % 225), i) for i in range(24)]
    writes = [
        queue.submit(commands.write(1, 256 * i, data), answers_r2t=False)
        for i, data in enumerate(blocks)
    ]
    units = [
        pdu.h2c_data(write.cid, queue.wait_for_r2t(write)[0], 0, write.command.data)
        for write in writes
    ]
    queue.send_bytes(b"".join(unit.encode(queue.sending) for unit in units))
    assert {queue.wait(write).status for write in writes} == {Status.SUCCESS}
    assert [queue.read(1, 256 * i, len(data)) for i, data in enumerate(blocks)] == blocks


def test_commands_in_one_segment_take_effect_whole(target):
    queue = target.queue()
    prepared = [queue.prepare(commands.write(1, 8 * i, noise(4096, i))) for i in range(100)]
    queue.send_bytes(b"".join(capsule.encode() for _, capsule in prepared))
    assert {queue.wait(request).status for request, _ in prepared} == {Status.SUCCESS}
    for i in range(100):
        assert queue.read(1, 8 * i, 4096) == noise(4096, i)


def test_the_submission_queue_head_advances_and_wraps(target):
    queue = target.controller().io_queue(entries=4)
    heads = [queue.run(commands.flush(1)).sq_head for _ in range(6)]
    assert heads == [2, 3, 0, 1, 2, 3]  # Connect took the first entry.


@pytest.mark.parametrize("flow_control", [True, False])
def test_data_stands_for_the_completion_only_without_flow_control(target, flow_control):
    queue = target.queue(flow_control=flow_control)
    assert queue.flow_control == flow_control
    had_response = queue.run(commands.read(1, 0, 4096)).sq_head is not None
    assert had_response == flow_control
    assert queue.execute(commands.read(1, DISK_BLOCKS, 512)).status == Status.LBA_OUT_OF_RANGE
    queue.write(1, 0, noise(512))


def test_the_transports_options_reach_the_host(daemon, serve):
    daemon.rpc.nvmf_create_transport(
        trtype="TCP",
        c2h_success=False,
        in_capsule_data_size=64 * KIB,
        max_io_size=MIB,
        max_queue_depth=512,
        max_io_qpairs_per_ctrlr=3,
    )
    controller = serve(daemon).controller(flow_control=False)
    assert controller.get_property(Property.CAP) & 0xFFFF == 511
    assert 4096 << controller.identity.mdts == MIB
    assert controller.set_feature(commands.Feature.QUEUE_COUNT, 0x00400040) == 0x00020002
    queue = controller.io_queue(entries=512)
    queue.write(1, 0, noise(MIB))
    assert queue.run(commands.write(1, 0, noise(64 * KIB, 1))).in_capsule
    read = queue.run(commands.read(1, 0, MIB))
    assert read.data == noise(64 * KIB, 1) + noise(MIB)[64 * KIB :]
    assert read.sq_head is not None


@pytest.mark.parametrize("hpda", [1, 3, 6, 31])
@pytest.mark.parametrize("negotiation", [{}, DIGESTS], ids=["plain", "digests"])
def test_data_is_aligned_as_the_host_asks(target, hpda, negotiation):
    queue = target.queue(hpda=hpda, **negotiation)
    queue.write(1, 0, noise(8192))
    assert queue.read(1, 0, 8192) == noise(8192)  # The host checks PDO and the padding.


def test_blocks_of_4096_bytes_are_addressed_as_such(target):
    nsid, queue = target.add_ram_disk("Large", block_size=4096), target.queue()
    queue.write(nsid, 255, noise(4096), block_size=4096)
    assert queue.read(nsid, 254, 8192, block_size=4096) == bytes(4096) + noise(4096)


def test_flush_and_forced_unit_access_succeed(target):
    queue = target.queue()
    queue.write(1, 0, noise(4096), fua=True)
    queue.run(commands.flush(1))
    assert queue.read(1, 0, 4096, fua=True) == noise(4096)


def test_flush_of_all_namespaces_does_what_identify_says(target):
    controller = target.controller()
    is_supported = controller.identity.vwc >> 1 & 3 == 3
    status = controller.io_queue().execute(commands.flush(commands.ALL_NAMESPACES)).status
    assert status == (Status.SUCCESS if is_supported else Status.INVALID_NAMESPACE)


@pytest.mark.parametrize("deallocate", [False, True])
def test_write_zeroes_clears_its_range_alone(target, deallocate):
    queue, data = target.queue(), noise(64 * KIB)
    queue.write(1, 0, data)
    queue.run(commands.write_zeroes(1, 3, 100, deallocate=deallocate))
    assert queue.read(1, 0, 64 * KIB) == data[: 3 * 512] + bytes(100 * 512) + data[103 * 512 :]


def test_write_zeroes_is_not_bound_by_the_transfer_limit(target):
    queue = target.queue()
    queue.write(1, DISK_BLOCKS - 1, noise(512))
    queue.run(commands.write_zeroes(1, 0, DISK_BLOCKS))
    assert queue.read(1, DISK_BLOCKS - 1, 512) == bytes(512)


@pytest.mark.parametrize("in_capsule", [True, False])
def test_deallocate_clears_each_of_its_ranges(target, in_capsule):
    queue = target.queue()
    for lba in (0, 256):
        queue.write(1, lba, b"\xff" * 128 * KIB)
    queue.run(commands.deallocate(1, [(2 * i, 1) for i in range(256)]), in_capsule=in_capsule)
    for lba in (0, 256):
        assert queue.read(1, lba, 128 * KIB) == (bytes(512) + b"\xff" * 512) * 128


def test_a_long_list_of_ranges_lets_later_commands_pass(target):
    queue, blocks = target.queue(), DISK_BLOCKS // 256
    queue.write(1, DISK_BLOCKS - 1, noise(512))
    ranges = [(blocks * i, blocks) for i in range(256)]
    long, first = queue.prepare(commands.deallocate(1, ranges))
    short, second = queue.prepare(commands.flush(1))
    queue.send_bytes(first.encode(queue.sending) + second.encode(queue.sending))
    queue.wait(short)
    assert not long.done
    assert queue.wait(long).status == Status.SUCCESS
    assert queue.read(1, DISK_BLOCKS - 1, 512) == bytes(512)


def test_dataset_hints_and_empty_ranges_change_nothing(target):
    queue = target.queue()
    queue.write(1, 0, noise(4096))
    queue.run(commands.deallocate(1, [(0, 8)], attributes=0b11))
    queue.run(commands.deallocate(1, [(0, 0)]))
    assert queue.read(1, 0, 4096) == noise(4096)


@pytest.mark.parametrize("length", [512, 128 * KIB])
def test_compare_notices_one_wrong_bit(target, length):
    queue, data = target.queue(), noise(length)
    queue.write(1, 0, data)
    queue.run(commands.compare(1, 0, data))
    spoilt = data[:-1] + bytes([data[-1] ^ 1])
    assert queue.execute(commands.compare(1, 0, spoilt)).status == Status.COMPARE_FAILURE
    assert queue.read(1, 0, length) == data


def test_a_host_never_receives_another_requests_bytes(target):
    null, delayed = target.add_null(), target.add_delayed(read_us=1, write_us=1)
    secret = b"secret!!"
    controller = target.controller()
    # Queues take turns on the reactors, so this soils the buffers of each.
    for queue in [controller.io_queue() for _ in range(2)]:
        for length in (512, 4 * KIB, 8 * KIB, 128 * KIB):
            for nsid in (null, delayed):
                queue.execute_all([commands.write(nsid, 0, secret * (length // 8))] * 8)
            queue.read(delayed, 0, length)
            assert queue.read(null, 0, length) == bytes(length)
            assert queue.read(delayed, 1024, length) == bytes(length)
            for page in (Log.ERRORS, Log.SMART, Log.FIRMWARE, Log.CHANGED_NAMESPACES, Log.EFFECTS):
                assert secret not in controller.admin.execute(commands.get_log(page, length)).data
            for cns, nsid in [(0, 1), (0, 9), (1, 0), (2, 0), (3, 1)]:
                assert secret not in controller.admin.run(commands.identify(cns, nsid)).data


@pytest.mark.parametrize("in_capsule", [True, False])
def test_a_wrong_data_digest_fails_the_command_and_stores_nothing(target, in_capsule):
    queue, data = target.queue(**DIGESTS), noise(4096)
    write, capsule = queue.prepare(
        commands.write(1, 0, data), in_capsule=in_capsule, answers_r2t=False
    )
    queue.send(capsule, bad_data_digest=in_capsule)
    if not in_capsule:
        tag = queue.wait_for_r2t(write)[0]
        queue.send(pdu.h2c_data(write.cid, tag, 0, data[:2048], last=False), bad_data_digest=True)
        queue.send(pdu.h2c_data(write.cid, tag, 2048, data[2048:]))
    assert queue.wait(write).status == Status.TRANSIENT_TRANSPORT_ERROR
    assert not write.do_not_retry
    assert queue.read(1, 0, 4096) == bytes(4096)


def test_data_that_waits_for_a_slow_reader_still_matches_its_digest(target):
    reader, writer = target.queue(data_digest=True), target.queue()
    old, new = b"\x01" * 64 * KIB, b"\x02" * 64 * KIB
    writer.write(1, 0, old)
    reads = [reader.submit(commands.read(1, 0, 64 * KIB)) for _ in range(100)]
    reader.wait(reads[0])
    writer.write(1, 0, new)
    for read in reads:
        assert set(reader.wait(read).data) <= {1, 2}  # The host checks each digest.


def test_a_write_that_overtakes_a_read_in_one_turn_leaves_its_digest_right(target):
    queue = target.queue(**DIGESTS)
    read, first = queue.prepare(commands.read(1, 0, 4096))
    write, second = queue.prepare(commands.write(1, 0, noise(4096)))
    queue.send_bytes(first.encode(queue.sending) + second.encode(queue.sending))
    assert queue.wait(read).data in (bytes(4096), noise(4096))  # The host checks the digest.
    assert queue.wait(write).status == Status.SUCCESS


def test_reads_match_their_digests_while_another_reactor_writes(target, nvme_load):
    shape = ("-V", "-c", 2, "-o", 128 * KIB, "-q", 8)
    with nvme_load.start(target.export, *shape, "-M", 0, "-t", 60) as writer:
        writer.ready()
        assert nvme_load(target.export, *shape, "-d", "-t", 1)["errors"] == 0
