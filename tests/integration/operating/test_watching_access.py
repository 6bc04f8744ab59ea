"""What status, doctor and the metrics tell of keys, TLS and reservations."""

import uuid

import pytest
from operator_tools import findings, output_of
from scraping import Scrape
from served import NQN, OTHER_HOST_NQN

from support.keys import Key
from support.nvme import HOST_NQN, commands, tls

CHAP, PSK = Key.chap("chap"), Key.tls("psk")
HOST_ID = str(uuid.UUID(bytes=commands.HOST_ID))


@pytest.fixture
def guarded(target, tmp_path):
    """A host with a controller from before it had keys, and one that uses them and reserves."""
    target.controller()
    names = {"dhchap_key": CHAP.add(target.rpc, tmp_path, "chap")}
    target.call("add_host", host=HOST_NQN, psk=PSK.add(target.rpc, tmp_path, "psk"), **names)
    target.call("add_host", host=OTHER_HOST_NQN, dhchap_key=CHAP.add(target.rpc, tmp_path, "gone"))
    target.rpc.keyring_file_remove_key(name="gone")
    nsid = target.add_null(no_auto_visible=True)
    target.rpc.nvmf_ns_add_host(nqn=NQN, nsid=nsid, host=HOST_NQN)
    address = target.listen(secure_channel=True)
    queue = target.queue(address=address, keys=[CHAP], psk=tls.derive(PSK, HOST_NQN, NQN))
    queue.run(commands.register(nsid, 0, new_key=0xAB))
    queue.run(commands.acquire(nsid, 0, 1, 0xAB))
    return target


def test_status(guarded, tmp_path):
    shown = output_of("-s", guarded.daemon.socket, "status")
    for part in [
        "└── 1 key ABSENT;",
        f"│   ├── visible to {HOST_NQN}\n│   └── reserved: write_exclusive\n",
        f"└── holder {HOST_ID} ({HOST_NQN}), key 00000000000000",
        f":{guarded.export.port}: admits hosts with a psk IN THE CLEAR too\n",
        ": TLS only\n",
        f"host {HOST_NQN} (psk psk, dhchap_key chap)\n",
        "0 I/O queues, IN THE CLEAR, NOT AUTHENTICATED\n",
        "1 I/O queue, TLS, authenticated\n",
        f"host {OTHER_HOST_NQN} (dhchap_key gone ABSENT): allowed, not connected\n",
        f"Keys\n├── chap (DH-HMAC-CHAP): {tmp_path}/chap, 1 user\n",
        f"gone (DH-HMAC-CHAP): ABSENT, so host {OTHER_HOST_NQN} of {NQN} can make no new",
    ]:
        assert part in shown


def test_metrics(guarded, http):
    metric = Scrape(http)
    host, space = {"subsystem": NQN, "host": HOST_NQN}, {"subsystem": NQN, "nsid": "2"}
    assert metric("host_controllers", **host) == 2
    for name in ("tls_controllers", "authenticated_controllers", "cleartext_listeners"):
        assert metric(f"host_{name}", **host) == 1
    assert metric("key_absent", key="gone", kind="dhchap") == 1
    assert metric("key_absent", key="psk", kind="tls") == 0
    assert metric("namespace_registrants", **space) == 1
    assert metric("namespace_reservation", **space, type="write_exclusive", hostid=HOST_ID) == 1


def test_doctor(guarded, tmp_path):
    (tmp_path / "chap").chmod(0o644)
    starts = [
        f"advice {tmp_path}/chap is open to others",
        "PROBLEM key gone is not in the keyring",
        f"advice {HOST_NQN} can reach {NQN} in the clear",
        f"advice {NQN} admits any host",
        f"advice {HOST_NQN} connected to {NQN} before a key was required",
    ]
    found = findings(guarded.daemon, "Access")
    assert [line[: len(start)] for line, start in zip(found, starts, strict=True)] == starts
    (tmp_path / "chap").chmod(0o600)
    guarded.call("remove_listener", listen_address=guarded.export.address)
    guarded.call("set_keys", host=OTHER_HOST_NQN)
    guarded.wait_for_queues(2)
    [shut_out] = findings(guarded.daemon, "Access")
    assert shut_out.startswith("PROBLEM") and shut_out.endswith(f"no psk for {OTHER_HOST_NQN}")
    guarded.call("remove_host", host=OTHER_HOST_NQN)
    assert findings(guarded.daemon, "Access") == ["ok 2 keys, and no way around one"]
