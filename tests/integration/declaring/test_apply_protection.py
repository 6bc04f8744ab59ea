"""apply with keys, TLS, restricted namespaces and reservations."""

import json
import os
import random

import pytest
from declarations import (
    HOST,
    NQN,
    controller,
    document,
    file,
    host,
    key,
    listener,
    namespace,
    null,
    served,
    subsystem,
    transport,
    viewer,
)
from keeper import configuration, crash, missing, namespaces

from basalt import RpcError, declared
from support import nvme
from support.builds import SAMPLES
from support.config_file import call
from support.daemon import free_port
from support.keys import Key
from support.nvme import commands

OTHER = "nqn.2026-01.org.example:web2"
SECRETS = {name: Key.chap(name) for name in "abc"} | {name: Key.tls(name) for name in "tu"}
REFUSED = (nvme.CommandFailed, nvme.chap.Refused, ConnectionError)


@pytest.fixture
def keys(tmp_path):
    """The call that declares each, whose file has its name."""
    return {name: key(name, secret.write(tmp_path / name)) for name, secret in SECRETS.items()}


def connect(port, *chap, psk=None, host_nqn=HOST):
    psk = psk and nvme.tls.derive(SECRETS[psk], host_nqn, NQN)
    secrets = [SECRETS[name] for name in chap]
    return nvme.Controller(("127.0.0.1", port), NQN, host_nqn=host_nqn, keys=secrets, psk=psk)


def admits(*arguments, **options):
    try:
        connect(*arguments, **options).close()
    except REFUSED:
        return False
    return True


def test_a_protected_subsystem_is_made_saved_and_pruned(apply, rpc, shared_daemon, keys):
    port = free_port()
    config = [
        viewer(1),
        listener(port, sock_impl="ssl", secure_channel=False),
        host(psk=":t", dhchap_key="a", dhchap_ctrlr_key="b"),
        host(OTHER, psk="u", dhchap_key=""),
        namespace("Null0", no_auto_visible=True, ptpl_file=""),
        *(subsystem(), null(), *keys.values()),
    ]
    assert len(apply(config).changes) == len(config)
    for same in (config, shared_daemon.saved_config()):
        assert apply(same).changes == apply(same, "--prune").changes == []
    assert not admits(port, "a", "b") and not admits(port, "c", psk="t")
    with connect(port, "a", "b", psk="t") as one, connect(port, psk="u", host_nqn=OTHER) as other:
        assert (one.active_namespaces(), other.active_namespaces()) == ([1], [])
    assert apply([], "--prune").changes[-1].startswith("-  key ")
    assert rpc.keyring_get_keys() == []


def test_a_host_stays_connected_while_its_keys_change(apply, rpc, keys, tmp_path):
    port = free_port()
    base = [null(), subsystem(), namespace("Null0"), listener(port)]
    apply([*base, host()])
    with connect(port) as first:
        queue = first.io_queue()
        outcome = apply([*base, keys["a"], keys["t"], host(dhchap_key="a", psk="t")])
        assert (
            outcome.changes[-1] == f"~  host {HOST} of {NQN}: psk none -> t, dhchap_key none -> a"
        )
        assert "is connected without a key" in outcome.errors
        assert apply([*base, host()]).changes == []

        moved = apply([key("a", tmp_path / "b")]).changes
        assert moved == [f"~  key a: path {tmp_path}/a -> {tmp_path}/b"]
        assert admits(port, "b", psk="t") and not admits(port, "a")
        SECRETS["c"].write(tmp_path / "b")
        assert len(apply([key("a", tmp_path / "b")], "--reread-keys").changes) == 1
        assert admits(port, "c")

        assert "can no longer use TLS" in apply([host(psk="")]).errors
        assert rpc.nvmf_get_subsystems(nqn=NQN)[0]["hosts"] == [{"nqn": HOST, "dhchap_key": "a"}]
        assert "need no longer authenticate" in apply([*base, host()], "--prune").errors
        queue.read(1, 0, 512)
    assert rpc.keyring_get_keys() == []


