"""apply, on iSCSI's targets and groups."""

import contextlib
import json
import random
import socket

import pytest
from declarations import (
    IQN,
    UUID,
    WEB1,
    WEB2,
    auth_group,
    document,
    file,
    initiator_group,
    iscsi_target,
    luns_of,
    namespace,
    null,
    portal_group,
    subsystem,
)
from keeper import configuration, missing

from basalt import declared
from basalt.declared.kinds import iscsi
from support.config_file import call
from support.daemon import free_port
from support.iscsi import Chap, LoginRefused, cdb
from support.waiting import wait_until

SECRET, OTHER_SECRET = 'sesame, "open" \\1', "another sesame"
CHAP = {"require_chap": True, "chap_group": 1}


@pytest.fixture
def base(port):
    """All but the target."""
    return [null("A"), null("B"), portal_group(port), initiator_group("ANY")]


@pytest.fixture
def secret_file(tmp_path):
    def write(text, name="secret"):
        (path := tmp_path / name).write_text(f"{text}\n")
        path.chmod(0o600)
        return str(path)

    return write


def is_served(session):
    session.attentions()
    return session.outcome(cdb.unit_ready()) == cdb.Status.GOOD


def admits(log_in, *arguments, **options):
    try:
        log_in(*arguments, **options).log_out()
    except LoginRefused:
        return False
    return True


def test_all_is_made_in_a_safe_order_and_pruned(apply, rpc, port, log_in):
    config = [
        iscsi_target("A", **CHAP),
        portal_group(port),
        initiator_group("ANY", f"!{WEB2}", netmasks=["127.0.0.0/8"]),
        auth_group({"user": "web1", "secret": SECRET}),
        null("A"),
    ]
    assert apply(config).changes[1:] == [
        "+  auth group 1",
        "+  CHAP user web1 of auth group 1: secret (hidden)",
        f"+  target {IQN}: alias_name disk, queue_depth 64, require_chap true, chap_group 1, "
        "disable_chap false",
        f"+  LUN 0 of {IQN}: bdev_name A",
        "+  initiator group 1",
        f"+  initiator !{WEB2} of initiator group 1",
        "+  initiator ANY of initiator group 1",
        "+  network 127.0.0.0/8 of initiator group 1",
        f"+  portal group 1: portals 127.0.0.1:{port}",
        f"+  map 1:1 of {IQN}",
    ]
    assert is_served(log_in(port, chap=Chap("web1", SECRET)))
    assert not admits(log_in, port, WEB2, chap=Chap("web1", SECRET))
    assert apply(config).changes == apply(config, "--prune").changes == []
    assert apply(configuration(rpc), "--prune").changes == []
    assert f"removing target {IQN} cuts off {WEB1}" in apply([], "--prune").errors
    assert rpc.framework_get_config(name="iscsi") == []


def test_spellings_make_no_difference(start_daemon, apply_to, port):
    daemon, other = start_daemon(), free_port()
    portals = [{"host": "127.0.0.1", "port": str(port)}, {"host": "[::1]", "port": str(other)}]
    first = [
        null("A"),
        null("B"),
        call("iscsi_set_options", node_base="iqn.2026-01.org.example"),
        portal_group(port, portals=portals, discovery_auth={"disable_chap": True}),
        initiator_group(WEB1, WEB2),
        iscsi_target("A", "B", name="Disk", alias_name="", queue_depth=0),
    ]
    assert apply_to(daemon, first).changes
    assert daemon.rpc.iscsi_get_target_nodes()[0]["name"] == "iqn.2026-01.org.example:Disk"
    uuid = daemon.rpc.bdev_get_bdevs(name="B")[0]["uuid"]
    second = f"""
subsystems:
- config:
  - {{method: bdev_null_create, params: {{name: A, num_blocks: 2048, block_size: 512}}}}
  - {{method: bdev_null_create, params: {{name: B, num_blocks: 2048, block_size: 512}}}}
  - method: iscsi_create_portal_group
    params: {{tag: 1, wait: true, portals: [{{host: "0::1", port: {other}}},
                                            {{host: 127.0.0.1, port: {port}}}]}}
  - {{method: iscsi_portal_group_set_auth, params: {{tag: 1, disable_chap: yes}}}}
  - method: iscsi_create_initiator_group
    params: {{tag: 1, initiators: ["{WEB2.upper()}"], netmasks: [any]}}
  - {{method: iscsi_initiator_group_add_initiators, params: {{tag: 1, initiators: ["{WEB1}"]}}}}
  - method: iscsi_create_target_node
    params: {{name: "{IQN}", alias_name: "", luns: [], pg_ig_maps: [], queue_depth: 64}}
  - {{method: iscsi_target_node_add_lun, params: {{name: DISK, bdev_name: {uuid}}}}}
  - {{method: iscsi_target_node_add_lun, params: {{name: disk, bdev_name: A}}}}
  - method: iscsi_target_node_add_pg_ig_maps
    params: {{name: disk, pg_ig_maps: [{{pg_tag: 1, ig_tag: 1}}]}}
"""
    assert apply_to(daemon, second, "--prune").changes == []


