"""What hosts have under way, or have set up, outlasts an upgrade."""

import os
import socket
from pathlib import Path

import pytest
from served import DIGESTS, KIB, MIB, NAMESPACES_CHANGED, NQN, catch_up, noise
from successors import Step, held_at

from support import nvme
from support.keys import Key
from support.nvme import DISCOVERY_NQN, HOST_NQN, Status, commands, pdu, structures
from support.nvme.chap import Chap
from support.nvme.commands import Feature, Log, Property
from support.nvme.tls import derive
from support.storage import image
from support.waiting import wait_until


def has_read_all(queue):
    """Whether the daemon has taken all that was sent from its socket."""
    ours, theirs = (
        f":{end[1]:04X}" for end in (queue.socket.getsockname(), queue.socket.getpeername())
    )
    with open("/proc/net/tcp") as table:
        rows = [row.split() for row in table]
    return all(
        int(row[4].split(":")[row[1].endswith(theirs)], 16) == 0
        for row in rows
        if {row[1][-5:], row[2][-5:]} == {ours, theirs}
    )


def send_now(queue, wire):
    queue.send_bytes(wire)
    wait_until(lambda: has_read_all(queue), "the daemon to read", interval=0.002)


@pytest.mark.parametrize("digests", [{}, DIGESTS], ids=["plain", "digests"])
def test_a_command_may_be_cut_at_any_byte(target, digests):
    controller, cuts = target.controller(**digests), []
    for lba, cut in enumerate([1, 7, 8, 71, 72, 74, 76, 77, 2000, -5, -4, -2, -1]):
        queue = controller.io_queue()
        request, capsule = queue.prepare(commands.write(1, 8 * lba, noise(4 * KIB, lba)))
        wire = capsule.encode(queue.sending)
        send_now(queue, wire[:cut])
        cuts.append((queue, request, wire[cut:]))
    target.daemon.upgrade()
    for lba, (queue, request, rest) in enumerate(cuts):
        queue.send_bytes(rest)
        assert queue.wait(request).status == Status.SUCCESS
        assert queue.read(1, 8 * lba, 4 * KIB) == noise(4 * KIB, lba)


@pytest.mark.parametrize("digests", [{}, DIGESTS], ids=["plain", "digests"])
def test_solicited_data_goes_on_where_it_was(target, digests):
    queue = target.queue(**digests)
    data = [noise(64 * KIB, i) for i in range(3)]
    writes = [
        queue.submit(commands.write(1, 128 * i, data[i]), answers_r2t=False) for i in range(3)
    ]
    tags = [queue.wait_for_r2t(write)[0] for write in writes]

    def piece(index, start, end):
        unit = pdu.h2c_data(
            writes[index].cid, tags[index], start, data[index][start:end], last=end == 64 * KIB
        )
        return unit.encode(queue.sending)

    queue.send_solicited(writes[0])
    queue.wait(writes[0])
    middle = piece(2, 8 * KIB, 32 * KIB)
    send_now(queue, piece(2, 0, 8 * KIB) + middle[:5000])
    target.daemon.upgrade()
    target.daemon.upgrade()
    queue.send_bytes(middle[5000:] + piece(1, 0, 64 * KIB) + piece(2, 32 * KIB, 64 * KIB))
    assert [queue.wait(write).status for write in writes] == [Status.SUCCESS] * 3
    assert [queue.read(1, 128 * i, 64 * KIB) for i in range(3)] == data


@pytest.mark.parametrize("medium", ["ram", "file", "zero_copy"])
def test_a_host_that_does_not_read_holds_nothing_up(target, storage, medium):
    nsid, data = 1, noise(128 * KIB)
    if medium == "zero_copy":
        target.rpc.sock_impl_set_options(impl_name="posix", enable_zerocopy_send_server=True)
    if medium != "ram":
        target.rpc.bdev_aio_create(
            name="File", filename=str(image(storage.folder())), block_size=512
        )
        nsid = target.add_namespace("File")
    queue = target.queue(hpda=7)
    queue.write(nsid, 0, data)
    queue.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
    requests = [queue.submit(commands.read(nsid, 0, len(data))) for _ in range(120)]
    refused = queue.submit(commands.read(nsid, 1 << 40, 512))
    wait_until(lambda: has_read_all(queue), "the daemon to read")
    target.daemon.upgrade()
    assert all(queue.wait(request).data == data for request in requests)
    assert queue.wait(refused).status == Status.LBA_OUT_OF_RANGE

    def is_resting():
        """A report of the old daemon's sends that nobody collects would keep a reactor awake."""
        tids = [each["tid"] for each in target.rpc.framework_get_reactors()["reactors"]]
        return all(Path(f"/proc/{tid}/stat").read_text().split()[2] == "S" for tid in tids)

    wait_until(is_resting, "the reactors to sleep")


