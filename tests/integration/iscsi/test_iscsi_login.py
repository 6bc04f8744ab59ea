"""Who gets in, what is agreed, and what discovery shows."""

import base64
import subprocess
from contextlib import ExitStack, closing

import pytest
from disks import ram, slow
from scsi_disks import is_silent, refusal
from served import noise

from support.iscsi import INITIATOR, IQN, Chap, Connection, LoginStatus, Opcode, Pdu, cdb
from support.iscsi.login import FULL_FEATURE, OPERATIONAL, SECURITY, Login
from support.iscsi.pdu import CONTINUES, NO_TAG
from support.iscsi.session import DIGESTS
from support.ports import free_port
from support.waiting import wait_until

NAMES = {"InitiatorName": INITIATOR, "TargetName": IQN}
ONE_WAY = Chap("host", "the host's secret")
MUTUAL = Chap("host", "the host's secret", "disk", "the target's secret")
SECRETS = [
    {"user": "host", "secret": MUTUAL.secret, "muser": "disk", "msecret": MUTUAL.target_secret}
]


@pytest.fixture
def login(target):
    with closing(Connection(target.address)) as connection:
        yield Login(connection)


@pytest.fixture
def guarded(target):
    target.rpc.iscsi_create_auth_group(tag=1, secrets=SECRETS)
    target.rpc.iscsi_target_node_set_auth(name=IQN, require_chap=True, chap_group=1)
    return target


def test_each_key_is_settled_by_its_own_rule(target):
    offers = {
        "HeaderDigest": "MD5,CRC32C,None",
        "MaxBurstLength": "0xffffff",
        "FirstBurstLength": 2**20,
        "DefaultTime2Wait": 5,
        "DefaultTime2Retain": 20,
        "MaxConnections": 8,
        "ErrorRecoveryLevel": 2,
        "DataPDUInOrder": "No",
        "InitialR2T": "Perhaps",
        "X-org.example.colour": "red",
    }
    assert target.log_in(**offers).agreed == {
        "AuthMethod": "None",
        "TargetPortalGroupTag": "1",
        "TargetAlias": "disk",
        "MaxRecvDataSegmentLength": "262144",
        "HeaderDigest": "CRC32C",
        "DataDigest": "None",
        "InitialR2T": "Reject",
        "ImmediateData": "Yes",
        "MaxBurstLength": "1048576",
        "FirstBurstLength": "65536",
        "DefaultTime2Wait": "5",
        "DefaultTime2Retain": "0",
        "MaxConnections": "1",
        "ErrorRecoveryLevel": "0",
        "DataPDUInOrder": "Yes",
        "X-org.example.colour": "NotUnderstood",
    }


def test_a_login_may_skip_a_stage_and_continue_its_text(login):
    whole = login.request(OPERATIONAL, NAMES | {"TargetName": IQN.upper()}, FULL_FEATURE)
    first = login.request(OPERATIONAL, {})
    first.flags, first.data, whole.data = first.flags | CONTINUES, whole.data[:21], whole.data[21:]
    assert login.exchange(first) == {}
    assert login.exchange(whole)["TargetPortalGroupTag"] == "1"
    assert (login.last.flags, login.last.lun[6:] != bytes(2)) == (whole.flags, True)


@pytest.mark.parametrize(
    ("pairs", "change", "status"),
    [
        ({"TargetName": IQN}, {}, LoginStatus.MISSING_KEY),
        ({"InitiatorName": INITIATOR}, {}, LoginStatus.MISSING_KEY),
        (NAMES | {"TargetName": IQN + "x"}, {}, LoginStatus.NOT_FOUND),
        (NAMES | {"InitiatorName": "a" * 224}, {}, LoginStatus.MALFORMED),
        (NAMES | {"InitiatorName": "a\nb"}, {}, LoginStatus.MALFORMED),
        (NAMES | {"SessionType": "Other"}, {}, LoginStatus.BAD_SESSION_TYPE),
        (NAMES | {f"X{i}": "" for i in range(900)}, {}, LoginStatus.MALFORMED),
        (NAMES | {"X": "a" * 9000}, {}, LoginStatus.MALFORMED),
        (NAMES, {"data": b"no pair"}, LoginStatus.MALFORMED),
        (NAMES, {"status": 1}, LoginStatus.BAD_VERSION),
        (NAMES, {"flags": 0x84}, LoginStatus.MALFORMED),
        (NAMES, {"flags": 0x0C}, LoginStatus.MALFORMED),
        (NAMES, {"opcode": Opcode.COMMAND}, LoginStatus.OUT_OF_PLACE),
        (NAMES, {"lun": bytes(7) + b"\7"}, LoginStatus.NO_SUCH_SESSION),
    ],
)
def test_a_bad_login_is_told_why(target, login, pairs, change, status):
    before = target.rpc.iscsi_get_stats()["refused_logins"]
    request = login.request(OPERATIONAL, pairs, FULL_FEATURE)
    vars(request).update(change)
    assert refusal(login.exchange, request) == status
    assert login.connection.last_words() == []
    assert target.rpc.iscsi_get_stats()["refused_logins"] == before + 1