@pytest.mark.parametrize(("path", "complaint"), [("typo", "No such file"), ("t", "in use as a DH")])
def test_a_bad_file_does_not_cost_a_key_whose_own_has_gone(
    apply, rpc, keys, tmp_path, path, complaint
):
    apply([keys["a"], subsystem(), host(dhchap_key="a")])
    (tmp_path / "a").unlink()
    before = configuration(rpc)
    assert complaint in apply([null(), key("a", tmp_path / path)]).complaint
    assert configuration(rpc) == before


def test_mistakes_change_nothing(apply, rpc, keys, tmp_path):
    apply([keys["a"], keys["b"], subsystem(), host(dhchap_key="a"), host(OTHER, dhchap_key="b")])
    before = configuration(rpc)
    crossed = [host(dhchap_key="b"), host(OTHER, dhchap_key="a")]
    mistakes = {
        "needs key c, which is neither declared nor there": [host(dhchap_key="c")],
        "its psk must be a TLS key": [host(psk="a")],
        "needs a dhchap_key": [host(dhchap_key="", dhchap_ctrlr_key="b")],
        "path is relative": [key("c", "c")],
        'ptpl_file "x" is relative': [namespace("Null0", ptpl_file="x")],
        "give that no_auto_visible": [namespace("Null0"), viewer(1)],
        "needs namespace 2": [viewer(2)],
        "one of sha256": [call("nvmf_set_config", dhchap_digests=["md5"])],
        "another's secret": [key("a", tmp_path / "c"), key("b", tmp_path / "a"), *crossed],
        "path holds a key itself": [key("c", SECRETS["c"].text)],
        "psk holds a key itself": [host(psk=SECRETS["c"].text)],
        "there is no method": [call(SECRETS["c"].text)],
    }
    for complaint, calls in mistakes.items():
        outcome = apply([null(), *calls])
        assert complaint in outcome.complaint
        assert SECRETS["c"].encoded not in outcome.output + outcome.errors
    assert "would be pruned" in apply([subsystem(), host(dhchap_key="a")], "--prune").complaint
    assert configuration(rpc) == before


def test_a_key_that_is_removed_or_missing(keeper, apply_to, rpc_py, keys, tmp_path):
    port = free_port()
    users = [transport(), subsystem(), host(dhchap_key="a"), listener(port)]
    apply_to(keeper, [keys["a"], *users])
    (tmp_path / "a").unlink()
    crash(keeper)
    outcome = apply_to(keeper, [keys["a"], *users], "--prune")
    assert outcome.changes == [] and "key a is missing" in outcome.errors
    assert apply_to(keeper, [key("a", tmp_path / "b")]).changes
    assert missing(keeper.rpc) == {} and admits(port, "b")

    keeper.rpc.keyring_file_remove_key(name="a")
    saved = rpc_py("-s", keeper.socket, "save_config")
    assert 'key "a" is named but has been removed' in saved.errors
    outcome = apply_to(keeper, saved.output, "--prune")
    assert outcome.changes == [] and "can make no new connection" in outcome.errors


def test_saving_and_loading(apply, shared_daemon, start_daemon, rpc_py, keys):
    apply([keys["a"], subsystem(), host(dhchap_key="a")])
    saved = rpc_py("-s", shared_daemon.socket, "save_config", "-s", "nvmf").output
    assert json.loads(saved)["subsystems"][0] == {"subsystem": "keyring", "config": [keys["a"]]}
    other = start_daemon("--wait-for-rpc")
    assert rpc_py("-s", other.socket, "load_config", stdin=saved) == (0, "", "")
    assert other.saved_config() == shared_daemon.saved_config()
    mistaken = json.dumps(document([host(OTHER, psk=SECRETS["t"].text)]))
    failed = rpc_py("-s", other.socket, "load_config", stdin=mistaken)
    assert SECRETS["t"].encoded not in failed.complaint + failed.output


