"""The host driver's DH-HMAC-CHAP and TLS."""

import json
import subprocess
from contextlib import contextmanager

import pytest
from guarded import (
    CONTROLLER_KEY,
    ENOKEY,
    HOST_KEY,
    PSK,
    WRONG_KEY,
    WRONG_PSK,
    admit,
    admit_mutually,
)
from keeper import configuration, crash, missing
from refusals import refusal
from served import KIB, NQN, noise

from support.keys import HASHES, Key
from support.nvme import HOST_NQN, chap, pdu
from support.nvme.tls import derive
from support.ports import free_port
from support.waiting import wait_until

EIO, EACCES = -5, -13


def attach(gateway, address, **keys):
    names = {
        name: key.add(gateway.daemon.rpc, gateway.daemon.folder, name) for name, key in keys.items()
    }
    return gateway.attach(address, hostnqn=HOST_NQN, **names)


def assert_carries_data(gateway):
    queue = gateway.queue()
    queue.write(1, 0, noise(128 * KIB))
    assert queue.read(1, 0, 128 * KIB) == noise(128 * KIB)


def test_each_hash_and_group(target, daemon, gateway_on, add_key):
    gateway, keys = gateway_on(daemon), {"dhchap_key": add_key(daemon, "a", HOST_KEY)}
    mutual = keys | {"dhchap_ctrlr_key": add_key(daemon, "b", CONTROLLER_KEY)}
    admit_mutually(target)
    for number, group in enumerate(chap.GROUPS):
        digest = HASHES[1 + number % 3]
        daemon.rpc.bdev_nvme_set_options(dhchap_digests=[digest], dhchap_dhgroups=[group])
        gateway.attach(target.address, hostnqn=HOST_NQN, **(mutual if number % 2 else keys))
        terms = {"state": "completed", "digest": digest, "dhgroup": group}
        assert all(each["auth"] == terms for each in target.call("get_qpairs"))
        daemon.rpc.bdev_nvme_detach_controller(name="Nvme0")
        target.wait_for_queues(0)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "must authenticate; give its dhchap_key"),
        ({"dhchap_key": WRONG_KEY}, "it rejects the dhchap_key"),
        ({"dhchap_key": HOST_KEY, "dhchap_ctrlr_key": WRONG_KEY}, "is not the dhchap_ctrlr_key"),
        ({"psk": WRONG_PSK}, "check that the target has this psk"),
    ],
)
def test_failures_are_explained(target, gateway, keys, cause):
    error = refusal(attach, gateway, admit_mutually(target, psk=PSK).address, **keys)
    assert (error.code, cause in error.message) == (EIO, True), error.message
    assert all(key["refcnt"] == 1 for key in gateway.rpc.keyring_get_keys())


def test_a_key_must_be_in_the_keyring(target, gateway):
    assert refusal(gateway.attach, target.address, psk="absent").code == ENOKEY


def test_a_target_that_asks_for_nothing_must_still_prove_itself(target, gateway):
    keys = {"dhchap_key": HOST_KEY, "dhchap_ctrlr_key": CONTROLLER_KEY}
    assert "check that it has keys" in refusal(attach, gateway, target.address, **keys).message


def test_a_target_cannot_leave_out_its_proof(target, gateway):
    link = gateway.link(admit_mutually(target).address)
    success = chap.SUCCESS_1.to_bytes(2, "little")
    link.tamper_once(
        lambda it: it.type == pdu.Type.C2H_DATA and it.wire[24:26] == success,
        lambda it: it.patched(24 + 8, "B", 0),
    )
    keys = {"dhchap_key": HOST_KEY, "dhchap_ctrlr_key": CONTROLLER_KEY}
    assert "does not prove itself" in refusal(attach, gateway, link.address, **keys).message


def test_a_psk_never_falls_back_to_the_clear(target, gateway):
    assert "TLS fails" in refusal(attach, gateway, target.address, psk=PSK).message


@pytest.mark.parametrize("key", [PSK, Key.tls("long", 2)], ids=["32", "48"])
def test_tls_carries_a_verified_load_through_resets(target, gateway, nvme_load, key):
    address = admit_mutually(target, psk=key).listen(secure_channel=True)
    assert "give a psk" in refusal(gateway.attach, address).message
    attach(gateway, address, psk=key, dhchap_key=HOST_KEY, dhchap_ctrlr_key=CONTROLLER_KEY)
    assert all("tls_cipher" in each for each in target.call("get_qpairs"))
    with nvme_load.start(
        gateway.export, "-V", "-M", 50, "-o", 128 * KIB, "-q", 60, "-t", 1
    ) as load:
        load.ready()
        gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
        assert load.wait()["ios"]