def test_a_target_may_insist_on_digests(rpc, serve):
    target = serve(ram(rpc), header_digest=True, data_digest=True)
    assert refusal(target.log_in, HeaderDigest="CRC32C") == LoginStatus.MALFORMED
    assert (
        target.log_in(HeaderDigest="None,CRC32C", DataDigest="None,CRC32C").agreed.items()
        >= DIGESTS.items()
    )


@pytest.mark.parametrize("algorithm", [5, 6, 7, 8])
@pytest.mark.parametrize("chap", [ONE_WAY, MUTUAL], ids=["one-way", "mutual"])
def test_chap_admits_the_right_secret(guarded, chap, algorithm):
    guarded.session(chap=Chap(**vars(chap) | {"algorithm": algorithm}))
    assert guarded.rpc.iscsi_get_connections()[-1]["chap_user"] == "host"


@pytest.mark.parametrize(
    "chap",
    [
        None,
        Chap("host", "another"),
        Chap("other", ONE_WAY.secret),
        Chap("disk", MUTUAL.target_secret),
    ],
)
def test_chap_admits_no_other(guarded, chap):
    assert refusal(guarded.log_in, chap=chap) == LoginStatus.NOT_PROVED
    assert ONE_WAY.secret not in guarded.daemon.log()


@pytest.mark.parametrize(
    "steps",
    [
        [(OPERATIONAL, NAMES, FULL_FEATURE)],
        [(SECURITY, NAMES, FULL_FEATURE)],
        [(SECURITY, NAMES | {"AuthMethod": "CHAP"}, FULL_FEATURE), (OPERATIONAL, {}, FULL_FEATURE)],
        [
            (SECURITY, NAMES | {"AuthMethod": "CHAP"}),
            (SECURITY, {"AuthMethod": "None"}, FULL_FEATURE),
        ],
        [
            (SECURITY, NAMES | {"AuthMethod": "CHAP"}),
            (SECURITY, {"CHAP_A": 5}, FULL_FEATURE),
            (SECURITY, {}, FULL_FEATURE),
        ],
        [(SECURITY, NAMES | {"AuthMethod": "CHAP"}), (SECURITY, {"CHAP_A": 99})],
    ],
)
def test_chap_cannot_be_stepped_around(guarded, login, steps):
    for step in steps[:-1]:
        login.step(*step)
        assert not login.last.flags & 0x80
    assert refusal(login.step, *steps[-1]) in (LoginStatus.NOT_PROVED, LoginStatus.MALFORMED)


def test_a_login_keeps_the_target_that_it_first_named(guarded, login):
    guarded.add_node(IQN + ".open")
    login.step(SECURITY, NAMES | {"TargetName": IQN + ".open"}, OPERATIONAL)
    login.step(OPERATIONAL, NAMES, FULL_FEATURE)
    assert guarded.rpc.iscsi_get_connections()[-1]["target_node_name"] == IQN + ".open"


def test_a_rule_that_comes_during_a_login_applies_to_it(target, login):
    login.step(SECURITY, NAMES, OPERATIONAL)
    target.rpc.iscsi_target_node_set_auth(name=IQN, require_chap=True)
    assert refusal(login.step, OPERATIONAL, {}, FULL_FEATURE) == LoginStatus.NOT_PROVED