def test_a_file_that_spdk_saved(start_daemon, apply_to, rpc_py, keys, tmp_path):
    port, second = free_port(), f"{NQN}2"
    saved = json.loads((SAMPLES / "spdk-26.05.json").read_text())
    sections = {section["subsystem"]: section for section in saved["subsystems"]}
    sections["keyring"]["config"] = [keys["a"], keys["t"]]
    sections["nvmf"]["config"][-1:] = [
        *(null("Other"), subsystem(second), host(psk="t", dhchap_key="a")),
        namespace("Other", nsid=9, no_auto_visible=True, ptpl_file=f"{tmp_path}/ptpl"),
        viewer(9),
        listener(port, secure_channel=False, sock_impl="ssl"),
        listener(port, second, secure_channel=False),
    ]
    daemon, text = start_daemon(), json.dumps(saved)
    assert f"of {second} admits hosts in the clear" in apply_to(daemon, text).errors
    assert apply_to(daemon, text, "--prune").changes == []
    imported = rpc_py("import", "-", stdin=text)
    assert f"of {second} gets secure_channel" in imported.errors
    assert apply_to(daemon, imported.output, "--prune").changes == [
        f"-+ listener TCP 127.0.0.1:{port} of {second}: secure_channel none -> true"
    ]


def test_the_algorithms(start_daemon, apply_to):
    daemon = start_daemon()
    text = """subsystems: [{config: [
        {method: nvmf_set_config, params: {dhchap_dhgroups: [FFDHE2048, null], max_unadmitted: 64}},
        {method: bdev_nvme_set_options, params: {dhchap_digests: [sha512], dhchap_dhgroups: []}}]}]
    """
    assert len(apply_to(daemon, text).changes) == 2
    assert apply_to(daemon, text, "--prune").changes == []
    assert daemon.rpc.framework_get_config(name="nvmf")[0]["params"]["dhchap_dhgroups"] == [
        "null",
        "ffdhe2048",
    ]
    every = [call("bdev_nvme_set_options", dhchap_digests=["sha512", "sha256", "sha384"])]
    assert apply_to(daemon, every).changes == [
        "~  NVMe options: dhchap_digests sha512 -> sha256,sha384,sha512"
    ]
    assert apply_to(daemon, every).changes == []


def test_a_controller_takes_new_keys(apply, rpc, start_daemon, apply_to, keys):
    ports, daemon = [free_port(), free_port()], start_daemon()
    remote = [null(), subsystem(), namespace("Null0"), *map(listener, ports), *keys.values()]

    def paths(**names):
        return [*keys.values(), *(controller("N", port, hostnqn=HOST, **names) for port in ports)]

    def actions(config, *flags):
        changes = apply_to(daemon, config, *flags).changes
        assert apply_to(daemon, config, *flags).changes == []
        return [change.split()[0] for change in changes]

    apply([*remote, host(dhchap_key="a", psk="t")])
    apply_to(daemon, paths(dhchap_key="a"))
    apply([host(dhchap_key="b", dhchap_ctrlr_key="c")])
    # The call would change the path that is not declared too.
    assert apply_to(daemon, paths(dhchap_key="b")[:-1], "--dry-run").changes[0].startswith("-+")
    amendment = call("bdev_nvme_set_keys", name="N", dhchap_key="b", dhchap_ctrlr_key="c")
    assert actions([*paths(dhchap_key="a"), amendment]) == ["~", "~"]
    assert actions(paths(psk="t")) == ["-+", "-+"]
    assert all("tls_cipher" in each for each in rpc.nvmf_subsystem_get_qpairs(nqn=NQN)[-2:])
    # Last, since the target then closes the connection.
    before = configuration(daemon.rpc)
    assert "made 0 of 2" in apply_to(daemon, paths(dhchap_key="a")).complaint
    assert configuration(daemon.rpc) == before


