"""The reservation commands, by NVMe 1.4, section 8.8."""

from dataclasses import replace

import pytest
from cluster import (
    ACQUIRE,
    ALL,
    CLEAR,
    EXCLUSIVE,
    PERSIST,
    PREEMPT,
    PREEMPT_AND_ABORT,
    PREEMPTED,
    REGISTER,
    REGISTRANTS,
    REGISTRATION_PREEMPTED,
    RELEASED,
    REPLACE,
    TYPES,
    UNREGISTER,
    WRITE_ALL,
    WRITE_EXCLUSIVE,
    WRITE_REGISTRANTS,
    Member,
    registered,
)
from keeper import namespaces
from served import AN_HOUR_US, KIB, OTHER_HOST_NQN, catch_up, noise

from support.nvme import Status, commands
from support.nvme.commands import ALL_NAMESPACES, Feature
from support.storage import frozen, image
from support.waiting import wait_until

OK, CONFLICT, INVALID = Status.SUCCESS, Status.RESERVATION_CONFLICT, Status.INVALID_FIELD


@pytest.mark.parametrize(
    ("kind", "access"),  # Of a registrant, and of another host.
    [
        (WRITE_EXCLUSIVE, ("r", "r")),
        (EXCLUSIVE, ("", "")),
        (WRITE_REGISTRANTS, ("rw", "r")),
        (REGISTRANTS, ("rw", "")),
        (WRITE_ALL, ("rw", "r")),
        (ALL, ("rw", "")),
    ],
)
def test_who_may_read_and_write(target, kind, access):
    holder, registrant = registered(target, 2)
    assert holder.acquire(kind) == OK
    groups = {
        "r": [commands.read(1, 0, 512), commands.compare(1, 0, bytes(512))],
        "w": [
            commands.write(1, 0, bytes(512)),
            commands.write(1, 0, bytes(64 * KIB)),
            commands.write_zeroes(1, 0, 1),
            commands.deallocate(1, [(0, 1)]),
            commands.copy(1, 0, [(1, 1)]),
            commands.flush(1),
        ],
    }
    for member, allowed in zip(
        [holder, registrant, Member(target, 3)], ["rw", *access], strict=True
    ):
        for group, batch in groups.items():
            statuses = {request.status for request in member.queue.execute_all(batch)}
            assert statuses == {OK if group in allowed else CONFLICT}
        swapped = member.queue.compare_and_write(1, 0, bytes(512), bytes(512))
        assert swapped == (OK, OK) if "w" in allowed else CONFLICT in swapped
    assert holder.standing() == (kind, {1: 1, 2: kind >= WRITE_ALL})
    assert Member(target, 3, target.add_null()).write() == OK


def test_a_host_is_one_registrant_on_every_path_and_after_it_has_left(target):
    first, other = registered(target, 2)
    first.acquire(EXCLUSIVE)
    assert other.report().registrants[0].cntlid == first.controller.cntlid
    first.controller.close()
    wait_until(lambda: other.report().registrants[0].cntlid == 0xFFFF, "the host to leave")
    assert other.write() == CONFLICT
    target.address = target.listen()
    assert Member(target, 1).write() == OK


def test_hosts_without_an_id_are_told_apart(target):
    first = target.queue(host_id=bytes(16))
    first.run(commands.register(1, REGISTER, 0, 1))
    first.run(commands.acquire(1, ACQUIRE, EXCLUSIVE, 1))
    second = target.queue(host_id=bytes(16), host_nqn=OTHER_HOST_NQN)
    assert second.execute(commands.read(1, 0, 512)).status == CONFLICT


