"""I/O through the host driver over TCP, to another daemon."""

import random

import pytest
from link import DO_NOT_RETRY
from served import KIB, MIB, catch_up, noise

from support.nvme import Status, commands
from support.nvme.commands import FABRICS, FUA, Admin, Io, Property
from support.nvme.pdu import Type
from support.waiting import rounds, wait_until

pytestmark = pytest.mark.both_builds


DIGESTS = {"hdgst": True, "ddgst": True}


@pytest.mark.parametrize("size", [512, 4096, 128 * KIB])
@pytest.mark.parametrize("digests", [{}, {"hdgst": True}, DIGESTS], ids=lambda on: "+".join(on))
def test_a_load_reads_what_it_wrote(target, gateway, nvme_load, size, digests):
    assert gateway.attach(target.address, **digests) == ["Nvme0n1"]
    figures = nvme_load(gateway.export, "-V", "-M", 50, "-o", size, "-c", 2, "-q", 16, "-t", 0.2)
    assert figures["iops"] > 0
    assert "last_error" not in gateway.paths()[0]


def test_data_reaches_its_blocks_on_the_target(target, gateway):
    gateway.attach(target.address)
    near, far = gateway.queue(), target.queue()
    near.write(1, 7, noise(128 * KIB, 1))
    assert far.read(1, 7, 128 * KIB) == noise(128 * KIB, 1)
    near.run(commands.write_zeroes(1, 8, 100))
    near.run(commands.deallocate(1, [(108, 154)]))
    expected = noise(512, 1) + bytes(254 * 512) + noise(128 * KIB, 1)[-512:]
    assert far.read(1, 7, 128 * KIB) == near.read(1, 7, 128 * KIB) == expected
    assert near.execute(commands.compare(1, 7, noise(512, 2))).status == Status.COMPARE_FAILURE


def test_io_is_split_at_the_targets_limit(daemon, serve, gateway):
    gateway.rpc.bdev_set_options(bdev_auto_examine=False)
    daemon.rpc.nvmf_create_transport(trtype="TCP", max_io_size=16 * KIB)
    link = gateway.attach_through_link(serve(daemon).address)
    queue = gateway.queue()
    queue.write(1, 0, noise(128 * KIB))
    assert queue.read(1, 0, 128 * KIB) == noise(128 * KIB)
    assert len(link.io_commands(Io.WRITE)) == len(link.io_commands(Io.READ)) == 8


def test_flush_and_fua_are_passed_on(target, gateway):
    link = gateway.attach_through_link(target.address)
    queue = gateway.queue()
    queue.write(1, 0, noise(512))
    queue.write(1, 0, noise(512), fua=True)
    queue.run(commands.flush(1))
    assert [bool(sent.dwords[2] & FUA) for sent in link.io_commands(Io.WRITE)] == [False, True]
    assert len(link.io_commands(Io.FLUSH)) == 1


@pytest.mark.parametrize("digests", [{}, DIGESTS], ids=["plain", "digests"])
def test_pdus_may_arrive_in_any_pieces(target, gateway, digests):
    def dribble(connection, wire):
        for start in range(0, len(wire), 7):
            connection.sendall(wire[start : start + 7])

    link = gateway.link(target.address)
    link.deliver = dribble
    gateway.attach(link.address, **digests)
    queue = gateway.queue()
    for size in (512, 20 * KIB):
        queue.write(1, 0, noise(size))
        assert queue.read(1, 0, size) == noise(size)


@pytest.fixture
def faulty(target):
    """Namespace 1 of the target takes injected errors."""
    target.call("remove_ns", nsid=1)
    assert target.add_faulty() == 1
    return target


def test_an_error_that_may_pass_is_retried_so_many_times(faulty, gateway):
    gateway.rpc.bdev_set_options(bdev_auto_examine=False)
    link = gateway.attach_through_link(faulty.address)
    queue = gateway.queue()
    faulty.inject("read", "failure", num=3)
    assert queue.read(1, 0, 512) == bytes(512)
    faulty.inject("read", "failure", num=4)
    assert queue.execute(commands.read(1, 0, 512)).status != Status.SUCCESS
    assert len(link.io_commands(Io.READ)) == 8


