"""Run verified I/O from several hosts while the daemon is changed, broken, killed and upgraded."""

import argparse
import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack

from soak.disks import Broken
from soak.events import Operator
from soak.networks import Loopback, Namespaces
from soak.site import Site
from support.builds import parse_builds
from support.storage import MIB, Storage

# A leak shows only in a process that lasts. So the last stretches keep theirs, and the first of
# those warms it up. Each is a share of the time, and whether the daemon may be replaced in it.
STRETCHES = [(0.65, True), (0.1, False), (0.25, False)]
MEMORY_SLACK = 3 * MIB
# Buffers go back to the system after 2 s, and idle threads end.
SETTLING_SECONDS = 15


def parse_options():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=30, metavar="N", help="how long (%(default)s)")
    add("--seed", type=int, default=random.randrange(10**6), metavar="S", help="for the events")
    add("--build", default="release", metavar="NAME", help="release, sanitize or threads")
    add("--network", action="store_true", help="between network namespaces that lose packets")
    options = parser.parse_args()
    try:
        (options.build,) = parse_builds(options.build)
    except ValueError as error:
        parser.error(f"--build: {error}")
    if not 0 < options.minutes < 1e6:
        parser.error("--minutes must be above 0")
    if os.geteuid() != 0:
        parser.error("it needs root, to mount a disk that can fill")
    return options


def footprint(daemon, wanted):
    """The descriptors and the memory, as soon as they are no more than those."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        found = daemon.descriptor_count(), daemon.resident_bytes()
        if wanted(*found) or time.monotonic() > deadline:
            return found
        time.sleep(0.05)


def soak(options, site, operator):
    descriptors, memory_before, memory = site.daemon.descriptor_count(), None, None
    site.start_hosts()
    for number, (share, may_replace_daemon) in enumerate(STRETCHES):
        site.let_hosts_work()
        end = time.monotonic() + 60 * options.minutes * share
        while time.monotonic() < end:
            operator.take_turn(may_replace_daemon)
        site.rest_hosts()
        # A sanitizer keeps what is freed, and looks for leaks itself when the daemon stops.
        judges_memory = number == len(STRETCHES) - 1 and not options.build.sanitized
        most = memory + MEMORY_SLACK if judges_memory else float("inf")
        time.sleep(0 if options.build.sanitized or may_replace_daemon else 4.5)
        memory_before = memory
        count, memory = footprint(
            site.daemon, lambda count, size, most=most: count <= descriptors and size <= most
        )
        print(f"At rest: {count} descriptors, {memory / MIB:.1f} MiB", flush=True)
        if count > descriptors:
            raise Broken(f"it has {count} descriptors, and began with {descriptors}")
        if memory > most:
            raise Broken(f"its memory has grown from {memory_before / MIB:.1f} MiB")


def main():
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"Seed {options.seed}", flush=True)
    with ExitStack() as stack:
        network = Namespaces(stack) if options.network else Loopback()
        site = Site(stack, Storage(stack), options.build, network, options.seed)
        operator = Operator(site, random.Random(options.seed))
        try:
            soak(options, site, operator)
        except Exception:
            print("The end of the daemon's log:", *site.daemon.log().splitlines()[-60:], sep="\n")
            print("The last events:", *operator.story, sep="\n", flush=True)
            raise
        finally:
            site.dismiss_hosts()
    for counts in operator.counts, sum((host.counts for host in site.hosts), Counter()):
        print(*(f"{count:>12,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    print("No promise was broken")


if __name__ == "__main__":
    sys.exit(main())
