"""Volumes as hosts and operators meet them."""

import json
import os
from dataclasses import replace

import pytest
from keeper import crash, missing
from pools import CLUSTER, NQN, Server, faulty_base, inject
from refusals import refusal
from served import KIB, MIB, NAMESPACES_CHANGED, create_delay, delay_reads, noise

from support.nvme import Status, commands
from support.storage import image, run
from support.waiting import rounds, wait_until

BLOCKS = CLUSTER // 512


def test_snapshots_and_clones_keep_their_own_data(pool):
    first, second = noise(MIB, 1), noise(100 * KIB, 2)
    changed = first[: 10 * KIB] + second + first[110 * KIB :]
    pool.create("a")
    pool.fill("pool/a", first)
    pool.snapshot("a", "s")
    pool.clone("s", "c")
    pool.fill("pool/a", second, 10 * KIB)
    pool.reload()
    assert [pool.content(f"pool/{name}", MIB) for name in "asc"] == [changed, first, first]
    assert [pool.details(name)["num_allocated_clusters"] for name in "asc"] == [2, 16, 0]
    request = pool.queue.execute(commands.write(pool.serve("pool/s"), 0, bytes(512)))
    assert request.status == Status.WRITE_PROTECTED

    error = refusal(pool.rpc.bdev_lvol_delete, name="pool/s", force=True)
    assert error.code == -32603
    assert error.message.startswith("Operation not permitted")
    pool.rpc.bdev_lvol_decouple_parent(name="pool/c")
    pool.rpc.bdev_lvol_delete(name="pool/s", force=True)
    assert [pool.content(f"pool/{name}", MIB) for name in "ac"] == [changed, first]
    assert pool.rpc.bdev_lvol_check(lvs_name="pool")


@pytest.mark.parametrize("method", ["none", "unmap", "write_zeroes"])
def test_a_new_volume_never_shows_a_deleted_one(make_pool, daemon, method):
    pool = make_pool(daemon, size=4 * MIB, clear_method=method)
    size = pool.free_clusters() * CLUSTER
    pool.create("old", size, thin=False, clear_method=method)
    pool.fill("pool/old", noise(size))
    pool.rpc.bdev_lvol_delete(name="pool/old")
    assert (noise(512) in pool.file.read_bytes()) == (method == "none")

    nsid = pool.serve(pool.create("new", size, thin=False))
    assert pool.read(nsid, 0, size) == bytes(size)
    for offset in range(0, size, CLUSTER):
        pool.write(nsid, offset, b"x" * 512)
    assert pool.read(nsid, 0, size) == b"x".ljust(512, b"x").ljust(CLUSTER, b"\0") * (
        size // CLUSTER
    )


