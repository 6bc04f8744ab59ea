"""What status, doctor and the metrics tell of iSCSI."""

import socket
from contextlib import closing

import pytest
from operator_tools import findings, output_of
from scraping import Scrape

from support.iscsi import INITIATOR, IQN, Chap, LoginRefused, Target, cdb

ODD_INITIATOR = 'iqn.2026-01.org.example:"}\\n{é'


@pytest.fixture
def guarded(shared_daemon, rpc, tmp_path):
    """A session from before CHAP was required, and one that has passed it and reserves."""
    for name in ("Null0", "Spare"):
        rpc.bdev_null_create(name=name, num_blocks=2048, block_size=512)
    (secret := tmp_path / "secret").write_text("open sesame")
    secret.chmod(0o600)
    rpc.iscsi_create_auth_group(tag=1, secrets=[{"user": "web1", "secret_file": str(secret)}])
    with closing(Target(shared_daemon, "Null0")) as target:
        target.session(name=ODD_INITIATOR)
        rpc.iscsi_target_node_set_auth(name=IQN, require_chap=True, chap_group=1)
        session = target.session(chap=Chap("web1", "open sesame"), isid=1, HeaderDigest="CRC32C")
        session.run(cdb.reserve_out(0, other_key=0xAB))
        session.run(cdb.reserve_out(1, key=0xAB, kind=1))
        yield target


def test_status(guarded):
    shown = output_of("-s", guarded.daemon.socket, "status")
    assert shown.splitlines()[3:] == [
        f"{IQN} (iSCSI, CHAP by auth group 1)",
        "├── LUN 0: Null0 (Null disk, 1 MiB)",
        "│   └── reserved: write_exclusive",
        f"│       └── holder {INITIATOR},i,0x800000000001, key 00000000000000ab",
        "├── for initiator group 1 at portal group 1",
        f"├── initiator {ODD_INITIATOR}: from 127.0.0.1 to 127.0.0.1, NOT AUTHENTICATED",
        f"└── initiator {INITIATOR}: from 127.0.0.1 to 127.0.0.1, CHAP user web1, header digests",
        "",
        "iSCSI groups",
        f"├── portal group 1: 127.0.0.1:{guarded.address[1]} (discovery: no CHAP required)",
        "├── initiator group 1: ANY from ANY",
        "└── auth group 1: web1",
        "",
        "Bdevs that are not served",
        "└── Spare (Null disk, 1 MiB)",
    ]


def test_status_shows_gaps_in_their_place(keeper, tmp_path):
    (image := tmp_path / "image").write_bytes(bytes(4096))
    keeper.rpc.bdev_aio_create(name="File0", filename=str(image), block_size=512)
    target = Target(keeper, "File0", name=f"{IQN}/50%", require_chap=True)
    keeper.stop()
    image.unlink()
    with socket.create_server(target.address):
        keeper.start()
        shown = output_of("-s", keeper.socket, "status")
    assert (
        f"{IQN}/50% (iSCSI, CHAP by auth group 0, which has NO SECRET)\n"
        "├── LUN 0: MISSING: it needs bdev/File0\n"
        "└── for initiator group 1 at portal group 1, which is MISSING\n"
    ) in shown


def test_metrics(guarded, http):
    before = Scrape(http)
    with pytest.raises(LoginRefused):
        guarded.log_in()
    metric, lun = Scrape(http), {"target": IQN, "lun": "0"}
    for result, more in [("refused", 1), ("admitted", 0)]:
        counts = [each("iscsi_logins_total", result=result) for each in (before, metric)]
        assert counts[1] - counts[0] == more
    assert metric("iscsi_target_sessions", target=IQN) == 2
    assert metric("iscsi_target_chap_required", target=IQN) == 1
    for name, proofs in [(INITIATOR, 1), (ODD_INITIATOR, 0)]:
        assert metric("iscsi_initiator_sessions", target=IQN, initiator=name) == 1
        assert (
            metric("iscsi_initiator_authenticated_sessions", target=IQN, initiator=name) == proofs
        )
    assert metric("iscsi_lun_info", **lun, bdev="Null0") == 1
    assert metric("iscsi_lun_registrants", **lun) == 1
    holder = {"initiator_port": f"{INITIATOR},i,0x800000000001", "portal_group": "1"}
    assert metric("iscsi_lun_reservation", **lun, **holder, type="write_exclusive") == 1


def test_doctor(guarded, rpc, tmp_path):
    (tmp_path / "secret").chmod(0o644)
    rpc.iscsi_portal_group_set_auth(tag=1, require_chap=True, chap_group=2)
    rpc.iscsi_target_node_set_auth(name=IQN, require_chap=True, mutual_chap=True, chap_group=1)
    guarded.add_node(f"{IQN}2", pg_ig_maps=[], chap_group=1)
    starts = [
        f"advice {tmp_path}/secret is open to others",
        "PROBLEM discovery at portal group 1 requires CHAP, and auth group 2 has no secret",
        f"PROBLEM {IQN} requires mutual CHAP, and auth group 1 has no muser for web1",
        f"advice {ODD_INITIATOR} logged in to {IQN} before CHAP was required",
        f"advice no initiator can reach {IQN}2",
        f"advice {IQN}2 has the secrets of auth group 1, yet admits initiators that give none",
    ]
    found = findings(guarded.daemon, "iSCSI")
    assert [line[: len(start)] for line, start in zip(found, starts, strict=True)] == starts
    (tmp_path / "secret").chmod(0o600)
    rpc.iscsi_portal_group_set_auth(tag=1)
    rpc.iscsi_target_node_set_auth(name=IQN)
    rpc.iscsi_delete_target_node(name=f"{IQN}2")
    assert findings(guarded.daemon, "iSCSI") == ["ok 1 target, 0 with CHAP"]
