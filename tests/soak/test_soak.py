"""A minute of ./dev soak, and proof that it notices a lost write."""

import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest

from soak.disks import BLOCK, BLOCKS, Broken
from soak.events import Operator
from soak.networks import Loopback
from soak.site import Site
from support.builds import ROOT
from support.children import die_with_parent
from support.storage import Storage
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it mounts a disk, which needs root")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(("minutes", "flags"), [(0.75, []), (0.25, ["--network"])])
def test_no_promise_is_broken(build, minutes, flags):
    options = ["--minutes", str(minutes), "--seed", "1", "--build", f"{build.name}={build.folder}"]
    output = subprocess.check_output(
        [sys.executable, "-P", "-m", "soak", *options, *flags],
        env={**os.environ, "PYTHONPATH": f"{ROOT}/python_client:{ROOT}/tests"},
        text=True,
        preexec_fn=die_with_parent,
    )
    for work in "blocks written", "blocks checked":
        assert re.search(rf"[\d,]{{5,}}  {work}", output), output


def test_a_write_that_is_lost_behind_the_daemons_back_is_noticed(build):
    with ExitStack() as stack:
        site = Site(stack, Storage(stack), build, Loopback(), seed=1)
        stack.callback(site.dismiss_hosts)
        site.start_hosts()
        Operator(site, random.Random(1)).kill()
        wait_until(lambda: site.hosts[0].counts["blocks written"] > BLOCKS, "writes", 60)
        site.rest_hosts()
        path = site.rpc.bdev_get_bdevs(name="File")[0]["driver_specific"]["aio"]["filename"]
        with open(path, "r+b") as file:
            file.write(bytes(BLOCKS * BLOCK))
        site.let_hosts_work()
        with pytest.raises(Broken, match="of File has version 0"):
            wait_until(site.check_hosts, "the host to notice")