def test_a_full_pool_says_so_and_deallocation_gives_space_back(make_pool, daemon):
    pool = make_pool(daemon, size=4 * MIB)
    free = pool.free_clusters()
    nsid = pool.serve(pool.create("thin", 64 * MIB))
    pool.write(nsid, 0, noise(free * CLUSTER))
    beyond = commands.write(nsid, free * BLOCKS, noise(512))
    assert pool.queue.execute(beyond).status == Status.CAPACITY_EXCEEDED
    daemon.wait_for_log("is full")
    error = refusal(pool.create, "thick", thin=False)
    assert error.message.startswith("No space left on device: ")
    assert pool.volumes() == ["thin"]

    occupied = pool.file.stat().st_blocks
    pool.queue.run(commands.deallocate(nsid, [(BLOCKS // 2, 8 * BLOCKS)]))
    assert pool.free_clusters() == 7
    assert pool.read(nsid, CLUSTER, CLUSTER) == bytes(CLUSTER)
    wait_until(lambda: pool.file.stat().st_blocks <= occupied - 6 * BLOCKS, "holes in the file")
    pool.queue.run(beyond)
    pool.rpc.bdev_lvol_delete(name="pool/thin", force=True)
    assert pool.free_clusters() == free


def test_a_host_sees_each_new_size(pool):
    nsid = pool.serve(pool.create("a"))
    pool.write(nsid, 0, noise(MIB))
    controller = pool.controller()
    controller.enable_notices()
    for size, force in [(3 * MIB, False), (CLUSTER, True), (MIB, False)]:
        event = controller.request_event()
        pool.rpc.bdev_lvol_resize(name="pool/a", size=size - 1, force=force)
        assert controller.wait_for_event(event) == NAMESPACES_CHANGED
        assert controller.changed_namespaces() == [nsid]
        assert controller.namespace(nsid).nsze == size // 512
    assert pool.read(nsid, 0, MIB) == noise(MIB)[:CLUSTER].ljust(MIB, b"\0")


def test_what_a_host_uses_is_not_destroyed_without_force(pool):
    nsid = pool.serve(pool.create("a", 2 * MIB))
    pool.write(nsid, 0, noise(KIB))
    for method, params in [
        ("bdev_lvol_delete", {"name": "pool/a"}),
        ("bdev_lvol_resize", {"name": "pool/a", "size_in_mib": 1}),
        ("bdev_lvol_delete_lvstore", {"lvs_name": "pool"}),
        ("bdev_lvol_create_lvstore", {"bdev_name": "Disk", "lvs_name": "other"}),
    ]:
        error = refusal(pool.rpc.call, method, params)
        assert error.code == -16
        assert "give force" in error.message
    assert pool.read(nsid, 0, KIB) == noise(KIB)

    pool.rpc.bdev_lvol_delete_lvstore(lvs_name="pool", force=True)
    assert pool.queue.execute(commands.read(nsid, 0, 512)).status == Status.INVALID_NAMESPACE
    pool.reload()
    assert pool.names() == ["Disk"]


@pytest.mark.parametrize(
    ("command", "content"),
    [
        ("mkfs.ext4 -q $0", "ext4"),
        ("mkswap -q $0", "swap"),
        ("echo , | sfdisk -q -X gpt $0", "gpt"),
        ("echo , | sfdisk -q -X dos $0", "dos"),
        ("printf SPDKBLOB | dd of=$0 conv=notrunc status=none", "SPDK"),
    ],
)
def test_a_store_is_made_over_other_data_only_by_force(server, tmp_path, command, content):
    path = image(tmp_path)
    path.chmod(0o600)
    run("sh", "-c", command, path)
    before = path.read_bytes()
    params = {"bdev_name": server.attach(path), "lvs_name": "pool"}
    error = refusal(server.rpc.bdev_lvol_create_lvstore, **params)
    assert (error.code, content in error.message) == (-16, True)
    assert (
        refusal(server.rpc.bdev_lvol_create_lvstore, **params, force=True, cluster_sz=1).code == -22
    )
    assert path.read_bytes() == before

    server.rpc.bdev_lvol_create_lvstore(**params, force=True)
    assert run("wipefs", path) == ""
    crash(server.daemon)
    assert server.names() == ["Disk"]
    assert server.rpc.bdev_lvol_get_lvstores()[0]["name"] == "pool"


def test_force_replaces_a_store_and_drops_its_namespaces(make_pool, keeper):
    pool = make_pool(keeper)
    pool.serve(pool.create("a"))
    uuid = pool.rpc.bdev_lvol_create_lvstore(bdev_name="Disk", lvs_name="pool", force=True)
    assert uuid != pool.uuid
    crash(keeper)
    assert (pool.volumes(), missing(pool.rpc)) == ([], {})


def test_settings_of_a_volume_follow_it_through_renames_and_restarts(make_pool, keeper):
    pool = make_pool(keeper)
    uuid = pool.create("a")
    pool.create("b")
    nsid = pool.serve("pool/a")
    create_delay(pool.rpc, "Delay", "pool/b")
    pool.rpc.bdev_set_qos_limit(name="pool/a", rw_ios_per_sec=50000)
    pool.write(nsid, 0, noise(KIB))
    pool.rpc.bdev_lvol_rename(old_name="pool/a", new_name="é /x")
    pool.rpc.bdev_lvol_rename_lvstore(old_name="pool", new_name="new")
    pool.hang_up()
    crash(keeper)
    assert missing(pool.rpc) == {}
    assert pool.read(nsid, 0, KIB) == noise(KIB)
    assert pool.bdev("new/é /x")["name"] == uuid
    assert pool.bdev(uuid)["assigned_rate_limits"]["rw_ios_per_sec"] == 50000
    assert pool.bdev("new/b")["claimed"]
    assert refusal(pool.bdev, "pool/a").code == -19

    for name in (uuid, "new/b"):
        pool.rpc.bdev_lvol_delete(name=name, force=True)
    crash(keeper)
    assert (pool.names(), missing(pool.rpc)) == (["Disk"], {})


def test_namespaces_wait_for_a_store_whose_file_is_away(make_pool, keeper):
    pool = make_pool(keeper)
    nsid = pool.serve(pool.create("a"))
    away = pool.file.rename(pool.file.with_name("away"))
    crash(keeper)
    assert set(missing(pool.rpc)) == {"bdev/Disk", f"subsystem/{NQN}/namespace/{nsid}"}
    away.rename(pool.file)
    pool.rpc.state_retry()
    wait_until(lambda: not missing(pool.rpc), "the namespace")
    assert pool.read(nsid, 0, 512) == bytes(512)


def test_what_lies_on_an_alias_waits_for_it_and_outlasts_it(make_pool, keeper):
    pool = make_pool(keeper)
    create_delay(pool.rpc, "Delay", "pool/a")
    pool.rpc.bdev_split_create(base_bdev="pool/b", split_count=1)
    first, second = pool.create("a"), pool.create("c")
    pool.rpc.bdev_lvol_rename(old_name="pool/c", new_name="b")
    names = {"Disk", first, second, "Delay", f"{second}p0"}
    assert set(pool.names()) == names

    pool.rpc.bdev_lvol_rename_lvstore(old_name="pool", new_name="other")
    assert "pool/" not in keeper.saved_config()
    keeper.stop()
    keeper.start()
    assert (set(pool.names()), missing(pool.rpc)) == (names, {})


def split_base(rpc):
    return rpc.bdev_split_create(base_bdev=create_delay(rpc, "Delay", "Disk"), split_count=2)[0]


def volume_base(rpc):
    rpc.bdev_lvol_create_lvstore(bdev_name="Disk", lvs_name="outer", cluster_sz=MIB)
    return rpc.bdev_lvol_create(lvs_name="outer", lvol_name="a", size_in_mib=8, thin_provision=True)


@pytest.mark.parametrize("base", [None, faulty_base, split_base, volume_base])
def test_a_store_is_found_again_on_the_same_layer(make_pool, keeper, start_daemon, tmp_path, base):
    pool = make_pool(keeper, base=base)
    nsid = pool.serve(pool.create("a"))
    pool.write(nsid, 0, noise(KIB))
    pool.hang_up()
    stores, config = pool.rpc.bdev_lvol_get_lvstores(), keeper.saved_config()
    crash(keeper)
    assert (pool.rpc.bdev_lvol_get_lvstores(), missing(pool.rpc)) == (stores, {})
    keeper.stop()

    (tmp_path / "saved.json").write_text(config)
    fresh = start_daemon("--json", tmp_path / "saved.json")
    assert fresh.rpc.bdev_lvol_get_lvstores() == stores
    assert json.loads(fresh.saved_config()) == json.loads(config)
    assert pool.read(nsid, 0, KIB) == noise(KIB)


def test_a_store_on_a_remote_disk_returns_with_its_controller(server, start_daemon, tmp_path):
    remote = Server(start_daemon())
    remote.serve(remote.attach(image(tmp_path)))
    rpc = server.rpc
    (disk,) = rpc.bdev_nvme_attach_controller(name="Nvme0", subnqn=NQN, **remote.export.address)
    rpc.bdev_lvol_create_lvstore(bdev_name=disk, lvs_name="pool", cluster_sz=CLUSTER)
    nsid = server.serve(rpc.bdev_lvol_create(lvs_name="pool", lvol_name="a", size_in_mib=1))
    server.write(nsid, 0, noise(KIB))
    server.hang_up()
    crash(server.daemon)
    assert missing(rpc) == {}
    assert server.read(nsid, 0, MIB) == noise(KIB).ljust(MIB, b"\0")
    rpc.bdev_nvme_detach_controller(name="Nvme0")
    assert (server.names(), missing(rpc)) == ([], {})
    assert "power cut" not in server.daemon.log()


def test_a_store_that_a_host_has_written_on_its_own_disk_is_left_to_it(
    make_pool, keeper, start_daemon
):
    pool = make_pool(keeper, size=2 * MIB)
    pool.create("a")
    pool.detach()
    nsid = pool.serve(pool.attach(image(pool.file.parent, 2 * MIB, "whole"), "Whole"))
    pool.write(nsid, 0, pool.file.read_bytes())
    crash(keeper)
    assert (pool.names(), missing(pool.rpc)) == (["Whole"], {})

    config = pool.file.with_name("saved.json")
    config.write_text(keeper.saved_config())
    keeper.stop()
    assert Server(start_daemon("--json", config)).names() == ["Whole"]


def test_a_store_made_with_examining_off_returns(make_pool, keeper):
    keeper.rpc.bdev_set_options(bdev_auto_examine=False)
    pool = make_pool(keeper)
    pool.serve(pool.create("a"))
    crash(keeper)
    assert (pool.volumes(), missing(pool.rpc)) == (["a"], {})


def test_deleting_a_store_drops_the_settings_of_one_within_it(make_pool, keeper):
    pool = make_pool(keeper, base=volume_base)
    pool.serve(pool.create("a"))
    pool.rpc.bdev_lvol_delete_lvstore(lvs_name="outer")
    assert (pool.names(), missing(pool.rpc)) == (["Disk"], {})


def test_a_store_takes_up_what_its_device_has_gained(pool):
    free = pool.free_clusters()
    os.truncate(pool.file, 4096 * MIB)
    pool.rpc.bdev_aio_rescan(name="Disk")
    assert pool.free_clusters() == free
    pool.rpc.bdev_lvol_grow_lvstore(lvs_name="pool")
    pool.create("large", 4000 * MIB, thin=False)
    pool.fill("pool/large", noise(MIB), 3000 * MIB)
    pool.reload()
    assert pool.read(pool.serve("pool/large"), 3000 * MIB, MIB) == noise(MIB)


def test_a_store_on_a_read_only_device_is_only_read(pool):
    pool.fill(pool.create("a"), noise(KIB))
    pool.detach()
    before = pool.file.read_bytes()
    pool.attach(pool.file, readonly=True)
    assert pool.content("pool/a", KIB) == noise(KIB)
    assert not pool.bdev("pool/a")["supported_io_types"]["write"]
    assert refusal(pool.create, "b").message.startswith("Read-only file system")
    assert refusal(pool.rpc.bdev_lvol_delete_lvstore, lvs_name="pool").code == -30
    pool.detach()
    assert pool.file.read_bytes() == before


@pytest.mark.parametrize(
    ("method", "params", "code", "words"),
    [
        ("create", {"lvs_name": "pol", "lvol_name": "b", "size": 1}, -19, 'mean "pool"'),
        ("create", {"lvol_name": "b", "size": 1}, -22, "either"),
        ("create", {"lvs_name": "pool", "lvol_name": "b"}, -32602, "size_in_mib"),
        ("create", {"lvs_name": "pool", "lvol_name": "b", "size": 0}, -22, "size is 0"),
        ("create", {"lvs_name": "pool", "lvol_name": "b" * 64, "size": 1}, -22, "63"),
        ("create", {"lvs_name": "pool", "lvol_name": "b", "size_in_mib": 2**62}, -32602, "limit"),
        ("snapshot", {"lvol_name": "pool/a", "snapshot_name": "a"}, -32602, "File exists"),
        ("snapshot", {"lvol_name": "Disk", "snapshot_name": "s"}, -19, "Logical Volume"),
        ("clone", {"snapshot_name": "pool/a", "clone_name": "c"}, -32602, "snapshot first"),
        ("decouple_parent", {"name": "pool/a"}, -32602, "no parent"),
        ("rename", {"old_name": "pool/a", "new_name": ""}, -32602, "1 to 63"),
        ("rename_lvstore", {"old_name": "pol", "new_name": "x"}, -2, 'mean "pool"'),
        ("check", {}, -22, "one of"),
    ],
)
def test_a_refused_call_explains_and_changes_nothing(rpc, method, params, code, words):
    rpc.bdev_malloc_create(name="Disk", num_blocks=32768, block_size=512)
    rpc.bdev_lvol_create_lvstore(bdev_name="Disk", lvs_name="pool")
    rpc.bdev_lvol_create(lvs_name="pool", lvol_name="a", size_in_mib=4)
    before = rpc.bdev_get_bdevs()
    error = refusal(rpc.call, f"bdev_lvol_{method}", params)
    assert (error.code, words in error.message) == (code, True), error
    assert rpc.bdev_get_bdevs() == before


def test_a_flush_and_fua_reach_the_device(make_pool, daemon):
    pool = make_pool(daemon, base=faulty_base)
    nsid = pool.serve(pool.create("a"))
    for offset in range(0, MIB, CLUSTER):
        pool.write(nsid, offset, noise(512))
    inject(pool.rpc, "flush", "failure", num=1000)
    assert pool.queue.execute(commands.write(nsid, 0, noise(512), fua=True)).status != 0
    assert pool.queue.execute(commands.flush(nsid)).status != 0
    inject(pool.rpc, "clear", "failure")
    pool.queue.run(commands.flush(nsid))
    inject(pool.rpc, "flush", "failure")
    assert pool.queue.execute(commands.flush(nsid)).status != 0
    inject(pool.rpc, "clear", "failure")


@pytest.mark.parametrize("kind", ["aio", "malloc"])
def test_every_change_goes_on_under_verified_load(make_pool, daemon, nvme_load, kind):
    def ram_disk(rpc):
        return rpc.bdev_malloc_create(num_blocks=64 * MIB // 512, block_size=512)

    pool = make_pool(daemon, size=64 * MIB, base=ram_disk if kind == "malloc" else None)
    nsid = pool.serve(pool.create("a", 4 * MIB))
    export = replace(pool.export, nsid=nsid)
    load = nvme_load.start(export, "-V", "-M", 50, "-c", 2, "-q", 16, "-o", 12288, "-t", 60).ready()
    for number in rounds(2, least=3):
        for name in "st":
            pool.snapshot("a", name)
        pool.rpc.bdev_lvol_resize(
            name="pool/a", size=4 * MIB + number % 16 * CLUSTER + 1, force=True
        )
        if number % 3 == 1:
            pool.rpc.bdev_lvol_decouple_parent(name="pool/a")
        elif number % 3 == 2:
            pool.rpc.bdev_lvol_inflate(name="pool/a")
        for name in "st" if number % 3 == 2 else "ts":
            pool.rpc.bdev_lvol_delete(name=f"pool/{name}")
    assert load.finish()["errors"] == 0
    assert pool.rpc.bdev_lvol_check(lvs_name="pool")


def test_a_long_operation_shows_progress_and_holds_up_nothing(make_pool, daemon, in_background):
    def slow_base(rpc):
        return create_delay(rpc, "Delay", "Disk")

    def partway():
        found = pool.rpc.bdev_lvol_get_status()["operations"]
        return found and found[0]["done_bytes"] and found[0]

    pool = make_pool(daemon, base=slow_base, cluster=4096)
    pool.fill(pool.create("a", 4 * MIB), noise(4 * MIB))
    pool.snapshot("a", "s")
    delay_reads(pool.rpc, "Delay", 100_000)
    inflation = in_background(daemon, "bdev_lvol_inflate", name="pool/a")
    operation = wait_until(partway, "some progress")
    assert (operation["activity"], operation["name"]) == ("inflate", "pool/a")
    assert operation["done_bytes"] < operation["total_bytes"] == 4 * MIB
    pool.create("b")
    for name in ("pool/a", "pool/s"):
        assert refusal(pool.rpc.bdev_lvol_delete, name=name).code == -16
    delay_reads(pool.rpc, "Delay", 0)
    assert inflation.result()
    assert pool.rpc.bdev_lvol_get_status()["operations"] == []
    assert pool.content("pool/a", 4 * MIB) == noise(4 * MIB)


def test_thousands_of_volumes_on_8_tib_load_in_few_reads(make_pool, daemon, storage):
    pool = make_pool(daemon, cluster=4 * MIB, size=8 << 40, folder=storage.folder("/dev/shm"))
    for number in range(6400):
        pool.create(str(number), 1 << 30)
    pool.fill("pool/6399", noise(KIB))
    daemon.kill()
    daemon.start()
    pool.attach(pool.file)
    assert len(pool.volumes()) == 6400
    assert pool.rpc.bdev_get_iostat(name="Disk")["bdevs"][0]["num_read_ops"] < 100
