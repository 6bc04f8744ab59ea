"""Linux's native multipath follows the ANA state of two listeners."""

import dataclasses

import pytest

from linux_host import CONNECTION_LOSS
from support.ports import free_port

MIB = 1 << 20


class Path:
    """One listener, and Linux's controller for it."""

    def __init__(self, daemon, linux, export):
        self.daemon, self.linux, self.export = daemon, linux, export
        self.controller = linux.connect(export)
        self.wait_for("optimized")

    def _attribute(self, name):
        values = self.linux.guest.read(f"/sys/class/nvme/{self.controller}/nvme*c*n*/{name}")
        return next(iter(values.values()), None)

    def wait_for(self, state):
        seen = state.replace("_", "-")
        self.linux.wait_until(lambda: self._attribute("ana_state") == seen, f"the state {state}")

    def set_state(self, state):
        self.daemon.rpc.nvmf_subsystem_listener_set_ana_state(
            nqn=self.export.nqn, listen_address=self.export.address, ana_state=state
        )
        self.wait_for(state)

    def writes(self):
        return int(self._attribute("stat").split()[4])


@pytest.fixture
def paths(request, daemon, linux, create_disk):
    limit = getattr(request, "param", 32)
    first = daemon.export(create_disk("ram"), ana_reporting=True, max_namespaces=limit)
    second = dataclasses.replace(first, port=free_port())
    daemon.rpc.nvmf_subsystem_add_listener(nqn=second.nqn, listen_address=second.address)
    return Path(daemon, linux, first), Path(daemon, linux, second)


@pytest.mark.parametrize("paths", [32, 4096], indirect=True, ids="up to {} namespaces".format)
def test_writes_take_the_best_path(linux, paths):
    (disk,) = linux.disks().values()
    for best, other, worse in [(*paths, "non_optimized"), (*paths[::-1], "inaccessible")]:
        best.set_state("optimized")
        other.set_state(worse)
        on_best, on_other = best.writes(), other.writes()
        assert linux.write_random(disk, MIB) == linux.checksum(disk, MIB)
        assert best.writes() > on_best
        assert other.writes() == on_other


def test_the_ana_log_gives_each_listener_its_own_state(linux, paths):
    paths[1].set_state("inaccessible")
    for path, state in zip(paths, ["optimized", "inaccessible"], strict=True):
        groups = linux.nvme(f"ana-log /dev/{path.controller}")["ANA DESC LIST "]
        (group,) = [group for group in groups if group["nnsids"]]
        assert group["state"] == state
        assert group["NSIDS"] == [{"nsid": path.export.nsid}]


def test_a_load_survives_failover_and_the_loss_of_a_listener(daemon, linux, paths):
    linux.expect_warnings(CONNECTION_LOSS)
    first, second = paths
    second.set_state("inaccessible")
    load = linux.start_verified_load(linux.wait_for_disk(first.export.nsid))

    first.set_state("inaccessible")
    second.set_state("optimized")
    linux.wait_until(second.writes, "writes on the second path")

    first.set_state("non_optimized")
    before = first.writes()
    daemon.rpc.nvmf_subsystem_remove_listener(
        nqn=second.export.nqn, listen_address=second.export.address
    )
    linux.wait_until(lambda: first.writes() > before, "writes on the first path")
    linux.finish_verified_load(load)
