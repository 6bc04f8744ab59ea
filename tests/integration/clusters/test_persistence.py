"""Reservations that are kept through a loss of power."""

import json
import random
import shutil
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import (
    ALL,
    EXCLUSIVE,
    FORGET,
    PERSIST,
    PREEMPT,
    REPLACE,
    TYPES,
    WRITE_ALL,
    Member,
    registered,
)
from keeper import attach, crash, missing, namespaces
from served import NQN, catch_up

from basalt import Client, RpcError
from support import nvme
from support.nvme import Status, commands
from support.nvme.commands import ALL_NAMESPACES, Feature
from support.storage import frozen, image, run
from support.waiting import wait_until

OK, CONFLICT = Status.SUCCESS, Status.RESERVATION_CONFLICT
DISK_UUID = "7d8e4c1a-0b2f-4e6d-9a35-c1d2e3f4a5b6"


@pytest.fixture(params=["state", "ptpl_file"])
def kept(request, keeper, serve, tmp_path):
    """Namespace 2 is a file."""
    target, fields = serve(keeper, ana_reporting=True), {}
    if request.param == "ptpl_file":
        fields["ptpl_file"] = str(tmp_path / "reservations.json")
    keeper.rpc.bdev_aio_create(name="File", filename=str(image(tmp_path)), block_size=512)
    target.add_namespace("File", **fields)
    return target


def after_crash(target, number):
    crash(target.daemon)
    target.rpc = target.daemon.rpc
    assert missing(target.rpc) == {}
    return Member(target, number, 2)


def test_a_fence_holds_through_kills(kept):
    for kind in TYPES:
        fenced, taker = registered(kept, 2, 2, persistence=PERSIST)
        assert taker.controller.namespace(2).rescap == 0xFF
        assert fenced.acquire(EXCLUSIVE) == taker.acquire(kind, PREEMPT, fenced.key) == OK
        kept.call("set_ns_ana_group", nsid=2, anagrpid=kind)
        assert after_crash(kept, 1).write() == CONFLICT
        taker = Member(kept, 2, 2)
        assert (taker.standing(), taker.report().ptpls, taker.write()) == ((kind, {2: 1}), 1, OK)
        assert taker.release(kind) == OK
    assert "registrants" not in kept.daemon.saved_config()


def test_only_what_a_host_wants_kept_is_kept(kept):
    (member,) = registered(kept, 1, 2)
    member.acquire(ALL)
    member = after_crash(kept, 1)
    assert member.standing() == (0, {})
    member.register()
    member.controller.set_feature(Feature.RESERVATION_PERSISTENCE, 1, nsid=ALL_NAMESPACES)
    member = after_crash(kept, 1)
    assert member.standing() == (0, {1: 0})
    assert [
        member.controller.get_feature(Feature.RESERVATION_PERSISTENCE, nsid=n) for n in (1, 2)
    ] == [1, 1]
    assert member.register(persistence=FORGET) == OK
    assert after_crash(kept, 1).standing() == (0, {})


def test_the_most_registrants_are_kept(kept):
    registered(kept, 256, 2, persistence=PERSIST)[0].acquire(WRITE_ALL)
    assert len(after_crash(kept, 1).report(1 << 15).registrants) == 256


def test_kills_at_random_moments_lose_no_acknowledged_change(kept):
    (member,), rng, key = registered(kept, 1, 2, persistence=PERSIST), random.Random(1), 0
    for _ in range(10):
        key += 2
        assert member.status(commands.register, REPLACE, 0, key, ignore_key=True) == OK
        killer = threading.Timer(rng.uniform(0, 0.03), kept.daemon.process.kill)
        killer.start()
        with pytest.raises(nvme.Closed):
            while member.status(commands.register, REPLACE, key, key + 1) == OK:
                key += 1
        killer.join()
        member = after_crash(kept, 1)
        assert member.report().registrants[0].key in (key, key + 1)


def test_a_change_that_cannot_be_saved_fails_and_is_undone(target, tmp_path):
    (folder := tmp_path / "folder").mkdir()
    nsid = target.add_null(ptpl_file=str(folder / "file"))
    holder, taker = registered(target, 2, nsid, persistence=PERSIST)
    holder.acquire(EXCLUSIVE)
    shutil.rmtree(folder)
    assert taker.acquire(EXCLUSIVE, PREEMPT, holder.key) == Status.INTERNAL_ERROR
    assert (holder.write(), taker.write(), holder.news()) == (OK, CONFLICT, [])
    target.daemon.wait_for_log("cannot write")
    releases = [
        holder.queue.submit(commands.release(nsid, 0, EXCLUSIVE, holder.key)) for _ in range(100)
    ]
    assert {taker.write() for _ in range(200)} == {CONFLICT}
    assert {holder.queue.wait(it).status for it in releases} == {Status.INTERNAL_ERROR}


def test_a_namespace_is_not_served_without_its_file(keeper, serve, tmp_path):
    target, path = serve(keeper), tmp_path / "file"
    target.add_null(ptpl_file=str(path))
    after_crash(target, 1)
    registered(target, 1, 2, persistence=PERSIST)[0].acquire(EXCLUSIVE)
    path.rename(tmp_path / "away")
    crash(keeper)
    assert "it has gone" in str(missing(keeper.rpc))
    with pytest.raises(RpcError, match="is that of"):
        target.add_null("Null1", ptpl_file=str(path))
    (tmp_path / "away").rename(path)
    keeper.rpc.state_retry()
    assert Member(target, 2, 2).write() == CONFLICT


