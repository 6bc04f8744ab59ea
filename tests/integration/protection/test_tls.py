"""The target's TLS, against OpenSSL's client and a derivation that known vectors check."""

import os
import random
import socket
import subprocess
from dataclasses import replace

import pytest
from guarded import MUTUAL, PSK, WRONG_PSK, admit, admit_mutually, connect_status
from refusals import refusal
from served import DIGESTS, KIB, MIB, NQN, OTHER_HOST_NQN, noise

from support import load, nvme
from support.daemon import tcp_address
from support.keys import Key
from support.nvme import DISCOVERY_NQN, HOST_NQN, Status, commands, pdu
from support.nvme.tls import SUITES, HandshakeFailed, derive, from_retained
from support.waiting import wait_until

pytestmark = pytest.mark.both_builds

OWN_PSK = derive(PSK, HOST_NQN, NQN)
REQUIRED, NOT_REQUIRED, TLS_1_3 = 1, 2, 2


@pytest.fixture
def secure(target):
    """Its address is now that of a secure listener."""
    target.plain, target.address = (
        target.address,
        admit(target, psk=PSK).listen(secure_channel=True),
    )
    return target


# From the tests of libnvme, test/psk.c. The first key is the specification's example.
KEY_32 = "NVMeTLSkey-1:01:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:"
KEY_48 = "NVMeTLSkey-1:02:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwP/w0S89ELi3W2LxIcLXVsDn8kXZQ==:"


@pytest.mark.parametrize(
    ("text", "early", "digest"),
    [
        (KEY_32, False, "iSbjiStwJ/1TrTvDlt2fjFmzvsytOJelidNnA+X5lEU="),
        (KEY_48, False, "QhW2+Rp6RzHlNtCslyRxMnwJ11tKKhz8JCAQpQ+XUD8f9td1VeH5h53yz2wKJG1a"),
        (KEY_32, True, "66GuqV08TsAGII39teWUfwQwizjv06Jy8jOcX3NAAzM="),
        (KEY_48, True, "RsKmYJ3nAn1ApjjMloJFbAkLPivONDAX/xW327YBUsn2eGShXSjCZvBaOxscLqmz"),
    ],
    ids=["32", "48", "32-early", "48-early"],
)
def test_identities_match_libnvmes_vectors(text, early, digest):
    key, nqns = Key.parse(text), ("nqn.psk-test-host", "nqn.psk-test-subsys")
    assert key.text == text
    assert (
        derive(key, *nqns, early=early).identity == f"NVMe1R0{key.hash} {' '.join(nqns)} {digest}"
    )


# From the tests of Linux, drivers/nvme/common/tests/auth_kunit.c.
@pytest.mark.parametrize(
    ("retained", "expected"),
    [
        (
            "1733c59fa7f48fcf37f5f26fc4ff0268ad4f78e030f4f3b0bfd1d47e7bb1447a",
            "3c17da628474a04d2247c4cab47968c915388193f7c071bd9489cc3666cd7cc8",
        ),
        (
            "f14b2dd3234c459694d3bc63f8968bd6b37c2c6de849e22e118749001ce4bbe8640b9e3a748cb11ce4b1d71d359cce39",
            "2774753233537b3fa50eb7d16a8e43457d85f4906c005b2236616c5d80939d0898fff15bb8b77119d2be0aac423e7590",
        ),
    ],
    ids=["32", "48"],
)
def test_keys_match_linuxs_vectors(retained, expected):
    assert from_retained(bytes.fromhex(retained), "hostnqn", "subsysnqn").key.hex() == expected


@pytest.mark.parametrize(
    ("hash_", "length", "form"),
    [
        *((*key, {"version": v}) for key in [(0, 32), (0, 48), (1, 32), (2, 48)] for v in (0, 1)),
        (1, 32, {"early": True}),
        (2, 48, {"early": True}),
    ],
    ids=str,
)
def test_each_form_of_key_and_identity(target, form, hash_, length):
    key = Key.tls("a", hash_, length)
    address, psk = (
        admit(target, psk=key).listen(secure_channel=True),
        derive(key, HOST_NQN, NQN, **form),
    )
    queue = target.queue(address=address, psk=psk)
    queue.write(1, 0, noise(64 * KIB))
    assert queue.read(1, 0, 64 * KIB) == noise(64 * KIB)
    assert {each["tls_cipher"] for each in target.call("get_qpairs")} == {SUITES[psk.hash]}


