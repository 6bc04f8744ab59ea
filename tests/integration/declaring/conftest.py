"""Ways to run apply, import and the collection's modules."""

import io
import json
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import pytest
from collection import COLLECTIONS, PACKAGE, PYTHON
from declarations import IQN, WEB1, document
from keeper import configuration

from basalt.cli.main import main
from support import iscsi
from support.daemon import Daemon
from support.fixtures import closed_afterwards
from support.ports import free_port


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
def start_daemon(start_daemon):
    return partial(start_daemon, "--no-pci")


@pytest.fixture(scope="module")
def module_daemon(build):
    with Daemon(build, "--no-pci") as daemon:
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
    yield from closed_afterwards(
        lambda port, name=WEB1, target=IQN, **options: iscsi.Session(
            ("127.0.0.1", port), target, name=name, **options
        )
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


@pytest.fixture
def run_for_ansible(tmp_path):
    (tmp_path / "ansible.cfg").touch()
    environment = {
        "PATH": "/usr/bin:/bin",
        "LC_ALL": "C.UTF-8",
        "HOME": str(tmp_path),
        "PYTHONPATH": f"{COLLECTIONS}:{tmp_path}/mocks",
        "BASALT_SOCKET": str(tmp_path / "none"),
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_HOME": str(tmp_path),
        "ANSIBLE_REMOTE_TEMP": str(tmp_path / "remote"),
        "ANSIBLE_PIPELINING": "1",
    }
    options = {"env": environment, "cwd": tmp_path, "capture_output": True, "text": True}
    return lambda *words, stdin="": subprocess.run(words, input=stdin, **options)


@pytest.fixture
def task(run_for_ansible, shared_daemon):
    """Runs a module as Ansible does once it has shipped it, which is several times quicker."""

    def start(module, check=False, **options):
        options = {"socket": str(shared_daemon.socket), "_ansible_check_mode": check} | options
        arguments = json.dumps({"ANSIBLE_MODULE_ARGS": options})
        done = run_for_ansible(PYTHON, "-m", f"{PACKAGE}.{module}", stdin=arguments)
        assert done.stderr == ""
        return json.loads(done.stdout)

    return start


@pytest.fixture
def converge(task, rpc):
    """Checks, changes, and finds no more to change."""

    def everything():
        return configuration(rpc), rpc.bdev_lvol_get_lvstores(), rpc.bdev_lvol_get_lvols()

    def start(module, **options):
        before = everything()
        checked = task(module, check=True, **options)
        assert everything() == before
        made = task(module, **options)
        assert made.get("changes") and made["changed"] and checked["changed"], made
        assert made["changes"] == checked["changes"]
        assert everything() != before
        again = task(module, **options)
        assert (again["changed"], again["changes"]) == (False, [])
        return made

    return start


@pytest.fixture
def convert(rpc_py):
    def run(source):
        text = json.dumps(source) if isinstance(source, dict) else source
        return rpc_py("import", "-", stdin=text)

    return run


@pytest.fixture
def port():
    return free_port()
