"""Connections that are not admitted yet are limited in number, time and memory."""

import resource
import select

import pytest
from guarded import HOST_KEY, MUTUAL, PSK, admit_mutually, connected
from served import KIB, NQN

from support import nvme
from support.nvme import HOST_NQN, commands, pdu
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
    assert "see max_unadmitted" in daemon.log()


def test_a_flood_leaves_half_of_the_descriptors(start_daemon, serve):
    limit = resource.RLIMIT_NOFILE, (200, 200)
    target = serve(start_daemon(preexec=lambda: resource.setrlimit(*limit)))
    flood = [target.unconnected_queue() for _ in range(300)]
    wait_until(lambda: len(still_open(flood)) == 100, "the oldest to be closed")
    target.queue().read(1, 0, 512)


def test_each_stage_has_a_deadline_that_talk_does_not_extend(target):
    admit_mutually(target, psk=PSK)
    admitted, shaking, talker = target.queue(keys=MUTUAL), target.connection(), connected(target)
    shaking.send_bytes(b"\x16\x03\x01")
    halfway = Chap(connected(target, kato_ms=3600_000), HOST_KEY).begin()

    def is_closed():
        try:
            talker.execute(commands.keep_alive())
        except nvme.Closed:
            return True
        return False

    wait_until(is_closed, "the deadline", timeout=30, interval=0.5)
    shaking.wait_closed()
    halfway.queue.wait_closed()
    admitted.read(1, 0, 512)
    assert "did not authenticate" in target.daemon.log()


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
