"""The target's DH-HMAC-CHAP, against a host that shares no code with it."""

import itertools
from dataclasses import replace

import pytest
from guarded import (
    CONTROLLER_KEY,
    HOST_KEY,
    MUTUAL,
    WRONG_KEY,
    admit,
    admit_mutually,
    connect_status,
    connected,
)
from refusals import refusal
from served import OTHER_HOST_NQN, noise

from support import nvme
from support.keys import HASHES, Key
from support.nvme import DISCOVERY_NQN, HOST_NQN, Status, chap, commands
from support.nvme.chap import Chap, Refused
from support.nvme.commands import Cns, Property

WRONG_PROOF, NO_PROTOCOL, NO_CONCATENATION, NO_HASH, NO_GROUP, BAD_PAYLOAD, BAD_MESSAGE = range(
    1, 8
)


@pytest.fixture
def guarded(target):
    return admit_mutually(target)


def reason_for_refusal(exchange, message):
    """The queue must then be closed, having run nothing."""
    exchange.send(message)
    with pytest.raises(Refused) as caught:
        exchange.receive(None)
    assert_is_turned_away(exchange.queue)
    return caught.value.reason


def assert_is_turned_away(queue):
    with pytest.raises(nvme.Closed):
        while True:
            assert queue.execute(commands.property_get(Property.VS)).status != Status.SUCCESS


@pytest.mark.parametrize("group", range(6), ids=chap.GROUPS)
@pytest.mark.parametrize("hash_", HASHES, ids=HASHES.get)
def test_each_hash_and_group(guarded, hash_, group):
    keys = HOST_KEY, CONTROLLER_KEY if (hash_ + group) % 2 else None
    queue = guarded.queue(keys=(*keys, [hash_], [group]))
    queue.write(1, 0, noise(512))
    assert queue.read(1, 0, 512) == noise(512)
    terms = {"state": "completed", "digest": HASHES[hash_], "dhgroup": chap.GROUPS[group]}
    assert [each["auth"] for each in guarded.call("get_qpairs")] == [terms, terms]


def test_each_form_of_key(target):
    for hash_, length in itertools.product(range(4), [32, 48, 64]):
        key, host = Key.chap("a", hash_, length), f"{HOST_NQN}-{hash_}-{length}"
        admit(target, host, dhchap_key=key, dhchap_ctrlr_key=key)
        target.controller(host_nqn=host, keys=(key, key, [2], [0])).keep_alive()


def test_a_shared_secret_keeps_its_leading_zeroes(guarded):
    exchange = Chap(connected(guarded), *MUTUAL, groups=[1]).begin()
    exchange.exponent = 2
    while exchange.shared_secret() >> 2040:
        exchange.exponent += 1
    exchange.finish().queue.run(commands.property_get(Property.VS))


def test_the_target_chooses_within_its_options(start_daemon, serve):
    target = admit_mutually(serve(start_daemon()))

    def chosen():
        exchange = Chap(connected(target), HOST_KEY).run()
        return HASHES[exchange.hash], chap.GROUPS[exchange.group]

    assert chosen() == ("sha512", "ffdhe3072")
    target.rpc.nvmf_set_config(dhchap_digests=["sha256"], dhchap_dhgroups=["null", "ffdhe2048"])
    assert chosen() == ("sha256", "ffdhe2048")
    for offer, reason in [({"hashes": [2, 3, 9]}, NO_HASH), ({"groups": [2, 5, 6]}, NO_GROUP)]:
        exchange = Chap(connected(target), HOST_KEY, **offer)
        assert reason_for_refusal(exchange, exchange.negotiate()) == reason


def test_no_other_command_runs_at_any_step_on_any_queue(guarded):
    controller = guarded.controller(keys=MUTUAL)
    others = [
        commands.property_get(Property.CAP),
        commands.property_set(Property.CC, 1),
        commands.identify(Cns.CONTROLLER),
        commands.keep_alive(),
        commands.read(1, 0, 512),
        commands.write(1, 0, noise(512)),
        commands.register(1, 0, new_key=1),
    ]
    for queue in (connected(guarded), connected(guarded, qid=1, cntlid=controller.cntlid)):
        exchange = Chap(queue, *MUTUAL)
        for step in [
            lambda it: it.send(it.negotiate()),
            Chap.take_challenge,
            lambda it: it.send(it.reply()),
            Chap.take_success,
            lambda it: it.send(it.last_word()),
        ]:
            assert {queue.execute(it).status for it in others} == {Status.AUTHENTICATION_REQUIRED}
            assert Status.SUCCESS not in queue.compare_and_write(1, 0, bytes(512), noise(512))
            assert guarded.call("get_qpairs")[-1 - queue.qid]["state"] == "authenticating"
            step(exchange)
    assert queue.read(1, 0, 512) == bytes(512)


