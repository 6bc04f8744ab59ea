"""From any configuration to any other, apply ends where the plain calls would on a blank daemon."""

import os
import random
import uuid

import pytest
from declarations import (
    controller,
    delay,
    host,
    listener,
    namespace,
    null,
    ram_disk,
    subsystem,
    transport,
)
from keeper import configuration, crash

from support.config_file import call
from support.daemon import free_port, tcp_address

SEEDS = range(int(os.environ.get("BASALT_APPLY_SEEDS", "4")))
STEPS = 20
NQNS = [f"nqn.2026-01.org.example:s{number}" for number in range(3)]
HOSTS = [f"nqn.2026-01.org.example:h{number}" for number in range(3)]
STATES = ["optimized", "non_optimized", "inaccessible"]


class Generator:
    """Each choice has a name and mostly stays, so that a step mixes small and large changes."""

    def __init__(self, seed, files, remote):
        self.random, self.choices = random.Random(seed), {}
        self.files, self.remote, self.ports = files, remote, [free_port() for _ in range(3)]

    def pick(self, name, options):
        options = list(options)
        if self.choices.get(name, ...) not in options or self.random.random() < self.restlessness:
            self.choices[name] = self.random.choice(options)
        return self.choices[name]

    def maybe(self, name, **options):
        picked = {key: self.pick((name, key), [None, *each]) for key, each in options.items()}
        return {key: value for key, value in picked.items() if value is not None}

    def config(self):
        self.restlessness = self.random.choice([0.03, 0.1, 0.3, 1])
        calls, free = [transport(), ram_disk()], ["Malloc0"]
        calls += self.controller(free)
        files = list(self.files)
        for name in ("A", "B", "C", "D"):
            calls += self.bdev(name, free, files)
        for name in free:
            if options := self.pick(
                (name, "histogram"), [None, None, {"opc": "read"}, {"granularity": 5}]
            ):
                calls += [call("bdev_enable_histogram", name=name, enable=True, **options)]
        for nqn in NQNS:
            calls += self.subsystem(nqn, free) if self.pick(nqn, [1, 1, 0]) else []
        for port in self.ports[:2]:
            if (secure := self.pick(("referral", port), [None, False, True])) is not None:
                address = tcp_address(port)
                calls += [
                    call("nvmf_discovery_add_referral", address=address, secure_channel=secure)
                ]
        return calls

    def controller(self, free):
        nqn, ports = self.remote
        options = self.maybe("Nvme0", hdgst=[True])
        used = [port for port in ports if self.pick(("path", port), [0, 1])]
        calls = [controller("Nvme0", port, nqn, **options) for port in used]
        if used:
            free.append("Nvme0n1")
            policy = self.pick("policy", [None, "active_passive", "active_active"])
            if policy:
                calls += [call("bdev_nvme_set_multipath_policy", name="Nvme0n1", policy=policy)]
        return calls

    def bdev(self, name, free, files):
        kind = self.pick(name, [None, "null", "aio", "aio", "delay", "error"])
        identity = self.maybe(name, uuid=[str(uuid.uuid5(uuid.NAMESPACE_OID, name))])
        if kind is None:
            return []
        if kind == "null":
            made = null(name, num_blocks=self.pick((name, "size"), [2048, 4096, 5000]), **identity)
        elif kind == "aio":
            files.remove(path := self.pick((name, "file"), files))
            options = self.maybe(name, readonly=[True], fallocate=[False]) | identity
            size = self.pick((name, "block"), [512, 4096])
            made = call("bdev_aio_create", name=name, filename=path, block_size=size, **options)
        else:
            free.remove(base := self.pick((name, "base"), free))
            if kind == "delay":
                made = delay(name, base, self.pick((name, "latency"), [0, 10]))
            else:
                made, name = call("bdev_error_create", base_name=base), f"EE_{base}"
        free.append(name)
        return [made]

    def subsystem(self, nqn, free):
        options = self.maybe(nqn, allow_any_host=[True], ana_reporting=[True], max_namespaces=[8])
        calls = [subsystem(nqn, serial_number=self.pick((nqn, "serial"), ["S1", "S2"]), **options)]
        calls += [host(name, nqn) for name in HOSTS if self.pick((nqn, name), [0, 1])]
        for nsid in (1, 2, 5):
            if bdev := self.pick((nqn, nsid), [None, *free]):
                free.remove(bdev)
                calls += [namespace(bdev, nqn, nsid=nsid, **self.maybe((nqn, nsid), anagrpid=[3]))]
        for port in self.ports:
            if self.pick((nqn, port), [0, 1]):
                calls += self.listener(nqn, port, options.get("ana_reporting"))
        return calls

    def listener(self, nqn, port, has_ana):
        if not has_ana:
            return [listener(port, nqn)]
        calls = [listener(port, nqn, **self.maybe((nqn, port), ana_state=STATES))]
        for group in (1, 3):
            if state := self.maybe((nqn, port, group), ana_state=STATES):
                place = {"nqn": nqn, "listen_address": tcp_address(port), "anagrpid": group}
                calls += [call("nvmf_subsystem_listener_set_ana_state", **place, **state)]
        return calls


def described(rpc, config):
    """In any order, and without the identifiers that the configuration leaves to the daemon."""
    given = {each["params"].get("name") for each in config if "uuid" in each["params"]}
    calls = configuration(rpc)
    for params in (each.get("params", {}) for each in calls):
        if params.get("name") not in given - {None}:
            params.pop("uuid", None)
        params.pop("hostnqn", None)
        params.pop("keep_trying", None)  # a path that has ever had a sibling has it
        for name in ("uuid", "nguid"):
            params.get("namespace", {}).pop(name, None)
    return sorted(map(str, calls))


def undo(rpc, config):
    for each in reversed(config):
        method, params = each["method"], each["params"]
        if method == "nvmf_create_subsystem":
            rpc.nvmf_delete_subsystem(nqn=params["nqn"])
        elif method == "nvmf_discovery_add_referral":
            rpc.nvmf_discovery_remove_referral(address=params["address"])
        elif method.endswith("_create"):
            name = params.get("name") or f"EE_{params['base_name']}"
            rpc.call(method.replace("_create", "_delete"), {"name": name})
    for each in rpc.bdev_nvme_get_controllers():
        rpc.bdev_nvme_detach_controller(name=each["name"])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_configurations(seed, shared_daemon, start_daemon, apply_to, image, tmp_path):
    shared_daemon.rpc.call(**null())
    export, second_port = shared_daemon.export("Null0"), free_port()
    shared_daemon.rpc.call(**listener(second_port, export.nqn))
    files = [str(image(f"{number}.img")) for number in range(4)]
    generator = Generator(seed, files, (export.nqn, [export.port, second_port]))
    configs = [generator.config() for _ in range(STEPS)]

    expected = []
    blank = start_daemon()
    blank.ensure_transport()
    for config in configs:
        for each in config[1:]:
            blank.rpc.call(**each)
        expected.append(described(blank.rpc, config))
        undo(blank.rpc, config)

    daemon = start_daemon("--state-dir", tmp_path / "state")
    for step, config in enumerate(configs):
        generator.random.shuffle(config)
        before = configuration(daemon.rpc)
        planned = apply_to(daemon, config, "--prune", "--dry-run").changes
        assert configuration(daemon.rpc) == before
        assert apply_to(daemon, config, "--prune").changes == planned
        assert described(daemon.rpc, config) == expected[step], planned
        if step % 10 == 9:
            crash(daemon)
        assert apply_to(daemon, config).changes == []
        assert apply_to(daemon, config, "--prune").changes == []