def test_the_options_start_as_apply_assumes(start_daemon, apply_to):
    daemon = start_daemon()
    assert iscsi.OPTIONS.initial.items() <= daemon.rpc.iscsi_get_options().items()
    config = [auth_group(), call("iscsi_set_discovery_auth", **CHAP)]
    assert apply_to(daemon, config).changes[0] == (
        "~  iSCSI options: require_chap false -> true, chap_group 0 -> 1"
    )
    assert daemon.rpc.iscsi_get_options().items() >= CHAP.items()
    assert "no longer requires CHAP" in apply_to(daemon, [call("iscsi_set_discovery_auth")]).errors


def test_a_list_is_whole_but_a_lun_stays_until_it_is_pruned(apply, rpc, base):
    apply([*base, initiator_group(WEB2, tag=2), iscsi_target("A", "B", maps=[(1, 1), (1, 2)])])
    config = [*base[:3], initiator_group(WEB1), iscsi_target("A")]
    assert apply(config).changes == [
        f"-  map 1:2 of {IQN}",
        "-  initiator ANY of initiator group 1",
        f"+  initiator {WEB1} of initiator group 1",
    ]
    assert (luns_of(rpc), len(rpc.iscsi_get_initiator_groups())) == ({0: "A", 1: "B"}, 2)
    assert apply(config, "--prune").changes
    assert (luns_of(rpc), len(rpc.iscsi_get_initiator_groups())) == ({0: "A"}, 1)


HARMS = {
    "its LUN": lambda: [iscsi_target("B")],
    "its target": lambda: [iscsi_target("A", queue_depth=32)],
    "its map": lambda: [iscsi_target("A", maps=[])],
    "its portal": lambda: [portal_group(free_port())],
    "its name": lambda: [initiator_group(WEB2)],
    "its network": lambda: [initiator_group("ANY", netmasks=["192.0.2.0/24", "[::1]"])],
    "a bar": lambda: [initiator_group("ANY", f"!{WEB1}")],
    "another group's bar": lambda: [
        initiator_group("!ANY", tag=2, netmasks=[]),
        iscsi_target("A", maps=[(1, 1), (1, 2)]),
    ],
}


def test_a_refusal_names_the_change_beneath_a_lun(apply, base, port, log_in):
    apply([*base, iscsi_target("A")])
    log_in(port)
    complaint = apply([null("A", block_size=4096)]).complaint
    assert f"(bdev A: block_size 512 -> 4096) would cut off {WEB1}" in complaint
    complaint = apply([iscsi_target("A", queue_depth=32)]).complaint
    assert f"removing target {IQN} (queue_depth 64 -> 32) would cut off" in complaint


