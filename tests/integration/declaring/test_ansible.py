"""The collection basalt.storage, under the distribution's Ansible."""

import getpass
import json
import re
from contextlib import closing

import pytest
import yaml
from collection import COLLECTION, MODULES, PACKAGE, PYTHON
from declarations import (
    HOST,
    NQN,
    UUID,
    auth_group,
    document,
    namespaces_of,
    null,
    ram_disk,
    served,
)
from keeper import bdev_names, configuration
from operating.operator_tools import PASSWORD, USER, HttpGateway

from support import nvme, storage
from support.builds import ROOT
from support.config_file import call
from support.daemon import free_port
from support.keys import Key


@pytest.fixture
def play(run_for_ansible):
    """Gives all that it printed, and its count of changed tasks."""

    def start(playbook, *flags, status=0, **variables):
        variables |= {"ansible_python_interpreter": PYTHON, "ansible_become": False}
        local = ["-i", "localhost,", "-c", "local", "-e", json.dumps(variables)]
        done = run_for_ansible("ansible-playbook", *local, playbook, *flags)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr, int(re.findall(r" changed=(\d+)", done.stdout)[-1])

    return start


def test_the_example_playbook_changes_nothing_the_second_time(play, keeper, tmp_path):
    daemon, image, port = keeper, tmp_path / "my disk.img", free_port()
    variables = {"image": str(image), "size": "1M", "daemon_user": getpass.getuser()}
    variables |= {"basalt_socket": str(daemon.socket), "service_port": port}
    variables |= {"nqn": NQN, "host_nqns": [HOST]}
    blank = configuration(daemon.rpc)

    output, changed = play("basalt.storage.serve_file", "--check", "--diff", **variables)
    assert changed == 5
    assert f"\n+namespace 1 of {NQN}\n+  bdev_name Disk0\n" in output
    assert (configuration(daemon.rpc), image.exists()) == (blank, False)

    assert play("basalt.storage.serve_file", **variables)[1] == 5
    with nvme.Controller(("127.0.0.1", port), NQN, host_nqn=HOST) as host:
        queue = host.io_queue()
        queue.write(1, 0, b"x" * 4096, block_size=4096)
        assert play("basalt.storage.serve_file", **variables)[1] == 0
        assert queue.read(1, 0, 4096, block_size=4096) == image.read_bytes()[:4096] == b"x" * 4096

    image.unlink()
    daemon.restart()
    assert "Disk0 is missing" in play("basalt.storage.serve_file", status=2, **variables)[0]
    assert not image.exists()


@pytest.mark.parametrize("name", ["disk.img", "a copy.img"])
def test_the_example_playbook_leaves_a_served_disk_its_block_size(play, keeper, image, name):
    path = str(image(name))
    keeper.rpc.bdev_aio_create(name="Disk0", filename=str(image()), block_size=1024)
    variables = {"image": path, "daemon_user": getpass.getuser(), "service_port": free_port()}
    play("basalt.storage.serve_file", basalt_socket=str(keeper.socket), nqn=NQN, **variables)
    assert namespaces_of(keeper.rpc) == {1: "Disk0"}
    assert [each["block_size"] for each in keeper.rpc.bdev_get_bdevs()] == [1024]


