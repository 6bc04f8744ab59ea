"""A release must take over from the one before, so no field of a format may change its name."""

from contextlib import closing

from raw_rpc import RawRpc, request
from served import DIGESTS, KIB, MIB, noise
from successors import meddled

from support import iscsi
from support.builds import SAMPLES
from support.keys import Key
from support.nvme import HOST_NQN, Status, commands
from support.nvme.commands import Feature
from support.storage import image

SAMPLE = SAMPLES / "handover-format-1.txt"


def test_the_fields_of_format_1_are_written_and_later_ones_are_passed_over(keeper, serve, storage):
    target, rpc, key = serve(keeper, ana_reporting=True), keeper.rpc, Key.chap("host")
    rpc.bdev_uring_create(name="File", filename=str(image(storage.folder("/dev/shm"))))
    rpc.bdev_lvol_create_lvstore(bdev_name="File", lvs_name="store", cluster_sz=MIB)
    target.call("add_host", host=HOST_NQN, dhchap_key=key.add(rpc, storage.folder(), "host"))
    controller = target.controller(keys=(key,), kato_ms=60_000, flow_control=False, **DIGESTS)
    queue, other = controller.io_queue(), target.queue(keys=(key,), host_id=bytes([2]) * 16)
    controller.set_feature(Feature.WRITE_CACHE, 0)
    controller.set_feature(Feature.RESERVATION_MASK, 4, nsid=1)
    controller.enable_notices()
    target.add_null()
    queue.run(commands.register(1, 0, 0, 1))
    other.run(commands.register(1, 0, 0, 2, persistence=3))
    other.run(commands.acquire(1, 1, 1, 2, 1))
    other.run(commands.acquire(1, 0, 1, 2))
    assert queue.execute(commands.write(1, 8, bytes(512))).status == Status.RESERVATION_CONFLICT
    pair = other.submit_fused(
        1, 0, bytes(8 * KIB), noise(8 * KIB), in_capsule=False, answers_r2t=False
    )
    other.wait_for_r2t(pair[0])
    other.send_solicited(pair[0])
    other.wait_for_r2t(pair[1])
    write, capsule = queue.prepare(commands.write(2, 0, noise(4 * KIB)))
    wire = capsule.encode(queue.sending)
    queue.send_bytes(wire[:-2])

    rpc.bdev_null_create(name="Lun", num_blocks=2048, block_size=512)
    with closing(iscsi.Target(keeper, "Lun")) as node:
        node.session().run(iscsi.cdb.reserve_out(iscsi.cdb.REGISTER, 0, 1))

    with RawRpc(keeper) as client:
        client.send(request(), b"{")
        client.receive()
        keeper.upgrade(path=meddled(keeper, 0, "study"))
    queue.send_bytes(wire[-2:])
    assert queue.wait(write).status == Status.SUCCESS
    written = {line.strip() for line in (keeper.folder / "fields").read_text().splitlines()}
    assert set(SAMPLE.read_text().splitlines()) - written == set()
