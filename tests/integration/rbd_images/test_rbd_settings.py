"""Clusters and images in the state, in upgrades and in declarations."""

import json
import os
import re
import signal
import subprocess
import sys

from keeper import bdev_names, configuration, crash, missing
from refusals import refusal
from served import NQN, noise

from rbd_images.bdevs import bdev, by_files, create, details, inline
from support.builds import ROOT
from support.ceph import POOL, USER
from support.config_file import call, config_text
from support.daemon import RPC_PY
from support.waiting import wait_until


def rpc_py(daemon, *words, stdin=""):
    command = [sys.executable, RPC_PY, "-s", daemon.socket, *map(str, words)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True)


def core_mask(thread):
    return int(thread["Cpus_allowed"].replace(",", ""), 16)


def test_bdevs_share_a_registered_cluster(ceph, new_image, start_daemon, build):
    daemon = start_daemon("-m", hex(1 << build.cores[0]))
    rpc = daemon.rpc
    assert rpc.bdev_rbd_get_clusters_info() == []
    assert rpc.bdev_rbd_register_cluster(name="ceph", **by_files(ceph)) == "ceph"
    assert refusal(rpc.bdev_rbd_register_cluster, name="ceph", **by_files(ceph)).code == -17
    info = {"cluster_name": "ceph"} | by_files(ceph)
    assert rpc.bdev_rbd_get_clusters_info(name="ceph") == info
    assert rpc.bdev_rbd_get_clusters_info() == [info]
    names = [create(rpc, ceph, new_image(), name=None, cluster_name="ceph") for _ in range(2)]
    assert names == ["Ceph0", "Ceph1"]
    assert len({details(daemon, name)["client_address"] for name in names}) == 1
    assert len({bdev(daemon, name)["uuid"] for name in names}) == 2

    spare = os.sched_getaffinity(0) - {build.cores[0]} or os.sched_getaffinity(0)
    theirs = [each for each in daemon.threads() if re.match("msgr|io_context|rbd_", each["Name"])]
    assert len(theirs) > 4
    for thread in theirs:
        assert core_mask(thread) == sum(1 << core for core in spare), thread["Name"]
        assert int(thread["SigBlk"], 16) >> (signal.SIGHUP - 1) & 1, thread["Name"]

    assert refusal(rpc.bdev_rbd_unregister_cluster, name="ceph").code == -16
    for name in names:
        rpc.bdev_rbd_delete(name=name)
    rpc.bdev_rbd_unregister_cluster(name="ceph")
    assert refusal(rpc.bdev_rbd_get_clusters_info, name="ceph").code == -19

    mask = hex(1 << build.cores[0])
    rpc.bdev_rbd_register_cluster(name="pinned", core_mask=mask, **by_files(ceph))
    assert mask in [hex(core_mask(each)) for each in daemon.threads() if "msgr" in each["Name"]]


def test_the_state_has_no_key_and_returns_with_the_cluster(ceph, new_image, keeper, tmp_path):
    rpc, config = keeper.rpc, inline(ceph, client_mount_timeout="1")
    rpc.log_set_print_level(level="DEBUG")
    rpc.bdev_rbd_register_cluster(name="ceph", user_id=USER, config_param=config)
    create(rpc, ceph, new_image(), cluster_name="ceph")
    create(rpc, ceph, new_image(), name="Ceph1", config=config)
    keeper.export("Ceph0", nqn=NQN)
    before = configuration(rpc)
    replies = json.dumps([before, rpc.bdev_get_bdevs(), rpc.bdev_rbd_get_clusters_info()])

    with ceph.stalled("mon"):
        crash(keeper)
        reasons = missing(rpc)
        replies += json.dumps([rpc.state_get_status(), configuration(rpc)])
    assert "no monitor" in reasons["ceph_cluster/ceph"] and "no monitor" in reasons["bdev/Ceph1"]
    assert reasons["bdev/Ceph0"] == "it needs ceph_cluster/ceph"
    wait_until(lambda: not rpc.state_retry()["missing"], "the settings to return")
    assert configuration(rpc) == before

    assert ceph.key not in replies + keeper.log() + (tmp_path / "state/state").read_text()
    files = list((tmp_path / "state/secrets").iterdir())
    assert [(file.read_text().strip(), file.stat().st_mode & 0o777) for file in files] == [
        (ceph.key, 0o600)
    ] * 2
    for name in "Ceph0", "Ceph1":
        rpc.bdev_rbd_delete(name=name)
    rpc.bdev_rbd_unregister_cluster(name="ceph")
    assert not any(file.exists() for file in files)