def test_the_manuals_tasks_run_one_after_another(play, keeper, tmp_path):
    page = (ROOT / "docs" / "ansible.md").read_text()
    text = "".join(re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    for theirs, ours in {
        "/srv/disk0.img": str(storage.image(tmp_path, 64 << 20)),
        "/etc/basalt": str(tmp_path),
        "owner: basalt": f"owner: {getpass.getuser()}",
        "traddr: 192.0.2.1": f"traddr: 127.0.0.1, trsvcid: {free_port()}",
        "host: 192.0.2.1": f"host: 127.0.0.1, port: {free_port()}",
    }.items():
        text = text.replace(theirs, ours)
    defaults = {"group/basalt.storage.all": {"socket": str(keeper.socket)}}
    book = {"hosts": "all", "gather_facts": False, "module_defaults": defaults}
    (tmp_path / "manual.yml").write_text(json.dumps([book | {"tasks": yaml.safe_load(text)}]))
    secrets = {"vaulted_key": Key.chap("web1").text, "vaulted_tls_key": Key.tls("web1").text}
    play(tmp_path / "manual.yml", vaulted_secret="open sesame now", **secrets)
    assert [key["name"] for key in keeper.rpc.keyring_get_keys()] == ["web1", "web1-tls"]
    assert len(namespaces_of(keeper.rpc, "nqn.2026-01.org.example:disk0")) == 1
    assert len(keeper.rpc.iscsi_get_target_nodes()) == 1


def test_secrets_reach_neither_the_output_nor_the_journal(play, shared_daemon, tmp_path):
    journal = tmp_path / "journal"
    systemd = tmp_path / "mocks" / "systemd"
    systemd.mkdir(parents=True)
    (systemd / "__init__.py").touch()
    (systemd / "daemon.py").write_text("booted = lambda: True")
    (systemd / "journal.py").write_text(
        f"send = sendv = lambda *a, **k: print(a, k, file=open({str(journal)!r}, 'a'), flush=True)"
    )
    secret = Key.chap("mistaken for its name")
    keyed = call("nvmf_subsystem_add_host", nqn=NQN, host=HOST, dhchap_key=secret.text)
    with closing(HttpGateway(shared_daemon.socket)) as gateway:
        login = {"socket": gateway.url, "user": USER, "password": PASSWORD}
        disk = {"name": "Null0", "type": "null", "size": "1M"}
        direct = {"socket": str(shared_daemon.socket)}
        user = {"user": "web1", "secret": 'a "sesame", it\'s \\ é'}
        misspelt = {"user": "web1", "secert": "sesame3"}
        mutual = user | {"muser": "target", "msecret": "sesame2"}
        tasks = [
            {"basalt.storage.iscsi_auth_group": direct | {"tag": 1, "secrets": [user]}},
            {"basalt.storage.config": direct | {"config": document([auth_group(mutual)])}},
            {"basalt.storage.bdev": disk | login},
            {"basalt.storage.facts": {"socket": gateway.url_with_password}},
        ]
        failing = [
            {"basalt.storage.facts": login | {"password": f"{PASSWORD}x"}},
            {"basalt.storage.config": direct | {"config": document([keyed])}},
            {"basalt.storage.config": direct | {"config": f"- psk: {Key.tls('bare').encoded}\n\t"}},
            {"basalt.storage.config": direct | {"config": "- secret: >\n   sesame\n\t"}},
            {"basalt.storage.iscsi_auth_group": direct | {"tag": 1, "secrets": [misspelt]}},
        ]
        tasks += [each | {"ignore_errors": True} for each in failing]
        playbook = tmp_path / "secrets.yml"
        playbook.write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
        output, changed = play(playbook, "-vvv", "--diff")
    assert (changed, "ignored=5" in output, bdev_names(shared_daemon.rpc)) == (3, True, ["Null0"])
    # Ansible refuses the misspelling before it logs the task.
    assert (output.count('"module_args"'), journal.read_text().count("Invoked with")) == (9, 8)
    for hidden in (PASSWORD, "sesame", secret.encoded, Key.tls("bare").encoded):
        assert hidden not in output + journal.read_text()


def test_ansible_doc_describes_the_options_that_each_module_takes(run_for_ansible):
    names = [f"basalt.storage.{module}" for module in MODULES]
    shown = run_for_ansible("ansible-doc", *names)
    assert (shown.returncode, shown.stderr) == (0, "")
    grouped = yaml.safe_load((COLLECTION / "meta" / "runtime.yml").read_text())["action_groups"]
    assert (shown.stdout.count("\nEXAMPLES:"), MODULES) == (len(MODULES), grouped["all"])
    documented = json.loads(run_for_ansible("ansible-doc", "--json", *names).stdout)
    script = f"""
import importlib, json
modules = [importlib.import_module("{PACKAGE}." + name) for name in {MODULES}]
common = importlib.import_module("{PACKAGE.replace("modules", "module_utils.module")}").CONNECTION
print(json.dumps([common | getattr(module, "OPTIONS", {{}}) for module in modules]))
"""

    def essentials(options, inner):
        return {
            name: [each.get(key) for key in ("required", "default", "choices", "elements")]
            + [each.get("type", "str"), essentials(each.get(inner, {}), inner)]
            for name, each in options.items()
        }

    all_taken = json.loads(run_for_ansible(PYTHON, "-c", script).stdout)
    for name, taken in zip(names, all_taken, strict=True):
        described = documented[name]["doc"]["options"]
        assert essentials(described, "suboptions") == essentials(taken, "options")


def test_bdevs_come_change_and_go(converge, task, rpc, image):
    converge("bdev", name="Null0", type="null", size="1M", uuid=UUID.upper())
    grown = converge("bdev", name="Null0", type="null", size="2M")
    assert grown["changes"] == ["~  bdev Null0: num_blocks 2048 -> 4096"]
    assert "  num_blocks 2048\n" in grown["diff"]["before"]
    assert "  num_blocks 4096\n" in grown["diff"]["after"]
    path = image()
    converge("bdev", name="Disk0", type="aio", filename=str(path), readonly=True)
    converge("bdev", name="EE_Disk0", type="error", base="Disk0")
    assert "force: true" in task("bdev", name="Disk0", state="absent")["msg"]
    converge("bdev", name="Disk0", state="absent", force=True)
    assert (bdev_names(rpc), path.stat().st_size) == (["Null0"], 1 << 20)


def test_a_controller(converge, task, shared_daemon, rpc):
    rpc.call(**null())
    export = shared_daemon.export("Null0")
    path = {"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": export.port, "subnqn": export.nqn}
    converge("bdev", name="Nvme0", type="nvme", paths=[path])
    assert "comes with a controller" in task("bdev", name="Nvme0n1", state="absent")["msg"]
    converge("bdev", name="Nvme0", state="absent")
    assert bdev_names(rpc) == ["Null0"]


def test_a_subsystem_and_its_lists(converge, task, rpc):
    for each in (null("A"), null("B")):
        rpc.call(**each)
    port, other = free_port(), "nqn.2026-01.org.example:me@work"
    place = [{"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": port}]
    converge("subsystem", nqn=NQN, namespaces=[{"bdev_name": "A"}], listeners=place, hosts=[HOST])
    added = converge("subsystem", nqn=NQN, hosts=[other], append=True)
    assert added["changes"] == [f"+  host {other} of {NQN}"]
    swap = {"nqn": NQN, "namespaces": [{"bdev_name": "B"}]}
    with nvme.Controller(("127.0.0.1", port), NQN, host_nqn=HOST):
        assert "or give force: true" in task("subsystem", check=True, **swap)["msg"]
        converge("subsystem", **swap, force=True)
    [made] = rpc.nvmf_get_subsystems(nqn=NQN)
    assert (len(made["hosts"]), len(made["listen_addresses"])) == (2, 1)
    assert namespaces_of(rpc) == {2: "B"}
    converge("subsystem", nqn=NQN, state="absent", force=True)
    converge("subsystem", nqn="discovery", listeners=place)
    assert (len(rpc.nvmf_get_subsystems()), bdev_names(rpc)) == (1, ["A", "B"])


def test_keys_and_what_they_protect(converge, task, rpc, tmp_path):
    chap, psk, port = Key.chap("chap"), Key.tls("psk"), free_port()
    converge("key", name="web1", path=Key.chap("old").write(tmp_path / "web1"))
    psk.add(rpc, tmp_path, "tls")
    rpc.call(**null())
    keys, place = {"psk": "tls", "dhchap_key": "web1"}, {"traddr": "127.0.0.1", "trsvcid": port}
    made = converge(
        "subsystem",
        nqn=NQN,
        namespaces=[{"bdev_name": "Null0", "hosts": [HOST, f"{HOST}0"]}],
        listeners=[place | {"secure_channel": True}],
        hosts=[{"nqn": HOST, **keys}],
    )
    assert f"host {HOST} of {NQN}\n  psk tls\n  dhchap_key web1\n" in made["diff"]["after"]
    fewer = task("subsystem", nqn=NQN, namespaces=[{"bdev_name": "Null0", "hosts": [HOST]}])
    assert fewer["changes"] == [f"-  host {HOST}0 of namespace 1 of {NQN}"]
    assert task("key", name="web1", path=chap.write(tmp_path / "web1"), reread=True)["changed"]
    secured = {"keys": [chap], "psk": nvme.tls.derive(psk, HOST, NQN)}
    with nvme.Controller(("127.0.0.1", port), NQN, host_nqn=HOST, **secured) as host:
        assert host.active_namespaces() == [1]
    path = place | {"trtype": "tcp", "subnqn": NQN, "hostnqn": HOST}
    assert task("bdev", name="Nvme0", type="nvme", paths=[path], **keys)["changed"]
    assert "or give force: true" in task("key", name="web1", state="absent")["msg"]
    assert "no new connection" in task("key", name="web1", state="absent", force=True)["notes"][0]


def test_the_algorithms_of_authentication(task, start_daemon):
    options = {"socket": str(start_daemon().socket), "dhchap_digests": ["sha512", "sha384"]}
    assert task("authentication", **options)["changes"] == [
        "~  target options: dhchap_digests sha256,sha384,sha512 -> sha384,sha512"
    ]
    assert not task("authentication", **options)["changed"]
    assert task("authentication", check=True, side="initiator", **options)["changed"]


def test_a_whole_configuration_and_the_facts(converge, task, rpc, tmp_path):
    port = free_port()
    converge("config", config=document([ram_disk(), *served("Malloc0", port)]))
    with nvme.Controller(("127.0.0.1", port), NQN, host_nqn=HOST):
        gathered = task("facts", check=True)
    facts = gathered["ansible_facts"]["basalt"]
    assert not gathered["changed"]
    assert [each["connected_hosts"] for each in facts["subsystems"]] == [[], [HOST]]
    assert not task("config", config=facts["config"], prune=True)["changed"]
    (tmp_path / "empty.yaml").write_text("subsystems: []")
    pruned = converge("config", path=str(tmp_path / "empty.yaml"), prune=True)
    assert "kept bdev Malloc0" in str(pruned["notes"])
    assert bdev_names(rpc) == ["Malloc0"]


FAILURES = {
    "would lose its data": ("bdev", {"name": "Malloc0", "type": "malloc", "size": "2M"}),
    "No such file": ("bdev", {"name": "Disk0", "type": "aio", "filename": "/nonexistent"}),
    'write "null", in quotes': ("bdev", {"name": "Null0", "type": None, "size": "1M"}),
    "a string in quotes, not 83": ("subsystem", {"nqn": NQN, "serial_number": 0o123}),
    "neither declared nor there": ("subsystem", {"nqn": NQN, "namespaces": [{"bdev_name": "X"}]}),
    "cannot change it": ("transport", {"trtype": "tcp", "max_queue_depth": 64}),
    "either config or path": ("config", {}),
    "/nonexistent/rpc.sock": ("facts", {"socket": "/nonexistent/rpc.sock"}),
}


@pytest.mark.parametrize("complaint", FAILURES)
def test_a_task_that_fails_says_why_and_changes_nothing(task, rpc, complaint):
    rpc.call(**ram_disk())
    before, (module, options) = configuration(rpc), FAILURES[complaint]
    result = task(module, **options)
    assert complaint in result["msg"]
    assert (result["failed"], result.get("changed", False)) == (True, False)
    assert configuration(rpc) == before


def test_a_task_that_fails_half_way_reports_a_change(task):
    absent = call("bdev_aio_create", name="Disk0", filename="/nonexistent")
    result = task("config", config=document([null(), absent]))
    assert (result["failed"], result["changed"]) == (True, True)