def test_a_fused_pair_may_be_split(target):
    controller, old, new = target.controller(), noise(512, 1), noise(512, 2)
    alone, solicited = controller.io_queue(), controller.io_queue()
    alone.write(1, 0, old * 2)
    first, second = commands.compare_and_write(1, 0, old, new)
    compare, capsule = alone.prepare(first)
    send_now(alone, capsule.encode(alone.sending))
    pair = solicited.submit_fused(1, 1, old, new, in_capsule=False, answers_r2t=False)
    solicited.wait_for_r2t(pair[0])
    solicited.send_solicited(pair[0])
    solicited.wait_for_r2t(pair[1])

    target.daemon.upgrade()
    assert (alone.execute(second).status, alone.wait(compare).status) == (Status.SUCCESS,) * 2
    solicited.send_solicited(pair[1])
    assert [solicited.wait(half).status for half in pair] == [Status.SUCCESS] * 2
    assert alone.read(1, 0, 1024) == new * 2


def test_a_half_that_has_failed_still_fails_its_partner(target):
    queue = target.queue(**DIGESTS)
    first, second = commands.compare_and_write(1, 0, bytes(512), noise(512))
    compare, capsule = queue.prepare(first)
    send_now(queue, capsule.encode(queue.sending, bad_data_digest=True))
    target.daemon.upgrade()
    assert queue.execute(second).status != Status.SUCCESS
    assert queue.wait(compare).status == Status.TRANSIENT_TRANSPORT_ERROR
    assert queue.read(1, 0, 512) == bytes(512)


def test_a_host_that_shuts_down_and_withholds_its_data_holds_nothing_up(target):
    controller = target.controller()
    queue = controller.io_queue()
    queue.wait_for_r2t(queue.submit(commands.write(1, 0, noise(64 * KIB)), answers_r2t=False))
    controller.begin_shutdown()
    target.daemon.upgrade()
    assert controller.is_shut_down()
    assert target.queue().read(1, 0, 64 * KIB) == bytes(64 * KIB)


def test_a_connection_ends_when_the_successor_closes_it(target):
    queue = target.queue()
    with held_at(target.daemon, Step.LET_GO):
        queue.socket.shutdown(socket.SHUT_WR)
        queue.wait_closed()