def test_the_identity_picks_the_suite_in_any_order(secure):
    offers = ["TLS_CHACHA20_POLY1305_SHA256", *SUITES.values()]
    for hash_, suite in SUITES.items():
        for order in (offers, offers[::-1]):
            psk = replace(derive(PSK, HOST_NQN, NQN, hash_=hash_), suites=":".join(order))
            assert secure.controller(psk=psk).admin.stream.cipher == suite


def test_groups_follow_openssls_configuration(start_daemon, serve, tmp_path):
    """These two are the specification's. The machine's own policy may leave either out."""
    lines = ["openssl_conf=a", "[a]", "ssl_conf=b", "[b]", "system_default=c", "[c]"]
    (tmp_path / "policy").write_text("\n".join([*lines, "Groups=ffdhe3072:secp384r1\n"]))
    target = admit(serve(start_daemon(env={"OPENSSL_CONF": str(tmp_path / "policy")})), psk=PSK)
    for groups in ("ffdhe3072", "secp384r1", "X25519:secp384r1"):
        target.controller(psk=replace(OWN_PSK, groups=groups)).keep_alive()
    with pytest.raises(HandshakeFailed):
        target.controller(psk=replace(OWN_PSK, groups="X25519"))


def test_openssls_own_program_gets_an_answer(secure):
    command = ["openssl", "s_client", "-quiet", "-connect", f"127.0.0.1:{secure.address[1]}"]
    command += ["-psk", OWN_PSK.key.hex(), "-psk_identity", OWN_PSK.identity]
    # The second request is out of sequence, so the target ends the connection.
    wire = pdu.ic_req().encode(pdu.Framing()) * 2
    done = subprocess.run(command, input=wire, capture_output=True, timeout=30, check=True)
    assert (done.stdout[0], done.stdout[128]) == (pdu.Type.IC_RESP, pdu.Type.C2H_TERM_REQ)


def test_wrong_keys_and_identities_fail_the_handshake(secure):
    for psk in [
        derive(WRONG_PSK, HOST_NQN, NQN),
        derive(WRONG_PSK, HOST_NQN, NQN, version=0),
        derive(PSK, OTHER_HOST_NQN, NQN),
        derive(PSK, HOST_NQN, DISCOVERY_NQN),
        replace(OWN_PSK, key=bytes(32)),
        replace(OWN_PSK, identity=OWN_PSK.identity[:-2]),
        replace(OWN_PSK, identity="NVMe1R01 \n" + "x" * 2000),
        replace(OWN_PSK, suites=SUITES[2]),
    ]:
        with pytest.raises(HandshakeFailed):
            secure.controller(psk=psk)
    secure.daemon.wait_for_log(f'its key for "NVMe0R01 {HOST_NQN} {NQN}" is not')
    secure.controller(psk=OWN_PSK).keep_alive()


def test_a_long_key_that_is_proved_as_tlshd_does_is_refused_with_the_cure(target):
    key = Key.tls("long", 2)
    admit(target, psk=key)
    proper = derive(key, HOST_NQN, NQN)
    with pytest.raises(HandshakeFailed):
        target.controller(psk=replace(proper, hash=1, suites=":".join(SUITES.values())))
    target.daemon.wait_for_log("give the host a psk from nvme gen-tls-key --hmac=1")
    target.controller(psk=proper).keep_alive()


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_a_client_without_a_key_fails_the_handshake(secure, version):
    command = ["openssl", "s_client", version, "-connect", f"127.0.0.1:{secure.address[1]}"]
    assert subprocess.run(
        command, input=b"", capture_output=True, timeout=30, check=False
    ).returncode


def test_a_key_admits_only_its_own_host_to_its_own_subsystem(secure, serve):
    other = serve(secure.daemon, f"{NQN}2", "Malloc1")
    other.listen(port=secure.address[1], secure_channel=True)
    other.call("add_host", host=HOST_NQN, psk="psk-host")
    secure.call("add_host", host=OTHER_HOST_NQN, psk="psk-host")
    for claim in [
        {"nqn": other.nqn},
        {"nqn": DISCOVERY_NQN},
        {"host_nqn": OTHER_HOST_NQN},
        {"host_nqn": f"{HOST_NQN}-unlisted"},
    ]:
        assert (
            connect_status(secure.controller, psk=OWN_PSK, **claim) == Status.CONNECT_INVALID_HOST
        )