def test_an_upgrade_passes_the_image_and_its_lock_on(ceph, new_image, daemon, nvme_load, connect):
    image = new_image(2, features="layering,exclusive-lock,object-map")
    daemon.rpc.bdev_rbd_register_cluster(name="ceph", user_id=USER, config_param=inline(ceph))
    create(daemon.rpc, ceph, image, cluster_name="ceph")
    export = daemon.export("Ceph0")
    queue = connect(export).io_queue()
    load = nvme_load.start(export, "-V", "-M", 50, "-q", 16, "-t", 60).ready()
    daemon.upgrade()
    assert load.finish()["errors"] == 0
    # An idle daemon that kept the lock would stall its successor until its watch had lapsed.
    daemon.upgrade()
    queue.write(1, 0, noise(512))
    watchers = json.loads(ceph.rbd("status", image, "--format", "json"))["watchers"]
    assert [each["address"] for each in watchers] == [details(daemon)["client_address"]]


def test_spdks_file_is_imported_and_applied(ceph, new_image, daemon, tmp_path):
    first, second = new_image(), new_image()
    cluster = {"name": "ceph", "user_id": USER, "config_param": inline(ceph)}
    image = {"pool_name": POOL, "rbd_name": first, "block_size": 512, "cluster_name": "ceph"}

    def document():
        return config_text(
            call("bdev_rbd_create", **image), call("bdev_rbd_register_cluster", **cluster)
        )

    def apply(text, *flags):
        done = rpc_py(daemon, "apply", "-", *flags, stdin=text)
        assert ceph.key not in done.stdout + done.stderr
        return [line.split(":")[0] for line in done.stdout.splitlines()[:-1]] or done.stderr

    assert "hold a key itself" in apply(document())
    imported = rpc_py(daemon, "import", "-", "--key-dir", tmp_path, stdin=document()).stdout
    assert apply(imported) == ["+  Ceph cluster ceph", "+  bdev Ceph0"]
    assert not apply(daemon.saved_config())
    uuid = bdev(daemon)["uuid"]

    cluster["config_param"] = {"mon_host": ceph.mon_host, "keyfile": f"{tmp_path}/ceph-1.key"}
    cluster["config_param"]["client_mount_timeout"] = 5
    assert apply(document()) == ["-+ Ceph cluster ceph", "-+ bdev Ceph0"]
    assert bdev(daemon)["uuid"] == uuid
    image["rbd_name"] = second
    assert apply(document()) == ["-+ bdev Ceph0"] and bdev(daemon)["uuid"] != uuid

    options = [f"--config={key}={value}" for key, value in inline(ceph).items()]
    made = rpc_py(daemon, "bdev_rbd_create", POOL, first, 4096, "--user", USER, *options)
    assert made.stdout == "Ceph1\n"
    assert "removes it when" in apply(daemon.saved_config().replace("4096,", "512,"))
    assert len(apply('{"subsystems": []}', "--prune")) == 3 and bdev_names(daemon.rpc) == []


def test_ansible_registers_the_cluster_with_its_image(ceph, image, shared_daemon):
    def task(**options):
        arguments = {"socket": str(shared_daemon.socket), "name": "Disk0"} | options
        done = subprocess.run(
            ["/usr/bin/python3", "-m", "ansible_collections.basalt.storage.plugins.modules.bdev"],
            input=json.dumps({"ANSIBLE_MODULE_ARGS": arguments}),
            env={"PYTHONPATH": str(ROOT / "python_client")},
            capture_output=True,
            text=True,
        )
        return json.loads(done.stdout)

    cluster = {"name": "shared"} | by_files(ceph)
    options = {"type": "rbd", "image": f"{POOL}/{image}", "cluster": cluster, "readonly": True}
    assert [task(**options).get("changed") for _ in range(2)] == [True, False]
    assert details(shared_daemon, "Disk0")["cluster_name"] == "shared"
    assert not bdev(shared_daemon, "Disk0")["supported_io_types"]["write"]
    assert task(state="absent")["changed"] and bdev_names(shared_daemon.rpc) == []
    shared_daemon.rpc.bdev_rbd_unregister_cluster(name="shared")