def test_registering(target):
    member, key = Member(target, 1), 2**64 - 1
    for arguments, fields, status in [
        ((UNREGISTER, 5), {}, CONFLICT),
        ((UNREGISTER, 5), {"ignore_key": True}, CONFLICT),
        ((REPLACE, 0, 5), {}, CONFLICT),
        ((REGISTER, 0, 0), {}, INVALID),
        ((3, 0, 5), {}, INVALID),
        ((REGISTER, 0, 5), {"persistence": 1}, INVALID),
        ((REGISTER, 0, 5), {"persistence": PERSIST}, INVALID),
        ((REGISTER, 0, 5), {}, OK),
        ((REGISTER, 0, 5), {}, OK),
        ((REGISTER, 0, 6), {}, CONFLICT),
        ((REPLACE, 4, 6), {}, CONFLICT),
        ((REPLACE, 5, 6), {}, OK),
        ((UNREGISTER, 5), {}, CONFLICT),
        ((UNREGISTER, 5), {"ignore_key": True}, OK),
        ((REGISTER, 0, 5), {}, OK),
        ((REPLACE, 5, 0), {}, OK),
        ((UNREGISTER, 5), {"ignore_key": True}, CONFLICT),
        ((REPLACE, 0, key), {"ignore_key": True}, OK),
    ]:
        assert member.status(commands.register, *arguments, **fields) == status, arguments
    report = member.report()
    assert (report.gen, report.ptpls, [it.key for it in report.registrants]) == (7, 0, [key])
    assert member.controller.namespace(1).rescap == 0xFE
    assert namespaces(target.rpc)[1]["reservations"]["registrants"] == [
        {"hostid": "00000000-0000-0000-0000-000000000001", "key": "f" * 16, "holder": False}
    ]


@pytest.mark.parametrize("kind", TYPES)
def test_acquiring_and_releasing(target, kind):
    holder, other = registered(target, 2)
    stranger, another_kind, shared = Member(target, 3), kind % 6 + 1, kind >= WRITE_ALL
    assert [stranger.acquire(kind), holder.acquire(0), holder.acquire(7)] == [
        CONFLICT,
        INVALID,
        INVALID,
    ]
    assert holder.status(commands.acquire, ACQUIRE, kind, other.key) == CONFLICT
    assert [holder.acquire(kind), holder.acquire(kind), holder.acquire(another_kind)] == [
        OK,
        OK,
        CONFLICT,
    ]
    assert other.acquire(kind) == (OK if shared else CONFLICT)
    assert [stranger.release(kind), holder.release(another_kind)] == [CONFLICT, INVALID]
    if not shared:
        assert (other.release(kind), other.standing()[0]) == (OK, kind)
    assert holder.release(kind) == OK
    assert (holder.standing(), holder.report().gen) == ((0, {1: 0, 2: 0}), 2)
    assert other.news() == [RELEASED] * (kind >= WRITE_REGISTRANTS)
    assert holder.news() == stranger.news() == []


@pytest.mark.parametrize("kind", TYPES)
def test_a_reservation_goes_with_its_last_holder(target, kind):
    holder, other = registered(target, 2)
    holder.acquire(kind)
    assert holder.unregister() == OK
    assert other.standing() == ((kind, {2: 1}) if kind >= WRITE_ALL else (0, {2: 0}))
    assert other.news() == [RELEASED] * (kind in (WRITE_REGISTRANTS, REGISTRANTS))
    other.unregister()
    assert other.standing() == (0, {})


@pytest.mark.parametrize("action", [PREEMPT, PREEMPT_AND_ABORT])
@pytest.mark.parametrize("kind", TYPES)
def test_preempting(target, kind, action):
    holder, taker, bystander, victim = registered(target, 4)
    shared, new_kind = kind >= WRITE_ALL, kind % 6 + 1
    holder.acquire(kind)
    assert taker.acquire(kind, action, 99) == (CONFLICT if shared else OK)
    assert taker.acquire(new_kind, action, victim.key) == OK
    assert taker.standing() == (kind, {1: 1, 2: shared, 3: shared})
    assert (victim.news(), victim.write()) == ([REGISTRATION_PREEMPTED], CONFLICT)
    if not shared:
        assert taker.acquire(kind, action, 0) == INVALID

    assert taker.acquire(0, action, 0 if shared else holder.key) == INVALID
    assert taker.acquire(new_kind, action, 0 if shared else holder.key) == OK
    left = {2: 1} if shared else {2: 1, 3: new_kind >= WRITE_ALL}
    assert taker.standing() == (new_kind, left)
    assert (holder.news(), holder.write(), taker.write()) == (
        [REGISTRATION_PREEMPTED],
        CONFLICT,
        OK,
    )
    assert (taker.news(), bystander.news()) == (
        [],
        [REGISTRATION_PREEMPTED if shared else RELEASED],
    )


