"""Keys, and a subsystem that asks for them."""

import pytest

from support import nvme
from support.keys import Key

HOST_KEY, CONTROLLER_KEY, WRONG_KEY = Key.chap("host"), Key.chap("controller", 3, 64), Key.chap("?")
PSK, WRONG_PSK = Key.tls("psk"), Key.tls("?")
MUTUAL = HOST_KEY, CONTROLLER_KEY
ENOKEY, INVALID_PARAMS = -126, -32602


def admit(target, host=nvme.HOST_NQN, **keys):
    """Keys are given by their parameters' names, and are named after those and the host."""
    names = {
        parameter: key.add(
            target.rpc, target.daemon.folder, f"{parameter}-{host.rpartition(':')[2]}"
        )
        for parameter, key in keys.items()
    }
    target.call("add_host", host=host, **names)
    return target


def admit_mutually(target, **more):
    return admit(target, dhchap_key=HOST_KEY, dhchap_ctrlr_key=CONTROLLER_KEY, **more)


def connected(target, **fields):
    """A queue that has yet to authenticate."""
    queue = target.unconnected_queue()
    queue.connect(target.nqn, nvme.HOST_NQN, **fields)
    return queue


def connect_status(function, *arguments, **options):
    with pytest.raises(nvme.CommandFailed) as caught:
        function(*arguments, **options)
    return caught.value.status
