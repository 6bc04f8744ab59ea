"""One subcommand: what it sends, what it prints, and how it fails."""

import json
import os
import subprocess
import sys
import threading

import pytest
from client_support import METHODS, REPOSITORY, dry_run_requests
from mock_daemon import Refusal

from basalt.cli.options import OWN_COMMANDS
from generator.cli_model import example_line

RPC_PY = REPOSITORY / "python_client/rpc.py"
NQN = "nqn.2018-09.io.spdk:cnode1"


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_example_round_trips(cli, method):
    status, out, err = cli(f"--dry-run {example_line(method)}")
    assert (status, err) == (0, "")
    assert dry_run_requests(out) == [{"method": method.name, "params": method.example}]


def test_help_lists_and_describes_every_command(cli):
    listing = cli("-h")[1]
    for name in [*METHODS, *OWN_COMMANDS]:
        assert f"\n  {name} " in listing
        status, out, _ = cli(f"{name} -h")
        assert status == 0 and out.startswith(f"usage: rpc.py [options] {name}")


def test_the_classic_six_lines(cli, mock):
    for line in [
        "sock_impl_set_options --impl=posix --enable-zerocopy-send-server",
        "nvmf_create_transport -t TCP",
        "bdev_null_create Nvme0n1 10240 4096",
        f"nvmf_subsystem_create {NQN} -s SPDK001 -a -m 8",
        f"nvmf_subsystem_add_ns {NQN} Nvme0n1",
        f"nvmf_subsystem_add_listener {NQN} -t tcp -f ipv4 -s 4420 -a 127.0.0.1",
    ]:
        assert cli(line)[0] == 0
    subsystem = {"nqn": NQN, "serial_number": "SPDK001", "allow_any_host": True}
    address = {"trtype": "tcp", "adrfam": "ipv4", "trsvcid": "4420", "traddr": "127.0.0.1"}
    assert mock.calls == [
        ("sock_impl_set_options", {"impl_name": "posix", "enable_zerocopy_send_server": True}),
        ("nvmf_create_transport", {"trtype": "TCP"}),
        ("bdev_null_create", {"name": "Nvme0n1", "num_blocks": 2621440, "block_size": 4096}),
        ("nvmf_create_subsystem", subsystem | {"max_namespaces": 8}),
        ("nvmf_subsystem_add_ns", {"nqn": NQN, "namespace": {"bdev_name": "Nvme0n1"}}),
        ("nvmf_subsystem_add_listener", {"nqn": NQN, "listen_address": address}),
    ]


@pytest.mark.parametrize(
    ("line", "params"),
    [
        ("bdev_get_iostat -b Malloc0", {"name": "Malloc0"}),
        ("bdev_set_options --disable-auto-examine", {"bdev_auto_examine": False}),
        ("bdev_set_options --small-buf-cache-size 0x10", {"iobuf_small_cache_size": 16}),
        ("nvmf_subsystem_allow_any_host n -d", {"nqn": "n", "allow_any_host": False}),
        ("bdev_aio_create f n --no-fallocate", {"filename": "f", "name": "n", "fallocate": False}),
        ("bdev_malloc_delete -f 'a: b/c'", {"name": "a: b/c", "force": True}),
        ("bdev_malloc_delete -- -odd", {"name": "-odd"}),
        ("log_set_level debug", {"level": "DEBUG"}),
        (
            "iscsi_create_portal_group 1 '[::1]:3260  *:3261'",
            {
                "tag": 1,
                "portals": [{"host": "[::1]", "port": "3260"}, {"host": "*", "port": "3261"}],
            },
        ),
        (
            "iscsi_create_initiator_group 1 'iqn.a:b, !iqn.a:c' ''",
            {"tag": 1, "initiators": ["iqn.a:b", "!iqn.a:c"], "netmasks": []},
        ),
        (
            "iscsi_create_target_node t a 'a:b:0x10' '' 8",
            {"name": "t", "alias_name": "a", "pg_ig_maps": [], "queue_depth": 8}
            | {"luns": [{"bdev_name": "a:b", "lun_id": 16}]},
        ),
        (
            "iscsi_create_auth_group 1 -c 'user:iqn.a:b secret:c:d, user:e secret_file:/f'",
            {"tag": 1}
            | {
                "secrets": [
                    {"user": "iqn.a:b", "secret": "c:d"},
                    {"user": "e", "secret_file": "/f"},
                ]
            },
        ),
    ],
)
def test_spellings_beyond_spdk_26(cli, mock, line, params):
    assert cli(line)[0] == 0
    assert mock.calls == [(line.split()[0], params)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bdev_malloc_craete 1 512", 'did you mean "bdev_malloc_create"?'),
        ("save_conifg", 'did you mean "save_config"?'),
        ("bdev_malloc_create 1 512 --nmae=x", 'did you mean "--name"?'),
        ("--dryrun spdk_get_version", 'did you mean "--dry-run"?'),
        ("bdev_malloc_create 1G 512", '"1G" is not a size; give a number of MiB'),
        ("bdev_malloc_create nan 512", '"nan" is not a size'),
        ("bdev_malloc_create -1 512", '"-1" is not a size'),
        ("bdev_malloc_create 1 0", "block_size: 0 is too small"),
        ("bdev_malloc_create 1 4k", 'block_size: "4k" is not a whole number'),
        ("bdev_null_create a 1", "required: block_size"),
        ("log_set_level WARN", 'INFO, DEBUG (did you mean "WARNING"?)'),
        ("nvmf_set_config -p sanitise", 'did you mean "sanitize"?'),
        ("nvmf_subsystem_allow_any_host n", "is required"),
        ("nvmf_subsystem_allow_any_host n -e -d", "not allowed with"),
        ("-t 0 spdk_get_version", '"0" is not a number of seconds'),
        ("iscsi_create_portal_group 1 192.0.2.1", "is not a pair such as 192.0.2.1:3260"),
        ("iscsi_create_target_node t a Malloc0 1:1 8", "is not a pair such as Malloc0:0"),
        ("iscsi_create_target_node t a Malloc0:0 1:x 8", '"x" is not a whole number'),
        ("iscsi_create_auth_group 1 -c 'user:a b'", 'write each as "user:NAME secret:TEXT"'),
    ],
)
def test_mistake_is_explained_and_nothing_is_sent(cli, mock, line, message):
    status, out, err = cli(line)
    assert (status, out, mock.calls) == (2, "", [])
    assert message in err


