"""JSON-RPC framing, batches, limits, and clients that misbehave."""

import contextlib
import json
import socket

import pytest
from raw_rpc import RawRpc, request
from served import MIB

from support.waiting import wait_until

PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32700, -32600, -32601, -32602
MAX_BYTES, MAX_DEPTH, MAX_BATCH, MAX_CONNECTIONS = 8 * MIB, 32, 65536, 256


@pytest.fixture
def raw(shared_daemon):
    with RawRpc(shared_daemon) as connection:
        yield connection


def create_null(name, id_=1):
    return request(
        "bdev_null_create", id_, params={"name": name, "num_blocks": 8, "block_size": 512}
    )


def wait_for_bdev(name, id_=1):
    return request("bdev_get_bdevs", id_, params={"name": name, "timeout": 60_000})


def notification(message):
    return {key: value for key, value in message.items() if key != "id"}


@pytest.mark.parametrize("id_", [0, -5, 2**53, "text", 'é\n"', None])
def test_a_reply_repeats_the_id(raw, id_):
    reply = raw.exchange(request(id_=id_))
    assert reply.keys() == {"jsonrpc", "id", "result"}
    assert (reply["jsonrpc"], reply["id"]) == ("2.0", id_)


@pytest.mark.parametrize(
    "message",
    [{"id": 1, "method": "spdk_get_version"}, request(params={}), request(params=None)],
    ids=["no jsonrpc", "empty params", "null params"],
)
def test_loose_requests_are_answered(raw, message):
    assert "version" in raw.exchange(message)["result"]


@pytest.mark.parametrize("separator", [b"", b"\n", b" \r\n\t"])
def test_pipelined_requests_are_answered_in_order(raw, separator):
    raw.send(*[part for i in range(200) for part in (create_null(f"Null{i}", i), separator)])
    replies = [raw.receive() for _ in range(200)]
    assert [(r["id"], r["result"]) for r in replies] == [(i, f"Null{i}") for i in range(200)]


def test_a_request_may_arrive_a_byte_at_a_time(raw, rpc):
    name = 'br}ace] \\"é{['
    for byte in json.dumps(create_null(name), ensure_ascii=False).encode():
        assert not raw.has_reply()
        raw.send(bytes([byte]))
        rpc.spdk_get_version()  # By now the daemon has read that byte on its own.
    assert raw.receive()["result"] == name


def test_a_batch_runs_in_order_and_past_failures(raw):
    lookup = request("bdev_get_bdevs", 4, params={"name": "B"})
    replies = raw.exchange(
        [create_null("A", 1), create_null("A", 2), 7, notification(create_null("B")), lookup]
    )
    assert [reply["id"] for reply in replies] == [1, 2, None, 4]
    assert replies[0]["result"] == "A"
    assert replies[1]["error"]["code"] == -17
    assert replies[2]["error"]["code"] == INVALID_REQUEST
    assert replies[3]["result"][0]["name"] == "B"


def test_notifications_run_without_a_reply(raw):
    raw.send(notification(create_null("A")), [notification(create_null("B"))])
    reply = raw.exchange(request("bdev_get_bdevs", 9))
    assert reply["id"] == 9
    assert [bdev["name"] for bdev in reply["result"]] == ["A", "B"]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ([], INVALID_REQUEST),
        ({"id": 1}, INVALID_REQUEST),
        (request(method=5), INVALID_REQUEST),
        (request(jsonrpc="1.0"), INVALID_REQUEST),
        (request(id_={}), INVALID_REQUEST),
        (request("no_such_method"), METHOD_NOT_FOUND),
        (request("bdev_get_bdevs", params=["Malloc0"]), INVALID_PARAMS),
        (request(params={"surplus": 1}), INVALID_PARAMS),
    ],
    ids=str,
)
def test_a_bad_request_gets_its_code_and_the_connection_goes_on(raw, message, code):
    assert raw.exchange(message)["error"]["code"] == code
    assert "result" in raw.exchange(request())


@pytest.mark.parametrize(
    "text", [b'{"id": 1,, "method": "x"}', b"GET / HTTP/1.1\r\n\r\n", b'{"method": "\xff"}', b"}"]
)
def test_text_that_is_not_json_gets_a_parse_error(raw, text):
    reply = raw.exchange(text)
    assert (reply["id"], reply["error"]["code"]) == (None, PARSE_ERROR)


def test_a_client_that_closes_its_sending_side_still_gets_its_replies(raw):
    raw.send(request(id_=1), request("bdev_get_bdevs", 2, params={"name": "X", "timeout": 50}))
    raw.socket.shutdown(socket.SHUT_WR)
    assert [raw.receive()["id"], raw.receive()["id"]] == [1, 2]
    assert raw.is_at_end()


