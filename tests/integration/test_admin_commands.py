"""Identify, log pages, features, events, abort and reset."""

import uuid

import pytest
from served import DISK_BLOCKS, KIB, NAMESPACES_CHANGED, NQN, WAYS_TO_STALL, catch_up, noise

from support.nvme import Status, commands, structures
from support.nvme.commands import Admin, Feature, Io, Log, Property

VERSION_1_4 = 0x10400
NOT_ABORTED = 1


def smart(controller):
    return structures.smart_log(controller.log(Log.SMART, 512))


def test_the_controller_describes_itself_as_linux_requires(shared_daemon, serve):
    target = serve(shared_daemon, serial_number="SN1", model_number="Model 1", max_namespaces=9)
    controller = target.controller()
    identity = controller.identity
    assert (identity.sn, identity.mn, identity.subnqn, identity.nn) == ("SN1", "Model 1", NQN, 9)
    assert identity.cntlid == controller.cntlid
    assert identity.ver == controller.get_property(Property.VS) == VERSION_1_4
    assert (identity.cntrltype, identity.sqes, identity.cqes) == (1, 0x66, 0x44)
    assert (identity.ioccsz, identity.iorcsz, identity.icdoff) == ((64 + 4096) // 16, 1, 0)
    assert (4096 << identity.mdts, identity.maxcmd) == (128 * KIB, 128)
    assert identity.kas > 0
    assert identity.sgls & 3 and identity.sgls & 1 << 20, "SGLs, with offsets for in-capsule data"
    assert identity.oncs & 0b1101 == 0b1101, "compare, dataset management and write zeroes"
    assert identity.lpa & 0b110 == 0b110, "the effects log, and offsets into logs"
    assert identity.cmic & 0b1010 == 0b0010, "several controllers, no ANA"
    capabilities = controller.get_property(Property.CAP)
    assert capabilities & 0xFFFF == 127
    assert capabilities >> 24 & 0xFF, "a timeout"
    assert capabilities >> 37 & 1, "the NVM command set"


def test_namespaces_are_listed_in_order_and_described(target):
    target.add_ram_disk("Large", block_size=4096, nsid=20)
    target.add_null(nsid=5)
    controller = target.controller()
    assert controller.active_namespaces() == [1, 5, 20]
    assert controller.active_namespaces(after=5) == [20]
    first, large = controller.namespace(1), controller.namespace(20)
    assert (first.nsze, first.ncap, first.block_size) == (DISK_BLOCKS, DISK_BLOCKS, 512)
    assert (large.nsze, large.block_size, large.metadata_size) == (256, 4096, 0)
    assert first.nmic & 1, "shared, or Linux refuses a second path"
    assert controller.admin.run(commands.identify(0, 2)).data == bytes(4096), "inactive"


def test_identifiers_are_distinct_and_never_zero(target):
    target.add_null("Null0")
    target.add_null("Null1", uuid=str(uuid.UUID(int=0)), nguid="0" * 32)
    target.add_faulty()
    controller = target.controller()
    found = [controller.descriptors(nsid) for nsid in (1, 2, 3, 4)]
    for kind in ("uuid", "nguid"):
        assert len({identifiers[kind] for identifiers in found} - {bytes(16)}) == 4
    assert all(any(identifiers.get("eui64", b"absent")) for identifiers in found)
    assert str(uuid.UUID(bytes=found[0]["uuid"])) == target.rpc.bdev_get_bdevs()[0]["uuid"]
    assert controller.identity.sn.strip("0")


def test_given_identifiers_are_reported(target):
    given = {"uuid": uuid.UUID(int=7 << 100).bytes, "nguid": noise(16), "eui64": noise(8)}
    nsid = target.add_null(
        uuid=str(uuid.UUID(bytes=given["uuid"])),
        nguid=given["nguid"].hex(),
        eui64=given["eui64"].hex(),
    )
    controller = target.controller()
    assert given.items() <= controller.descriptors(nsid).items()
    namespace = controller.namespace(nsid)
    assert (namespace.nguid, namespace.eui64) == (given["nguid"], given["eui64"])


def test_the_smart_log_counts_commands_and_thousands_of_sectors(target):
    controller = target.controller()
    queue = controller.io_queue()
    queue.execute_all([commands.read(1, 0, 250 * 512)] * 9)
    queue.write(1, 0, noise(512))
    log = smart(controller)
    assert (log.critical_warning, log.host_reads, log.host_writes) == (0, 9, 1)
    assert (log.data_units_read, log.data_units_written) == (3, 1), "rounded up"


def test_the_error_log_records_failed_commands(target):
    nsid = target.add_faulty()
    controller = target.controller()
    queue = controller.io_queue()
    size = 64 * (controller.identity.elpe + 1)
    assert structures.error_log(controller.log(Log.ERRORS, size)) == []
    target.inject("read", "failure", num=2)
    failed = [queue.execute(commands.read(nsid, 0, 512)) for _ in range(2)][-1]
    newest = structures.error_log(controller.log(Log.ERRORS, size))[0]
    assert (newest.sqid, newest.cid, newest.nsid) == (queue.qid, failed.cid, nsid)
    assert newest.status == failed.status
    assert newest.count == smart(controller).error_entries == 2


def test_the_effects_log_lists_exactly_the_commands_that_work(target):
    controller = target.controller()
    log = structures.effects_log(controller.log(Log.EFFECTS, 4096))
    assert log.admin.keys() >= set(Admin)
    assert log.io.keys() >= set(Io)
    changes_blocks = {opcode for opcode in Io if log.io[opcode] & 2}
    assert changes_blocks - {Io.FLUSH} == {
        Io.WRITE,
        Io.WRITE_ZEROES,
        Io.DATASET_MANAGEMENT,
        Io.COPY,
    }
    for queue, listed in [(controller.admin, log.admin), (controller.io_queue(), log.io)]:
        unlisted = sorted(set(range(256)) - listed.keys() - {commands.FABRICS})
        requests = queue.execute_all(commands.Command(opcode, 1) for opcode in unlisted)
        assert {request.status for request in requests} == {Status.INVALID_OPCODE}


def test_a_log_can_be_read_from_an_offset(target):
    controller = target.controller()
    whole = controller.log(Log.EFFECTS, 4096)
    assert controller.log(Log.EFFECTS, 40, offset=1028) == whole[1028:1068]
    assert controller.log(Log.EFFECTS, 4096, offset=1024) == whole[1024:] + bytes(1024)


def test_features_keep_their_values_for_one_controller(target):
    controller, other = target.controller(), target.controller()
    values = {Feature.ASYNC_EVENTS: 1 << 8, Feature.KEEP_ALIVE_TIMER: 60_000}
    for feature, value in values.items():
        controller.set_feature(feature, value)
        assert (controller.get_feature(feature), other.get_feature(feature)) == (value, 0)


def test_the_mandatory_features_can_be_read(target):
    controller = target.controller()
    for feature in [0x01, 0x02, 0x04, 0x05, 0x07, 0x0A, 0x0B]:
        assert controller.admin.execute(commands.get_feature(feature)).status == 0, feature
    host_id = commands.get_feature(Feature.HOST_IDENTIFIER, argument=1, length=16)
    assert controller.admin.run(host_id).data == b"\x11" * 16


def test_the_number_of_queues_is_settled_before_the_first_is_connected(target):
    controller = target.controller()
    granted = controller.set_feature(Feature.QUEUE_COUNT, 0x00030003)
    assert granted == controller.get_feature(Feature.QUEUE_COUNT)
    assert granted & 0xFFFF >= 3
    catch_up(controller.io_queue(qid=(granted & 0xFFFF) + 1))
    late = controller.admin.execute(commands.set_feature(Feature.QUEUE_COUNT, 0))
    assert late.status == Status.COMMAND_SEQUENCE_ERROR


def test_event_requests_are_limited(target):
    controller = target.controller()
    waiting = [controller.request_event() for _ in range(controller.identity.aerl + 1)]
    assert controller.admin.execute(commands.async_event()).status == Status.ASYNC_EVENT_LIMIT
    assert not any(request.done for request in waiting)


def test_an_event_waits_for_a_request(target):
    controller = target.controller()
    controller.enable_notices()
    target.add_null()
    assert controller.wait_for_event(controller.request_event()) == NAMESPACES_CHANGED


def test_a_notice_that_is_not_enabled_is_not_sent(target):
    deaf, listening = target.controller(), target.controller()
    listening.enable_notices()
    unanswered, answered = deaf.request_event(), listening.request_event()
    target.add_null()
    listening.wait_for_event(answered)
    deaf.keep_alive()
    assert not unanswered.done


def test_a_notice_is_masked_until_its_log_is_read(target):
    controller = target.controller()
    controller.enable_notices()
    first = controller.request_event()
    target.add_null("Null0")
    controller.wait_for_event(first)

    second = controller.request_event()
    assert controller.changed_namespaces(retain_event=True) == [2]
    target.add_null("Null1")
    controller.keep_alive()
    assert not second.done
    assert 3 in controller.changed_namespaces()
    assert controller.changed_namespaces() == []

    target.add_null("Null2")
    assert controller.wait_for_event(second) == NAMESPACES_CHANGED
    assert controller.changed_namespaces() == [4]


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_abort_ends_the_named_command_alone(target, way):
    nsid = target.add_stalled(way)
    controller = target.controller()
    # One of two queues is on another reactor than the admin queue, if there is one.
    for queue in [controller.io_queue(), controller.io_queue()]:
        spared, victim = (queue.submit(commands.read(nsid, 0, 512)) for _ in range(2))
        catch_up(queue)
        controller.admin.run(commands.abort(queue.qid, victim.cid))
        assert queue.wait(victim).status == Status.ABORT_REQUESTED
        catch_up(queue)
        assert not spared.done


def test_abort_ends_an_event_request(target):
    controller = target.controller()
    event = controller.request_event()
    assert controller.admin.run(commands.abort(0, event.cid)).result & NOT_ABORTED == 0
    assert controller.admin.wait(event).status == Status.ABORT_REQUESTED


def test_abort_of_a_finished_or_unknown_command_does_nothing(target):
    controller = target.controller()
    queue = controller.io_queue()
    finished = queue.run(commands.flush(1))
    for qid, cid in [(queue.qid, finished.cid), (0, 999), (77, 0), (0xFFFF, 0xFFFF)]:
        assert controller.admin.run(commands.abort(qid, cid)).result & NOT_ABORTED
    catch_up(queue)


def test_abort_of_a_write_that_awaits_its_data_leaves_the_queue_usable(target):
    controller = target.controller()
    queue = controller.io_queue()
    write = queue.submit(commands.write(1, 0, noise(8192)), answers_r2t=False)
    queue.wait_for_r2t(write)
    controller.admin.run(commands.abort(queue.qid, write.cid))
    queue.send_solicited(write)
    outcomes = {Status.SUCCESS: noise(8192), Status.ABORT_REQUESTED: bytes(8192)}
    assert outcomes[queue.wait(write).status] == queue.read(1, 0, 8192)


def test_a_reset_drops_io_queues_and_settings_but_not_data(target):
    stalled = target.add_stalled()
    controller = target.controller()
    controller.enable_notices()
    for _ in range(controller.identity.aerl + 1):
        controller.request_event()
    queue = controller.io_queue(1)
    queue.submit(commands.read(stalled, 0, 512))
    queue.write(1, 0, noise(4096))

    controller.disable()
    queue.wait_closed()
    assert controller.admin.execute(commands.identify(1)).status == Status.COMMAND_SEQUENCE_ERROR
    controller.enable()
    assert controller.get_feature(Feature.ASYNC_EVENTS) == 0
    assert not controller.request_event().done, "the old requests no longer count"
    assert controller.io_queue(1).read(1, 0, 4096) == noise(4096)


@pytest.mark.parametrize("limit", [{"max_write_zeroes_size_kib": 1 << 20}, {"wzsl": 14}])
def test_the_write_zeroes_limit_fits_the_commands_length_field(shared_daemon, serve, limit):
    """Linux trusts WZSL, and cuts the number of blocks to 16 bits without a word."""
    controller = serve(shared_daemon, **limit).controller()
    wzsl = controller.admin.run(commands.identify(6)).data[1]
    assert (4096 << wzsl) // 512 <= 1 << 16