def test_a_copy_onto_its_own_tail_goes_on_and_does_not_start_again(target):
    target.rpc.bdev_malloc_create(name="Base", num_blocks=16 * MIB // 512, block_size=512)
    nsid, data = target.add_delayed(write_us=100_000), noise(12 * MIB)
    queue = target.queue()
    pieces = range(0, len(data), 128 * KIB)
    queue.execute_all(commands.write(nsid, at // 512, data[at : at + 128 * KIB]) for at in pieces)
    with held_at(target.daemon, Step.CAUGHT_UP):
        written = target.counters("Base")["num_write_ops"]
        copy = queue.submit(commands.copy(nsid, 8, [(0, len(data) // 512)]))
        wait_until(lambda: target.counters("Base")["num_write_ops"] > written, "the copy to begin")
    assert queue.wait(copy).status == Status.SUCCESS
    assert target.counters("Base")["num_write_ops"] > 0, "the copy had ended before the pause"
    reads = queue.execute_all(commands.read(nsid, 8 + at // 512, 128 * KIB) for at in pieces)
    assert b"".join(read.data for read in reads) == data


def test_commands_behind_a_rate_limit_do_not_delay_it(target):
    target.rpc.bdev_set_qos_limit(name="Malloc0", rw_mbytes_per_sec=1)
    queue = target.queue()
    reads = [queue.submit(commands.read(1, 0, 128 * KIB)) for _ in range(100)]
    target.daemon.upgrade()
    assert all(queue.wait(read).status == Status.SUCCESS for read in reads)
    limits = target.rpc.bdev_get_bdevs(name="Malloc0")[0]["assigned_rate_limits"]
    assert limits["rw_mbytes_per_sec"] == 1


def test_a_controller_keeps_what_its_host_has_set(daemon, serve):
    target = serve(daemon, ana_reporting=True)
    target.controller().close()
    controller = target.controller(kato_ms=60_000, flow_control=False)
    queue = controller.io_queue()
    features = {Feature.ARBITRATION: 3, Feature.WRITE_CACHE: 0, Feature.ERROR_RECOVERY: 77}
    for feature, value in features.items():
        controller.set_feature(feature, value)
    controller.set_feature(Feature.RESERVATION_MASK, 4, nsid=1)
    controller.enable_notices()
    assert queue.execute(commands.read(1, 1 << 40, 512)).status == Status.LBA_OUT_OF_RANGE
    target.wait_for_queues(2)

    def picture():
        return (
            [controller.get_feature(each) for each in (*features, Feature.ASYNC_EVENTS)],
            controller.get_feature(Feature.KEEP_ALIVE_TIMER),
            controller.get_feature(Feature.RESERVATION_MASK, nsid=1),
            [controller.get_property(each) for each in Property],
            controller.identify(),
            controller.descriptors(1),
            controller.ana_log(),
            controller.log(Log.ERRORS, 1024),
            target.call("get_controllers"),
            [(each["qid"], each["peer_address"]) for each in target.call("get_qpairs")],
        )

    before = picture()
    daemon.upgrade()
    assert picture() == before
    assert controller.io_queue().read(1, 0, 512) == queue.read(1, 0, 512)
    assert target.controller().cntlid == controller.cntlid + 1
    controller.shut_down()


def test_events_are_neither_lost_nor_made_up(target):
    waiting, unasked = target.controller(), target.controller()
    unasked.enable_notices()
    added = target.add_null()
    waiting.changed_namespaces()
    waiting.enable_notices()
    request = waiting.request_event()

    target.daemon.upgrade()
    assert unasked.wait_for_event(unasked.request_event()) == NAMESPACES_CHANGED
    assert unasked.changed_namespaces() == [added]
    waiting.keep_alive()
    assert not request.done
    target.call("remove_ns", nsid=added)
    assert waiting.wait_for_event(request) == NAMESPACES_CHANGED


def test_discovery_sees_no_change(target):
    target.listen()
    target.call("remove_listener", listen_address=target.export.address)
    address = target.listen()
    discovery = target.controller(address, DISCOVERY_NQN)
    before = discovery.discovery_log()
    target.daemon.upgrade()
    assert discovery.discovery_log() == before


def test_a_silent_host_still_times_out(start_daemon, serve):
    daemon = start_daemon()
    daemon.rpc.call("nvmf_create_transport", {"trtype": "TCP", "kas": 1, "min_kato": 100})
    controller = serve(daemon).controller()
    with held_at(daemon, Step.CAUGHT_UP):
        controller.set_feature(Feature.KEEP_ALIVE_TIMER, 1000)
    controller.admin.wait_closed()
    daemon.wait_for_log("sent no keep-alive")


def test_hosts_that_are_connecting_carry_on(target):
    silent, greeted = target.connection(), target.unconnected_queue(**DIGESTS)
    with held_at(target.daemon, Step.TAKEN):
        late = target.connection()
    silent.initialize()
    late.initialize()
    assert greeted.connect(NQN, HOST_NQN)


@pytest.mark.parametrize("persistence", [0, 3], ids=["volatile", "persistent"])
def test_a_fence_made_as_the_successor_gets_ready_holds(keeper, serve, persistence):
    target = serve(keeper)
    holder, fenced = (target.controller(host_id=bytes([i]) * 16) for i in (1, 2))
    queues = holder.io_queue(), fenced.io_queue()
    with held_at(keeper, Step.CAUGHT_UP):
        for key, queue in enumerate(queues, 1):
            queue.run(commands.register(1, 0, 0, key << 62, persistence=persistence))
        queues[0].run(commands.acquire(1, 1, 1, 1 << 62, 2 << 62))
        queues[0].run(commands.acquire(1, 0, 1, 1 << 62))
        report = queues[0].run(commands.reservation_report(1)).data

    assert queues[0].run(commands.reservation_report(1)).data == report
    assert queues[1].execute(commands.write(1, 0, bytes(512))).status == Status.RESERVATION_CONFLICT
    assert structures.reservation_notice(fenced.log(Log.RESERVATIONS, 64)).type == 1

    target.add_null()
    keeper.kill()
    keeper.start()
    status = target.queue(host_id=bytes([2]) * 16).execute(commands.write(1, 0, bytes(512))).status
    assert status == (Status.RESERVATION_CONFLICT if persistence else Status.SUCCESS)


def test_a_host_that_has_authenticated_stays_and_one_that_has_not_stays_out(target, tmp_path):
    key = Key.chap("host")
    target.call("add_host", host=HOST_NQN, dhchap_key=key.add(target.rpc, tmp_path, "host"))
    os.unlink(tmp_path / "host")
    queue, stranger = target.queue(keys=(key,)), target.unconnected_queue()
    stranger.connect(NQN, HOST_NQN)
    before = [each["auth"] for each in target.call("get_qpairs")]

    target.daemon.upgrade()
    assert [each["auth"] for each in target.call("get_qpairs")] == before
    catch_up(queue)
    refused = stranger.execute(commands.property_get(Property.CAP))
    assert refused.status == Status.AUTHENTICATION_REQUIRED
    Chap(stranger, key).run()
    stranger.run(commands.property_get(Property.CAP))


def test_tls_is_closed_only_past_the_commit_and_can_come_back(target, tmp_path):
    key = Key.tls("host")
    target.call("add_host", host=HOST_NQN, psk=key.add(target.rpc, tmp_path, "psk"))
    secure = {"address": target.listen(secure_channel=True), "psk": derive(key, HOST_NQN, NQN)}
    queue, plain = target.queue(**secure), target.queue()
    queue.write(1, 0, noise(512))
    with held_at(target.daemon, Step.TAKEN):
        unmade = queue.submit(commands.write(1, 0, bytes(512)))
    with pytest.raises(nvme.Closed):
        queue.wait(unmade)
    assert target.queue(**secure).read(1, 0, 512) == plain.read(1, 0, 512) == noise(512)