def test_a_key_that_is_withdrawn_after_the_handshake_admits_no_one(secure, add_key):
    early, established = secure.unconnected_queue(psk=OWN_PSK), secure.queue(psk=OWN_PSK)
    secure.rpc.keyring_file_remove_key(name="psk-host")
    add_key(secure, "psk-host", WRONG_PSK)
    assert connect_status(early.connect, NQN, HOST_NQN) == Status.CONNECT_INVALID_HOST
    established.read(1, 0, 512)
    secure.call("set_keys", host=HOST_NQN)
    secure.controller(psk=derive(WRONG_PSK, HOST_NQN, NQN)).keep_alive()


def test_a_secure_port_says_nothing_in_the_clear(secure):
    with pytest.raises(nvme.Closed):
        secure.unconnected_queue()
    by_port = {int(it.trsvcid): (it.treq & 3, it.sectype) for it in nvme.discover(secure.plain)}
    assert by_port == {secure.plain[1]: (NOT_REQUIRED, 0), secure.address[1]: (REQUIRED, TLS_1_3)}


def test_listeners_on_one_port_each_keep_their_rule(secure, serve):
    other = serve(secure.daemon, f"{NQN}2", "Malloc1")
    other.controller(other.listen(port=secure.address[1])).keep_alive()
    assert connect_status(secure.controller) == Status.CONNECT_INVALID_HOST
    secure.controller(psk=OWN_PSK).keep_alive()


def test_sock_impl_ssl_requires_tls_too(secure):
    with pytest.raises(nvme.Closed):
        secure.controller(secure.listen(sock_impl="ssl"))
    address = tcp_address(4420) | {"trtype": "RDMA"}
    error = refusal(secure.call, "add_listener", listen_address=address, secure_channel=True)
    assert "only TCP has TLS" in error.message


def test_a_queue_joins_only_with_its_controllers_protection(secure):
    for first, then in [(OWN_PSK, None), (None, OWN_PSK)]:
        controller = secure.controller(secure.plain, psk=first)
        controller.options["psk"] = then
        assert connect_status(controller.io_queue) == Status.CONNECT_INVALID_HOST


def test_authentication_and_digests_inside_tls(target):
    address = admit_mutually(target, psk=PSK).listen(secure_channel=True)
    assert connect_status(target.controller, address, psk=OWN_PSK) == Status.AUTHENTICATION_REQUIRED
    queue = target.queue(address=address, psk=OWN_PSK, keys=MUTUAL, **DIGESTS)
    rng, expected = random.Random(1), bytearray(MIB)
    for number in range(60):
        size, lba = 512 * rng.choice([1, 8, 31, 33, 255, 256]), rng.randrange(1024)
        expected[512 * lba : 512 * lba + size] = data = rng.randbytes(size)
        queue.write(1, lba, data)
        if number % 10 == 0:
            queue.stream.update_keys()
    reads = queue.execute_all(commands.read(1, lba, 128 * KIB) for lba in range(0, 2048, 256))
    assert b"".join(read.data for read in reads) == expected


def test_a_host_that_reads_slowly_gets_every_byte(secure):
    queue = secure.queue(psk=OWN_PSK)
    queue.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
    queue.write(1, 0, noise(128 * KIB))
    reads = [queue.submit(commands.read(1, 0, 128 * KIB)) for _ in range(120)]
    secure.queue(psk=OWN_PSK).read(1, 0, 512)
    assert all(queue.wait(read).data == noise(128 * KIB) for read in reads)


def test_a_forged_record_ends_the_connection(secure):
    queue = secure.queue(psk=OWN_PSK)
    os.write(queue.socket.fileno(), b"\x17\x03\x03\x00\x64" + noise(100))
    queue.wait_closed()
    secure.daemon.wait_for_log("TLS record is malformed")


def test_handshakes_that_are_cut_short_leave_nothing(secure):
    descriptors = secure.daemon.descriptor_count()
    for start in (b"\x16", b"\x16\x03\x01\x02\x00\x01", b"\x16" + noise(300)):
        for _ in range(10):
            secure.connection().send_bytes(start)
    endless = secure.connection()
    endless.send_bytes(b"\x16\x03\x01\x40\x00\x01\x01\xff\xff" + bytes(16 * KIB))
    endless.wait_closed(timeout=5)
    secure.call("remove_listener", listen_address=tcp_address(secure.address[1]))
    wait_until(lambda: secure.daemon.descriptor_count() < descriptors, "the sockets to close")


@pytest.mark.parametrize("shape", ["-c 4 -q 64", "-q 32 -o 131072 -d"])
def test_load_is_verified(target, nvme_load, shape):
    _, port = admit(target, load.HOST_NQN, psk=load.TLS_KEY).listen(secure_channel=True)
    assert nvme_load(replace(target.export, port=port), "-T", "-V", "-M", 50, *shape.split())["ios"]
