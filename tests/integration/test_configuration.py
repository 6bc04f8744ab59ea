"""Configuring the daemon from the command line, from files, and with SPDK's own client."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from served import NQN, create_delay, noise
from spdk.rpc.client import JSONRPCClient, JSONRPCException

from support import nvme
from support.builds import SAMPLES
from support.config_file import call, config_text
from support.daemon import RPC_PY, DaemonExited, free_port, tcp_address

SPDK_RPC = [Path(sys.executable).with_name("spdk-rpc")]
# What save_config prints on SPDK v26.05.
SAVED_BY_SPDK = SAMPLES / "spdk-26.05.json"

QUICK_START = """\
sock_impl_set_options --impl=posix --enable-zerocopy-send-server
nvmf_create_transport -t TCP
bdev_null_create Nvme0n1 10240 4096
nvmf_subsystem_create nqn.2018-09.io.spdk:cnode1 -s SPDK001 -a -m 8
nvmf_subsystem_add_ns nqn.2018-09.io.spdk:cnode1 Nvme0n1
nvmf_subsystem_add_listener nqn.2018-09.io.spdk:cnode1 -t tcp -f ipv4 -s 4420 -a 127.0.0.1
"""
CREATE_NULL = call("bdev_null_create", name="Null0", num_blocks=8, block_size=512)


def rpc_py(daemon, line="", stdin="", check=True):
    environment = {**os.environ, "BASALT_SOCKET": str(daemon.socket)}
    command = [sys.executable, RPC_PY, *shlex.split(line)]
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == check, done.stdout + done.stderr
    return done.stdout


def spdk_rpc(daemon, *arguments, stdin=""):
    command = [*SPDK_RPC, "-s", daemon.socket, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def state(rpc):
    return {
        "bdevs": sorted(rpc.bdev_get_bdevs(), key=lambda bdev: bdev["name"]),
        "subsystems": rpc.nvmf_get_subsystems(),
        "listeners": rpc.nvmf_subsystem_get_listeners(nqn=NQN),
        "transports": rpc.nvmf_get_transports(),
        "referrals": rpc.nvmf_discovery_get_referrals(),
        "sockets": rpc.sock_impl_get_options(impl_name="posix"),
    }


@pytest.mark.parametrize("source", ["arguments", "standard input"])
def test_the_quick_start_lines_serve_a_disk(daemon, source):
    port = free_port()
    lines = QUICK_START.replace("4420", str(port))
    if source == "arguments":
        printed = "".join(rpc_py(daemon, line) for line in lines.splitlines())
    else:
        printed = rpc_py(daemon, stdin=lines)
    assert printed == "Nvme0n1\n"
    assert daemon.rpc.sock_impl_get_options(impl_name="posix")["enable_zerocopy_send_server"]
    with nvme.Controller(("127.0.0.1", port), "nqn.2018-09.io.spdk:cnode1") as controller:
        assert (controller.identity.sn, controller.identity.nn) == ("SPDK001", 8)
        namespace = controller.namespace(1)
        assert (namespace.block_size, namespace.nsze * 4096) == (4096, 10240 << 20)
        assert controller.io_queue().read(1, 0, 131072, block_size=4096) == bytes(131072)


def test_the_command_line_passes_on_the_daemons_error(shared_daemon):
    assert '\\"Absent\\" does not exist' in rpc_py(
        shared_daemon, "bdev_malloc_delete Absent", check=False
    )


def configure_a_bit_of_everything(daemon, serve):
    rpc = daemon.rpc
    rpc.sock_impl_set_options(impl_name="posix", enable_quickack=True)
    rpc.nvmf_create_transport(trtype="TCP", in_capsule_data_size=8192, c2h_success=False)
    target = serve(daemon, allow_any_host=False, ana_reporting=True, serial_number="SN7")
    target.call("add_host", host=nvme.HOST_NQN)
    target.add_null("my null:0/a", nsid=9, eui64="0123456789ABCDEF")
    target.add_faulty()
    create_delay(rpc, "Delay0", rpc.bdev_malloc_create(num_blocks=8, block_size=4096))
    target.listen(ana_state="non_optimized")
    rpc.nvmf_subsystem_add_listener(nqn=nvme.DISCOVERY_NQN, listen_address=tcp_address(free_port()))
    rpc.nvmf_discovery_add_referral(address=tcp_address(8009, "127.0.0.2"))

    # What is saved is each object as it is now, not the calls that made it.
    rpc.bdev_null_resize(name="my null:0/a", new_size=64)
    rpc.bdev_delay_update_latency(delay_bdev_name="Delay0", latency_type="p99_read", latency_us=7)
    target.call("set_ns_ana_group", nsid=9, anagrpid=3)
    address = target.export.address
    target.call(
        "listener_set_ana_state", listen_address=address, ana_state="inaccessible", anagrpid=3
    )
    target.add_null("Gone")
    rpc.bdev_null_delete(name="Gone")
    return target


def test_a_saved_configuration_recreates_the_daemon(daemon, serve, tmp_path):
    target = configure_a_bit_of_everything(daemon, serve)
    before, identifiers = state(daemon.rpc), target.controller().descriptors(1)
    saved = rpc_py(daemon, "save_config")
    path = tmp_path / "saved.json"
    path.write_text(saved)

    for flags in [(), ("--wait-for-rpc",), ("-c", path)]:
        daemon.restart(*flags)
        if "-c" not in flags:
            rpc_py(daemon, "load_config", stdin=saved)
        assert state(daemon.rpc) == before, flags
        assert rpc_py(daemon, "save_config") == saved, flags
        assert target.controller().descriptors(1) == identifiers


@pytest.mark.parametrize("way", ["--json", "load_config"])
def test_a_file_that_spdk_saved_loads(start_daemon, tmp_path, way):
    port, path = free_port(), tmp_path / "spdk.json"
    path.write_text(SAVED_BY_SPDK.read_text().replace('"4420"', f'"{port}"'))
    if way == "--json":
        start_daemon("--json", path)
    else:
        rpc_py(start_daemon(), f"load_config -j {path}")
    with nvme.Controller(("127.0.0.1", port), NQN) as controller:
        assert controller.active_namespaces() == [1, 2, 3]
        assert controller.namespace(1).nguid.hex() == "782a582729dd4503bf75bd00e6c5dacf"
        queue = controller.io_queue()
        queue.write(2, 0, noise(4096), block_size=4096)
        assert queue.read(2, 0, 4096, block_size=4096) == noise(4096)


def test_a_file_with_a_byte_order_mark_and_crlf_loads(start_daemon, tmp_path):
    path = tmp_path / "windows.json"
    path.write_text(config_text(CREATE_NULL), encoding="utf-8-sig", newline="\r\n")
    assert start_daemon("-c", path).rpc.bdev_get_bdevs(name="Null0")


BAD_FILES = {
    "syntax": ('{\r\n  "subsystems": [\r\n    ?\r\n  ]\r\n}', ["bad.json:3:5"]),
    "empty": ("", ["bad.json:1"]),
    "shape": ('{"subsystems": 7}', ["bad.json", "subsystems"]),
    "method": (config_text({"method": "bdev_nul_create"}), ["bad.json", "bdev_null_create"]),
    "failed call": (config_text(CREATE_NULL, CREATE_NULL), ["bad.json", '"Null0" already exists']),
}


@pytest.mark.parametrize(("text", "phrases"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_stops_the_start_and_says_where(start_daemon, tmp_path, text, phrases):
    path = tmp_path / "bad.json"
    path.write_text(text)
    with pytest.raises(DaemonExited) as exited:
        start_daemon("-c", path)
    assert exited.value.status > 0
    assert "Sanitizer" not in exited.value.log
    for phrase in phrases:
        assert phrase in exited.value.log


def test_the_command_line_of_spdk_configures_saves_and_loads(daemon):
    port = free_port()
    script = f"""\