def test_a_final_error_keeps_its_status_and_is_not_retried(target, gateway):
    link = gateway.attach_through_link(target.address)
    link.tamper_once(
        lambda answer: answer.is_io and answer.type == Type.CAPSULE_RESP,
        lambda answer: answer.patched(22, "<H", (Status.WRITE_FAULT | DO_NOT_RETRY) << 1),
    )
    assert gateway.queue().execute(commands.write(1, 0, noise(512))).status == Status.WRITE_FAULT
    assert len(link.io_commands(Io.WRITE)) == 1


def test_zeroes_are_written_out_if_the_command_for_them_is_refused(target, gateway):
    link = gateway.attach_through_link(target.address)
    link.tamper_once(
        lambda answer: answer.is_io,
        lambda answer: answer.patched(22, "<H", (Status.INVALID_OPCODE | DO_NOT_RETRY) << 1),
    )
    queue = gateway.queue()
    for _ in range(2):
        queue.run(commands.write_zeroes(1, 0, 8))
    assert (len(link.io_commands(Io.WRITE_ZEROES)), len(link.io_commands(Io.WRITE))) == (1, 2)


@pytest.mark.parametrize("size", [4096, 128 * KIB])
def test_writes_go_on_from_where_they_were_received(target, gateway, nvme_load, size):
    def copied():
        return sum(group["copied_bytes"] for group in gateway.rpc.nvmf_get_stats()["poll_groups"])

    gateway.attach(target.address)
    before, depth = copied(), 32
    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-o", size, "-q", depth, "-t", 60)
    wait_until(lambda: target.counters()["num_write_ops"] > 10 * depth, "writes")
    load.finish()
    # A connection has to see one write before it knows where they go.
    assert copied() - before <= depth * 4096