def test_a_holder_changes_the_type_by_preempting_itself(target):
    holder, twin = registered(target, 2)
    twin.status(commands.register, REPLACE, twin.key, holder.key)
    holder.acquire(WRITE_EXCLUSIVE)
    assert holder.acquire(EXCLUSIVE, PREEMPT, holder.key) == OK
    assert holder.standing() == (EXCLUSIVE, {1: 1})


def test_preempting_where_nothing_is_held_reserves_nothing(target):
    taker, victim = registered(target, 2)
    assert taker.acquire(EXCLUSIVE, PREEMPT, victim.key) == OK
    assert taker.standing() == (0, {1: 0})


def test_clearing(target):
    holder, other = registered(target, 2)
    holder.acquire(EXCLUSIVE)
    event = holder.controller.request_event()
    assert [Member(target, 3).release(0, CLEAR), other.release(0, CLEAR)] == [CONFLICT, OK]
    assert (other.standing(), other.report().gen, other.write()) == ((0, {}), 3, OK)
    assert holder.controller.wait_for_event(event) == (6, 0, 0x80)
    assert vars(holder.notice()) == {"count": 1, "type": PREEMPTED, "more": 0, "nsid": 1}


def test_notices_can_be_masked_and_a_full_log_counts_what_it_lost(target):
    holder, masked, deaf = registered(target, 3)
    masked.controller.set_feature(Feature.RESERVATION_MASK, 1 << RELEASED, nsid=ALL_NAMESPACES)
    assert masked.controller.get_feature(Feature.RESERVATION_MASK, nsid=1) == 1 << RELEASED
    for _ in range(70):
        assert holder.acquire(ALL) == holder.release(ALL) == OK
    notices = [deaf.notice() for _ in range(65)]
    assert [(it.count, it.more) for it in notices[-3:]] == [(63, 1), (70, 0), (0, 0)]
    holder.release(0, CLEAR)
    assert masked.news() == [PREEMPTED]


def test_preempt_and_abort_ends_the_victims_commands_alone(target):
    nsid = target.add_delayed(write_us=AN_HOUR_US)
    victim, taker, bystander = registered(target, 3, nsid)
    stuck = [it.queue.submit(commands.write(nsid, 0, noise(512))) for it in (victim, bystander)]
    withheld = victim.queue.submit(commands.write(nsid, 0, noise(8 * KIB)), answers_r2t=False)
    catch_up(victim.queue)
    catch_up(bystander.queue)
    assert taker.acquire(EXCLUSIVE, PREEMPT_AND_ABORT, victim.key) == OK
    victim.queue.send_solicited(withheld)
    assert victim.queue.wait(withheld).status == stuck[0].status == Status.PREEMPTED
    catch_up(bystander.queue)
    assert not stuck[1].done