def test_the_calls_of_a_client_that_hangs_up_early_still_run(raw, rpc):
    raw.send(*[create_null(f"Null{i}") for i in range(20)])
    raw.close()
    wait_until(lambda: len(rpc.bdev_get_bdevs()) == 20, "all the calls to run")


def test_hanging_up_at_any_stage_frees_the_connection(shared_daemon, rpc):
    descriptors = shared_daemon.descriptor_count()
    for message in [b"", b'{"id": 1, "meth', request(), [request()] * 5000, wait_for_bdev("Late")]:
        with RawRpc(shared_daemon) as raw:
            raw.send(message)
    rpc.bdev_null_create(name="Late", num_blocks=8, block_size=512)
    wait_until(lambda: shared_daemon.descriptor_count() <= descriptors, "the sockets to close")


def test_a_slow_call_holds_up_only_its_own_connection(raw, rpc):
    raw.send(wait_for_bdev("Late", 1), request(id_=2))
    assert rpc.bdev_get_bdevs() == []
    assert not raw.has_reply()
    rpc.bdev_null_create(name="Late", num_blocks=8, block_size=512)
    assert raw.receive()["result"][0]["name"] == "Late"
    assert raw.receive()["id"] == 2


def test_a_client_that_never_reads_is_throttled_and_holds_up_nobody(raw, rpc):
    wire = json.dumps(request("rpc_get_methods")).encode() * 1000
    raw.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(4 * MAX_BYTES // len(wire)):
            raw.socket.sendall(wire)
    assert rpc.bdev_get_bdevs() == []


def test_a_request_of_the_largest_size_is_answered(raw):
    text = json.dumps(request()).encode()
    assert "result" in raw.exchange(text[:-1].ljust(MAX_BYTES - 1) + b"}")


@pytest.mark.parametrize(
    ("start", "limit"),
    [(b'{"method": "' + b"x" * MAX_BYTES, "8 MiB"), (b"[" * (MAX_DEPTH + 1), str(MAX_DEPTH))],
    ids=["size", "depth"],
)
def test_a_request_past_a_limit_is_refused_before_it_ends(raw, rpc, start, limit):
    reply = raw.exchange(start)
    assert limit in reply["error"]["message"]
    assert raw.is_at_end()
    assert rpc.bdev_get_bdevs() == []


def test_nesting_up_to_the_limit_is_parsed(raw):
    nested = json.loads("[" * (MAX_DEPTH - 2) + "]" * (MAX_DEPTH - 2))
    reply = raw.exchange(request("bdev_get_bdevs", params={"name": nested}))
    assert (reply["id"], reply["error"]["code"]) == (1, INVALID_PARAMS)


def test_a_batch_past_the_limit_runs_none_of_its_calls(raw, rpc):
    filler = [{"method": "log_get_level"}] * (MAX_BATCH - 1)
    assert raw.exchange([create_null("Within"), *filler])[0]["result"] == "Within"
    reply = raw.exchange([create_null("Beyond"), *filler, request()])
    assert str(MAX_BATCH) in reply["error"]["message"].replace(",", "")
    assert [bdev["name"] for bdev in rpc.bdev_get_bdevs()] == ["Within"]


def test_a_connection_past_the_limit_is_refused_and_the_rest_go_on(daemon):
    with contextlib.ExitStack() as stack:
        admitted = []
        while len(admitted) <= MAX_CONNECTIONS:
            newcomer = stack.enter_context(RawRpc(daemon))
            reply = newcomer.exchange(request())
            if "error" in reply:
                break
            admitted.append(newcomer)
        assert len(admitted) == MAX_CONNECTIONS
        assert str(MAX_CONNECTIONS) in reply["error"]["message"]
        assert "result" in admitted[0].exchange(request())


@pytest.mark.parametrize("call", [request("framework_wait_init"), wait_for_bdev("Never")])
def test_waits_whose_clients_have_gone_keep_nobody_out(start_daemon, call):
    daemon = start_daemon(*["--wait-for-rpc"] * (call["method"] == "framework_wait_init"))
    for _ in range(MAX_CONNECTIONS + 20):
        with RawRpc(daemon) as client:
            client.send(request(), call)
            assert "result" in client.receive()
    assert daemon.rpc.spdk_get_version()


def test_a_client_that_leaves_its_replies_unread_keeps_its_place(daemon):
    with contextlib.ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS - 1):
            assert "result" in stack.enter_context(RawRpc(daemon)).exchange(request())
        deaf = stack.enter_context(RawRpc(daemon))
        deaf.send(request(id_="x" * MIB))
        deaf.socket.shutdown(socket.SHUT_WR)
        assert deaf.socket.recv(1)
        for _ in range(3):
            with RawRpc(daemon) as newcomer:
                assert "limit" in newcomer.exchange(request())["error"]["message"]
