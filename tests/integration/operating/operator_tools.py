"""Runs rpc.py as an operator does."""

import base64
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import termios
from urllib.parse import urlsplit

import requests

from support.builds import ROOT
from support.children import die_with_parent
from support.daemon import RPC_PY
from support.waiting import wait_until

# The variable names another way to run it, such as with the distribution's libraries.
COMMAND = shlex.split(os.environ.get("BASALT_RPC_PY", "")) or [sys.executable, str(RPC_PY)]
USER, PASSWORD = "admin", "hunter2"
AUTH = (USER, PASSWORD)
TOKEN = base64.b64encode(":".join(AUTH).encode()).decode()
MANY_NQN = "nqn.2026-01.org.example:many"
# Markup, an emoji code, a terminal's escape, a line break, quotes and more than ASCII.
ODD_NAME = '[red]:dog:[/x]\x1b[2J\n"\\é'
ODD_NAME_SHOWN = r'[red]:dog:[/x]\x1b[2J\n"\é'


def rpc_py(*words, stdin="", **environment):
    return subprocess.run(
        [*COMMAND, *map(str, words)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
        timeout=60,
    )


def output_of(*words, **options):
    done = rpc_py(*words, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def complaint_of(*words, **options):
    """The one line with which it fails."""
    done = rpc_py(*words, **options)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    assert PASSWORD not in done.stderr
    return done.stderr


def findings(daemon, heading):
    """What doctor says from that heading on, without the cures."""
    shown = rpc_py("-s", daemon.socket, "doctor").stdout.partition(f"\n{heading}\n")[2]
    return [" ".join(line.split()) for line in shown.splitlines() if " -> " not in line]


def start_rpc_py(*words, **options):
    def prepare():
        die_with_parent()
        # A shell starts a job in the background with this ignored.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen([*COMMAND, *map(str, words)], preexec_fn=prepare, **options)


class HttpGateway:
    def __init__(self, daemon_socket, *flags, credentials=f"{USER}:{PASSWORD}"):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        defaults = ["--listen", "127.0.0.1:0", "--credentials", "/dev/stdin"]
        words = ["-s", daemon_socket, "gateway", *defaults, *flags]
        self.process = start_rpc_py(*words, stdin=subprocess.PIPE, stderr=self._log)
        with self.process.stdin as stdin:
            stdin.write(credentials.encode())
        self.url = wait_until(self._announced_url, "the gateway")
        self.url_with_password = self.url.replace("//", f"//{USER}:{PASSWORD}@")
        self.address = (urlsplit(self.url).hostname, urlsplit(self.url).port)

    def _announced_url(self):
        assert self.process.poll() is None, self.log()
        match = re.search(r"listening on (\S+)\n", self.log())
        return match and match[1]

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def request(self, method="POST", path="/", auth=AUTH, **options):
        with requests.Session() as session:
            session.trust_env = False
            return session.request(method, self.url + path, auth=auth, timeout=60, **options)

    def connect(self):
        return socket.create_connection(self.address, timeout=20)

    def close(self):
        self.process.terminate()
        try:
            assert self.process.wait(20) == 0, self.log()
            assert "Traceback" not in self.log()
            assert PASSWORD not in self.log()
        finally:
            self.process.kill()
            self._log.close()


def promtool_verdict(metrics):
    check = [shutil.which("promtool") or ROOT / "build/tools/promtool", "check", "metrics"]
    done = subprocess.run(check, input=metrics, capture_output=True)
    return done.returncode, done.stdout + done.stderr


def add_namespaces(daemon, count):
    """Null1, Null2 and so on, in a subsystem of their own."""
    calls = [("nvmf_create_subsystem", {"nqn": MANY_NQN, "max_namespaces": count})]
    for number in range(1, count + 1):
        name = f"Null{number}"
        calls += [
            ("bdev_null_create", {"name": name, "num_blocks": 8, "block_size": 512}),
            ("nvmf_subsystem_add_ns", {"nqn": MANY_NQN, "namespace": {"bdev_name": name}}),
        ]
    for start in range(0, len(calls), 1000):
        daemon.rpc.batch(calls[start : start + 1000])


class Terminal:
    """rpc.py on a pseudo-terminal."""

    def __init__(self, *words, rows=24, columns=80):
        self._ours, self.theirs = os.openpty()
        self.resize(rows, columns)
        self.first_modes = termios.tcgetattr(self.theirs)
        self.output = b""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.theirs)
        self.process = start_rpc_py(*words, **streams, env=os.environ | {"TERM": "xterm"})

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.theirs, (rows, columns))

    def type(self, keys):
        os.write(self._ours, keys)

    def _read(self):
        while select.select([self._ours], [], [], 0)[0]:
            self.output += os.read(self._ours, 1 << 16)

    def screen_with(self, pattern):
        """The lines of the next whole screen that matches."""
        self._read()
        start = len(self.output)

        def matching():
            self._read()
            assert self.process.poll() is None, self.output.decode()
            for frame in self.output[start:].split(b"\x1b[H")[1:-1]:
                text = re.sub(r"\x1b\[[\d;]*m|\r", "", frame.decode())
                if re.search(pattern, text, re.MULTILINE):
                    return [line.rstrip() for line in text.split("\n")]

        return wait_until(matching, f"a screen with {pattern}")

    def wait_for(self, text):
        wait_until(lambda: self._read() or text in self.output, f"the text {text}")

    def status(self):
        wait_until(lambda: self._read() or self.process.poll() is not None, "rpc.py to end")
        self._read()
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self.theirs)
