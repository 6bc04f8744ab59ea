"""The same command lines through rpc.py and through SPDK's own client."""

import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from client_support import METHODS, dry_run_requests
from mock_daemon import Refusal

from generator.cli_model import arguments, example_line
from generator.model import BOOL, Enum, Object

ADDRESS = "-t tcp -a 127.0.0.1 -s 4420"
LINES = [
    "bdev_malloc_create 0.5 512",
    "bdev_malloc_create 1.3 4096 -n -1",
    "bdev_malloc_create 1 520 --name=odd",
    "bdev_null_create 'a: b/c' 1048576 4096",
    "bdev_aio_create /srv/disk Aio0",
    "bdev_uring_create /srv/disk Uring0 512",
    "bdev_rbd_create rbd disk 512 -r --user a --config mon_host=::1 --config key=AQ==",
    "bdev_rbd_register_cluster ceph --config-param mon_host=::1 --key-file /k",
    "bdev_get_iostat --names 'a,b c' -c --reset-mode maxmin",
    "bdev_get_bdevs --na Malloc0",
    "bdev_error_inject_error EE_a all corrupt_data -n 2 -q 4 -o 8 -v 255",
    "bdev_split_create Malloc0 4 -s 8",
    "bdev_set_qos_limit pool/db --rw-ios-per-sec 20000 --r-mbytes-per-sec 0",
    "bdev_lvol_create_lvstore Aio0 pool -c 65536 --clear-method none",
    "bdev_lvol_create -l pool -t db 1024",
    "sock_impl_set_options --impl=posix --no-quickack --zerocopy-send-server -r 1 -s 2",
    "nvmf_set_config -p all",
    "nvmf_set_config -p identify_ctrlr,sanitize --dhchap-digests sha256,sha384",
    "nvmf_create_transport -t TCP -u 16384 -m 8 -c 8192 -o",
    "nvmf_create_subsystem nqn.a -ar -sSPDK001 -d 'A model' -m 8",
    "nvmf_get_subsystems nqn.a",
    "nvmf_subsystem_add_ns -n 3 nqn.a Malloc0 -a 2",
    f"nvmf_subsystem_add_listener discovery {ADDRESS}",
    "nvmf_subsystem_add_listener nqn.a -t TCP -f ipv6 -a ::1 -s 4420 -n non_optimized",
    f"nvmf_subsystem_remove_listener discovery {ADDRESS}",
    "nvmf_subsystem_allow_any_host nqn.a --no-allow-any-host",
    f"nvmf_discovery_add_referral {ADDRESS} -n discovery -k",
    f"nvmf_discovery_remove_referral {ADDRESS} -n discovery",
    "iscsi_create_auth_group 1 -c 'user:a secret:b,user:d secret:e muser:f msecret:g'",
    "iscsi_create_portal_group 1 '127.0.0.1:3260 127.0.0.2:3261' -p",
    "iscsi_create_initiator_group 1 'iqn.a:b !iqn.a:c' '127.0.0.0/8 [::1]/128'",
    "iscsi_create_target_node disk 'A disk' 'Malloc0:0 pool/db:3' '1:2 3:4' 64 -r -g 1",
]
# For flags whose value SPDK's client checks.
VALUES = {
    "masked_oncs": "reservs",
    "masked_fuses": "fcws",
    "admin_cmd_passthru": "sanitize",
    "dif_type": "1 --md-size 8",
    "config": "a=b",
    "config_param": "a=b",
    "secrets": "'user:a secret:b'",
}
# Left out, these are on in Basalt, while SPDK's client sends false.
ON_BY_DEFAULT = {("bdev_aio_create", "fallocate")}
# Left out, these are off. The schema lets them be absent only so that descriptions omit them.
OFF_WHEN_LEFT_OUT = {"no_srq", "no_auto_visible", "secure_channel"}
# SPDK's client always sends these, which Basalt does not use.
ALWAYS_SENT = {("bdev_nvme_set_options", "delay_cmd_submit")}
# Left out, these stay as they are, while SPDK's client sends false or an empty list.
LEFT_ALONE = {
    "iscsi_set_options": ["disable_chap", "require_chap", "mutual_chap", "immediate_data"],
    "iscsi_initiator_group_add_initiators": ["initiators", "netmasks"],
    "iscsi_initiator_group_remove_initiators": ["initiators", "netmasks"],
}
# SPDK's client requires these, in whose place Basalt also takes --size and --secret-file.
REQUIRED_BY_SPDK = {"size_in_mib", "secret"}
# The others are Basalt's own, and their help says so.
SHARED = {name: method for name, method in METHODS.items() if "SPDK lacks this" not in method.help}