def test_a_wrong_key_is_refused_and_logged(guarded):
    exchange = Chap(connected(guarded), WRONG_KEY, CONTROLLER_KEY).begin()
    assert reason_for_refusal(exchange, exchange.reply()) == WRONG_PROOF
    guarded.wait_for_queues(0)
    guarded.daemon.wait_for_log("its key is not its dhchap_key")


def test_a_wrong_key_on_an_io_queue_leaves_the_controller_alone(guarded):
    controller = guarded.controller(keys=MUTUAL)
    squatter = connected(guarded, qid=1, cntlid=controller.cntlid)
    queue = controller.io_queue(qid=1)
    exchange = Chap(squatter, WRONG_KEY).begin()
    assert reason_for_refusal(exchange, exchange.reply()) == WRONG_PROOF
    queue.read(1, 0, 512)


def test_two_queues_cannot_both_earn_one_id(guarded):
    controller = guarded.controller(keys=MUTUAL)
    late = connected(guarded, qid=1, cntlid=controller.cntlid)
    controller.io_queue(qid=1)
    assert connect_status(Chap(late, *MUTUAL).run) == Status.COMMAND_SEQUENCE_ERROR
    assert_is_turned_away(late)


def test_a_reply_cannot_be_replayed_or_reflected(guarded):
    first, second, third = (Chap(connected(guarded), *MUTUAL, groups=[0]) for _ in range(3))
    second.transaction = first.transaction
    assert reason_for_refusal(second.begin(), first.begin().reply()) == WRONG_PROOF
    assert (
        reason_for_refusal(third.begin(), third.reply(own_challenge=third.challenge)) == WRONG_PROOF
    )


def test_a_host_that_rejects_the_subsystem_is_closed(guarded):
    exchange = Chap(connected(guarded), *MUTUAL).begin()
    exchange.send(exchange.reply())
    exchange.take_success()
    exchange.send(exchange.last_word(chap.HOST_FAILURE))
    assert_is_turned_away(exchange.queue)


def test_a_proof_is_refused_where_the_subsystem_has_no_key(target):
    exchange = Chap(connected(admit(target, dhchap_key=HOST_KEY)), *MUTUAL).begin()
    assert reason_for_refusal(exchange, exchange.reply()) == WRONG_PROOF


def test_values_that_would_fix_the_shared_secret_are_refused(guarded):
    prime = chap.prime(1)
    for value in (0, 1, prime - 1, prime, 2**2048 - 1):
        exchange = Chap(connected(guarded), HOST_KEY, groups=[1]).begin()
        assert reason_for_refusal(exchange, exchange.reply(value)) == BAD_PAYLOAD


def patched(message, offset, *values):
    return message[:offset] + bytes(values) + message[offset + len(values) :]


def test_malformed_messages_are_refused(guarded):
    for spoil, reason in [
        (lambda it: it.negotiate()[:-1], BAD_PAYLOAD),
        (lambda it: it.negotiate()[:3], BAD_PAYLOAD),
        (lambda it: patched(it.negotiate(), 7, 200), BAD_PAYLOAD),
        (lambda it: patched(it.negotiate(), 8, 2), NO_PROTOCOL),
        (lambda it: patched(it.negotiate(), 10, 31), BAD_PAYLOAD),
        (lambda it: it.negotiate(concatenation=2), NO_CONCATENATION),
        (Chap.last_word, BAD_MESSAGE),
        (lambda it: it.begin().last_word(), BAD_MESSAGE),
        (lambda it: it.begin().negotiate(), BAD_MESSAGE),
        (lambda it: it.send(it.negotiate()) or it.negotiate(), BAD_MESSAGE),
        (lambda it: it.begin().reply()[:-1], BAD_PAYLOAD),
        (lambda it: patched(it.begin().reply(), 4, ~it.transaction & 0xFF), BAD_PAYLOAD),
        (lambda it: patched(it.begin().reply(), 6, 0), BAD_PAYLOAD),
        (lambda it: patched(it.begin().reply(), 10, 0, 0), BAD_PAYLOAD),
        (lambda it: patched(it.begin().reply(), 10, 0, 8) + bytes(2048), BAD_PAYLOAD),
    ]:
        exchange = Chap(connected(guarded), *MUTUAL)
        assert reason_for_refusal(exchange, spoil(exchange)) == reason


