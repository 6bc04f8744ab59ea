"""What import and load_config make of SPDK's configurations for iSCSI and vhost."""

import json
import os

import pytest
from declarations import WEB1, WEB2, luns_of, vhost_disks
from imported import left_out, params_of

from support.builds import SAMPLES
from support.daemon import free_port
from support.iscsi import Chap, LoginRefused

SAVED = (SAMPLES / "spdk-26.05-scsi.json").read_text()
# SPDK ran on another core than the daemon does here.
SAVED = SAVED.replace('"cpumask": "2"', f'"cpumask": "{1 << min(os.sched_getaffinity(0)):x}"')
MUTUAL = Chap("web1", "example-secret-1", "target", "example-secret-2")
INI = f"""
[iSCSI]
  NodeBase "iqn.2026-01.org.example"
  AuthFile /usr/local/etc/spdk/auth.conf
  Timeout 100000
  DiscoveryAuthMethod CHAP
  DiscoveryAuthGroup AuthGroup1
  MaxSessions 16
  MaxConnectionsPerSession 2
  ImmediateData No
[Null]
  Dev Null0 8 512
  Dev Null1 8 512
[PortalGroup1]
  Portal DA1 127.0.0.1:13260@0x1
[InitiatorGroup1]
  Comment "All but one"
  InitiatorName ALL
  InitiatorName !{WEB2}
  Netmask 127.0.0.1/24
[TargetNode1]
  TargetName disk
  TargetAlias "Data Disk"
  Mapping PortalGroup1 InitiatorGroup1
  Mapping PortalGroup2 InitiatorGroup1
  AuthMethod CHAP Mutual
  AuthGroup AuthGroup1
  UseDigest Auto
  LUN0 Null0
  LUN1 Ceph0
  lun2 Null1
  QueueDepth 2048
"""
SECRETS = """
[AuthGroup1]
  Auth "web1" "example-secret-1" "target" "example-secret-2"
  Auth "web 2" "example-secret-3"
  Auth "web_2" "example-secret-4"
  Auth "twice" "example-secret-5" "target" "example-secret-5"
"""


@pytest.fixture
def move(rpc_py, start_daemon, apply_to, tmp_path, port):
    """Imports to a new daemon. Gives its client, and the notes."""

    def run(text):
        text = text.replace("13260", str(port)).replace("13261", str(free_port()))
        imported = rpc_py("import", "-", "--key-dir", tmp_path / "keys", stdin=text)
        assert imported.status == 0 and "example-secret" not in imported.output + imported.errors
        daemon = start_daemon()
        assert apply_to(daemon, imported.output).changes
        assert apply_to(daemon, imported.output, "--prune").changes == []
        return daemon.rpc, imported.errors

    return run


def test_secrets_that_spdk_saved_move_to_files(move, port, log_in, tmp_path):
    rpc, notes = move(SAVED.replace('"allow_duplicated_isid": false', '"auth_file": "/etc/auth"'))
    assert left_out(notes) == ["auth_file"] and "wrote 3 key files" in notes
    assert luns_of(rpc) == {0: "Null0", 3: "Null1"}
    assert rpc.iscsi_get_auth_groups()[0]["secrets"][1] == {
        "user": "web2",
        "secret_file": f"{tmp_path}/keys/chap-1-web2.secret",
    }
    log_in(port, target="iqn.2016-06.io.spdk:disk0", chap=MUTUAL)


def test_what_spdk_saved_is_loaded_as_it_is(rpc_py, start_daemon, apply_to, port, log_in):
    daemon = start_daemon()
    text = SAVED.replace("13260", str(port)).replace("13261", str(free_port()))
    assert rpc_py("-s", daemon.socket, "load_config", stdin=text) == (0, "", "")
    assert daemon.rpc.iscsi_get_options()["max_sessions"] == 4
    assert vhost_disks(daemon.rpc) == {"vm1": "Null2", "vm2": {2: "Null3"}}
    assert apply_to(daemon, text, "--prune").changes == []
    assert "example-secret" not in daemon.saved_config()
    log_in(port, target="iqn.2016-06.io.spdk:disk0", chap=MUTUAL)


def test_an_ini_file_with_its_secrets(move, port, log_in):
    rpc, notes = move(INI + SECRETS)
    assert left_out(notes) == [
        "the secret",
        "Timeout",
        "LUN 1 of iqn.2026-01.org.example:disk",
        "the map",
        "MaxConnectionsPerSession",
    ]
    assert luns_of(rpc) == {0: "Null0", 2: "Null1"}
    assert log_in(port, WEB1, chap=MUTUAL).agreed["ImmediateData"] == "No"
    for user, secret in [("web 2", "example-secret-3"), ("web_2", "example-secret-4")]:
        log_in(port, target=None, chap=Chap(user, secret))
    one_way = Chap(MUTUAL.user, MUTUAL.secret)
    for refused in [{"name": WEB2, "chap": MUTUAL}, {"chap": one_way}, {"target": None}]:
        with pytest.raises(LoginRefused):
            log_in(port, **refused)


def test_an_ini_file_for_vhost(move):
    rpc, notes = move("""
[Malloc]
  NumberOfLuns 3
  LunSizeInMB 1
[VhostBlk0]
  Name vm1
  Dev Malloc0
  ReadOnly Yes
  PackedRing Yes
[VhostBlk1]
  Name vm3
  Dev Ceph0
[VhostScsi0]
  Name vm2
  Target 0 Malloc1
  Target 5 Malloc2
  Target 6 Malloc0
""")
    lost = ["vhost controller vm3", "SCSI target 6 of vhost controller vm2", "PackedRing"]
    assert left_out(notes) == lost and "stop the guests" in notes
    assert vhost_disks(rpc) == {"vm1": "Malloc0", "vm2": {0: "Malloc1", 5: "Malloc2"}}
    assert rpc.vhost_get_controllers(name="vm1")[0]["backend_specific"]["block"]["readonly"]


def test_an_ini_file_without_its_secrets_admits_no_one(convert):
    outcome = convert(INI)
    assert "cat iscsi.conf auth.conf" in outcome.errors
    assert params_of(outcome, "iscsi_create_target_node")[0]["require_chap"]


def test_a_target_goes_with_a_group_that_may_have_barred_someone(convert):
    outcome = convert(INI.replace("127.0.0.1/24", "example.org"))
    assert "target iqn.2026-01.org.example:disk" in left_out(outcome.errors)
    assert params_of(outcome, "iscsi_create_target_node") == []


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (INI.replace("CHAP Mutual", "Kerberos"), ":26: AuthMethod takes Auto, None, Chap, Mutual"),
        (INI.replace("CHAP Mutual", "None CHAP"), "AuthMethod contradicts itself"),
        (INI.replace("Mapping PortalGroup2", "Mapping 2"), "write it as PortalGroup1"),
        (SECRETS.replace('"web1" ', '"web1" "a" '), 'expected "Auth USER SECRET'),
        (SAVED.replace('"example-secret-3"', json.dumps("example-secret\n")), "must be one line"),
    ],
    ids=lambda each: each[:20].strip(),
)
def test_a_mistake_is_located_and_shows_no_secret(convert, text, complaint):
    shown = convert(text).complaint
    assert complaint in shown and "example-secret" not in shown