def test_a_response_may_be_in_base64(guarded, login):
    proof = login.challenge(NAMES, ONE_WAY)
    proof["CHAP_R"] = "0b" + base64.b64encode(bytes.fromhex(proof["CHAP_R"][2:])).decode()
    login.step(SECURITY, proof, FULL_FEATURE)
    assert login.last.flags & 0x80


def test_the_target_does_not_answer_its_own_challenge(guarded, login):
    proof = login.challenge(NAMES, MUTUAL) | {
        key: login.answers[key] for key in ("CHAP_I", "CHAP_C")
    }
    assert refusal(login.step, SECURITY, proof, OPERATIONAL) == LoginStatus.NOT_PROVED


def test_a_target_may_require_or_refuse_more(guarded):
    guarded.rpc.iscsi_target_node_set_auth(
        name=IQN, require_chap=True, mutual_chap=True, chap_group=1
    )
    assert refusal(guarded.log_in, chap=ONE_WAY) == LoginStatus.NOT_PROVED
    guarded.log_in(chap=MUTUAL)
    guarded.rpc.iscsi_target_node_set_auth(name=IQN, disable_chap=True, chap_group=1)
    assert refusal(guarded.log_in, chap=MUTUAL) == LoginStatus.NOT_PROVED
    guarded.rpc.iscsi_target_node_set_auth(name=IQN, chap_group=1)
    assert [guarded.log_in(chap=chap).agreed["AuthMethod"] for chap in (None, MUTUAL)] == [
        "None",
        "CHAP",
    ]


def test_discovery_has_its_own_authentication(daemon, serve_on):
    target = serve_on(daemon, ram(daemon.rpc))
    daemon.rpc.iscsi_create_auth_group(tag=1, secrets=SECRETS)
    daemon.rpc.iscsi_set_discovery_auth(require_chap=True, mutual_chap=True, chap_group=1)
    assert (
        refusal(target.log_in, "")
        == refusal(target.log_in, "", chap=ONE_WAY)
        == LoginStatus.NOT_PROVED
    )
    assert list(target.log_in("", chap=MUTUAL).discover()) == [IQN]
    assert target.log_in().text(SendTargets="All")[0] == [("SendTargets", "Reject")]
    daemon.rpc.iscsi_portal_group_set_auth(tag=1)
    assert list(target.log_in("").discover()) == [IQN]


@pytest.mark.parametrize(
    ("initiators", "netmasks", "is_admitted"),
    [
        ([INITIATOR.upper()], ["127.0.0.9"], True),
        (["ANY"], ["10.0.0.0/8", "127.0.0.8/29"], True),
        (["!ANY", INITIATOR], ["ANY"], True),
        (["ANY"], ["127.0.0.0/29"], False),
        (["ANY"], ["[::]/0"], False),
        ([INITIATOR + "2"], ["ANY"], False),
        (["ANY", "!" + INITIATOR], ["ANY"], False),
        ([], [], False),
    ],
)
def test_a_group_admits_by_name_and_network(target, initiators, netmasks, is_admitted):
    target.rpc.iscsi_create_initiator_group(tag=2, initiators=initiators, netmasks=netmasks)
    target.add_node(other := IQN + ".other", pg_ig_maps=[{"pg_tag": 1, "ig_tag": 2}])
    assert (other in target.log_in("", source="127.0.0.9").discover()) == is_admitted
    if is_admitted:
        target.log_in(other, source="127.0.0.9")
    else:
        assert refusal(target.log_in, other, source="127.0.0.9") == LoginStatus.FORBIDDEN


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("iscsi_initiator_group_add_initiators", {"tag": 1, "initiators": ["!" + INITIATOR]}),
        ("iscsi_initiator_group_remove_initiators", {"tag": 1, "netmasks": ["ANY"]}),
        (
            "iscsi_target_node_remove_pg_ig_maps",
            {"name": IQN, "pg_ig_maps": [{"pg_tag": 1, "ig_tag": 1}]},
        ),
        ("iscsi_delete_initiator_group", {"tag": 1}),
        ("iscsi_delete_portal_group", {"tag": 1}),
        ("iscsi_delete_target_node", {"name": IQN}),
    ],
)
def test_a_session_ends_with_its_right_to_be_there(target, serve, method, params):
    session, other = (
        target.session(),
        serve(ram(target.rpc, "other"), name=IQN + "2", tag=2).session(),
    )
    target.rpc.call(method, params)
    assert session.connection.last_words() == []
    assert other.attentions() == []