def test_writes_that_arrive_in_pieces_on_two_connections_stay_apart(target, gateway):
    gateway.attach(target.address)
    dice, expected = random.Random(1), bytearray(256 * KIB)
    queues = [gateway.queue(data_digest=True), gateway.queue()]
    for round_number in range(40):
        writes = []
        for index, queue in enumerate(queues):
            data = noise(512 * dice.randint(1, 8), 2 * round_number + index)
            start = 512 * (256 * index + dice.randrange(200))
            expected[start : start + len(data)] = data
            request, capsule = queue.prepare(commands.write(1, start // 512, data))
            wire = capsule.encode(queue.sending)
            cut = dice.choice([dice.randrange(len(wire)), len(wire) - 2])
            queue.send_bytes(wire[:cut])
            writes.append((queue, request, wire[cut:]))
        gateway.rpc.nvmf_get_stats()
        for queue, request, rest in reversed(writes):
            queue.send_bytes(rest)
            assert queue.wait(request).status == Status.SUCCESS
    far = target.queue()
    assert far.read(1, 0, 128 * KIB) + far.read(1, 256, 128 * KIB) == expected


def test_writes_need_no_spare_buffers(target, start_daemon, gateway_on, nvme_load):
    gateway = gateway_on(start_daemon("-s", 4))
    gateway.attach(target.address)
    for size in (4096, 128 * KIB):
        load = ["-V", "-d", "-M", 20, "-o", size, "-c", 2, "-q", 32, "-t", 0.3]
        assert nvme_load(gateway.export, *load)["iops"] > 0


def test_a_reset_waits_until_the_target_has_let_go(target, gateway):
    def is_status(sent):
        return sent.opcode == FABRICS and sent.dwords[1] == Property.CSTS

    link = gateway.attach_through_link(target.address)
    link.commands.clear()
    link.tamper_once(lambda a: is_status(a.command), lambda a: a.patched(8, "<I", 1))
    gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    assert link.commands[0].dwords[1] == Property.CC
    assert [is_status(sent) for sent in link.commands[1:3]] == [True, True]


def test_a_load_passes_through_resets(target, gateway, nvme_load):
    gateway.attach(target.address)
    load = nvme_load.start(gateway.export, "-V", "-M", 50, "-c", 2, "-t", 60).ready()
    gateway.wait_for_load()
    for _ in rounds(1):
        gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    load.finish()


def test_io_waits_for_a_target_that_restarts(daemon, gateway, tmp_path):
    disk = tmp_path / "disk"
    disk.write_bytes(noise(MIB))
    daemon.rpc.bdev_aio_create(name="File", filename=str(disk), block_size=512)
    export = daemon.export("File")
    saved = tmp_path / "saved.json"
    saved.write_text(daemon.saved_config())
    gateway.attach(("127.0.0.1", export.port), subnqn=export.nqn)
    queue = gateway.queue()
    daemon.kill()
    gateway.wait_for_paths(False)
    write = queue.submit(commands.write(1, 1, noise(512, 1)))
    daemon.restart("--json", saved)
    assert queue.wait(write).status == Status.SUCCESS
    assert disk.read_bytes()[:1024] == noise(512) + noise(512, 1)


def test_a_command_that_times_out_is_aborted_and_retried(faulty, gateway):
    gateway.rpc.bdev_nvme_set_options(timeout_us=200000)
    link = gateway.attach_through_link(faulty.address)
    faulty.inject("read", "pending")
    assert gateway.queue().read(1, 0, 512) == bytes(512)
    assert Admin.ABORT in [sent.opcode for sent in link.commands if sent.queue_id == 0]
    wait_until(lambda: "is asked to abort" in gateway.log(), "the abort in the log")


@pytest.mark.parametrize("action", ["abort", "reset"])
def test_a_command_that_is_never_answered_is_retried_after_a_reset(target, gateway, action):
    # The write is held for as long as the keep-alive timeout.
    options = {"timeout_us": 200000, "action_on_timeout": action, "keep_alive_timeout_ms": 3000}
    gateway.rpc.bdev_nvme_set_options(**options)
    link = gateway.attach_through_link(target.address)
    link.tamper_once(lambda answer: answer.is_io, lambda answer: b"")
    gateway.queue().write(1, 0, noise(512))
    assert "left an I/O command unanswered" in gateway.wait_for_fault()


def test_io_without_a_path_fails_after_the_fast_timeout_and_works_again_later(target, gateway):
    link = gateway.attach_through_link(target.address, fast_io_fail_timeout_sec=1)
    queue = gateway.queue()
    link.cut()
    assert queue.execute(commands.read(1, 0, 512)).status != Status.SUCCESS
    link.mend()
    gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    assert queue.read(1, 0, 512) == bytes(512)


@pytest.mark.parametrize("end", ["detached", "given up"])
def test_io_that_waits_for_a_path_ends_with_its_controller(target, gateway, end):
    patience = 1 if end == "given up" else -1
    link = gateway.attach_through_link(target.address, ctrlr_loss_timeout_sec=patience)
    queue = gateway.queue()
    link.cut()
    read = queue.submit(commands.read(1, 0, 512))
    if end == "detached":
        gateway.wait_for_paths(False)
        gateway.rpc.bdev_nvme_detach_controller(name="Nvme0")
    assert queue.wait(read).status != Status.SUCCESS
    wait_until(lambda: not gateway.paths(), "the controller to go")
    assert gateway.bdevs() == {}
    loss = "is lost: it was given up while down"
    wait_until(lambda: (loss in gateway.log()) == (end == "given up"), "the log to say why")


def test_a_daemon_stops_while_io_waits_for_a_dead_target(target, daemon, gateway_on):
    gateway = gateway_on(daemon)
    link = gateway.attach_through_link(target.address)
    queue = gateway.queue()
    catch_up(queue)
    link.cut()
    gateway.wait_for_paths(False)
    queue.submit(commands.write(1, 0, noise(512)))
    daemon.stop()
