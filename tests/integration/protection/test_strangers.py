"""Connections that are not admitted yet are limited in number, time and memory."""

import resource
import select
import time

import pytest
from guarded import HOST_KEY, MUTUAL, PSK, admit_mutually, connect_status, connected
from served import KIB, NQN, Target

from support import nvme
from support.nvme import DISCOVERY_NQN, HOST_NQN, commands, pdu
from support.nvme.chap import Chap
from support.waiting import wait_until

ELSEWHERE = "127.0.0.9"


def still_open(connections):
    poller = select.poll()
    for connection in connections:
        poller.register(connection.socket, select.POLLRDHUP)
    closed = dict(poller.poll(0))
    return [each for each in connections if each.socket.fileno() not in closed]


def test_a_flood_displaces_only_its_own_oldest_connections(daemon, serve):
    daemon.rpc.nvmf_set_config(max_unadmitted=16)
    target = admit_mutually(serve(daemon))
    admitted = [target.queue(keys=MUTUAL) for _ in range(10)]
    patient = target.unconnected_queue(source=ELSEWHERE)
    flood = [connected(target) if i % 2 else target.unconnected_queue() for i in range(100)]
    wait_until(lambda: still_open(flood) == flood[-15:], "the oldest to be closed")

    patient.connect(NQN, HOST_NQN)
    Chap(patient, *MUTUAL).run()
    for queue in [*admitted, target.queue(keys=MUTUAL)]:
        queue.read(1, 0, 512)
    daemon.wait_for_log("see max_unadmitted")


def test_a_flood_from_many_addresses_spares_a_host_that_is_opening_its_queues(daemon, serve):
    daemon.rpc.nvmf_set_config(max_unadmitted=32)
    target = admit_mutually(serve(daemon))
    target.controller(keys=MUTUAL)
    opening = [target.unconnected_queue() for _ in range(8)]
    flood = [target.unconnected_queue(source=f"127.0.1.{1 + i % 50}") for i in range(100)]
    wait_until(lambda: len(still_open(flood)) == 24, "the flood to be thinned")
    assert still_open(opening) == opening


def lingering(target):
    connection = target.connection()
    connection.send_bytes(b"\xff" * 8)
    with pytest.raises(nvme.Terminated):
        connection.receive()


@pytest.mark.parametrize(
    "stranger",
    [
        Target.unconnected_queue,
        lambda it: it.controller(nqn=DISCOVERY_NQN, enable=False),
        lingering,
    ],
    ids=["silent", "discovery", "lingering"],
)
def test_a_flood_leaves_half_of_the_descriptors(start_daemon, serve, stranger):
    limit = resource.RLIMIT_NOFILE, (200, 200)
    target = serve(start_daemon(preexec=lambda: resource.setrlimit(*limit)))
    before = target.daemon.descriptor_count()
    for _ in range(300):
        stranger(target)
    assert target.daemon.descriptor_count() <= before + 100
    target.queue().read(1, 0, 512)


def test_strangers_cannot_keep_the_controller_ids(shared_daemon, serve):
    target = admit_mutually(serve(shared_daemon, min_cntlid=1, max_cntlid=2))
    squatters = [connected(target) for _ in range(2)]
    assert {target.controller(keys=MUTUAL).cntlid for _ in range(2)} == {1, 2}
    for squatter in squatters:
        squatter.wait_closed(timeout=5)
    assert connect_status(connected, target) == nvme.Status.CONNECT_BUSY


def test_a_stranger_cannot_hold_up_a_shutdown(target):
    controller = admit_mutually(target).controller(keys=MUTUAL)
    stranger = connected(target, qid=1, cntlid=controller.cntlid)
    send = commands.authentication_send(bytes(72))
    stranger.wait_for_r2t(stranger.submit(send, in_capsule=False, answers_r2t=False))
    controller.admin.timeout = 5
    controller.shut_down()


def test_each_stage_has_a_deadline_that_talk_does_not_extend(target):
    """But a socket may wait while its host proves its key on others."""
    admit_mutually(target, psk=PSK)
    admitted, shaking, talker = target.queue(keys=MUTUAL), target.connection(), connected(target)
    shaking.send_bytes(b"\x16\x03\x01")
    halfway = Chap(connected(target, kato_ms=3600_000), HOST_KEY).begin()

    busy = target.controller(keys=MUTUAL, source=ELSEWHERE)
    in_line = target.unconnected_queue(source=ELSEWHERE)

    def is_closed():
        busy.io_queue()
        try:
            talker.execute(commands.keep_alive())
        except nvme.Closed:
            return True
        return False

    wait_until(is_closed, "the deadline", timeout=30, interval=0.5)
    shaking.wait_closed()
    halfway.queue.wait_closed()
    admitted.read(1, 0, 512)
    time.sleep(0.5)
    in_line.connect(NQN, HOST_NQN, qid=99, cntlid=busy.cntlid)
    target.daemon.wait_for_log("did not authenticate")


def test_a_stranger_gets_few_slots_and_little_data(daemon, serve):
    daemon.rpc.nvmf_create_transport(trtype="TCP", in_capsule_data_size=128 * KIB)
    target = admit_mutually(serve(daemon))
    cntlid = target.controller(keys=MUTUAL).cntlid
    greedy, bulky = (connected(target, qid=1, cntlid=cntlid, entries=128) for _ in range(2))
    for _ in range(5):
        greedy.submit(
            commands.authentication_send(bytes(8 * KIB)), in_capsule=False, answers_r2t=False
        )
    with pytest.raises(nvme.Terminated):
        while True:
            greedy.process()
    bulky.send(pdu.capsule(commands.write(1, 0, bytes(16 * KIB)).encode(0, True), bytes(16 * KIB)))
    bulky.wait_terminated()


def test_key_exchange_holds_up_neither_io_nor_rpc_nor_another_address(target):
    """By order, not by time: these all end while the flood's exchanges are still in line."""
    queue = admit_mutually(target).queue(keys=MUTUAL)
    flood = [Chap(connected(target), HOST_KEY, groups=[5]) for _ in range(500)]
    for exchange in flood:
        exchange.queue.submit(commands.authentication_send(exchange.negotiate()))
    for _ in range(20):
        queue.read(1, 0, 512)
    target.controller(source=ELSEWHERE, keys=(*MUTUAL, [1], [0]), enable=False)
    states = [each["auth"]["state"] for each in target.call("get_qpairs")]
    assert "negotiate" in states
