"""rpc.py status, iostat and top, on a real daemon."""

import os
import re
import signal
import subprocess
import termios

import pytest
from operator_tools import (
    MANY_NQN,
    ODD_NAME,
    ODD_NAME_SHOWN,
    Terminal,
    add_namespaces,
    complaint_of,
    output_of,
    rpc_py,
    start_rpc_py,
)
from served import NQN, OTHER_HOST_NQN

from support.fixtures import closed_afterwards
from support.nvme import HOST_NQN
from support.waiting import wait_until


@pytest.fixture
def start_top():
    yield from closed_afterwards(lambda daemon: Terminal("-s", daemon.socket, "top", "-i", 0.05))


def test_status_draws_the_tree(target, http):
    target.add_null(ODD_NAME, nsid=7)
    target.rpc.bdev_null_create(name="Spare", num_blocks=3, block_size=512)
    target.call("allow_any_host", allow_any_host=False)
    for host in (HOST_NQN, OTHER_HOST_NQN):
        target.call("add_host", host=host)
    controller = target.controller()
    controller.io_queue()
    place = f"TCP 127.0.0.1:{target.export.port}"
    peer = f"127.0.0.1:{controller.admin.socket.getsockname()[1]}"
    shown = output_of("-s", target.daemon.socket, "status")
    assert shown.splitlines() == [
        target.rpc.spdk_get_version()["version"],
        "└── no state is kept; basaltd --state-dir DIR would keep it",
        "",
        f"{NQN} (listed hosts only)",
        "├── namespace 1: Malloc0 (Malloc disk, 8 MiB)",
        f"├── namespace 7: {ODD_NAME_SHOWN} (Null disk, 8 MiB)",
        f"├── listener {place}",
        f"├── host {HOST_NQN}",
        f"│   └── controller {controller.cntlid}: from {peer} to {place}, 1 I/O queue",
        f"└── host {OTHER_HOST_NQN}: allowed, not connected",
        "",
        "Bdevs that are not served",
        "└── Spare (Null disk, 1.5 KiB)",
    ]
    assert output_of("-s", http.url_with_password, "status") == shown
    plain = output_of("-s", target.daemon.socket, "status", PYTHONIOENCODING="ascii")
    assert "\n|-- namespace 7: " in plain and r"\xe9 (Null disk" in plain


def test_status_shows_gaps_in_their_place(keeper, serve, target, tmp_path):
    rpc, served = keeper.rpc, serve(keeper, nqn=NQN + "/50%")
    (image := tmp_path / "image").write_bytes(bytes(4096))
    served.add_namespace(rpc.bdev_aio_create(name="File0", filename=str(image), block_size=512))
    served.add_null()
    image.unlink()
    keeper.restart()
    patience = {"ctrlr_loss_timeout_sec": -1, "reconnect_delay_sec": 60}
    rpc.bdev_nvme_attach_controller(name="Nvme0", subnqn=NQN, **target.export.address, **patience)
    status = lambda: output_of("-s", keeper.socket, "status")  # noqa: E731
    shown = status()
    assert f"├── the state is kept in {tmp_path}/state\n└── 2 settings MISSING;" in shown
    assert "\n├── namespace 2: MISSING: it needs bdev/File0\n├── namespace 3: Null0" in shown
    assert re.search(r"\nMissing\n└── bdev/File0: No such file.*put it back", shown)
    path = f"Attached controller Nvme0\n└── path TCP 127.0.0.1:{target.export.port}: "
    assert f"{path}connected" in shown
    target.call("remove_listener", listen_address=target.export.address)
    wait_until(lambda: f"{path}DOWN (" in status(), "the path to go down")


def test_status_shows_a_bdev_that_waits_for_its_base(target):
    target.rpc.bdev_error_create(base_name="Later")
    assert "WAITING for their base\n└── EE_Later: for Later" in output_of(
        "-s", target.daemon.socket, "status"
    )
    target.rpc.bdev_null_create(name="Later", num_blocks=1, block_size=512)
    assert "WAITING" not in output_of("-s", target.daemon.socket, "status")