nvmf_create_transport -t tcp -u 16384 -m 8 -c 8192
bdev_malloc_create -b Malloc0 8 512
nvmf_create_subsystem {NQN} -s SPDK001 -d Model
nvmf_subsystem_add_host {NQN} {nvme.HOST_NQN}
nvmf_subsystem_add_ns {NQN} Malloc0
nvmf_subsystem_add_listener {NQN} -t tcp -a 127.0.0.1 -s {port}
"""
    spdk_rpc(daemon, stdin=script)
    before, saved = state(daemon.rpc), spdk_rpc(daemon, "save_config")
    daemon.restart("--wait-for-rpc")
    spdk_rpc(daemon, "load_config", stdin=saved)
    assert state(daemon.rpc) == before
    with nvme.Controller(("127.0.0.1", port), NQN) as controller:
        queue = controller.io_queue()
        queue.write(1, 0, noise(8192))
        assert queue.read(1, 0, 8192) == noise(8192)


def test_the_library_of_spdk_gets_results_and_errors(shared_daemon):
    with JSONRPCClient(str(shared_daemon.socket)) as client:
        assert client.bdev_malloc_create(num_blocks=8, block_size=512, name="Ram") == "Ram"
        assert client.bdev_get_bdevs()[0]["product_name"] == "Malloc disk"
        with pytest.raises(JSONRPCException, match="No such device"):
            client.bdev_malloc_delete(name="Rom")