def test_malformed_commands_fail_and_spoil_nothing(guarded):
    queue = connected(guarded)
    exchange = Chap(queue, *MUTUAL)
    send, receive = (
        commands.authentication_send(exchange.negotiate()),
        commands.authentication_receive,
    )
    for command, status in [
        (receive(4096), Status.COMMAND_SEQUENCE_ERROR),
        (receive(1 << 16), Status.INVALID_FIELD),
        (replace(send, dwords=(0xE8010100, 72)), Status.INVALID_FIELD),
        (replace(send, dwords=(send.dwords[0], 73)), Status.SGL_LENGTH_INVALID),
        (send, Status.SUCCESS),
        (receive(16), Status.INVALID_FIELD),
    ]:
        assert queue.execute(command, in_capsule=False).status == status
    exchange.take_challenge()
    exchange.finish().queue.run(commands.property_get(Property.VS))


def test_new_keys_apply_from_the_next_authentication(guarded, add_key):
    controller = guarded.controller(keys=MUTUAL)
    queue, event = controller.io_queue(), controller.request_event()
    guarded.call("set_keys", host=HOST_NQN, dhchap_key=add_key(guarded, "new", WRONG_KEY))
    assert guarded.rpc.nvmf_get_subsystems(nqn=guarded.nqn)[0]["hosts"] == [
        {"nqn": HOST_NQN, "dhchap_key": "new"}
    ]
    for each in (controller.admin, queue):
        Chap(each, WRONG_KEY).begin()  # And never finish.
        exchange = Chap(each, WRONG_KEY).begin()
        queue.read(1, 0, 512)
        exchange.finish()
    assert not event.done

    exchange = Chap(controller.admin, HOST_KEY).begin()
    assert reason_for_refusal(exchange, exchange.reply()) == WRONG_PROOF
    queue.wait_closed()
    assert refusal(guarded.call, "set_keys", host=OTHER_HOST_NQN).code == -22


def test_a_key_that_is_withdrawn_halfway_admits_no_one(guarded, add_key):
    exchange = Chap(connected(guarded), *MUTUAL).begin()
    guarded.rpc.keyring_file_remove_key(name="dhchap_key-host")
    add_key(guarded, "dhchap_key-host", WRONG_KEY)
    assert connect_status(exchange.finish) == Status.COMMAND_SEQUENCE_ERROR
    assert_is_turned_away(exchange.queue)


def test_a_new_psk_leaves_the_other_keys(guarded, add_key):
    guarded.call("set_keys", host=HOST_NQN, psk=add_key(guarded, "psk", Key.tls("new")))
    assert connected(guarded).must_authenticate
    guarded.call("set_keys", host=HOST_NQN, psk="psk", dhchap_key="")
    assert not connected(guarded).must_authenticate


def test_a_queue_joins_only_with_its_controllers_protection(guarded):
    proven = guarded.controller(keys=MUTUAL)
    guarded.call("set_keys", host=HOST_NQN)
    unproven = guarded.controller()
    assert connect_status(proven.io_queue) == Status.CONNECT_INVALID_HOST
    guarded.call("set_keys", host=HOST_NQN, dhchap_key="dhchap_key-host")
    assert connect_status(unproven.io_queue) == Status.CONNECT_INVALID_HOST

    other = guarded.unconnected_queue()
    status = connect_status(other.connect, guarded.nqn, OTHER_HOST_NQN, qid=1, cntlid=proven.cntlid)
    assert status == Status.CONNECT_INVALID_PARAMETERS


def test_a_queue_authenticates_where_writes_carry_no_data(start_daemon, serve):
    daemon = start_daemon()
    daemon.rpc.nvmf_create_transport(trtype="TCP", in_capsule_data_size=0)
    queue = admit_mutually(serve(daemon)).queue(keys=MUTUAL)
    Chap(queue, *MUTUAL).run()
    queue.read(1, 0, 512)


def test_discovery_can_ask_for_a_key_too(daemon, serve, add_key):
    target, key = serve(daemon), add_key(daemon, "key", HOST_KEY)
    daemon.rpc.nvmf_subsystem_add_host(nqn=DISCOVERY_NQN, host=HOST_NQN, dhchap_key=key)
    assert connect_status(nvme.discover, target.address) == Status.AUTHENTICATION_REQUIRED
    assert nvme.discover(target.address, keys=[HOST_KEY])[0].subnqn == target.nqn


def test_hosts_that_are_removed_during_key_exchange_leave_nothing(guarded):
    for exchange in [Chap(connected(guarded), HOST_KEY, groups=[5]) for _ in range(40)]:
        exchange.queue.submit(commands.authentication_send(exchange.negotiate()))
    guarded.call("remove_host", host=HOST_NQN)
    assert guarded.call("get_qpairs") == []