@pytest.mark.parametrize("harm", HARMS)
def test_a_session_loses_nothing_without_prune(apply, rpc, base, port, log_in, harm):
    apply([*base, iscsi_target("A")])
    session, before, config = log_in(port), configuration(rpc), HARMS[harm]()
    assert f"would cut off {WEB1}; log them out first, or give --prune" in apply(config).complaint
    assert configuration(rpc) == before and is_served(session)
    session.log_out()
    wait_until(lambda: not rpc.iscsi_get_connections(), "the session to end")
    assert apply(config).changes
    assert apply(config).changes == [] and len(luns_of(rpc)) == 1


@pytest.mark.parametrize(
    "groups",
    [
        [initiator_group(WEB1, netmasks=["127.0.0.1"])],
        [initiator_group("!ANY", WEB1)],
        [initiator_group(WEB1, tag=2)],
        [initiator_group("ANY", f"!{WEB2}")],
    ],
    ids=["narrowed", "all others barred", "another group", "one other barred"],
)
def test_a_session_that_stays_admitted_is_never_cut(apply, base, port, log_in, groups):
    apply([*base, iscsi_target("A")])
    session, maps = log_in(port), [(1, groups[0]["params"]["tag"])]
    outcome = apply([*base[:3], *groups, iscsi_target("A", "B", maps=maps)], "--prune")
    # Only when the others have been shut out.
    assert outcome.changes[-1] == f"+  LUN 1 of {IQN}: bdev_name B"
    assert "cuts off" not in outcome.errors and is_served(session)
    assert not admits(log_in, port, WEB2)


def test_a_bar_that_would_hold_for_a_moment_needs_prune(apply, base, port, log_in):
    apply([*base, initiator_group(f"!{WEB1}", tag=2), iscsi_target("A")])
    log_in(port)
    config = [initiator_group(WEB2, tag=2), iscsi_target("A", maps=[(1, 1), (1, 2)])]
    assert f"for a moment at target {IQN} would cut off {WEB1}" in apply(config).complaint
    assert apply(config[:1]).changes and apply(config).changes


def test_a_barred_initiator_is_let_in_at_no_step(apply, rpc, base, log_in):
    bar, moved = (initiator_group(f"!{WEB2}", tag=tag) for tag in (2, 3))
    apply([*base, bar, iscsi_target("A", maps=[(1, 1), (1, 2)])])
    other = free_port()
    config = [*base, moved, portal_group(other, tag=2)]
    config += [iscsi_target("A", maps=[(1, 1), (1, 3), (2, 1), (2, 3)])]

    class Watched:
        def call(self, method, params=None):
            result = rpc.call(method, params)
            for group in rpc.iscsi_get_portal_groups():
                assert not admits(log_in, int(group["portals"][0]["port"]), WEB2), method
            return result

    entries = declared.entries_of("config", json.loads(json.dumps(document(config))))
    plan = declared.make_plan(declared.Snapshot(rpc), entries, declared.PRUNING)
    declared.carry_out(Watched(), plan)
    assert admits(log_in, other) and apply(config, "--prune").changes == []


def test_any_change_of_access_ends_the_sessions_that_it_says_and_no_others(
    apply, rpc, port, log_in
):
    chance, names = random.Random(1), [WEB1, WEB2]

    def some_of(*choices):
        return [each for each in choices if chance.random() < (0.2 if "!" in str(each) else 0.6)]

    def logged_in():
        listed = rpc.iscsi_get_connections()
        return {each["initiator_name"] for each in listed if each["state"] == "running"}

    ended = 0
    for _ in range(150):
        config = [portal_group(port)]
        for tag in (tags := some_of(1, 2, 3)):
            members = some_of("ANY", *names, "!ANY", *(f"!{name}" for name in names))
            networks = some_of("ANY", "127.0.0.0/8", "192.0.2.0/24")
            config.append(initiator_group(*members, tag=tag, netmasks=networks))
        before = logged_in()
        outcome = apply([*config, iscsi_target(maps=[(1, tag) for tag in tags])], "--prune")
        assert outcome.status == 0, outcome.errors
        told = {name for name in names if name in outcome.errors}
        assert logged_in() == before - told, outcome.output
        ended += len(told)
        for name in names:
            if name not in before - told:
                with contextlib.suppress(LoginRefused):
                    log_in(port, name)
                    assert name not in told or "for a moment" in outcome.errors
    assert ended > 20


