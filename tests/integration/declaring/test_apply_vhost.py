"""apply, on vhost controllers."""

import os
import re

import pytest
import yaml
from declarations import file, luns_of, null, vhost_blk, vhost_disks, vhost_scsi
from keeper import configuration, missing

from support.builds import ROOT
from support.config_file import call
from support.daemon import free_port
from support.waiting import wait_until

DISKS = [null("A"), null("B"), null("C")]
CORE = min(os.sched_getaffinity(0))


def coalescing(microseconds, name="vm1"):
    method = "vhost_controller_set_coalescing"
    return call(method, ctrlr=name, delay_base_us=microseconds, iops_threshold=60000)


def test_controllers_come_and_go(apply, rpc):
    config = [*vhost_scsi("B", "C"), coalescing(80), vhost_blk("A", cpumask=f"[{CORE}]"), *DISKS]
    assert apply(config).changes[3:] == [
        f"+  vhost controller vm1: kind blk, dev_name A, cpumask {1 << CORE:#x}",
        "+  vhost controller vm2: kind scsi",
        "+  SCSI target 0 of vhost controller vm2: bdev_name B",
        "+  SCSI target 1 of vhost controller vm2: bdev_name C",
        "+  coalescing of vhost controller vm1: delay_base_us 80, iops_threshold 60000",
        "+  socket of vhost controller vm2",
    ]
    assert all(os.path.exists(each["socket"]) for each in rpc.vhost_get_controllers())
    respelt = [*vhost_scsi("C", "B"), coalescing(80), vhost_blk("A", cpumask=f"{1 << CORE:x}")]
    for same in (config, respelt + DISKS, configuration(rpc)):
        assert apply(same, "--prune").changes == []
    swapped = [*vhost_scsi("A", name="vm1"), vhost_blk("B", "vm2"), *DISKS]
    assert apply(swapped, "--prune").changes
    assert vhost_disks(rpc) == {"vm1": {0: "A"}, "vm2": "B"}
    assert apply(swapped, "--prune").changes == []
    assert "vhost" not in apply([], "--prune").errors and vhost_disks(rpc) == {}


def test_a_delayed_controller_has_no_socket_until_it_is_started(apply, rpc):
    delayed = vhost_scsi(delay=True)
    apply(delayed)
    [controller] = rpc.vhost_get_controllers()
    assert not os.path.exists(controller["socket"])
    assert apply([*delayed, call("vhost_start_scsi_controller", ctrlr="vm2")]).changes
    assert apply(delayed, "--prune").changes == [] and os.path.exists(controller["socket"])


def test_a_controller_is_never_taken_from_its_guest(apply, rpc, attach_guest):
    apply([*DISKS, vhost_blk("A", readonly=True)])
    guest, before = attach_guest("vm1"), configuration(rpc)
    for config in (DISKS, [*DISKS, vhost_blk("B")], [null("A", block_size=4096), vhost_blk("A")]):
        assert f"process {os.getpid()} is attached" in apply(config, "--prune").complaint
    assert configuration(rpc) == before
    assert apply([coalescing(80)]).changes and apply([coalescing(0)]).changes
    assert configuration(rpc) == before
    guest.close()
    wait_until(lambda: not rpc.vhost_get_controllers()[0]["sessions"], "the guest to go")
    assert apply([vhost_blk("B")]).changes == ["-+ vhost controller vm1: dev_name A -> B"]
    assert rpc.vhost_get_controllers()[0]["backend_specific"]["block"]["readonly"]


def test_a_controller_that_is_pruned_is_not_blamed_on_its_disk(apply, attach_guest):
    apply([null("A"), vhost_blk("A")])
    attach_guest("vm1")
    complaint = apply([null("A", block_size=4096)], "--prune").complaint
    assert "vhost controller vm1 must be removed for this, and" in complaint


def test_a_guest_gains_a_target_freely_and_loses_one_only_by_pruning(apply, rpc, attach_guest):
    apply([*DISKS, *vhost_scsi("A")])
    attach_guest("vm2")
    assert len(apply(vhost_scsi("B", "A")).changes) == 1
    complaint = apply([null("A", block_size=4096)]).complaint
    assert "(bdev A: block_size 512 -> 4096), which would take a disk from the guest" in complaint
    assert "takes a disk from the guest" in apply([*DISKS, *vhost_scsi("B")], "--prune").errors
    assert vhost_disks(rpc) == {"vm2": {1: "B"}}


