"""A Ceph cluster of one monitor and one OSD, on loopback, with its data in memory."""

import base64
import os
import signal
import struct
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from support.children import die_with_parent
from support.ports import free_port

POOL = "rbd"
USER = "basalt"
# The caps that docs/ceph.md gives.
USER_CAPS = {"mon": "profile rbd", "osd": f"profile rbd pool={POOL}"}
READER_CAPS = {"mon": "profile rbd", "osd": "profile rbd-read-only"}
ALL_CAPS = {"mon": "allow *", "osd": "allow *"}
PATIENCE_SECONDS = 60

CLIENT_CONF = """\
[global]
fsid = {fsid}
mon_host = {mon_host}
"""
SERVER_CONF = """\
keyring = {folder}/keyring
run_dir = {folder}
admin_socket =
pid_file =
crash_dir = {folder}
log_file = {folder}/$type.log
mon_cluster_log_file =
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
ms_bind_msgr1 = false
ms_async_op_threads = 1
objecter_tick_interval = 0.1
mon_data = {folder}/mon
mon_data_avail_crit = 0
paxos_propose_interval = 0.01
paxos_min_wait = 0.01
osd_pool_default_size = 1
osd_pool_default_pg_autoscale_mode = off
# A lone OSD that is stalled until its lease lapses may never serve again.
osd_pool_default_read_lease_ratio = 100
osd_crush_chooseleaf_type = 0
osd_data = {folder}/osd
osd_objectstore = memstore
osd_class_update_on_start = false
osd_op_num_shards = 1
"""


def new_key() -> str:
    """AES, a time of zero, and 16 bytes."""
    return base64.b64encode(struct.pack("<HQH", 1, 0, 16) + os.urandom(16)).decode()


def keyring_entry(entity: str, key: str, caps: dict[str, str]) -> str:
    return f"[{entity}]\nkey = {key}\n" + "".join(f'caps {k} = "{v}"\n' for k, v in caps.items())


class Ceph:
    """Has the pool POOL. `conf` and `keyring` are the files of USER, whose key is `key`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.fsid = str(uuid.uuid4())
        self.mon_host = f"v2:127.0.0.1:{free_port()}"
        self.key = new_key()
        self.reader_key = new_key()  # of client.reader, who may not write
        self.conf = folder / "client.conf"
        self.keyring = folder / "client.keyring"
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def _create(self) -> None:
        self.conf.write_text(CLIENT_CONF.format(fsid=self.fsid, mon_host=self.mon_host))
        servers = self.conf.read_text() + SERVER_CONF.format(folder=self.folder)
        (self.folder / "ceph.conf").write_text(servers)
        self.keyring.touch(0o600)
        self.keyring.write_text(keyring_entry(f"client.{USER}", self.key, {}))
        osd_key, osd_id = new_key(), str(uuid.uuid4())
        (self.folder / "keyring").write_text(
            keyring_entry("mon.", new_key(), {"mon": "allow *"})
            + keyring_entry("client.admin", new_key(), ALL_CAPS)
            + keyring_entry("osd.0", osd_key, {"mon": "allow profile osd", "osd": "allow *"})
            + keyring_entry(f"client.{USER}", self.key, USER_CAPS)
            + keyring_entry("client.reader", self.reader_key, READER_CAPS)
        )
        monmap = self.folder / "monmap"
        address = ["--addv", "a", f"[{self.mon_host}]"]
        self.run("monmaptool", "--create", "--fsid", self.fsid, *address, monmap)
        self.run("ceph-mon", "--mkfs", "-i", "a", "--monmap", monmap)
        self.start("mon")
        (self.folder / "osd").mkdir()
        self.run("ceph-osd", "--mkfs", "-i", "0", "--osd-uuid", osd_id, "--no-mon-config")
        commands = f"osd new {osd_id}\nosd pool create {POOL} 1\n"
        self.run("ceph", stdin=commands.encode())
        self.start("osd")
        self.rbd("pool", "init", POOL)

    def _command(self, program: str, *arguments: object) -> list[str]:
        return [program, "-c", str(self.folder / "ceph.conf"), *map(str, arguments)]

    def run(self, program: str, *arguments: object, stdin: bytes = b"") -> bytes:
        """One of Ceph's programs, as the administrator."""
        done = subprocess.run(
            self._command(program, *arguments),
            input=stdin,
            capture_output=True,
            timeout=PATIENCE_SECONDS,
            preexec_fn=die_with_parent,
            check=False,
        )
        assert done.returncode == 0, f"{done.args}: {done.stderr.decode()}"
        return done.stdout

    def rbd(self, *arguments: object, stdin: bytes = b"") -> bytes:
        return self.run("rbd", *arguments, stdin=stdin)

    def export(self, image: str) -> bytes:
        return self.rbd("export", image, "-")

    def blocklist(self, address: str) -> None:
        """As docs/ceph.md has it."""
        self.run("ceph", "osd", "blocklist", "add", address, 315360000)

    def start(self, server: str) -> None:
        self._servers[server] = subprocess.Popen(
            self._command(f"ceph-{server}", "-f", "-i", "a" if server == "mon" else 0),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=die_with_parent,
        )

    def kill(self, server: str) -> None:
        with self._servers.pop(server) as process:
            process.kill()

    @contextmanager
    def stalled(self, server: str = "osd") -> Iterator[None]:
        self._servers[server].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._servers[server].send_signal(signal.SIGCONT)

    def close(self) -> None:
        for server in list(self._servers):
            self.kill(server)