def test_iostat_shows_a_load(target, nvme_load):
    target.add_null(ODD_NAME)
    nvme_load.start(target.export, "-t", 60, "-r", 2000).ready()
    shown = output_of("-s", target.daemon.socket, "iostat", "-t", 0.3)
    rows = {line.split()[0]: line.split()[1:] for line in shown.splitlines() if line}
    [host] = [figures for name, figures in rows.items() if name.startswith("nqn.")]
    assert host[0] == NQN
    for reads, mebibytes, latency, *rest in (rows["Malloc0"], host[1:]):
        assert float(mebibytes) == pytest.approx(float(reads) / 256, abs=0.6)
        assert float(reads) > 0 and latency != "-" and rest == ["0", "0", "-", "0"]
    assert rows[ODD_NAME_SHOWN] == ["0", "0", "-", "0", "0", "-", "0"]
    assert re.search(rf"^Reactor +busy\n{target.daemon.build.cores[0]} +[\d.]+%$", shown, re.M)


def test_iostat_outlives_the_daemon(start_daemon):
    daemon = start_daemon()
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with start_rpc_py("-s", daemon.socket, "iostat", "-i", 0.02, **streams) as iostat:
        try:
            assert any(line.startswith("Reactor") for line in iostat.stdout)
            daemon.kill()
            assert any("no report: the daemon is not running" in line for line in iostat.stdout)
            daemon.start()
            add_namespaces(daemon, 1)
            assert any(line.startswith("Null1 ") for line in iostat.stdout)
        finally:
            iostat.send_signal(signal.SIGINT)
        assert "Traceback" not in iostat.stdout.read()


def test_top_follows_the_load_the_window_and_a_restart(start_daemon, serve, start_top, nvme_load):
    target = serve(start_daemon(), nqn=NQN + "-with-a-long-name")
    target.rpc.bdev_null_create(name=ODD_NAME, num_blocks=8, block_size=512)
    top = start_top(target.daemon)
    screen = top.screen_with(r"2 devices, 0 hosts")
    assert screen[1].startswith("core ") and screen[5].startswith(ODD_NAME_SHOWN)
    target.rpc.bdev_null_create(name="Busy", num_blocks=2048, block_size=512)
    load = nvme_load.start(target.daemon.export("Busy", nqn=NQN), "-t", 60, "-r", 500).ready()
    top.screen_with(r"^Device.*\nBusy +[1-9](.|\n)*^~\S+-0+ +~\S*example:disk +[1-9].* 0 *$")
    top.resize(9, 200)
    assert len(top.screen_with(rf"^nqn.2014\S+ +{NQN} ")) == 9
    load.kill()
    target.daemon.kill()
    top.screen_with("Trying again.*the daemon is not running")
    target.daemon.start()
    top.screen_with("0 devices")


@pytest.mark.parametrize(("ending", "status"), [("q", 0), ("SIGINT", 130), ("SIGTERM", 143)])
def test_top_puts_the_terminal_back(shared_daemon, start_top, ending, status):
    top = start_top(shared_daemon)
    top.screen_with("q quits")
    assert termios.tcgetattr(top.theirs) != top.first_modes
    if ending == "q":
        top.type(b"q")
    else:
        os.kill(top.process.pid, signal.Signals[ending])
    assert top.status() == status
    assert termios.tcgetattr(top.theirs) == top.first_modes
    last_words = top.output.rpartition(b"q quits")[2]
    assert b"\x1b[?1049l" in last_words and b"\x1b[?25h" in last_words  # the screen, the cursor


def test_4096_namespaces(start_daemon, start_top):
    daemon = start_daemon()
    add_namespaces(daemon, 4096)
    shown = output_of("-s", daemon.socket, "status")
    assert f"{MANY_NQN} (no host is allowed)" in shown and shown.count("── namespace ") == 4096
    assert output_of("-s", daemon.socket, "iostat", "-t", 0.01).count("\nNull") == 4096
    screen = start_top(daemon).screen_with("4096 devices")
    assert len(screen) == 24 and screen[-1].startswith("Host")


def test_refusals_take_one_line(shared_daemon, start_daemon):
    waiting = start_daemon("--wait-for-rpc")
    for command in ("status", "iostat", "top"):
        assert "the daemon is not running" in complaint_of(command)
        assert "framework_start_init" in complaint_of("-s", waiting.socket, command)
    assert "iostat -i 1" in complaint_of("-s", shared_daemon.socket, "top")
    assert "seconds from 0.01" in rpc_py("iostat", "-i", "inf").stderr
