"""An operator's environment, and gateways to the daemon."""

import subprocess
from contextlib import closing

import pytest
from operator_tools import HttpGateway

from support.fixtures import closed_afterwards


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    """No default may lead to a daemon, a proxy or a password that is not the test's."""
    monkeypatch.setenv("BASALT_SOCKET", "/nonexistent/rpc.sock")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("no_proxy", "*")
    for name in ("BASALT_CREDENTIALS_FILE", "BASALT_CA_FILE", "COLUMNS", "LINES", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def start_gateway():
    yield from closed_afterwards(HttpGateway)


@pytest.fixture(scope="module")
def http(module_daemon):
    """A gateway to the shared daemon."""
    with closing(HttpGateway(module_daemon.socket)) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """For 127.0.0.1, signed by itself. Its key is beside it."""
    path = tmp_path_factory.mktemp("tls") / "gateway.crt"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, *files], check=True, capture_output=True)
    return path


@pytest.fixture(scope="module")
def https(module_daemon, certificate):
    flags = ["--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")]
    with closing(HttpGateway(module_daemon.socket, *flags)) as gateway:
        yield gateway
