"""Starting, the command line, the RPC socket, the log, and stopping."""

import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from raw_rpc import RawRpc, request
from served import WAYS_TO_STALL, catch_up, noise

from basalt import RpcError
from support.config_file import call, write_config
from support.daemon import DaemonExited
from support.nvme import CommandFailed, Status, commands, pdu
from support.waiting import wait_until

NOBODY = 65534
CORES = sorted(os.sched_getaffinity(0))


@pytest.fixture
def folder():
    """Short enough for a socket's path, and open to an ordinary user."""
    with tempfile.TemporaryDirectory(prefix="basalt-test-", dir="/tmp") as name:
        os.chmod(name, 0o777)
        yield Path(name)


def become_ordinary_user():
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def restart_without(daemon, flag):
    at = daemon.command.index(flag)
    del daemon.command[at : at + 2]
    daemon.restart()


def reactors(daemon):
    return daemon.rpc.framework_get_reactors()["reactors"]


def test_an_ordinary_user_serves_a_disk_from_the_default_socket(build, folder, start_daemon, serve):
    daemon = start_daemon(
        "-r",
        folder / "basalt" / "rpc.sock",
        env={"XDG_RUNTIME_DIR": str(folder)},
        program=Path(shutil.copy(build.program, folder)),
        preexec=become_ordinary_user,
    )
    restart_without(daemon, "-r")
    assert daemon.socket.stat().st_uid != 0
    queue = serve(daemon).queue()
    queue.write(1, 0, noise(65536))
    assert queue.read(1, 0, 65536) == noise(65536)


def test_the_flags_of_spdk_are_taken(start_daemon):
    daemon = start_daemon("-m", hex(1 << CORES[-1]), "-s", "512", "-u", "--no-pci", "--no-huge")
    [reactor] = reactors(daemon)
    assert reactor["lcore"] == CORES[-1]
    assert os.sched_getaffinity(reactor["tid"]) == {CORES[-1]}


