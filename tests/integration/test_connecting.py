"""Connect, who is admitted, and how an association ends."""

import socket
import time
from dataclasses import replace

import pytest
from served import NQN, OTHER_HOST_NQN, catch_up, noise

from support import nvme
from support.nvme import HOST_NQN, CommandFailed, Status, commands, pdu
from support.nvme.commands import Feature, Property
from support.waiting import wait_until

CONNECT_DEADLINE_SECONDS = 10
# What Connect Invalid Parameters reports: a byte offset, in the data or in the command.
IN_DATA = 1 << 16
HOSTID, CNTLID, SUBNQN, HOSTNQN = IN_DATA, IN_DATA | 16, IN_DATA | 256, IN_DATA | 512
QID, SQSIZE = 42, 44


def refusal(target, nqn=NQN, host_nqn=HOST_NQN, **fields):
    request = target.unconnected_queue().execute(commands.connect(nqn, host_nqn, **fields))
    # IPO is in the low half of the result, and IATTR in the high half.
    return request.status, request.result & 0x1FFFF


def status_of_connecting(target, *address, **options):
    try:
        target.controller(*address, **options)
    except CommandFailed as failure:
        return failure.status
    return Status.SUCCESS


def test_a_host_connects_over_ipv6(target):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")
    address = target.listen("::1")
    queue = target.queue(address=address)
    queue.write(1, 0, noise(65536))
    assert queue.read(1, 0, 65536) == noise(65536)
    assert (2, "::1") in [(entry.adrfam, entry.traddr) for entry in nvme.discover(address)]


def test_queues_are_spread_over_the_reactors_and_share_the_disk(target):
    controller = target.controller()
    queues = [controller.io_queue() for _ in range(16)]
    for lba, queue in enumerate(queues):
        queue.write(1, lba, noise(512, lba))
    assert queues[0].read(1, 0, 16 * 512) == b"".join(noise(512, lba) for lba in range(16))
    shares = [group["current_io_qpairs"] for group in target.rpc.nvmf_get_stats()["poll_groups"]]
    assert len(shares) == len(target.daemon.build.cores)
    assert sum(shares) == 16
    assert max(shares) - min(shares) <= 4  # A busy reactor is spared a few.


def test_controller_ids_stay_in_their_range_and_are_reused(shared_daemon, serve):
    target = serve(shared_daemon, min_cntlid=7, max_cntlid=8)
    first, second = target.controller(), target.controller()
    assert {first.cntlid, second.cntlid} == {7, 8}
    assert status_of_connecting(target) != Status.SUCCESS
    first.close()
    wait_until(lambda: len(target.call("get_controllers")) == 1, "the controller to go")
    assert target.controller().cntlid == first.cntlid


