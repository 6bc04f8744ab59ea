"""A daemon process under a test's control."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from basalt import Client
from basalt.types import AddressParams
from support.builds import ROOT, Build
from support.children import Orphan, adopting_orphans, die_with_parent
from support.ports import free_port
from support.waiting import wait_until

__all__ = ["RPC_PY", "Daemon", "DaemonExited", "Export", "free_port", "tcp_address"]

PATIENCE_SECONDS = 30
RPC_PY = ROOT / "python_client" / "rpc.py"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")


class DaemonExited(Exception):
    """The daemon ended before it could answer."""

    def __init__(self, status: int, log: str) -> None:
        super().__init__(f"the daemon exited with status {status} while starting:\n{log}")
        self.status = status
        self.log = log


def tcp_address(port: int, host: str = "127.0.0.1") -> AddressParams:
    family = "IPv6" if ":" in host else "IPv4"
    return {"trtype": "TCP", "adrfam": family, "traddr": host, "trsvcid": str(port)}


@dataclass(frozen=True)
class Export:
    nqn: str
    port: int
    nsid: int

    @property
    def address(self) -> AddressParams:
        return tcp_address(self.port)


class Daemon:
    """Starts at once, and returns when the RPC socket accepts connections.

    Args:
        flags: More arguments. `-m` and `-r` are supplied unless they are among them.
        env: Additions to the environment.
        prefix: A command that runs the daemon, such as strace.
        preexec: Called in the child before exec, to set limits or change user.
        program: Run in place of the build's daemon.
    """

    def __init__(
        self,
        build: Build,
        *flags: str | Path,
        env: Mapping[str, str] | None = None,
        prefix: Sequence[str | Path] = (),
        preexec: Callable[[], object] | None = None,
        program: Path | None = None,
    ) -> None:
        self.build = build
        # Not under tmp_path or $TMPDIR: a socket's path holds at most 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="basalt-test-", dir="/tmp"))
        arguments = [str(flag) for flag in flags]
        if "-m" not in arguments:
            arguments += ["-m", hex(sum(1 << core for core in build.cores))]
        if "-r" not in arguments:
            arguments += ["-r", str(self.folder / "rpc.sock")]
        self.socket = Path(arguments[arguments.index("-r") + 1])
        self.command = [*map(str, prefix), str(program or build.program), *arguments]
        self._environment = {**os.environ, **build.environment, **(env or {})}
        self._preexec = preexec
        self._log_path = self.folder / "log"
        self._client: Client | None = None
        self._killed = False
        try:
            self.start()
        except BaseException:
            shutil.rmtree(self.folder)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure:
            self.kill()
        self.close()

    def start(self, *flags: str | Path) -> None:
        """Start again after stop() or kill(), with further flags for this run alone."""
        with self._log_path.open("ab") as log:
            self.process: subprocess.Popen[bytes] | Orphan = subprocess.Popen(
                [*self.command, *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._environment,
                preexec_fn=self._prepare_child,
                start_new_session=True,
            )
        self._killed = False
        self._session = self.process.pid
        try:
            # Under a prefix, this differs from process.pid.
            self.pid = wait_until(self._listening_pid, "the RPC socket", PATIENCE_SECONDS, 0.002)
        except BaseException:
            self.kill()
            raise

    def _prepare_child(self) -> None:
        if self._preexec:
            self._preexec()
        die_with_parent()

    def _listening_pid(self) -> int:
        if (status := self.process.poll()) is not None:
            raise DaemonExited(status, self.log())
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(str(self.socket))
                credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
                pid: int = struct.unpack("iII", credentials)[0]
                # The socket may be another daemon's, which this one is about to report.
                return pid if os.getsid(pid) == self._session else 0
            except OSError:
                return 0

    @property
    def rpc(self) -> Client:
        if self._client is None:
            self._client = Client(self.socket, PATIENCE_SECONDS)
        return self._client

    def _hang_up(self) -> None:
        if self._client is not None:
            self._client.close()

    def log(self) -> str:
        """Standard output and error, of every run so far."""
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, text: str) -> None:
        """The log has a thread of its own, so a line may come after its cause's other effects."""
        wait_until(lambda: text in self.log(), f"the log to say {text!r}")

    def suspend(self) -> None:
        """Returns once every thread has stopped."""
        os.kill(self.pid, signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        self.suspend()
        try:
            yield
        finally:
            self.resume()

    def stop(self) -> None:
        """Send SIGTERM if it still runs, and assert status 0 and no sanitizer report."""
        if self.process.poll() is None:
            # In this order: a later SIGCONT could hang LeakSanitizer, which stops each thread.
            self.resume()
            os.kill(self.pid, signal.SIGTERM)
        try:
            status = self.process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            evidence = self.log() + self._thread_states()
            raise AssertionError(f"the daemon outlasted SIGTERM:\n{evidence}") from None
        finally:
            self.kill()
        assert status == 0, f"the daemon exited with status {status}:\n{self.log()}"
        self._assert_no_sanitizer_report()

    def _thread_states(self) -> str:
        command = ["ps", "-L", "-o", "tid,stat,time,wchan:32,comm", "--sid", str(self._session)]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout

    def _assert_no_sanitizer_report(self) -> None:
        log = self.log()
        assert not SANITIZER_REPORT.search(log), f"a sanitizer reported:\n{log}"

    def kill(self) -> None:
        """Send SIGKILL. Afterwards close() expects no particular exit status."""
        self._hang_up()
        self._killed = True
        if self.process.poll() is None:
            os.killpg(self._session, signal.SIGKILL)
            self.process.wait()

    def restart(self, *flags: str | Path) -> None:
        """Stop, unless already stopped or killed, and start on the same socket."""
        if not self._killed:
            self.stop()
        self.start(*flags)

    @contextmanager
    def succeeded(self) -> Iterator[None]:
        """Around whatever upgrades it. Afterwards this object stands for the successor."""
        with adopting_orphans():
            yield
            status = self.process.wait(PATIENCE_SECONDS)
        self.pid = self.rpc.framework_get_reactors()["pid"]
        self.process = Orphan(self.pid)
        assert status == 0, f"the old daemon exited with status {status}:\n{self.log()}"

    def upgrade(self, **params: Any) -> None:
        with self.succeeded():
            assert self.rpc.call("framework_upgrade", params) is True

    def pauses_ms(self) -> list[float]:
        """Of each upgrade so far, by the daemon's own clock."""
        return [float(ms) for ms in re.findall(r"after a pause of ([\d.]+) ms", self.log())]

    def close(self) -> None:
        """Stop with stop()'s checks, and remove the folder."""
        try:
            if self._killed:
                self._assert_no_sanitizer_report()
            else:
                self.stop()
        finally:
            self.kill()
            shutil.rmtree(self.folder, ignore_errors=True)

    def descriptor_count(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def resident_bytes(self) -> int:
        """Includes hugepages, which the kernel counts apart."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        sizes = re.findall(r"^(?:VmRSS|HugetlbPages):\s+(\d+) kB", status, re.MULTILINE)
        return 1024 * sum(map(int, sizes))

    def threads(self) -> list[dict[str, str]]:
        """The fields of each one's status in /proc. One that ends meanwhile is left out."""
        texts = []
        for thread in Path(f"/proc/{self.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):
                texts.append((thread / "status").read_text())
        return [dict(re.findall(r"(\w+):\t(.*)", text)) for text in texts]

    def is_asleep(self) -> bool:
        """Whether no reactor runs at all for a while."""
        reactors = [each["Pid"] for each in self.threads() if each["Name"].startswith("reactor")]
        clocks = [Path(f"/proc/{self.pid}/task/{thread}/schedstat") for thread in reactors]
        before = [clock.read_text() for clock in clocks]
        time.sleep(0.2)
        return bool(clocks) and before == [clock.read_text() for clock in clocks]

    def saved_config(self) -> str:
        command = [sys.executable, str(RPC_PY), "-s", str(self.socket), "save_config"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def ensure_transport(self) -> None:
        if not self.rpc.nvmf_get_transports():
            self.rpc.nvmf_create_transport(trtype="TCP")

    def export(
        self, bdev: str, *, nqn: str | None = None, port: int | None = None, **options: Any
    ) -> Export:
        """Offer a bdev to any host, in a new subsystem that takes the given options."""
        nqn = nqn or "nqn.2026-01.org.example:" + re.sub(r"[^\w.-]", "-", bdev)
        port = port or free_port()
        self.ensure_transport()
        self.rpc.call("nvmf_create_subsystem", {"nqn": nqn, "allow_any_host": True, **options})
        nsid = self.rpc.nvmf_subsystem_add_ns(nqn=nqn, namespace={"bdev_name": bdev})
        self.rpc.nvmf_subsystem_add_listener(nqn=nqn, listen_address=tcp_address(port))
        return Export(nqn, port, nsid)