@pytest.fixture
def spdk(folder):
    """Like the cli fixture. Always names the socket, since SPDK's default is a shared path."""
    program = [Path(sys.executable).with_name("spdk-rpc"), "-s", folder / "rpc.sock"]

    def run(line, stdin=""):
        command = [*program, *shlex.split(line)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    return run


def effective(type_, params):
    """The parameters as the daemon takes them: a bool left out has its default."""
    filled = dict(params)
    for field in type_.fields:
        if isinstance(field.type, Object) and field.name in params:
            filled[field.name] = effective(field.type, params[field.name])
        elif field.name in OFF_WHEN_LEFT_OUT:
            filled.setdefault(field.name, False)
        elif field.type == BOOL and not (field.used and field.may_be_absent):
            filled.setdefault(field.name, bool(field.default))
    return filled


def requests(run, lines):
    # One process is quicker, but on standard input SPDK's client drops a parameter named timeout.
    if any("--timeout" in line for line in lines):
        runs = [run(f"--dry-run {line}") for line in lines]
    else:
        runs = [run("--dry-run", "\n".join(lines))]
    assert all(status == 0 for status, _, _ in runs), runs
    return dry_run_requests("".join(out for _, out, _ in runs))


def assert_same_requests(cli, spdk, lines):
    theirs, ours = requests(spdk, lines), requests(cli, lines)
    for line, expected, actual in zip(lines, theirs, ours, strict=True):
        method = METHODS[expected["method"]]
        for name, key in ON_BY_DEFAULT:
            if name == method.name and not expected["params"][key]:
                del expected["params"][key]
        for name, key in ALWAYS_SENT:
            if name == method.name and expected["params"][key]:
                del expected["params"][key]
        for key in LEFT_ALONE.get(method.name, []):
            if key not in actual["params"] and not expected["params"][key]:
                del expected["params"][key]
        assert actual["method"] == method.name, line
        assert effective(method.params, actual["params"]) == effective(
            method.params, expected["params"]
        ), line


def test_same_requests(cli, spdk):
    assert_same_requests(cli, spdk, LINES)


def words_for(argument, flag):
    if argument.kind == "bool":
        return flag
    type_ = argument.field.type
    value = type_.values[-1] if isinstance(type_, Enum) else VALUES.get(argument.field.name, "2")
    return f"{flag} {value}"


def shortest_line(method, leaving_out=None):
    """The example's positional arguments, and the required flags."""
    every = arguments(method)
    count = sum(
        each.positional and (each.required or each.label in REQUIRED_BY_SPDK) for each in every
    )
    words = [shlex.join(shlex.split(example_line(method))[: 1 + count])]
    for each in every:
        is_required = each.required or (not each.positional and each.field.name in REQUIRED_BY_SPDK)
        if is_required and each.flags and each != leaving_out:
            # A bool's first flags are old spellings, which SPDK has dropped.
            words.append(words_for(each, each.flags[-1 if each.kind == "bool" else 0]))
    return " ".join(words)


def test_spdk_has_every_command_but_those_marked_as_our_own(spdk):
    assert METHODS.keys() & set(spdk("-h")[1].split()) == SHARED.keys()


@pytest.mark.parametrize("method", SHARED.values(), ids=SHARED)
def test_every_flag_that_spdk_offers_has_the_same_effect(cli, spdk, method):
    text = spdk(f"{method.name} -h")[1]
    invocations = re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE)
    offered = set(re.findall(r"(?<!\S)--?\w[\w-]*", " ".join(invocations)))
    owners = {flag: each for each in arguments(method) for flag in each.flags + each.off_flags}
    assert offered - owners.keys() == {"-h", "--help"}
    lines = [shortest_line(method)]
    for flag in sorted(offered & owners.keys()):
        lines.append(f"{shortest_line(method, owners[flag])} {words_for(owners[flag], flag)}")
    assert_same_requests(cli, spdk, lines)


def test_same_output(cli, spdk, mock):
    samples = {"string": "Name0", "u32": 1, "log_level": "INFO", "uuid": str(uuid.uuid4())}
    mock.results["bdev_nvme_attach_controller"] = ["Nvme0n1", "My diskn2"]
    mock.results["bdev_split_create"] = ["Malloc0p0", "My diskp1"]
    for method in METHODS.values():
        if method.result and method.name not in mock.results:
            mock.results[method.name] = samples.get(method.result.name, [{"a": [1, "b"]}])
    marker = "log_get_level"  # keeps one command's output from passing for another's
    lines = map(shortest_line, SHARED.values())
    script = "".join(f"{line}\n{marker}\n" for line in lines)
    assert cli("", script) == spdk("", script)


@pytest.mark.parametrize(
    ("line", "stdin"),
    [
        ("bdev_null_delete gone", ""),
        ("", "log_set_level INFO\n# next\nbdev_null_delete gone\nlog_get_level\n"),
    ],
)
def test_same_failure(cli, spdk, mock, line, stdin):
    mock.results["bdev_null_delete"] = Refusal(-19, 'No such device: "gone"')
    ours = cli(line, stdin)
    assert ours[0] == 1 and ours == spdk(line, stdin)


@pytest.mark.parametrize(
    "line", ["save_config", "save_config -i -1 -s b", "save_subsystem_config -n a -i 4"]
)
def test_same_saved_config(cli, spdk, mock, line):
    needs = {"a": [], "b": ["a"], "c": []}
    mock.results = {
        "framework_get_subsystems": [{"subsystem": n, "depends_on": d} for n, d in needs.items()],
        "framework_get_config": lambda params: [{"method": f"make_{params['name']}"}],
    }
    ours = cli(line)
    assert "make" in ours[1] and ours == spdk(line)
