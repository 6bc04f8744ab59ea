"""gen_nvme, on a copy of sysfs's layout. The lab runs it on the real one."""

import json

import pytest
from client_support import dry_run_requests

from basalt.cli.machine import Machine


@pytest.fixture
def add_device(folder, monkeypatch):
    monkeypatch.setattr("basalt.cli.gen_nvme.MACHINE", Machine(folder))

    def add(address, driver, device_class="0x010802"):
        device = folder / "sys/bus/pci/devices" / address
        device.mkdir(parents=True)
        (device / "class").write_text(f"{device_class}\n")
        if driver:
            (device / "driver").symlink_to(f"../../drivers/{driver}")

    return add


def test_only_bound_nvme_controllers_are_attached_in_address_order(cli, add_device):
    add_device("10000:01:00.0", "vfio-pci")
    add_device("c000:00:00.0", "vfio-pci")
    add_device("0000:17:00.0", "uio_pci_generic")
    add_device("0000:01:00.0", "nvme")
    add_device("0000:02:00.0", None)
    add_device("0000:03:00.0", "vfio-pci", device_class="0x020000")

    status, config, errors = cli("gen_nvme")
    assert (status, errors) == (0, "")
    assert dry_run_requests(cli("--dry-run load_config", config)[1]) == [
        {
            "method": "bdev_nvme_attach_controller",
            "params": {"name": f"Nvme{index}", "trtype": "PCIe", "traddr": address},
        }
        for index, address in enumerate(["0000:17:00.0", "c000:00:00.0", "10000:01:00.0"])
    ]


def test_with_nothing_bound_the_config_is_empty_and_the_cure_is_named(cli, add_device):
    status, config, errors = cli("gen_nvme")
    assert status == 0
    assert json.loads(config) == {"subsystems": [{"subsystem": "bdev", "config": []}]}
    assert "basalt-setup bind" in errors


def test_it_cannot_join_a_batch(cli):
    status, _, errors = cli("-b", "gen_nvme\n")
    assert status == 2
    assert "gen_nvme cannot be part of a batch" in errors
