"""apply, import and the collection are Python, so one build of the daemon is enough."""

import io
import json
import sys
from contextlib import ExitStack, closing
from typing import NamedTuple

import pytest
from declarations import IQN, WEB1, document

from basalt.cli.main import main
from support import iscsi
from support.daemon import Daemon


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str

    @property
    def changes(self):
        assert self.status == 0, self.errors
        return self.output.splitlines()[:-1]

    @property
    def complaint(self):
        assert self.status == 1, self.output
        return self.errors


@pytest.fixture(autouse=True)
def no_default_daemon(monkeypatch, tmp_path):
    monkeypatch.setenv("BASALT_SOCKET", str(tmp_path / "none"))


@pytest.fixture
def start_daemon(pytestconfig):
    build = pytestconfig.builds[0]
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Daemon(build, "--no-pci", *flags, **options)
        )


@pytest.fixture(scope="module")
def module_daemon(pytestconfig):
    with Daemon(pytestconfig.builds[0], "--no-pci") as daemon:
        yield daemon


@pytest.fixture
def rpc_py(monkeypatch, capsys):
    """Runs it in this process."""

    def run(*words, stdin=b""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsys.readouterr()
        return Outcome(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def apply_to(rpc_py):
    """Takes a list of calls, or a file's text."""

    def run(daemon, config, *flags):
        text = json.dumps(document(config)) if isinstance(config, list) else config
        return rpc_py("-s", daemon.socket, "apply", "-", *flags, stdin=text)

    return run


@pytest.fixture
def apply(apply_to, shared_daemon):
    return lambda config, *flags: apply_to(shared_daemon, config, *flags)


@pytest.fixture
def log_in():
    """To an iSCSI target on this machine."""
    with ExitStack() as stack:
        yield lambda port, name=WEB1, target=IQN, **options: stack.enter_context(
            closing(iscsi.Session(("127.0.0.1", port), target, name=name, **options))
        )


@pytest.fixture
def image(tmp_path):
    """Makes a file of 1 MiB, and returns its path."""

    def make(name="disk.img"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(name.encode().ljust(1 << 20))
        return path

    return make
