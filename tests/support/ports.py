"""Free TCP ports on loopback."""

import itertools
import os
import socket

# Below the kernel's ephemeral range, so that no outgoing connection takes a port between
# the probe and the daemon's bind, or while a daemon restarts.
PORTS = range(10000, 32768)

# Test runs that share a machine start far apart.
_counter = itertools.count(os.getpid() * 997)


def free_port() -> int:
    """A port that nothing listens on. Successive calls give different ports."""
    for _ in PORTS:
        port = PORTS[next(_counter) % len(PORTS)]
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise OSError(f"no port is free in {PORTS}")