def test_reservations_are_carried_over(apply, rpc):
    registrant = {"initiator_port": "vm2", "target_port": 1, "key": "ab".zfill(16), "holder": True}
    table = {"generation": 1, "persistent": False, "type": "write_exclusive"}
    table |= {"registrants": [registrant]}
    controller, target = vhost_scsi("A")
    target["params"]["reservations"] = table
    apply([*DISKS, controller, target])
    pinned = [*DISKS, *vhost_scsi("A", cpumask=f"[{CORE}]")]
    assert "has a reservation" in apply(pinned).complaint
    assert apply(pinned, "--prune").changes
    [made] = rpc.vhost_get_controllers()
    assert made["backend_specific"]["scsi"][0]["luns"][0]["reservations"] == table
    assert os.path.exists(made["socket"])


def test_a_controller_whose_bdev_was_deleted_is_made_again_or_pruned(apply, rpc):
    for config, disks in [([null("A"), vhost_blk("A")], {"vm1": "A"}), ([], {})]:
        apply([null("A"), vhost_blk("A")])
        rpc.bdev_null_delete(name="A")
        assert vhost_disks(rpc) == {"vm1": None}
        assert apply(config, "--prune").changes and vhost_disks(rpc) == disks


@pytest.mark.parametrize("disks", [{"vm1": "A", "vm2": {0: "B"}}, {}], ids=["replaced", "pruned"])
def test_what_is_missing(start_daemon, apply_to, tmp_path, image, disks):
    daemon, images = start_daemon("--state-dir", tmp_path / "state"), [image("0"), image("1")]
    config = [file(path, f"Disk{path.name}") for path in images]
    config += [vhost_blk("Disk0"), coalescing(80), *vhost_scsi("Disk1")]
    assert apply_to(daemon, config).changes
    for path in images:
        path.unlink()
    daemon.restart()
    assert len(missing(daemon.rpc)) == 5 and apply_to(daemon, config, "--prune").changes == []
    controller, target = vhost_scsi("B")
    target["params"]["scsi_target_num"] = 0
    config = [*DISKS, vhost_blk("A"), coalescing(80), controller, target] if disks else []
    assert apply_to(daemon, config, "--prune").changes
    assert (missing(daemon.rpc), vhost_disks(daemon.rpc)) == ({}, disks)
    assert apply_to(daemon, config, "--prune").changes == []


def test_the_manual_on_volumes_whose_device_is_opened_again(start_daemon, apply_to, image):
    """Its fragments for iSCSI and vhost."""
    page, disk = (ROOT / "docs" / "declared-state.md").read_text(), image()
    os.truncate(disk, 64 << 20)
    (secret := disk.with_name("secret")).write_text("open sesame")
    secret.chmod(0o600)
    text = "".join(re.findall(r"## (?:iSCSI|vhost)\n\n```yaml\n(.*?)```", page, re.DOTALL))
    text = text.replace("192.0.2.1, port: 3260", f"127.0.0.1, port: {free_port()}")
    text = text.replace("/etc/basalt/keys/db1-chap", str(secret)).replace("Disk0", "pool/lun")
    config = [call("bdev_lvol_create_lvstore", bdev_name="Disk0", lvs_name="pool")]
    for name in ("web1", "db", "lun"):
        config.append(call("bdev_lvol_create", lvs_name="pool", lvol_name=name, size_in_mib=4))
    config += yaml.safe_load(text)
    daemon = start_daemon()
    assert apply_to(daemon, [file(disk), *config]).changes
    served = vhost_disks(daemon.rpc), luns_of(daemon.rpc)
    reopened = [file(disk, fallocate=False), *config]
    assert len(apply_to(daemon, reopened).changes) == 4
    assert (vhost_disks(daemon.rpc), luns_of(daemon.rpc)) == served
    assert apply_to(daemon, reopened, "--prune").changes == []


MISTAKES = {
    "cannot name a socket": [vhost_blk("A", "/tmp/vm1")],
    "names no cores": [vhost_blk("A", cpumask="[3-1]")],
    "the only transport": [vhost_blk("A", transport="vfio_user")],
    "bdev A is taken by vhost controller vm1": [vhost_blk("A"), *vhost_scsi("A")],
    "is declared otherwise": [vhost_blk("A"), *vhost_scsi(name="vm1")],
    "that is a block controller": [vhost_blk("A"), *vhost_scsi("B", name="vm1")[1:]],
    "at most 8 targets": [*map(null, "012345678"), *vhost_scsi(*"012345678")],
    "needs vhost controller vm1": [coalescing(80)],
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_is_found_before_any_change(apply, rpc, complaint):
    before = configuration(rpc)
    assert complaint in apply([*DISKS, *MISTAKES[complaint]]).complaint
    assert configuration(rpc) == before