def test_who_sees_a_namespace(apply, rpc):
    port = free_port()
    apply([null("A"), null("B"), *served("A", port)])
    apply([namespace("A", no_auto_visible=True), viewer(1), viewer(1, OTHER)])
    with connect(port, host_nqn=f"{HOST}0"):
        apply([namespace("B", nsid=1)])
    assert namespaces(rpc)[1]["hosts"] == [HOST, OTHER]
    with connect(port):
        opened = [namespace("B", no_auto_visible=False)]
        assert f"would cut off {HOST}" in apply(opened).complaint
        outcome = apply([null("B"), *served("B", port)], "--prune")
    assert "becomes visible to every host" in outcome.errors
    assert "hosts" not in namespaces(rpc)[1]
    apply([namespace("B", no_auto_visible=True), viewer(1)])
    assert f"-  host {HOST} of namespace 1 of {NQN}" in apply(opened).changes[0]


def reserve(port, persistence=0):
    with connect(port) as holder:
        queue = holder.io_queue()
        queue.run(commands.register(1, 0, new_key=7, persistence=persistence))
        queue.run(commands.acquire(1, 0, 1, 7))


def test_reservations_are_not_dropped_unasked(apply, rpc, image, tmp_path):
    port, path = free_port(), image()
    serving = served("Disk0", port)
    apply([file(path), *serving])
    reserve(port)
    table = namespaces(rpc)[1]["reservations"]
    assert apply([file(path), *serving], "--prune").changes == []
    changed = [file(path, fallocate=False), *serving]
    assert "has a reservation (write_exclusive)" in apply(changed).complaint
    assert "put back" in apply([file(tmp_path / "typo"), *serving], "--prune").complaint
    assert "is made again with a reservation" in apply(changed, "--prune").errors
    assert namespaces(rpc)[1]["reservations"] == table
    assert "drops a reservation" in apply([file(image("other")), *serving], "--prune").errors
    assert "reservations" not in namespaces(rpc)[1]


def test_a_ptpl_file_keeps_them(apply, rpc, image, tmp_path):
    port, path = free_port(), image()
    apply([file(path), *served("Disk0", port)])
    apply([namespace("Disk0", ptpl_file=f"{tmp_path}/ptpl")])
    reserve(port, persistence=3)
    assert len(apply([file(path, fallocate=False)]).changes) == 2
    assert namespaces(rpc)[1]["reservations"]["type"] == "write_exclusive"
    assert "for other data" in apply([file(image("other"))]).complaint
    complaint = apply([namespace("Disk0", ptpl_file="")]).complaint
    assert "removed for this (ptpl_file " in complaint and "give --prune" in complaint


def test_a_missing_namespace_with_hosts_and_reservations(keeper, apply_to, image):
    port, path = free_port(), image()
    guarded = [namespace("Disk0", no_auto_visible=True), viewer(1)]
    serving = [transport(), subsystem(allow_any_host=True), *guarded, listener(port)]
    apply_to(keeper, [file(path), *serving])
    reserve(port, persistence=3)
    backup = keeper.saved_config()
    path.unlink()
    crash(keeper)
    for same in (backup, keeper.saved_config()):
        assert apply_to(keeper, same, "--prune").changes == []
    elsewhere = [file(image("other")), *serving]
    assert "has a reservation" in apply_to(keeper, elsewhere).complaint
    assert apply_to(keeper, elsewhere, "--prune").changes
    assert (missing(keeper.rpc), namespaces(keeper.rpc)[1]["hosts"]) == ({}, [HOST])
    assert "reservations" not in namespaces(keeper.rpc)[1]
    assert apply_to(keeper, elsewhere, "--prune").changes == []


def ways_in(rpc):
    """Each as the host, the bdev, the file of the key that it must prove, and whether with TLS."""
    files = {each["name"]: each.get("path") for each in rpc.keyring_get_keys()}
    ways = set()
    for each in rpc.nvmf_get_subsystems()[1:]:
        listed = {entry["nqn"]: entry for entry in each["hosts"]}
        doors = {"secure_channel" in door for door in rpc.nvmf_subsystem_get_listeners(nqn=NQN)}
        for name in (HOST, OTHER) if each["allow_any_host"] else listed:
            entry = listed.get(name, {})
            proof = files.get(entry.get("dhchap_key"), "")
            ways |= {
                (name, space["bdev_name"], proof, tls)
                for space in each["namespaces"]
                for tls in doors
                if name in space.get("hosts", [name]) and proof is not None
                if "psk" in entry or not tls
            }
    return ways


