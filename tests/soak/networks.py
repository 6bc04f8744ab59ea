"""What lies between the hosts and the daemon."""

import ctypes
import os
from contextlib import contextmanager

from support.storage import run

CLONE_NEWNET = 0x40000000
LOSS_PERCENT = 1


class Loopback:
    address, is_lossy = "127.0.0.1", False
    prefix = ()
    silence_seconds = 40  # after which a command counts as unanswered


class Namespaces:
    """This process moves to a network namespace, and the daemon starts in another."""

    address, is_lossy = "192.0.2.1", True
    silence_seconds = 3  # after which a host starts anew

    def __init__(self, stack):
        self._sides = [f"basalt-soak-{os.getpid()}-{side}" for side in ("daemon", "hosts")]
        theirs, ours = self._sides
        self.prefix = ("ip", "netns", "exec", theirs)
        for side in self._sides:
            run("ip", "netns", "add", side)
            stack.callback(run, "ip", "netns", "delete", side)
        run(*f"ip -n {theirs} link add wire type veth peer wire netns {ours}".split())
        for number, side in enumerate(self._sides, 1):
            run(*f"ip -n {side} address add 192.0.2.{number}/24 dev wire".split())
            # One frame at a time, so that a loss can fall within a PDU.
            run(*f"ip -n {side} link set wire up gso_max_segs 1".split())
            run(*f"ip -n {side} link set lo up".split())
            self._drop(side, LOSS_PERCENT)
        with open(f"/run/netns/{ours}", "rb") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "cannot enter a network namespace")

    @staticmethod
    def _drop(side, percent):
        """On the way in, since a sender is told of what its own rules drop."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        chain = f"chain loss {{ type filter hook input priority 0; iifname wire {chance} drop; }}"
        run("ip", "netns", "exec", side, "nft", f"flush ruleset; table ip soak {{ {chain}; }}")

    @contextmanager
    def partitioned(self, chance):
        """In one direction or in both."""
        sides = chance.sample(self._sides, chance.randint(1, 2))
        for side in sides:
            self._drop(side, 100)
        yield
        for side in sides:
            self._drop(side, LOSS_PERCENT)