def test_chap_changes_under_a_session(apply, base, port, log_in):
    def config(secret, **demands):
        return [*base, auth_group({"user": "web1", "secret": secret}), iscsi_target("A", **demands)]

    apply(config(SECRET, disable_chap=True))
    session = log_in(port)
    assert f"{WEB1} will stay logged in" in apply(config(SECRET, **CHAP)).errors
    assert is_served(session) and not admits(log_in, port)
    renewed = apply(config(OTHER_SECRET))
    assert renewed.changes == ["~  CHAP user web1 of auth group 1: another secret"]
    assert not admits(log_in, port, chap=Chap("web1", SECRET))
    assert admits(log_in, port, chap=Chap("web1", OTHER_SECRET))
    lacking = apply([*base, iscsi_target("A", **CHAP)], "--prune")
    assert f"would be pruned, but is named by target {IQN}" in lacking.complaint
    assert "no longer requires CHAP" in apply(config(OTHER_SECRET), "--prune").errors


def test_a_secret_follows_its_file(apply, base, port, log_in, secret_file):
    path = secret_file(SECRET)
    config = [*base, auth_group({"user": "web1", "secret_file": path}), iscsi_target("A", **CHAP)]
    apply(config)
    assert apply(config).changes == []
    secret_file(OTHER_SECRET)
    assert apply(config).changes == ["~  CHAP user web1 of auth group 1: another secret"]
    bad = [auth_group({"user": "web1", "secret_file": f"{path}.typo"})]
    assert "nothing was changed" in apply(bad).complaint
    secret_file("")
    assert "will be missing after a restart" in apply(config).errors
    assert admits(log_in, port, chap=Chap("web1", OTHER_SECRET))


def test_a_file_that_the_daemon_wrote_is_not_lost(apply, rpc, rpc_py, shared_daemon):
    apply([auth_group({"user": "web1", "secret": SECRET})])
    saved = rpc_py("-s", shared_daemon.socket, "save_config")
    assert "names 1 CHAP secret that the daemon wrote" in saved.errors
    [own] = rpc.iscsi_get_auth_groups()[0]["secrets"]
    mutual = auth_group(own | {"muser": "target", "msecret": OTHER_SECRET})
    assert "removes it with the old secret" in apply([mutual]).complaint
    assert apply(saved.output, "--prune").changes == []


@pytest.mark.parametrize(
    "secrets",
    [
        "[{user: a, secret: sesame1, msecret: sesame1, muser: b}]",
        "[{user: a, secret: open,sesame}]",
        "[{user: a, secret: *sesame }]",
        "[{user: a, secret: !sesame }]",
        "[{user: a, secret: [sesame]}]",
        '[{user: a, secret: " sesame"}]',
        "[{user: a, secret:sesame}]",
        "[{secret: sesame}]",
        "[sesame]",
        "user a sesame",
    ],
)
def test_no_mistake_shows_a_secret(apply, secrets):
    group = f"{{method: iscsi_create_auth_group, params: {{tag: 1, secrets: {secrets}}}}}"
    outcome = apply(f"subsystems: [{{config: [{group}]}}]")
    assert "sesame" not in outcome.complaint + outcome.output


def test_reservations_are_guarded_and_carried_over(apply, rpc, base, port, log_in):
    apply([*base, iscsi_target("A")])
    session = log_in(port)
    session.attentions()
    session.run(cdb.reserve_out(0, other_key=0xAB))
    session.run(cdb.reserve_out(1, key=0xAB, kind=1))
    session.log_out()
    [before] = rpc.iscsi_get_target_nodes()
    config = [*base, iscsi_target("A", alias_name="renamed")]
    assert "has a reservation (write_exclusive)" in apply(config).complaint
    assert "is made again with a reservation" in apply(config, "--prune").errors
    assert rpc.iscsi_get_target_nodes() == [before | {"alias_name": "renamed"}]
    assert "no host stays fenced" in apply([*base, iscsi_target("B")], "--prune").errors


