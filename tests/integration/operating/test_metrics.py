"""The gateway's /metrics."""

import re

from operator_tools import ODD_NAME, add_namespaces
from scraping import Scrape
from served import DISK_BLOCKS, NQN

from support.builds import ROOT
from support.nvme import HOST_NQN, commands


def test_devices_subsystems_hosts_and_reactors(http, target):
    nsid, queue = target.add_delayed(read_us=8300), target.queue()
    queue.execute_all([commands.read(nsid, 0, 4096)] * 3 + [commands.write(nsid, 0, bytes(512))])
    queue.execute(commands.read(nsid, DISK_BLOCKS, 512))
    metric = Scrape(http)
    host = {"subsystem": NQN, "host": HOST_NQN}
    for kind, who in [
        ("bdev", {"bdev": "Delay0"}),
        ("subsystem", {"subsystem": NQN}),
        ("host", host),
    ]:
        for op, count, size in [("read", 3, 12288), ("write", 1, 512)]:
            assert metric(f"{kind}_operations_total", **who, op=op) == count
            assert metric(f"{kind}_bytes_total", **who, op=op) == size
            assert metric(f"{kind}_latency_seconds_count", **who, op=op) == count
        assert metric(f"{kind}_latency_seconds_bucket", **who, op="read", le="0.008192") == 0
        assert metric(f"{kind}_latency_seconds_bucket", **who, op="read", le="16.777216") == 3
        assert 3 * 0.0082 < metric(f"{kind}_latency_seconds_sum", **who, op="read") < 60
    assert metric("host_errors_total", **host) == metric("host_io_queues", **host) == 1
    assert metric("up") == metric("subsystem_hosts", subsystem=NQN) == 1
    assert metric("bdev_size_bytes", bdev="Malloc0") == DISK_BLOCKS * 512
    assert metric("reactor_busy_seconds_total", core=str(target.daemon.build.cores[0])) > 0


def test_the_manual_lists_every_metric(http, target):
    target.queue()
    served = set(re.findall(r"^# TYPE basalt_(\w+)", Scrape(http).text, re.MULTILINE))
    manual = (ROOT / "docs/gateway.md").read_text()
    listed = {
        name.replace("KIND", kind)
        for name in re.findall(r"`basalt_(\w+)`", manual)
        for kind in ("bdev", "subsystem", "host")
    }
    assert listed == served


def test_names_stay_text(http, target):
    target.add_null(ODD_NAME)
    target.queue(host_nqn=(odd_host := HOST_NQN + '"} 1 \\n{é'))
    metric = Scrape(http)
    assert metric("bdev_size_bytes", bdev=ODD_NAME) == DISK_BLOCKS * 512
    assert metric("host_controllers", subsystem=NQN, host=odd_host) == 1


def test_paths_and_gaps(keeper, start_gateway, target, tmp_path):
    (image := tmp_path / "image").write_bytes(bytes(4096))
    keeper.rpc.bdev_aio_create(name="File0", filename=str(image), block_size=512)
    keeper.rpc.bdev_nvme_attach_controller(name="Nvme0", subnqn=NQN, **target.export.address)
    image.unlink()
    keeper.restart()
    metric = Scrape(start_gateway(keeper.socket))
    assert metric("state_kept") == metric("state_missing_settings") == 1
    assert metric("state_unsaved") == 0
    assert metric("nvme_paths_up", controller="Nvme0") == 1


def test_up_follows_the_daemon(start_daemon, start_gateway):
    daemon = start_daemon("--wait-for-rpc")
    gateway = start_gateway(daemon.socket)
    assert Scrape(gateway)("up") == 0
    daemon.rpc.framework_start_init()
    add_namespaces(daemon, 4096)
    text = Scrape(gateway).text
    assert "\nbasalt_up 1.0\n" in text and text.count("\nbasalt_bdev_size_bytes{") == 4096
    daemon.kill()
    assert Scrape(gateway)("up") == 0
    assert "no metrics: the daemon is not running" in gateway.log()