@pytest.mark.parametrize("mode", ["", "-v", "-b", "--server"])
@pytest.mark.parametrize(
    "line",
    [
        "iscsi_auth_group_add_secret 1 -u a -s 'open \" sesame' -m b --msecret=sesame2",
        "iscsi_create_auth_group 1 -c 'user:a secret:sesame muser:b msecret:sesame2'",
        "iscsi_create_auth_group 1 -c user:a secret:sesame",
    ],
)
def test_a_failure_shows_no_chap_secret(cli, mock, mode, line):
    mock.results[line.split()[0]] = Refusal(-32602, "Invalid parameters")
    shown = "".join(cli(mode, line)[1:])
    assert "***" in shown and "sesame" not in shown


def test_global_and_subcommand_flags_do_not_mix(cli, start_mock):
    mock = start_mock("other.sock")
    assert cli(f"-s {mock.path} -t 5 nvmf_create_subsystem n -s SN -t target")[0] == 0
    assert mock.calls[0][1] == {"nqn": "n", "serial_number": "SN", "tgt_name": "target"}


def test_new_name_is_printed_as_it_must_be_typed(cli, mock):
    mock.results["bdev_malloc_create"] = 'dïsk "0"'
    assert cli("bdev_malloc_create 1 512") == (0, 'dïsk "0"\n', "")


def test_verbose_leaves_standard_output_alone(cli, mock):
    mock.results["bdev_get_bdevs"] = ["a-result"]
    _, out, err = cli("-v bdev_get_bdevs -b a-name")
    assert json.loads(out) == ["a-result"]
    assert "a-name" in err and "a-result" in err


def test_absent_daemon_is_one_line(cli, folder):
    status, out, err = cli("spdk_get_version")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert f"not running: {folder}/rpc.sock" in err


def test_timeout_option(cli, mock):
    mock.respond = lambda stream, message: None
    status, _, err = cli("-t 0.05 framework_wait_init")
    assert status == 1 and "within 0.05 s" in err


def test_retries_wait_for_the_daemon(cli, start_mock):
    starter = threading.Timer(0.3, start_mock)
    starter.start()
    status = cli("-r 50 framework_wait_init")[0]
    starter.join()
    assert status == 0


def test_program_runs_from_a_checkout_and_loads_only_what_it_needs(mock, folder):
    mock.results["bdev_malloc_create"] = "Malloc0"
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONPATH": ""}
    command = [RPC_PY, "bdev_malloc_create", "1", "512"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "Malloc0\n")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "basalt.connection" in imported
    assert not imported & {"basalt.methods", "basalt.types", "dataclasses", "difflib", "logging"}


def test_closed_output_ends_quietly(mock):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, RPC_PY, "bdev_get_bdevs"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
