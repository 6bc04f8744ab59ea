"""The tools, between the installation of a new package and the upgrade of its daemon."""

import itertools
import json
import os
import subprocess

import pytest
from client_support import METHODS, REPOSITORY
from mock_daemon import Refusal

import basalt
from basalt.gateway import metrics

NEWER_PARTS = ("bdev_lvol_", "keyring_", "iscsi_", "vhost_")
SECTIONS = ("bdev", "nvmf")
DISK = {
    "name": "Disk",
    "aliases": [],
    "product_name": "Null disk",
    "uuid": "3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52",
    "num_blocks": 2048,
    "block_size": 512,
    "claimed": False,
    "driver_specific": {},
}


@pytest.fixture(autouse=True)
def older_daemon(mock):
    seconds = itertools.count(1)
    lacking = {name for name in METHODS if name.startswith(NEWER_PARTS)}
    mock.results = dict.fromkeys(lacking, Refusal(-32601, "Method not found")) | {
        "rpc_get_methods": sorted(METHODS.keys() - lacking),
        "spdk_get_version": {"version": "Basalt 0.0.1"},
        "state_get_status": {"folder": "/var/lib/basalt", "missing": []},
        "log_get_level": "NOTICE",
        "log_get_print_level": "NOTICE",
        "sock_impl_get_options": lambda params: params,
        "framework_get_subsystems": [{"subsystem": name} for name in SECTIONS],
        "framework_get_config": lambda params: (
            [] if params["name"] in SECTIONS else Refusal(-32602, "no such section")
        ),
        "framework_get_reactors": lambda _: {
            "pid": 7,
            "tick_rate": 1,
            "reactors": [{"lcore": 0, "busy": 0, "idle": next(seconds)}],
        },
        "bdev_get_bdevs": [DISK],
        "bdev_get_iostat": {"tick_rate": 1, "bdevs": []},
        "bdev_nvme_get_controllers": [],
        "nvmf_get_transports": [],
        "nvmf_get_subsystems": [],
        "nvmf_get_host_stats": {"tick_rate": 1, "subsystems": []},
    }


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("status", "Disk (Null disk, 1 MiB)"),
        ("iostat -t 0.01", "over 1.00 s"),  # top has the same meter
        ("apply -", "No changes."),
    ],
)
def test_a_command_leaves_out_what_the_daemon_lacks(cli, line, text):
    status, out, errors = cli(line, '{"subsystems": []}')
    assert (status, errors) == (0, "") and text in out


def test_apply_removes_nothing_for_a_part_that_the_daemon_lacks(cli, mock):
    old = {"method": "nvmf_create_subsystem", "params": {"nqn": "nqn.2026-01.org.example:old"}}
    store = {"bdev_name": "Disk", "lvs_name": "pool"}
    wanted = [{"method": "bdev_lvol_create_lvstore", "params": store}]
    deleted = []
    mock.results["framework_get_config"] = lambda params: [old] * (params["name"] == "nvmf")
    mock.results["nvmf_subsystem_get_qpairs"] = []
    mock.results["nvmf_delete_subsystem"] = deleted.append
    document = json.dumps({"subsystems": [{"subsystem": "bdev", "config": wanted}]})
    status, _, errors = cli("apply --prune -", document)
    assert (status, deleted) == (1, [])
    assert "lacks bdev_lvol_create_lvstore; upgrade it first" in errors


def test_doctor_judges_what_the_daemon_has(cli):
    assert cli("doctor")[1].endswith("Access\n  ok       no key is in use\n")


@pytest.mark.parametrize(
    ("method", "code"), [("vhost_get_controllers", -12), ("bdev_get_bdevs", -32601)]
)
def test_any_other_refusal_is_an_error(cli, mock, method, code):
    mock.results[method] = Refusal(code, "the reason")
    assert cli("status") == (1, "", "rpc.py: error: the reason\n")


def test_metrics_count_it_as_up(mock):
    def scrape():
        return metrics.scrape(lambda: basalt.Client(mock.path), pytest.fail).decode()

    text = scrape()
    assert "\nbasalt_up 1.0\n" in text and 'basalt_bdev_size_bytes{bdev="Disk"}' in text
    assert "basalt_iscsi" not in text and "basalt_vhost" not in text
    mock.results["vhost_get_controllers"] = Refusal(-12, "Cannot allocate memory")
    assert "\nbasalt_up 0.0\n" in scrape()
    mock.results |= {"vhost_get_controllers": [], "state_get_status": Refusal(-32601, "not found")}
    assert "\nbasalt_up 0.0\n" in scrape()


def test_ansible_gathers_the_other_facts(mock):
    done = subprocess.run(
        ["/usr/bin/python3", "-m", "ansible_collections.basalt.storage.plugins.modules.facts"],
        input=json.dumps({"ANSIBLE_MODULE_ARGS": {"socket": str(mock.path)}}),
        env=os.environ | {"PYTHONPATH": str(REPOSITORY / "python_client")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    facts = json.loads(done.stdout)["ansible_facts"]["basalt"]
    assert facts["bdevs"] == [DISK]
    assert facts.keys().isdisjoint(["volumes", "keyring", "iscsi", "vhost_controllers"])