@pytest.mark.parametrize(
    ("fields", "culprit"),
    [
        ({"nqn": NQN + "x"}, SUBNQN),
        ({"nqn": "n" * 256}, SUBNQN),
        ({"host_nqn": "n" * 256}, HOSTNQN),
        ({"host_nqn": ""}, HOSTNQN),
        ({"cntlid": 5}, CNTLID),
        ({"entries": 1}, SQSIZE),
        ({"entries": 65536}, SQSIZE),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_admin_connect_names_the_field(target, fields, culprit):
    assert refusal(target, **fields) == (Status.CONNECT_INVALID_PARAMETERS, culprit)
    assert target.call("get_controllers") == []


@pytest.mark.parametrize(
    ("fields", "culprits"),
    [
        ({"cntlid": 0xFFF0}, {CNTLID}),
        ({"cntlid": 0xFFFF}, {CNTLID}),
        ({"host_nqn": OTHER_HOST_NQN}, {HOSTNQN, CNTLID}),
        ({"host_id": b"\x22" * 16}, {HOSTID, CNTLID}),
        ({"qid": 128}, {QID}),
        ({"entries": 1}, {SQSIZE}),
        ({"entries": 129}, {SQSIZE}),
    ],
    ids=str,
)
def test_a_bad_io_connect_names_the_field(target, fields, culprits):
    controller = target.controller()
    status, culprit = refusal(target, **{"qid": 1, "cntlid": controller.cntlid, **fields})
    assert status == Status.CONNECT_INVALID_PARAMETERS
    assert culprit in culprits
    catch_up(controller.io_queue())


def test_an_unknown_record_format_is_incompatible(target):
    assert refusal(target, record_format=1)[0] == Status.CONNECT_INCOMPATIBLE_FORMAT


def test_connect_with_too_little_data_fails(target):
    connect = commands.connect(NQN, HOST_NQN)
    request = target.unconnected_queue().execute(replace(connect, data=connect.data[:512]))
    assert request.status in (Status.SGL_LENGTH_INVALID, Status.INVALID_FIELD)


def test_connect_data_may_come_by_r2t(target):
    target.unconnected_queue().run(commands.connect(NQN, HOST_NQN), in_capsule=False)
    assert len(target.call("get_controllers")) == 1


def test_a_queue_id_is_taken_until_its_connection_closes(target):
    controller = target.controller()
    first = controller.io_queue(1)
    assert refusal(target, qid=1, cntlid=controller.cntlid)[0] == Status.COMMAND_SEQUENCE_ERROR
    catch_up(first)
    first.close()
    target.wait_for_queues(1)
    catch_up(controller.io_queue(1))


def test_commands_out_of_sequence_are_refused(target):
    identify, out_of_sequence = commands.identify(1), Status.COMMAND_SEQUENCE_ERROR
    for command in [identify, commands.property_get(Property.CAP), commands.read(1, 0, 512)]:
        assert target.unconnected_queue().execute(command).status == out_of_sequence
    controller = target.controller(enable=False)
    assert controller.admin.execute(identify).status == out_of_sequence
    assert controller.admin.execute(commands.connect(NQN, HOST_NQN)).status == out_of_sequence
    assert refusal(target, qid=1, cntlid=controller.cntlid)[0] != Status.SUCCESS
    controller.enable()
    catch_up(controller.io_queue())


def test_a_subsystem_admits_no_host_until_told_to(target):
    rpc, nqn = target.rpc, NQN + "-closed"
    rpc.nvmf_create_subsystem(nqn=nqn)
    rpc.nvmf_subsystem_add_listener(nqn=nqn, listen_address=target.export.address)
    assert status_of_connecting(target, nqn=nqn) == Status.CONNECT_INVALID_HOST
    rpc.nvmf_subsystem_add_host(nqn=nqn, host=HOST_NQN)
    assert status_of_connecting(target, nqn=nqn) == Status.SUCCESS
    stranger = {"nqn": nqn, "host_nqn": OTHER_HOST_NQN}
    assert status_of_connecting(target, **stranger) == Status.CONNECT_INVALID_HOST
    rpc.nvmf_subsystem_allow_any_host(nqn=nqn, allow_any_host=True)
    assert status_of_connecting(target, **stranger) == Status.SUCCESS
    rpc.nvmf_subsystem_allow_any_host(nqn=nqn, allow_any_host=False)
    assert status_of_connecting(target, **stranger) == Status.CONNECT_INVALID_HOST


def test_a_subsystem_is_reached_only_through_its_own_listeners(target, serve):
    other = serve(target.daemon, NQN + "2", "Malloc1")
    assert status_of_connecting(target, other.address) != Status.SUCCESS


def test_a_removed_host_is_dropped_and_others_stay(shared_daemon, serve):
    target = serve(shared_daemon, allow_any_host=False)
    stalled = target.add_stalled()
    for host in (HOST_NQN, OTHER_HOST_NQN):
        target.call("add_host", host=host)
    removed, staying = target.controller(), target.queue(host_nqn=OTHER_HOST_NQN)
    queue = removed.io_queue()
    queue.submit(commands.read(stalled, 0, 512))
    catch_up(queue)
    target.call("remove_host", host=HOST_NQN)
    assert [listed["hostnqn"] for listed in target.call("get_controllers")] == [OTHER_HOST_NQN]
    removed.admin.wait_closed()
    queue.wait_closed()
    assert status_of_connecting(target) == Status.CONNECT_INVALID_HOST
    catch_up(staying)


def test_removing_a_listener_drops_only_its_connections(target):
    staying = target.queue(address=target.listen())
    dropped = target.queue()
    target.call("remove_listener", listen_address=target.export.address)
    dropped.wait_closed()
    with pytest.raises(ConnectionRefusedError):
        target.connection()
    catch_up(staying)


def test_deleting_a_subsystem_under_load_spares_its_neighbour(target, serve, nvme_load):
    neighbour = serve(target.daemon, NQN + "2", "Malloc1", port=target.export.port).queue()
    dropped = target.queue()
    load = nvme_load.start(target.export, "-t", 60, "-c", 2, "-q", 32, "-M", 50, "-o", 16384)
    target.wait_for_queues(5)
    target.wait_for_load()
    target.rpc.nvmf_delete_subsystem(nqn=NQN)
    dropped.wait_closed()
    assert "failed" in load.wait(check=False)
    assert not target.rpc.bdev_get_bdevs(name="Malloc0")[0]["claimed"]
    catch_up(neighbour)


def test_io_queues_end_with_their_admin_queue(target):
    controller = target.controller()
    queue = controller.io_queue()
    controller.admin.reset()
    queue.wait_closed()
    wait_until(lambda: not target.call("get_controllers"), "the controller to go")


def test_keep_alives_hold_off_the_timeout_and_silence_does_not(target):
    kept = target.controller(kato_ms=1000)
    started = time.monotonic()
    silent = target.controller(kato_ms=1500)
    silent_queue = silent.io_queue()

    def only_one_is_left():
        kept.keep_alive()
        return len(target.call("get_controllers")) == 1

    wait_until(only_one_is_left, "the keep-alive timeout")
    assert time.monotonic() - started >= 1.5
    silent.admin.wait_closed()
    silent_queue.wait_closed()
    catch_up(kept.io_queue())


def test_the_keep_alive_timeout_can_be_changed(target):
    controller = target.controller(kato_ms=600_000)
    assert controller.get_feature(Feature.KEEP_ALIVE_TIMER) == 600_000
    controller.set_feature(Feature.KEEP_ALIVE_TIMER, 200)
    controller.admin.wait_closed()


def test_silence_times_out_before_connect_but_not_after_it(target):
    """One test, since each case takes as long as the deadline."""
    no_keep_alive = target.queue(kato_ms=0)
    started = time.monotonic()
    silent, partial = target.connection(), target.connection()
    partial.send_bytes(pdu.ic_req().encode()[:100])
    initialized, refused = target.unconnected_queue(), target.unconnected_queue()
    refused.execute(commands.connect(NQN + "x", HOST_NQN))

    silent.wait_closed(2 * CONNECT_DEADLINE_SECONDS)
    assert time.monotonic() - started > CONNECT_DEADLINE_SECONDS - 1
    for connection in (partial, initialized, refused):
        connection.wait_closed()
    catch_up(no_keep_alive)


def test_keep_alives_that_came_in_time_count_after_a_pause(build, start_daemon, serve):
    """More hosts than a reactor hears in one turn."""
    target = serve(start_daemon("-m", hex(1 << build.cores[0])))
    controllers = [target.controller(kato_ms=600_000) for _ in range(100)]
    # All at once, since to connect them may itself take longer than this.
    shorten = commands.set_feature(Feature.KEEP_ALIVE_TIMER, 3000)
    for admin, request in [(each.admin, each.admin.submit(shorten)) for each in controllers]:
        assert admin.wait(request).status == Status.SUCCESS
    with target.daemon.suspended():
        sent = [controller.admin.submit(commands.keep_alive()) for controller in controllers]
        time.sleep(3.2)
    for controller, request in zip(controllers, sent, strict=True):
        assert controller.admin.wait(request).status == Status.SUCCESS
        controller.keep_alive()


@pytest.mark.parametrize("leave", ["close", "reset"])
def test_a_write_whose_host_has_left_is_not_stored(target, leave):
    """The host has sent it again on another path, and perhaps newer data after it."""
    queue, witness = target.queue(), target.queue()
    with target.daemon.suspended():
        queue.submit(commands.write(1, 0, noise(512)))
        getattr(queue, leave)()
    target.wait_for_queues(3)
    assert witness.read(1, 0, 512) == bytes(512)