def test_preempt_and_abort_waits_for_a_write_that_cannot_be_recalled(target, storage):
    folder, _ = storage.ext4(options="data=journal")
    file = image(folder)
    nsid = target.add_namespace(
        target.rpc.bdev_aio_create(name="File", filename=str(file), block_size=512)
    )
    victim, taker = registered(target, 2, nsid)
    victim.acquire(WRITE_ALL)
    fence = commands.acquire(nsid, PREEMPT_AND_ABORT, WRITE_ALL, taker.key, victim.key)
    with frozen(folder):
        victim.queue.submit(commands.write(nsid, 0, noise(512)))
        catch_up(victim.queue)
        with pytest.raises(TimeoutError):
            victim.queue.process(0.3)
        victim.controller.close()
        for _ in range(2):
            taker.controller.close()
            taker = Member(target, 2, nsid)
            request = taker.queue.submit(fence)
            with pytest.raises(TimeoutError):
                taker.queue.wait(request, 0.3)
            assert taker.standing() == (WRITE_ALL, {2: 1})
    assert taker.queue.wait(request).status == CONFLICT
    assert file.read_bytes()[:512] == noise(512)


def test_a_fenced_hosts_earlier_commands_cannot_register_it_again(target):
    victim, taker = registered(target, 2)
    again = victim.queue.submit(
        commands.register(1, REGISTER, 0, victim.key), in_capsule=False, answers_r2t=False
    )
    victim.queue.wait_for_r2t(again)
    assert taker.acquire(ALL, PREEMPT_AND_ABORT, victim.key) == OK
    victim.queue.send_solicited(again)
    assert (victim.queue.wait(again).status, taker.standing()) == (Status.PREEMPTED, (0, {2: 0}))


def test_a_write_whose_data_comes_after_the_fence_stores_nothing(target):
    late, taker = registered(target, 2)
    write = late.queue.submit(commands.write(1, 0, noise(8 * KIB)), answers_r2t=False)
    late.queue.wait_for_r2t(write)
    taker.acquire(EXCLUSIVE)
    late.queue.send_solicited(write)
    assert late.queue.wait(write).status == CONFLICT
    assert taker.queue.read(1, 0, 8 * KIB) == bytes(8 * KIB)


def test_of_hosts_that_race_one_wins(target):
    members = registered(target, 8)
    for _ in range(20):
        tries = [it.queue.submit(commands.acquire(1, ACQUIRE, EXCLUSIVE, it.key)) for it in members]
        (winner,) = [
            it for it, try_ in zip(members, tries, strict=True) if it.queue.wait(try_).status == OK
        ]
        assert [it for it in members if it.write() == OK] == [winner]
        winner.release(EXCLUSIVE)


def test_the_limit_and_short_reports(target):
    first, *_ = registered(target, 256)
    assert Member(target, 257).register() == Status.INTERNAL_ERROR
    assert (first.report(64).regctl, len(first.report(32 * KIB).registrants)) == (256, 256)


def test_malformed_commands(target):
    (member,) = registered(target, 1)
    acquire, report = commands.acquire(1, ACQUIRE, ALL, member.key), commands.reservation_report(1)
    for command, status in [
        (replace(acquire, data=acquire.data[:15]), Status.SGL_LENGTH_INVALID),
        (replace(acquire, data=b""), Status.SGL_LENGTH_INVALID),
        (replace(acquire, dwords=(acquire.dwords[0] | 1 << 3,)), INVALID),
        (replace(acquire, nsid=ALL_NAMESPACES), Status.INVALID_NAMESPACE),
        (commands.release(1, 2, ALL, member.key), INVALID),
        (commands.reservation_report(1, extended=False), Status.HOST_ID_FORMAT),
        (commands.reservation_report(1, 1 << 30), INVALID),
        (replace(report, length=64), Status.SGL_LENGTH_INVALID),
    ]:
        assert member.queue.execute(command).status == status
    assert member.standing() == (0, {1: 0})


def test_a_namespace_can_go_amid_its_commands_and_takes_its_reservations(target):
    members = registered(target, 4)
    members[0].acquire(ALL)
    batch = [
        (it, it.queue.submit(commands.register(1, REGISTER, 0, it.key))) for it in members * 100
    ]
    target.call("remove_ns", nsid=1)
    assert {it.queue.wait(request).status for it, request in batch} <= {
        OK,
        Status.INVALID_NAMESPACE,
    }
    target.add_namespace("Malloc0")
    assert members[0].standing() == (0, {})