def test_a_fence_outlasts_a_device_that_comes_back_by_itself(keeper, serve, target):
    front = serve(keeper, f"{NQN}-front")
    target.add_null(uuid=DISK_UUID)
    attach(keeper.rpc, target.address)
    holder, fenced = registered(front, 2, front.add_namespace("Nvme0n2"))
    holder.acquire(EXCLUSIVE)
    target.call("remove_ns", nsid=2)
    wait_until(lambda: fenced.write() == Status.INVALID_NAMESPACE, "the namespace to go")
    target.add_namespace("Null0", uuid=DISK_UUID)
    wait_until(lambda: holder.write() == OK, "the namespace to return")
    assert fenced.write() == CONFLICT


def test_a_reservation_does_not_bring_back_a_namespace_that_is_being_deleted(
    keeper, serve, storage
):
    target, (folder, _) = serve(keeper), storage.ext4(options="data=journal")
    keeper.rpc.bdev_aio_create(name="File", filename=str(image(folder)), block_size=512)
    members = [
        Member(target, 1, target.add_namespace(part))
        for part in keeper.rpc.bdev_split_create(base_bdev="File", split_count=3)
    ]
    with ThreadPoolExecutor() as background, Client(keeper.socket) as client, frozen(folder):
        for member in members:
            member.queue.submit(commands.write(member.nsid, 0, bytes(512)))
            catch_up(member.queue)
        deletion = background.submit(client.bdev_split_delete, base_bdev="File")
        wait_until(lambda: len(namespaces(keeper.rpc)) < 4, "the deletion to begin")
        assert {member.register(persistence=PERSIST) for member in members} == {
            Status.INVALID_NAMESPACE
        }
        run("fsfreeze", "--unfreeze", folder)
        deletion.result()
        run("fsfreeze", "--freeze", folder)
    assert missing(keeper.rpc) == {}


def test_without_a_place_to_keep_them_a_host_is_told_so(target):
    command = commands.set_feature(Feature.RESERVATION_PERSISTENCE, 1, nsid=1)
    assert target.controller().admin.execute(command).status == Status.FEATURE_NOT_CHANGEABLE


def as_spdk_saves(**changes):
    registrants = [{"rkey": 0xF00D << 48 | n, "host_uuid": str(uuid.UUID(int=n))} for n in (1, 2)]
    holder = {"crkey": registrants[1]["rkey"], "holder_uuid": registrants[1]["host_uuid"]}
    return (
        {"ptpl": True, "rtype": EXCLUSIVE, "bdev_uuid": DISK_UUID, "registrants": registrants}
        | holder
        | changes
    )


def add_with_file(target, path):
    if len(target.rpc.bdev_get_bdevs()) == 1:
        target.rpc.bdev_null_create(name="Null0", num_blocks=64, block_size=512, uuid=DISK_UUID)
    return target.add_namespace("Null0", ptpl_file=str(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_spdks_file_is_read_and_written(target, tmp_path, encoding):
    (path := tmp_path / "file").write_text(
        json.dumps(as_spdk_saves(), indent=1), encoding, newline="\r\n"
    )
    holder = Member(target, 2, add_with_file(target, path))
    assert holder.standing() == (EXCLUSIVE, {1: 0, 2: 1})
    path.unlink()
    assert holder.register() == OK
    assert json.loads(path.read_text()) == as_spdk_saves()
    (tmp_path / "link").symlink_to(path)
    for number, spelling in enumerate([path, f"{tmp_path}//file", tmp_path / "link"]):
        with pytest.raises(RpcError, match="is that of namespace 2"):
            target.add_null(f"Twin{number}", ptpl_file=str(spelling))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("root:x:0:0", "it is damaged"),
        (json.dumps(as_spdk_saves())[:-9], "it is damaged"),
        (json.dumps(as_spdk_saves(rtype=7)), "it is damaged"),
        (
            json.dumps(as_spdk_saves(bdev_uuid=str(uuid.UUID(int=9)))),
            "holds the reservations of bdev",
        ),
        (json.dumps(as_spdk_saves(holder_uuid="")), "cannot have 0 holders"),
        (json.dumps(as_spdk_saves(registrants=as_spdk_saves()["registrants"] * 2)), "listed twice"),
    ],
    ids=range(6),
)
def test_a_wrong_file_is_refused_and_left_alone(target, tmp_path, text, cause):
    (path := tmp_path / "file").write_text(text)
    with pytest.raises(RpcError, match=cause):
        add_with_file(target, path)
    assert path.read_text() == text
    path.write_text("")
    assert Member(target, 1, add_with_file(target, path)).standing() == (0, {})


def test_a_file_that_could_not_be_written_is_refused_at_once(target, tmp_path):
    for path, cause in [
        (tmp_path / "no" / "file", "its folder"),
        (tmp_path, "regular"),
        ("file", "relative"),
    ]:
        with pytest.raises(RpcError, match=cause):
            add_with_file(target, path)
