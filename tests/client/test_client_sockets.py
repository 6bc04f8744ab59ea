"""Which socket the client picks, and what it says when it cannot connect."""

import contextlib
import os
import socket

import pytest

import basalt

NOBODY = 65534


def chosen(path=None):
    with basalt.Client(path) as client:
        return client.path


@pytest.fixture
def pose_as(monkeypatch):
    monkeypatch.delenv("BASALT_SOCKET")
    return lambda uid: monkeypatch.setattr(os, "geteuid", lambda: uid)


@contextlib.contextmanager
def without_privilege():
    """File modes do not stop root."""
    uid = os.geteuid()
    os.seteuid(uid or NOBODY)
    try:
        yield
    finally:
        os.seteuid(uid)


def test_argument_outranks_the_variable(start_mock):
    by_variable, by_argument = start_mock(), start_mock("other.sock")
    assert chosen() == str(by_variable.path)
    assert chosen(by_argument.path) == str(by_argument.path)


def test_named_socket_has_no_fallback(start_mock, folder):
    start_mock("service.sock")
    with pytest.raises(basalt.DaemonUnavailable, match=f"not running: {folder}/rpc.sock does not"):
        chosen()


def test_user_tries_their_own_daemon_and_then_the_service(start_mock, pose_as):
    pose_as(1234)
    service = start_mock("service.sock")
    own = start_mock("runtime/basalt/rpc.sock")
    assert chosen() == str(own.path)
    own.stop()
    assert chosen() == str(service.path)
    service.stop()
    service.path.unlink()
    both = f"nothing listens on {own.path} and {service.path} does not exist; start basaltd"
    with pytest.raises(basalt.DaemonUnavailable, match=both):
        chosen()


def test_root_uses_the_service(start_mock, pose_as):
    pose_as(0)
    start_mock("runtime/basalt/rpc.sock")
    service = start_mock("service.sock")
    assert chosen() == str(service.path)


def test_temporary_folder_serves_without_a_runtime_folder(start_mock, pose_as, monkeypatch):
    uid = os.geteuid() or NOBODY
    own = start_mock(f"basalt-{uid}/rpc.sock")
    os.chown(own.path.parent, uid, -1)
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    pose_as(uid)
    assert chosen() == str(own.path)


def test_temporary_folder_of_another_user_is_ignored(start_mock, pose_as, monkeypatch):
    uid = os.geteuid() + 1
    start_mock(f"basalt-{uid}/rpc.sock")
    service = start_mock("service.sock")
    monkeypatch.delenv("XDG_RUNTIME_DIR")
    pose_as(uid)
    assert chosen() == str(service.path)


def test_forbidden_socket_is_explained_and_not_passed_over(start_mock, folder, monkeypatch):
    monkeypatch.delenv("BASALT_SOCKET")
    folder.chmod(0o755)
    start_mock("service.sock").path.chmod(0o777)
    own = start_mock("runtime/basalt/rpc.sock")
    own.path.chmod(0)
    client = basalt.Client  # the checkout may be unreadable without privilege
    denied = f"permission denied on {own.path}.*join that group"
    with without_privilege(), pytest.raises(basalt.DaemonUnavailable, match=denied):
        client()


def test_full_backlog_times_out(folder):
    path = str(folder / "rpc.sock")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(0)
        with basalt.Client(path), pytest.raises(basalt.DaemonUnavailable, match="not accepting"):
            basalt.Client(path, timeout=0.05)


def test_overlong_path_is_explained(folder):
    with pytest.raises(basalt.DaemonUnavailable, match="too long"):
        chosen(folder / ("x" * 200))
