import io
import shlex
import sys
import tempfile
from pathlib import Path

import pytest
from mock_daemon import MockDaemon

from basalt.cli.main import main

sys.path.append(str(Path(__file__).resolve().parents[2] / "rpc/schema"))


@pytest.fixture
def folder():
    """pytest's own folders can be too long for a socket's path."""
    with tempfile.TemporaryDirectory(prefix="basalt-") as name:
        yield Path(name)


@pytest.fixture(autouse=True)
def default_sockets_are_ours(folder, monkeypatch):
    """No test here may reach a real daemon."""
    monkeypatch.setenv("BASALT_SOCKET", str(folder / "rpc.sock"))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder / "runtime"))
    monkeypatch.setattr("basalt.sockets.SERVICE_SOCKET", str(folder / "service.sock"))
    monkeypatch.setattr("basalt.sockets.SHARED_TEMP", str(folder))


@pytest.fixture
def start_mock(folder):
    started = []

    def start(name="rpc.sock"):
        started.append(MockDaemon(folder / name))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def mock(start_mock):
    return start_mock()


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs rpc.py in this process. Returns its status, standard output and standard error."""

    def run(line, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return main(shlex.split(line)), *capsys.readouterr()

    return run