def test_a_portal_that_is_taken_leaves_the_old_one_and_its_maps(apply, rpc, base, port, log_in):
    apply([*base, iscsi_target("A")])
    before = configuration(rpc)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "put back as they were: 2" in apply([portal_group(taken.getsockname()[1])]).complaint
    assert configuration(rpc) == before and admits(log_in, port)


def test_an_old_disk_is_not_put_back_before_a_new_user(apply, rpc, base):
    apply([*base, iscsi_target("A")])
    failing = call("iscsi_target_node_add_lun", name=IQN, bdev_name="B", lun_id=0, bdev_uuid=UUID)
    assert "put back as they were: 1" in apply([failing]).complaint
    assert luns_of(rpc) == {0: "A"}
    complaint = apply([failing, auth_group({"user": "web2", "secret": SECRET})]).complaint
    assert "never meant to be there with the new CHAP user web2" in complaint
    assert luns_of(rpc) == {} and "sesame" not in complaint


def test_what_is_missing_is_left_replaced_or_pruned(
    start_daemon, apply_to, tmp_path, image, secret_file, port, log_in
):
    daemon, disk, path = start_daemon("--state-dir", tmp_path / "state"), image(), secret_file("a")
    users = [{"user": name, "secret_file": path} for name in ("web1", "web2")]
    config = [file(disk), null("A"), portal_group(port), initiator_group("ANY")]
    config += [auth_group(*users), iscsi_target("Disk0", **CHAP)]
    assert apply_to(daemon, config).changes
    daemon.stop()
    disk.unlink()
    (tmp_path / "secret").unlink()
    with socket.create_server(("127.0.0.1", port)):
        daemon.start()
        assert len(missing(daemon.rpc)) == 5
        left = apply_to(daemon, config, "--prune")
        assert (left.changes, left.errors.count("the daemon keeps trying")) == ([], 5)
        other = free_port()
        config = [null("A"), portal_group(other), initiator_group("ANY")]
        config += [auth_group({"user": "web1", "secret": SECRET}), iscsi_target("A", **CHAP)]
        assert apply_to(daemon, config, "--prune").changes
    assert (missing(daemon.rpc), luns_of(daemon.rpc)) == ({}, {0: "A"})
    assert is_served(log_in(other, chap=Chap("web1", SECRET)))


MISTAKES = {
    "needs portal group 2, which is neither": [iscsi_target(maps=[(2, 1)])],
    "needs bdev C, which is neither": [iscsi_target("C")],
    "bdev A is taken by namespace 1": [subsystem(), namespace("A"), iscsi_target("A")],
    "mutual_chap needs require_chap": [iscsi_target(mutual_chap=True)],
    "is no iSCSI name": [iscsi_target(name="my disk")],
    "makes no iSCSI name": [call("iscsi_set_options", node_base="x"), iscsi_target(name="disk")],
    "luns[0].lun_id must be an integer": [iscsi_target(luns=[{"bdev_name": "A", "lun_id": 256}])],
    "pg_ig_maps[0] must be an object": [iscsi_target(pg_ig_maps=["1:1"])],
    '"192.0.2.0/33" is not a network': [initiator_group("ANY", tag=2, netmasks=["192.0.2.0/33"])],
    "usually 3260": [portal_group(0, tag=2)],
    "is taken by portal group 2": [portal_group(1, tag=2), portal_group(1, tag=3)],
    "secret_file is relative": [auth_group({"user": "a", "secret_file": "a"})],
    "declare that too": [call("iscsi_target_node_set_auth", name="disk")],
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_is_found_before_any_change(apply, rpc, base, complaint):
    before = configuration(rpc)
    assert complaint in apply([*base, *MISTAKES[complaint]]).complaint
    assert configuration(rpc) == before
