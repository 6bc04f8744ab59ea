"""rpc.py gateway, as drivers and other HTTP clients see it."""

import json
import signal
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPConnection

import pytest
from keeper import bdev_names
from operator_tools import TOKEN, complaint_of, rpc_py

import basalt
from basalt.gateway import peers
from basalt.gateway.log import LimitedLog
from support.waiting import wait_until

VERSION = {"jsonrpc": "2.0", "id": 7, "method": "spdk_get_version"}
WAIT = VERSION | {"method": "framework_wait_init"}
CREATE = VERSION | {"method": "bdev_null_create"}
CREATE["params"] = {"name": "Null0", "num_blocks": 8, "block_size": 512}
NOTIFY = {key: value for key, value in CREATE.items() if key != "id"}


def status_of_raw(gateway, headers, body=""):
    with gateway.connect() as stream, stream.makefile("rb") as reader:
        text = f"POST / HTTP/1.1\r\nAuthorization: Basic {TOKEN}\r\n{headers}\r\n\r\n{body}"
        stream.sendall(text.encode())
        stream.shutdown(socket.SHUT_WR)
        return int(reader.readline().split()[1])


def start_waiting(pool, gateway, daemon):
    """A call that lasts until the daemon is told to finish starting."""
    before = daemon.descriptor_count()
    waiting = pool.submit(gateway.request, json=WAIT)
    wait_until(lambda: daemon.descriptor_count() > before, "the call to arrive")
    return waiting


@pytest.mark.parametrize("path", ["", "/spdk/rpc?x=1", "/metrics"])
@pytest.mark.parametrize("kind", [None, "application/json", "application/x-www-form-urlencoded"])
def test_call_on_any_path_with_any_content_type(http, rpc, path, kind):
    """Cinder sends no type, spdk-csi JSON's, and curl a form's."""
    response = http.request(path=path, data=json.dumps(VERSION), headers={"Content-Type": kind})
    assert response.status_code == 200
    assert response.json() == {"jsonrpc": "2.0", "id": 7, "result": rpc.spdk_get_version()}


def test_chunked_calls_share_a_connection(http):
    text = json.dumps(VERSION, indent=1).encode()
    connection = HTTPConnection(*http.address)
    ports = set()
    for _ in range(3):
        connection.request("POST", "/", [text[:9], text[9:]], {"Authorization": f"basic {TOKEN}"})
        assert json.load(connection.getresponse())["id"] == 7
        ports.add(connection.sock.getsockname())
    connection.close()
    assert len(ports) == 1


def test_batch_has_results_errors_and_no_answer_to_a_notification(http, rpc):
    response = http.request(json=[NOTIFY, CREATE | {"id": "again"}, VERSION])
    again, version = response.json()
    assert (response.status_code, again["id"], version["id"]) == (200, "again", 7)
    assert again["error"]["code"] == -17


@pytest.mark.parametrize("message", [NOTIFY, [NOTIFY]])
def test_notification_has_run_when_its_empty_answer_comes(http, rpc, message):
    response = http.request(json=message)
    assert (response.status_code, response.content, bdev_names(rpc)) == (200, b"", ["Null0"])


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", -32700),
        (b'{"id": 1', -32700),
        (b"\xff", -32700),
        (json.dumps(CREATE) * 2, -32700),
        (b"[" * 5000, -32700),
        (b"[]", -32600),
        (b"{}", -32600),
        (json.dumps(VERSION | {"method": "é"}, ensure_ascii=False).encode(), -32601),
    ],
    ids=lambda value: repr(value)[:12],
)
def test_bad_request_gets_a_json_rpc_error(http, rpc, body, code):
    response = http.request(data=body)
    assert (response.status_code, response.json()["error"]["code"]) == (200, code)
    assert bdev_names(rpc) == []


