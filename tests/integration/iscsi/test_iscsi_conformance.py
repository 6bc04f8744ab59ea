"""libiscsi's conformance suite."""

import re
import subprocess

from disks import ram

from support.storage import image

# As docs/iscsi.md lists them. The two that name a test skip no command, only a case of one.
SKIPPED = {
    "ExtendedCopy",
    "GetLBAStatus",
    "OrWrite",
    "PreventAllow",
    "ReadDefectData10",
    "ReadDefectData12",
    "ReadOnly",
    "ReceiveCopyResults",
    "Sanitize",
    "StartStopUnit",
    "WriteAtomic16",
    "WriteSame10.ZeroBlocks",
    "WriteSame16.ZeroBlocks",
}


def run_suite(name, *urls):
    """Returns how many tests passed, and the SUITE.TEST of each that was skipped."""
    command = ["iscsi-test-cu", "--dataloss", f"--test={name}", *urls]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    print(done.stdout)
    passed, failed = re.search(r"tests +\d+ +\d+ +(\d+) +(\d+)", done.stdout).groups()
    assert (done.returncode, failed) == (0, "0")
    return int(passed), {
        f"{suite.split()[0]}.{test.split()[0]}"
        for suite in done.stdout.split("Suite: ")[1:]
        for test in suite.split("Test: ")[1:]
        if "[SKIPPED]" in test
    }


def test_the_scsi_family(rpc, serve):
    target = serve(ram(rpc, num_blocks=2**17, physical_block_size=4096))
    passed, skipped = run_suite("SCSI", target.url, target.url)
    assert passed >= 215
    assert {name if name in SKIPPED else name.split(".")[0] for name in skipped} == SKIPPED


def test_the_iscsi_family_with_mutual_chap(rpc, serve, storage):
    secrets = {
        "user": "host",
        "secret": "first-secret",
        "muser": "disk",
        "msecret": "second-secret",
    }
    rpc.iscsi_create_auth_group(tag=1, secrets=[secrets])
    rpc.bdev_aio_create(name="file", filename=str(image(storage.folder())), block_size=512)
    target = serve("file", require_chap=True, mutual_chap=True, chap_group=1)
    url = (
        target.url.replace("//", "//host%first-secret@")
        + "?target_user=disk&target_password=second-secret"
    )
    assert run_suite("iSCSI", url) == (15, set())


def test_a_read_only_disk(rpc, serve, storage):
    rpc.bdev_aio_create(
        name="file", filename=str(image(storage.folder())), block_size=512, readonly=True
    )
    assert run_suite("SCSI.ReadOnly", serve("file").url)[0] == 1