def test_cores_may_be_a_list_and_default_to_one(start_daemon):
    daemon = start_daemon("-m", json.dumps(CORES[:2], separators=(",", ":")))
    assert [reactor["lcore"] for reactor in reactors(daemon)] == CORES[:2]
    restart_without(daemon, "-m")
    assert len(reactors(daemon)) == 1


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["-m", "0xZ"], "0xZ"),
        (["-m", "0"], '"0"'),
        (["-m", "[1000]"], "1000"),
        (["-s", "lots"], "lots"),
        (["--frobnicate"], "--frobnicate"),
        (["-c", "/nonexistent/basalt.json"], "/nonexistent/basalt.json"),
        (["-r", "/tmp/" + "long" * 40], "longlong"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_bad_flag_is_named_and_stops_the_start(start_daemon, flags, named):
    with pytest.raises(DaemonExited) as exited:
        start_daemon(*flags)
    assert exited.value.status > 0
    assert named in exited.value.log
    assert "Sanitizer" not in exited.value.log


def test_help_lists_the_flags(build):
    text = subprocess.run([build.program, "-h"], capture_output=True, text=True, check=True).stdout
    for flag in ["-m", "-r", "--json", "-s", "--no-pci", "--no-huge", "--wait-for-rpc"]:
        assert flag in re.findall(r"[\w-]+", text)


def test_reactors_sleep_beside_idle_connections_and_wake_for_io(target):
    queue = target.queue()
    for reactor in reactors(target.daemon):
        status = Path(f"/proc/{target.daemon.pid}/task/{reactor['tid']}/status")
        wait_until(lambda s=status: "(sleeping)" in s.read_text(), "the reactor to sleep")
    assert queue.read(1, 0, 512) == bytes(512)


def test_only_owner_and_group_may_open_the_socket_whatever_the_umask(start_daemon):
    daemon = start_daemon(preexec=lambda: os.umask(0))
    assert stat.S_IMODE(daemon.socket.stat().st_mode) == 0o660


def test_the_socket_appears_only_once_the_configuration_is_loaded(start_daemon, tmp_path):
    names = [f"Null{i}" for i in range(2000)]
    calls = [call("bdev_null_create", name=name, num_blocks=8, block_size=512) for name in names]
    path = write_config(tmp_path, *calls)
    assert start_daemon("-c", path).rpc.bdev_get_bdevs(name=names[-1])


def test_a_stale_socket_is_replaced(daemon):
    daemon.kill()
    assert daemon.socket.is_socket()
    daemon.start()
    assert daemon.rpc.bdev_get_bdevs() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_container_without_sys_module_is_told_so(start_daemon, folder):
    (folder / "devices").mkdir()
    hide = f'mount --bind /sys/devices {folder}/devices && mount --rbind {folder} /sys && exec "$@"'
    with pytest.raises(DaemonExited) as exited:
        start_daemon(prefix=["unshare", "--mount", "sh", "-c", hide, "sh"])
    assert "it needs /sys/module" in exited.value.log


def test_a_live_socket_is_left_alone(shared_daemon, start_daemon):
    with pytest.raises(DaemonExited) as exited:
        start_daemon("-r", shared_daemon.socket)
    assert str(shared_daemon.socket) in exited.value.log
    with RawRpc(shared_daemon) as raw:
        reply = raw.exchange(request("framework_get_reactors"))
    assert reply["result"]["pid"] == shared_daemon.pid


def test_another_programs_socket_is_left_alone(start_daemon, folder):
    path = folder / "rpc.sock"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen(4096)
        inode = path.stat().st_ino
        with pytest.raises(DaemonExited):
            start_daemon("-r", path)
        assert path.stat().st_ino == inode


def test_a_file_in_the_sockets_place_is_left_alone(start_daemon, folder):
    path = folder / "notes"
    path.write_text("precious")
    with pytest.raises(DaemonExited, match="notes"):
        start_daemon("-r", path)
    assert path.read_text() == "precious"


def test_wait_for_rpc_defers_all_but_the_early_methods(start_daemon):
    daemon = start_daemon("--wait-for-rpc")
    rpc = daemon.rpc
    allowed = rpc.rpc_get_methods(current=True)
    assert "sock_impl_set_options" in allowed
    assert "bdev_malloc_create" not in allowed
    with pytest.raises(RpcError, match="framework_start_init") as refused:
        rpc.bdev_malloc_create(num_blocks=8, block_size=512)
    assert refused.value.code == -1

    with RawRpc(daemon) as waiter:
        waiter.send(request("framework_wait_init"))
        rpc.sock_impl_set_options(impl_name="posix", enable_quickack=True)
        assert not waiter.has_reply()
        rpc.framework_start_init()
        assert waiter.receive()["result"] is True
    assert rpc.bdev_malloc_create(num_blocks=8, block_size=512) == "Malloc0"
    assert rpc.sock_impl_get_options(impl_name="posix")["enable_quickack"] is True


def test_sigterm_ends_calls_that_are_waiting(start_daemon):
    daemon = start_daemon("--wait-for-rpc")
    with RawRpc(daemon) as waiter:
        waiter.send(request("framework_wait_init"))
        daemon.rpc.spdk_get_version()
        daemon.stop()


def test_sigterm_under_load_exits_cleanly_and_frees_the_port(daemon, serve, nvme_load):
    target = serve(daemon)
    nvme_load.start(target.export, "-t", 60, "-c", 4, "-q", 32, "-o", 32768, "-M", 50)
    target.wait_for_queues(5)
    target.wait_for_load()
    daemon.stop()
    assert not daemon.socket.exists()
    daemon.restart()
    serve(daemon, port=target.export.port).queue().read(1, 0, 512)


def test_sigterm_lets_io_in_flight_finish(daemon, serve):
    target = serve(daemon)
    nsid = target.add_delayed(write_us=300_000)
    queue = target.queue()
    write = queue.submit(commands.write(nsid, 0, noise(4096)))
    catch_up(queue)
    os.kill(daemon.pid, signal.SIGTERM)
    assert queue.wait(write).status == Status.SUCCESS
    assert daemon.process.wait(20) == 0


@pytest.mark.parametrize("way", WAYS_TO_STALL)
def test_sigterm_does_not_wait_for_ever_on_stuck_io_or_silent_hosts(daemon, serve, way):
    target = serve(daemon)
    nsid = target.add_stalled(way)
    queue = target.queue()
    queue.submit(commands.read(nsid, 0, 4096))
    queue.wait_for_r2t(queue.submit(commands.write(1, 0, noise(65536)), answers_r2t=False))
    target.connection().send_bytes(pdu.ic_req().encode()[:50])
    daemon.stop()


def test_sigint_and_spdk_kill_instance_exit_cleanly(daemon):
    os.kill(daemon.pid, signal.SIGINT)
    assert daemon.process.wait(20) == 0
    daemon.restart()
    daemon.rpc.spdk_kill_instance(sig_name="SIGTERM")
    assert daemon.process.wait(20) == 0


def test_a_flood_of_bad_connections_writes_few_log_lines(daemon, serve):
    target = serve(daemon)
    before = daemon.log().count("\n")
    for _ in range(300):
        with target.connection() as connection:
            connection.send(pdu.ic_req(), type=0x55)
            connection.wait_terminated()
    wait_until(lambda: daemon.log().count("\n") > before, "a complaint in the log")
    daemon.stop()
    assert daemon.log().count("\n") - before < 100


def test_control_characters_in_names_cannot_forge_log_lines(daemon, serve):
    target = serve(daemon, allow_any_host=False)
    with pytest.raises(CommandFailed):
        target.controller(host_nqn="nqn.2026-01.org.example:\x1b[2J\nforged line")
    daemon.wait_for_log("forged line")
    assert "\x1b" not in daemon.log()
    assert "\nforged" not in daemon.log()


def test_the_print_level_decides_what_is_printed(daemon, serve):
    target = serve(daemon, allow_any_host=False)
    daemon.rpc.log_set_level(level="DEBUG")
    for level, name in [("ERROR", "unheard"), ("INFO", "audible")]:
        daemon.rpc.log_set_print_level(level=level)
        assert daemon.rpc.log_get_print_level() == level
        with pytest.raises(CommandFailed):
            target.controller(host_nqn=f"nqn.2026-01.org.example:{name}")
    daemon.wait_for_log("audible")
    assert "unheard" not in daemon.log()
    assert daemon.rpc.log_get_level() == "DEBUG"
