"""Linux's NVMe-oF drivers and nvme-cli, in the guest."""

import json
import re
import shlex
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import PurePath

from support.builds import ROOT
from support.guest import HOST_ADDRESS
from support.keys import write_private
from support.waiting import wait_until

HOST_ID = "6f1c2d3e-4a5b-4c6d-8e7f-901a2b3c4d5e"
HOST_NQN = f"nqn.2014-08.org.nvmexpress:uuid:{HOST_ID}"
KERNEL_WARNING = 4

# What the driver says when a target goes away, and while it stays away.
CONNECTION_LOSS = (
    "starting error recovery|failed to connect socket|Failed reconnect attempt"
    "|failed to send request|receive failed|failed to receive icresp|no usable path"
    "|failed nvme_keep_alive_end_io|Connect command failed|failed to connect queue"
    "|nvme_ns_head_submit_bio: .* callbacks suppressed"  # More of "no usable path".
    "|Connect rejected: status 8|rdma connection establishment failed"
    "|Property Set error: 880"  # Its own path error, on shutting down over a closed connection.
)
# And when it authenticates. The first two are no warnings, but for their level.
AUTHENTICATION = (
    "authenticated with hash|controller authenticated|authentication (setup )?failed|no key"
)
# Linux's keep-alive timer runs on while it removes or resets a controller. If it fires then, the
# driver fails the command unsent, with its own path error, and times it from a start of zero.
# It does so with Linux's own target too.
UNSENT_KEEP_ALIVE = re.compile(
    r"^.* (nvme\d+): long keepalive RTT .*\n"
    r"(?P<between>(?:(?!.* \1: ).*\n)*)"
    r".* \1: failed nvme_keep_alive_end_io error=4$",
    re.MULTILINE,
)


@contextmanager
def kept_running(boot):
    """Gives a function that gives the guest, and boots another if a test has left it hung."""
    guests = []

    def get():
        if not (guests and guests[-1].is_up):
            guests.append(stack.enter_context(closing(boot())))
        return guests[-1]

    with ExitStack() as stack:
        yield get


def fabric_options(port, address=HOST_ADDRESS, transport="tcp", host_id=HOST_ID):
    host_nqn = HOST_NQN.replace(HOST_ID, host_id)
    return f"-t {transport} -a {address} -s {port} --hostnqn={host_nqn} --hostid={host_id}"


class LinuxHost:
    def __init__(self, guest, target_address=HOST_ADDRESS, transport="tcp", host_id=HOST_ID):
        self._fabric = target_address, transport, host_id
        self.guest = guest
        self.run = guest.run
        self.attempt = guest.attempt
        self._expected_warnings = []
        self.run("dmesg --clear")

    def wait_until(self, condition, what):
        return wait_until(condition, what, timeout=30, interval=0.1)

    def nvme(self, arguments):
        return json.loads(self.run(f"nvme {arguments} --output-format=json"))

    def discover(self, port):
        where = fabric_options(port, *self._fabric)
        return self.nvme(f"discover {where}")["records"]

    def connect(self, export, *options):
        """Returns the controller's name, such as nvme0."""
        before = self.controllers()
        where = fabric_options(export.port, *self._fabric)
        self.run(f"nvme connect {where} -n {export.nqn} {' '.join(options)}")
        (controller,) = self.controllers() - before
        return controller

    def generate_key(self, path, nqn, hash_=1):
        """For DH-HMAC-CHAP, by nvme-cli. The path is outside the guest."""
        text = self.run(f"nvme gen-dhchap-key --hmac={hash_} --nqn={nqn}")
        write_private(path, text.encode())
        return text.strip()

    def attach(self, export, *options):
        """Connects, and returns the path of the namespace's disk."""
        self.connect(export, *options)
        return self.wait_for_disk(export.nsid)

    def controllers(self):
        return {PurePath(path).parent.name for path in self.guest.read("/sys/class/nvme/*/state")}

    def state(self, controller):
        return self.run(f"cat /sys/class/nvme/{controller}/state")

    def disks(self):
        """The disks' paths by NSID, without the hidden disk that stands for each path."""
        found = self.guest.read("/sys/block/nvme*/nsid")
        names = {PurePath(path).parent.name: int(nsid) for path, nsid in found.items()}
        return {nsid: f"/dev/{name}" for name, nsid in names.items() if "c" not in name}

    def wait_for_disk(self, nsid):
        return self.wait_until(lambda: self.disks().get(nsid), f"namespace {nsid} to appear")

    def attribute(self, disk, name):
        return self.run(f"cat /sys/block/{PurePath(disk).name}/{name}")

    def size(self, disk):
        return 512 * int(self.attribute(disk, "size"))

    def write_random(self, disk, size):
        """Writes to the start of a disk, and returns the data's SHA-256."""
        return self.run(
            f"head -c {size} /dev/urandom >/run/data; sha256sum </run/data;"
            f"dd if=/run/data of={disk} bs=1M oflag=direct conv=fsync status=none"
        ).split()[0]

    def checksum(self, disk, size):
        """The SHA-256 of the start of a disk, read past the page cache."""
        read = f"dd if={disk} bs=1M count={size} iflag=direct,count_bytes status=none"
        return self.run(f"{read} | sha256sum").split()[0]

    def start_verified_load(self, disk):
        """Returns when I/O flows. It goes on until finish_verified_load()."""
        self.run("rm -f /run/stop")
        written = self.attribute(disk, "stat").split()[4]
        rounds = fio_verify(disk, "--rw=randwrite --bsrange=4k-64k --size=4M --rate_iops=400")
        job = self.guest.start(f"until [[ -e /run/stop ]]; do {rounds} --randseed=$RANDOM; done")
        self.wait_until(lambda: self.attribute(disk, "stat").split()[4] != written, "fio to write")
        return job

    def finish_verified_load(self, job):
        self.run(": >/run/stop")
        job.wait()

    def expect_warnings(self, pattern):
        self._expected_warnings.append(pattern)

    def close(self):
        """Disconnects, and asserts that the kernel gave no warning that was not expected."""
        if not self.guest.is_up:
            return
        self.run(": >/run/stop; umount --quiet /mnt || :; nvme disconnect-all")
        log = self.run("dmesg --raw")
        print(log)
        warnings = [
            text
            for text in kernel_warnings(log)
            if not any(re.search(pattern, text) for pattern in self._expected_warnings)
        ]
        assert not warnings, "the kernel warned:\n" + "\n".join(warnings)


def kernel_warnings(log):
    """Those in the output of dmesg --raw that a target could have caused."""
    log = UNSENT_KEEP_ALIVE.sub(r"\g<between>", log)
    return [
        text
        for priority, text in re.findall(r"^<(\d+)>(.*)", log, re.MULTILINE)
        if int(priority) <= KERNEL_WARNING
        # Emulation on a busy machine earns these, whatever the target does.
        and not re.search("hrtimer: interrupt took|clocksource|sched: .* throttling", text)
    ]


def python_command(script, *arguments):
    """The script may import from tests/support."""
    command = shlex.join([sys.executable, "-c", script, *map(str, arguments)])
    return f"PYTHONPATH={ROOT}/tests:{ROOT}/python_client {command}"


def fio_verify(disk, options):
    return (
        f"fio --name=verify --filename={disk} --direct=1 --ioengine=libaio --iodepth=16 --thread "
        f"--verify=crc32c --verify_fatal=1 --verify_state_save=0 --clocksource=gettimeofday "
        f"{options}"
    )