@contextmanager
def openssl_server(*arguments):
    """Gives its address, once it listens."""
    port = free_port()
    command = ["openssl", "s_server", "-accept", f"127.0.0.1:{port}", *arguments]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while b"ACCEPT" not in server.stdout.readline():
                assert server.poll() is None
            yield "127.0.0.1", port
        finally:
            server.terminate()


@pytest.mark.parametrize("form", [{"version": 0}, {"early": True}], ids=["0", "1-early"])
def test_a_target_that_knows_only_an_older_identity_is_reached(gateway, form):
    """OpenSSL's server prints what it has decrypted, and then its own input is no answer."""
    psk = derive(PSK, HOST_NQN, NQN, **form)
    with openssl_server("-nocert", "-psk", psk.key.hex(), "-psk_identity", psk.identity) as address:
        gateway.rpc.bdev_nvme_set_options(tcp_connect_timeout_ms=2000)
        try:
            assert "is silent" in refusal(attach, gateway, address, psk=PSK).message
        finally:
            gateway.rpc.bdev_nvme_set_options(tcp_connect_timeout_ms=0)


def test_a_certificate_does_not_stand_for_the_key(gateway, tmp_path):
    pem = str(tmp_path / "server.pem")
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=target"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    with openssl_server("-cert", pem) as address:
        assert "certificate verify failed" in refusal(attach, gateway, address, psk=PSK).message


def test_keys_are_changed_on_a_live_controller_or_not_at_all(target, gateway, add_key):
    attach(gateway, admit(target, dhchap_key=HOST_KEY).address, dhchap_key=HOST_KEY)
    new, (before,) = add_key(gateway, "new", WRONG_KEY), gateway.paths()
    target.call("set_keys", host=HOST_NQN, dhchap_key=add_key(target, "new", WRONG_KEY))
    gateway.rpc.bdev_nvme_set_keys(name="Nvme0", dhchap_key=new)
    assert gateway.paths() == [before]

    assert (
        refusal(gateway.rpc.bdev_nvme_set_keys, name="Nvme0", dhchap_key="dhchap_key").code
        == EACCES
    )
    assert '"dhchap_key": "new"' in json.dumps(configuration(gateway.rpc))
    gateway.rpc.bdev_nvme_reset_controller(name="Nvme0")
    assert_carries_data(gateway)


def test_a_controller_waits_for_a_key_that_was_removed(target, gateway, add_key):
    attach(gateway, admit(target, psk=PSK).address, psk=PSK)
    gateway.rpc.keyring_file_remove_key(name="psk")
    assert (
        "has been removed" in refusal(gateway.rpc.bdev_nvme_reset_controller, name="Nvme0").message
    )
    add_key(gateway, "psk", PSK)
    gateway.wait_for_paths(True)


def test_a_controller_is_restored_after_its_keys(target, keeper, gateway_on, add_key):
    gateway = gateway_on(keeper)
    attach(
        gateway, admit(target, psk=PSK, dhchap_key=HOST_KEY).address, psk=PSK, dhchap_key=HOST_KEY
    )
    before = configuration(keeper.rpc)
    crash(keeper)
    assert (missing(keeper.rpc), configuration(keeper.rpc)) == ({}, before)

    target.call("set_keys", host=HOST_NQN, dhchap_key=add_key(target, "new", WRONG_KEY))
    crash(keeper)
    assert "rejects the dhchap_key" in str(missing(keeper.rpc))
    keeper.rpc.bdev_nvme_set_keys(name="Nvme0", dhchap_key=add_key(keeper, "new", WRONG_KEY))
    wait_until(lambda: not missing(keeper.rpc), "the controller to return")


def test_the_load_tool_takes_keys(target, build, tmp_path):
    _, port = admit_mutually(target, psk=PSK).listen(secure_channel=True)
    location = f"trtype:TCP traddr:127.0.0.1 trsvcid:{port} subnqn:{NQN} hostnqn:{HOST_NQN}"
    command = [build.folder / "basalt-perf", "-r", location, "-w", "verify", "-d", "200"]
    keys = {"psk-path": PSK, "dhchap-key": HOST_KEY, "dhchap-ctrlr-key": CONTROLLER_KEY}
    command += [f"--{flag}={key.write(tmp_path / flag)}" for flag, key in keys.items()]
    subprocess.run(command, check=True, timeout=60, env=build.environment)
    assert target.counters()["num_write_ops"] >= 100