def test_discovery_lists_the_portals_that_would_admit_the_initiator(target):
    ports = [str(free_port()) for _ in range(4)]
    hosts = {2: ["0.0.0.0", "127.0.0.2"], 3: ["127.0.0.3"], 4: ["127.0.0.4"]}
    for tag, each in hosts.items():
        portals = [{"host": host, "port": ports.pop()} for host in each]
        target.rpc.iscsi_create_portal_group(tag=tag, portals=portals, private=tag == 3)
    maps = [{"pg_tag": tag, "ig_tag": 1} for tag in (2, 3)]
    target.rpc.iscsi_target_node_add_pg_ig_maps(name=IQN, pg_ig_maps=maps)
    anywhere, second = (each["port"] for each in target.rpc.iscsi_get_portal_groups()[1]["portals"])
    expected = {
        IQN: [
            f"127.0.0.1:{target.address[1]},1",
            f"127.0.0.7:{anywhere},2",
            f"127.0.0.2:{second},2",
        ]
    }
    session = target.log_in("", ("127.0.0.7", int(anywhere)))
    assert session.discover() == session.discover(IQN) == expected
    assert session.discover(IQN + "2") == {}
    assert list(target.log_in().discover("")) == [IQN]


def test_a_long_list_takes_many_pdus(target):
    names = [IQN] + [f"{IQN}.{i:0150}" for i in range(120)]
    for name in names[1:]:
        target.add_node(name)
    url = f"iscsi://127.0.0.1:{target.address[1]}"
    assert subprocess.check_output(["iscsi-ls", url], text=True).count("Target:") == len(names)
    for room, least in (512, 50), (8192, 4):
        session = target.log_in("", MaxRecvDataSegmentLength=room)
        assert session.text(SendTargets="All")[1] >= least
        assert list(session.discover()) == names
    half = session.ask(Pdu(Opcode.TEXT, CONTINUES, transfer_tag=NO_TAG, data=b"SendTar"))
    rest = Pdu(Opcode.TEXT, transfer_tag=half.transfer_tag, data=f"gets={IQN}\0".encode())
    assert session.ask(rest).data.startswith(f"TargetName={IQN}\0".encode())


def test_a_new_session_replaces_one_with_the_same_isid(rpc, serve):
    target = serve(slow(rpc, 200_000))
    old, other = target.session(isid=1), target.session(isid=2)
    old.submit(cdb.write(0, noise(512, 1)))
    old.ping()
    new = target.session(isid=1)
    assert old.connection.last_words() == []
    assert len(rpc.iscsi_get_connections()) == 2
    new.run(cdb.write(0, noise(512, 2)))
    assert other.run(cdb.read(0, 512)) == noise(512, 2)


def test_a_session_has_one_connection(target):
    old = target.session(isid=1)
    assert refusal(target.log_in, isid=1, tsih=old.tsih, cid=1) == LoginStatus.TOO_MANY_CONNECTIONS
    assert target.session(isid=1, tsih=old.tsih).tsih == old.tsih
    assert old.connection.last_words() == []


def test_logout(target):
    session = target.session()
    assert [session.log_out(1, cid=9), session.log_out(2), session.log_out()] == [1, 2, 0]
    assert session.connection.last_words() == []
    wait_until(lambda: not target.rpc.iscsi_get_connections(), "the session to end")


def test_sessions_and_logins_are_limited(daemon, serve_on):
    daemon.rpc.iscsi_set_options(max_sessions=1)
    target = serve_on(daemon, ram(daemon.rpc))
    with ExitStack() as stack:
        patient = stack.enter_context(closing(Connection(target.address, "127.0.0.2")))
        flood = [stack.enter_context(closing(Connection(target.address))) for _ in range(1030)]
        assert flood[0].last_words() == []
        assert is_silent(patient, 0)
        assert daemon.rpc.iscsi_get_stats()["invalid"] == 1024
        target.log_in(isid=1)
    assert refusal(target.log_in, isid=2) == LoginStatus.OUT_OF_RESOURCES
    target.log_in(isid=1)
    first, *_ = [target.log_in("") for _ in range(257)]
    assert first.connection.last_words() == []
