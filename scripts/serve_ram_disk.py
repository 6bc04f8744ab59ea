"""./dev run: serve a RAM disk, show that it works, and say how to connect to it."""

import json
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from support.builds import RELEASE
from support.children import die_with_parent
from support.daemon import Export
from support.load import LoadGenerator, compile_load_generator
from support.waiting import wait_until

HOST = "127.0.0.1"
DISK = Export(nqn="nqn.2026-01.io.basalt:ram0", port=4420, nsid=1)
DISK_MIB = 256


def configuration() -> object:
    def call(method: str, **params: object) -> object:
        return {"method": method, "params": params}

    bdev = [call("bdev_malloc_create", name="Ram0", block_size=4096, num_blocks=DISK_MIB * 256)]
    nvmf = [
        call("nvmf_create_transport", trtype="TCP"),
        call("nvmf_create_subsystem", nqn=DISK.nqn, allow_any_host=True),
        call("nvmf_subsystem_add_ns", nqn=DISK.nqn, namespace={"bdev_name": "Ram0"}),
        call("nvmf_subsystem_add_listener", nqn=DISK.nqn, listen_address=DISK.address),
    ]
    subsystems = [{"subsystem": "bdev", "config": bdev}, {"subsystem": "nvmf", "config": nvmf}]
    return {"subsystems": subsystems}


def require_free_port() -> None:
    try:
        socket.create_server((HOST, DISK.port)).close()
    except OSError as error:
        sys.exit(
            f"dev: cannot listen on {HOST}:{DISK.port}: {error.strerror}\n"
            f"Stop what holds the port; this names it: ss -ltnp 'sport = {DISK.port}'"
        )


def is_listening(daemon: subprocess.Popen[bytes]) -> bool:
    if daemon.poll() is not None:
        sys.exit("dev: the daemon did not start; its reason is above")
    with socket.socket() as probe:
        return probe.connect_ex((HOST, DISK.port)) == 0


def show_verified_load() -> None:
    print("\nReading and writing 4 KiB blocks for two seconds, and checking what comes back...")
    with closing(LoadGenerator(compile_load_generator(RELEASE.folder))) as load:
        figures = load(DISK, "-V", "-M", 50, "-q", 64, "-t", 2, check=False)
    if "failed" in figures or figures["errors"] or figures["miscompares"]:
        sys.exit(f"dev: the load failed: {figures}")
    print(f"  {figures['ios']:,} I/Os at {figures['iops']:,} IOPS, no errors, no wrong data")


def show_next_steps() -> None:
    print(
        f"\nServing a {DISK_MIB} MiB RAM disk. In another terminal, attach it with\n\n"
        "  sudo modprobe nvme-tcp\n"
        f"  sudo nvme connect -t tcp -a {HOST} -s {DISK.port} -n {DISK.nqn}\n\n"
        "or look around with\n\n"
        "  python_client/rpc.py nvmf_get_subsystems\n\n"
        "Ctrl-C stops the daemon, and the disk's contents go with it.",
        flush=True,
    )


def serve(config: Path) -> int:
    # In a session of its own, the daemon misses the terminal's SIGINT and gets one SIGTERM.
    daemon = subprocess.Popen(
        [RELEASE.program, "--json", config],
        preexec_fn=lambda: die_with_parent(signal.SIGTERM),
        start_new_session=True,
    )
    try:
        with suppress(KeyboardInterrupt):
            wait_until(lambda: is_listening(daemon), "the daemon to listen")
            show_verified_load()
            show_next_steps()
            daemon.wait()
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        daemon.terminate()
        daemon.wait()
    return daemon.returncode


def main() -> int:
    require_free_port()
    for stop_signal in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop_signal, signal.default_int_handler)
    with tempfile.NamedTemporaryFile("w", prefix="basalt-", suffix=".json") as config:
        json.dump(configuration(), config)
        config.flush()
        return serve(Path(config.name))


if __name__ == "__main__":
    sys.exit(main())