@pytest.mark.parametrize(
    "header", [None, "Basic", "Basic é", f"Bearer {TOKEN}", f"Basic {TOKEN[:-4]}", "Basic YWRtaW46"]
)
def test_nothing_is_served_without_the_password(http, rpc, header):
    for method, path in [("POST", "/"), ("GET", "/metrics"), ("GET", "/other")]:
        response = http.request(method, path, None, json=CREATE, headers={"Authorization": header})
        assert response.status_code == 401
        assert response.headers["WWW-Authenticate"].startswith("Basic ")
    assert bdev_names(rpc) == []


@pytest.mark.parametrize("header", [{"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}])
def test_web_page_cannot_call_with_a_cached_password(http, rpc, header):
    assert http.request(json=CREATE, headers=header).status_code == 403
    assert http.request("GET", "/", json=CREATE, headers=header).status_code == 405
    assert http.request("GET", "/metrics", headers=header).status_code == 200
    assert bdev_names(rpc) == []


def test_limits_on_a_request(http, rpc):
    text = json.dumps(CREATE)
    assert http.request(data=text.ljust(8 * 2**20 + 1)).status_code == 413
    assert http.request(data=iter([text.encode(), *[b" " * 2**20] * 8])).status_code == 413
    assert http.request(data=text.ljust(2**22), auth=None).status_code == 401
    assert status_of_raw(http, "Padding: " + "x" * 2**17) == 413
    assert status_of_raw(http, "Content-Length: -1", text) == 400
    assert status_of_raw(http, "Content-Length: 999", text) == 400
    assert status_of_raw(http, "Transfer-Encoding: chunked", "nonsense\r\n") == 400
    assert bdev_names(rpc) == []


@pytest.mark.parametrize("head", [b"GET http://[ HTTP/1.1", b"GET / HTTP/1.1\r\n indented", b"{}"])
def test_malformed_http_is_the_clients_fault(http, head):
    with http.connect() as stream, stream.makefile("rb") as reader:
        stream.sendall(head + b"\r\n\r\n")
        assert reader.readline().startswith(b"HTTP/1.1 400 ")
    assert "Traceback" not in http.log()


def test_health_checks_that_reset_leave_no_trace(https, certificate):
    logged = https.log()
    # Stopped, it finds each connection already reset when it accepts it.
    https.process.send_signal(signal.SIGSTOP)
    try:
        for greeting in (b"", b"\x16\x03\x01"):
            with https.connect() as stream:
                stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                stream.send(greeting)
    finally:
        https.process.send_signal(signal.SIGCONT)
    assert https.request(json=VERSION, verify=str(certificate)).ok
    assert https.log() == logged


def test_mistakes_at_the_start_are_explained(http, certificate):
    start = ["gateway", "--credentials", "/dev/stdin", "--listen"]
    assert "required: --credentials" in rpc_py("gateway").stderr
    assert "[::1]:9009" in rpc_py(*start, "::1").stderr
    assert "--tls-cert" in rpc_py(*start, "0", "--tls-key", "key", stdin="a:b").stderr
    taken = complaint_of(*start, f"127.0.0.1:{http.address[1]}", stdin="a:b")
    assert f"cannot listen on {http.url}: Address already in use;" in taken
    assert "--tls-key the key" in complaint_of(*start, "0", "--tls-cert", certificate, stdin="a:b")


def test_a_port_alone_means_loopback(start_gateway):
    assert start_gateway("/nonexistent", "--listen", 0).address[0] == "127.0.0.1"


def test_ipv6(module_daemon, start_gateway):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("loopback has no IPv6 address")
    gateway = start_gateway(module_daemon.socket, "--listen", "[::1]:0")
    with basalt.Client(gateway.url_with_password) as client:
        assert client.path.startswith("http://[::1]:") and client.spdk_get_version()
    assert "warning" not in gateway.log()


def test_only_plain_http_off_loopback_is_warned_of(http, start_gateway):
    everywhere = start_gateway("/nonexistent", "--listen", "0.0.0.0:0")
    assert "unencrypted" in everywhere.log()
    assert "unencrypted" not in http.log()


@pytest.mark.parametrize(("scheme", "start"), [("http", b"POST / HT"), ("https", b"\x16\x03\x01")])
@pytest.mark.usefixtures("build")  # for the fixture that it chooses
def test_stalled_clients_make_room_for_others(request, certificate, scheme, start):
    gateway = request.getfixturevalue(scheme)
    with ExitStack() as stack:
        stalled = [stack.enter_context(gateway.connect()) for _ in range(peers.MOST_PEERS + 10)]
        for stream in stalled[20:]:
            stream.sendall(start)
        assert gateway.request(json=VERSION, verify=str(certificate)).json()["id"] == 7
        # The answer did not have to wait for them to time out.
        stalled[-1].setblocking(False)
        with pytest.raises(BlockingIOError):
            stalled[-1].recv(1)
        stalled[0].setblocking(False)
        assert stalled[0].recv(1) == b""


def test_deadline_cuts_a_peer_unless_the_daemon_is_the_slow_one(monkeypatch):
    monkeypatch.setattr(peers, "TRANSFER_SECONDS", -1)
    watched = peers.Peers()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        watched.admit(threading.current_thread(), ours)
        with watched.excused():
            watched.cut_overdue()
            theirs.send(b"still here")
        watched.cut_overdue()
        with pytest.raises(BrokenPipeError):
            theirs.send(b"too late")


def test_log_cannot_be_flooded(monkeypatch):
    lines = []
    log = LimitedLog(lines.append)
    for now in [1] * 25 + [100]:
        monkeypatch.setattr("time.monotonic", lambda now=now: now)
        log("refused")
    assert lines == ["refused"] * 10 + ["15 messages were left out", "refused"]


def test_slow_calls_hold_up_no_other_and_are_answered_through_a_stop(start_daemon, start_gateway):
    daemon = start_daemon("--wait-for-rpc")
    daemon.rpc.spdk_get_version()
    gateway = start_gateway(daemon.socket)
    with ThreadPoolExecutor(20) as pool, gateway.connect() as idle:
        waiting = [start_waiting(pool, gateway, daemon) for _ in range(20)]
        assert gateway.request(json=VERSION).ok
        gateway.process.terminate()
        with suppress(ConnectionResetError):
            assert idle.recv(1) == b""
        assert not any(call.done() for call in waiting)
        daemon.rpc.framework_start_init()
        assert all(call.result().json()["result"] for call in waiting)
    assert gateway.process.wait() == 0


def test_outlives_the_daemon(start_daemon, start_gateway):
    daemon = start_daemon()
    daemon.stop()
    gateway = start_gateway(daemon.socket, "--timeout", 2)
    with basalt.Client(gateway.url_with_password) as client, ThreadPoolExecutor() as pool:
        with pytest.raises(basalt.DaemonUnavailable, match=r"503 .* daemon is not running"):
            client.spdk_get_version()
        daemon.start("--wait-for-rpc")
        daemon.rpc.spdk_get_version()
        waiting = start_waiting(pool, gateway, daemon)
        with pytest.raises(basalt.ReplyTimeout, match=r"504 .* within 2 s"):
            client.framework_wait_init()
        assert waiting.result().status_code == 504
        waiting = start_waiting(pool, gateway, daemon)
        daemon.kill()
        assert waiting.result().status_code == 502
        daemon.start()
        assert client.bdev_get_bdevs() == []


@pytest.mark.parametrize("in_batch", [False, True])
def test_an_upgrade_is_refused_since_it_runs_a_program(http, rpc, tmp_path, in_batch):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    upgrade = VERSION | {"method": "framework_upgrade", "params": {"path": str(program)}}
    text = json.dumps([CREATE, upgrade] if in_batch else upgrade)
    for spelling in text, text.replace("_upgrade", "\\u005fupgrade"):
        replies = http.request(data=spelling).json()
        for reply in replies if in_batch else [replies]:
            assert reply["id"] == 7
            assert "runs a program" in reply["error"]["message"]
    assert bdev_names(rpc) == []
    assert not (tmp_path / "ran").exists()