class Watcher:
    """Notes the ways in after each call, and has one call fail."""

    def __init__(self, rpc, failing):
        self.rpc, self.failing, self.ways = rpc, failing, set()

    def call(self, method, params=None):
        self.failing -= 1
        if self.failing == 0:
            raise RpcError(-5, "Input/output error", method)
        result = self.rpc.call(method, params)
        self.ways |= ways_in(self.rpc)
        return result


def random_config(choose, folder, ports):
    calls = [null("A"), null("B"), key("t", folder / "t"), key("b", folder / "b")]
    calls += [key("a", folder / choose("aac"))]
    calls += [subsystem(allow_any_host=choose([False, True]), serial_number=choose("1112"))]
    for name in (HOST, OTHER):
        names = {"dhchap_key": choose(["", "a", "b"]), "psk": choose(["", "t", "t"])}
        calls += choose([[], *[[host(name, **names)]] * 2])
    for nsid, bdev in enumerate(choose(["A", "AB", "AB", "BA"]), 1):
        calls += [namespace(bdev, nsid=nsid, no_auto_visible=(hidden := choose([False, True])))]
        calls += [viewer(nsid, name) for name in (HOST, OTHER) if hidden and choose([0, 1])]
    return calls + [listener(port, secure_channel=choose([False, False, True])) for port in ports]


def go_watched(rpc, config, failing=0):
    """Returns what it says of the failure, after which it applies again."""

    def make_plan():
        entries = declared.entries_of("config", document(config))
        return declared.make_plan(declared.Snapshot(rpc), entries, declared.PRUNING)

    before, plan, watcher, complaint = ways_in(rpc), make_plan(), Watcher(rpc, failing), ""
    try:
        declared.carry_out(watcher, plan)
    except (declared.Unfinished, RpcError) as error:
        complaint = str(error)
        declared.carry_out(rpc, make_plan())
    assert make_plan().changes == []
    ends = before | ways_in(rpc)
    for name, bdev, proof, tls in watcher.ways:
        as_easy = {(name, bdev, p, t) for p in (proof, "") for t in (tls, False)}
        assert as_easy & ends, "\n".join(map(str, plan.changes))
    return complaint


def test_the_usual_order_gives_way_to_protection(rpc, keys, tmp_path):
    port = free_port()
    base = [null(), keys["b"], namespace("Null0"), listener(port)]
    keyed = [keys["a"], host(dhchap_key="a")]
    go_watched(rpc, [*base, subsystem()])
    go_watched(rpc, [*base, subsystem(allow_any_host=True), *keyed])
    go_watched(rpc, [*base, subsystem()])
    go_watched(rpc, [*base, subsystem(), *keyed])
    go_watched(rpc, [*base, subsystem(), key("a", tmp_path / "c"), host(dhchap_key="b")])


def test_what_would_be_exposed_is_not_put_back(rpc, keys):
    base = [null(), keys["a"], listener(free_port())]
    go_watched(rpc, [*base, subsystem(), namespace("Null0")])
    hidden = [*base, namespace("Null0", no_auto_visible=True), viewer(1), host(OTHER)]
    complaint = go_watched(rpc, [*hidden, subsystem()], failing=3)
    assert f"namespace 1 of {NQN} was not put back, since" in complaint
    opened = [subsystem(allow_any_host=True, serial_number="2"), host(dhchap_key="a")]
    assert f"host {HOST} would need no key there" in go_watched(rpc, [*hidden, *opened], failing=8)


@pytest.mark.parametrize("seed", range(int(os.environ.get("BASALT_APPLY_SEEDS", "1"))))
def test_no_step_lets_in_more_than_both_ends_do(seed, rpc, keys, tmp_path):
    chance, ports = random.Random(seed), [free_port(), free_port()]
    for _ in range(40):
        config = random_config(chance.choice, tmp_path, ports[: chance.choice([1, 2])])
        go_watched(rpc, config, failing=chance.randrange(30))
