"""basalt.Client against a mock daemon."""

import pickle
import socket
import threading
import time

import pytest
from client_support import METHODS
from mock_daemon import Refusal, encode

import basalt


@pytest.fixture
def client(mock):
    with basalt.Client(mock.path, timeout=10) as client:
        yield client


def test_call_sends_json_rpc_and_returns_the_result(mock, client):
    mock.results["echo"] = lambda params: params
    assert client.call("echo", {"name": "dïsk: 1/a"}) == {"name": "dïsk: 1/a"}
    client.call("bare")
    assert mock.messages == [
        {"jsonrpc": "2.0", "id": 1, "method": "echo", "params": {"name": "dïsk: 1/a"}},
        {"jsonrpc": "2.0", "id": 2, "method": "bare"},
    ]


@pytest.mark.parametrize("result", [None, False, 0, []])
def test_an_empty_result_is_a_result(mock, client, result):
    mock.results["get"] = result
    assert client.call("get") == result


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_typed_method_sends_its_example(mock, client, method):
    mock.results[method.name] = "the result"
    assert getattr(client, method.name)(**method.example) == "the result"
    assert mock.calls == [(method.name, method.example or None)]


def test_typed_method_sends_false_and_zero_but_not_none(mock, client):
    client.nvmf_create_transport(trtype="TCP", c2h_success=False, min_kato=0, kas=None)
    assert mock.calls[0][1] == {"trtype": "TCP", "c2h_success": False, "min_kato": 0}


def test_refusal_raises_and_leaves_the_connection_usable(mock, client):
    mock.results["bdev_null_delete"] = Refusal(-19, "No such device: x")
    with pytest.raises(basalt.RpcError, match="bdev_null_delete: No such device: x") as raised:
        client.bdev_null_delete(name="x")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.message) == (-19, "No such device: x")
    assert client.framework_wait_init() is True
    assert len(mock.streams) == 1


def test_batch_is_one_message_and_matches_replies_by_id(mock, client):
    mock.results["echo"] = lambda params: params["n"]
    mock.respond = lambda stream, message: stream.sendall(encode(mock.reply(message)[::-1]))
    assert client.batch(("echo", {"n": n}) for n in range(5000)) == list(range(5000))
    assert client.batch([]) == []
    assert len(mock.messages) == 1


def test_batch_raises_its_first_failure_or_returns_them_all(mock, client):
    mock.results = {"first": Refusal(-1, "one"), "second": Refusal(-2, "two")}
    calls = [("good", None), ("first", None), ("second", {})]
    with pytest.raises(basalt.RpcError, match="first: one"):
        client.batch(calls)
    good, first, second = client.batch(calls, return_errors=True)
    assert (good, first.code, second.code) == (True, -1, -2)


@pytest.mark.parametrize("as_batch", [False, True])
def test_refusal_sent_before_the_request_ends_is_reported(mock, as_batch):
    refusal = {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Too large"}}
    mock.serve = lambda stream: stream.sendall(encode(refusal))
    call = ("big", {"text": "x" * 2**22})
    with basalt.Client(mock.path) as client, pytest.raises(basalt.RpcError, match="Too large"):
        client.batch([call]) if as_batch else client.call(*call)


def drip(mock, pause):
    def respond(stream, message):
        for byte in encode(mock.reply(message)):
            stream.sendall(bytes([byte]))
            time.sleep(pause)

    mock.respond = respond


def test_reply_may_be_split_inside_a_character(mock, client):
    mock.results["get"] = "ünï\ncode"
    drip(mock, 0.001)
    assert client.call("get") == "ünï\ncode"


def test_timeout_covers_the_whole_reply(mock, client):
    drip(mock, 0.02)
    client.timeout = 0.2
    with pytest.raises(basalt.ReplyTimeout, match=r"did not answer get within 0\.2 s"):
        client.call("get")


def test_late_reply_is_not_taken_for_the_next_call(mock, client):
    given_up = threading.Event()
    mock.results = {"slow": lambda _: given_up.wait(60) and "late", "quick": "prompt"}
    client.timeout = 0.05
    with pytest.raises(TimeoutError):
        client.call("slow")
    given_up.set()
    client.timeout = 10
    assert client.call("quick") == "prompt"


@pytest.mark.parametrize("timeout", [None, float("inf")])
def test_timeout_may_be_endless(mock, timeout):
    with basalt.Client(mock.path, timeout) as client:
        assert client.call("get") is True


@pytest.mark.parametrize("sent", [b"", b'{"jsonrpc": "2.0", "id": 1, "res'])
def test_hang_up_is_explained_and_the_call_is_not_repeated(mock, client, sent):
    def respond(stream, message):
        stream.sendall(sent)
        stream.shutdown(socket.SHUT_RDWR)

    mock.respond = respond
    with pytest.raises(basalt.ConnectionLost, match="hung up before answering bdev_get_bdevs"):
        client.bdev_get_bdevs()
    assert len(mock.messages) == 1


@pytest.mark.parametrize(
    "sent",
    [b"HTTP/1.1 400\r\n", b"[]\n", b'{"id": 1}\n', b'{"id": 7, "result": 1}\n', b"\xff\xff\n"],
)
def test_nonsense_is_not_a_result(mock, client, sent):
    mock.respond = lambda stream, message: stream.sendall(sent)
    with pytest.raises(basalt.ConnectionLost, match="not a JSON-RPC reply"):
        client.call("get")


def test_leaving_the_block_hangs_up(mock):
    with basalt.Client(mock.path) as client:
        client.call("get")
    client.call("get")
    client.close()
    assert len(mock.streams) == 2
