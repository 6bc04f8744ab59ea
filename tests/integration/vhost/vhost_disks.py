"""Disks to serve to guests, and ways to disturb them."""

from served import MIB

from support.waiting import wait_until


def file(rpc, folder, name="file", **params):
    with (folder / name).open("ab") as image:
        image.truncate(16 * MIB)
    return rpc.bdev_aio_create(name=name, filename=image.name, **{"block_size": 512} | params)


def grow(rpc, folder, name="file"):
    with (folder / name).open("ab") as image:
        image.truncate(32 * MIB)
    rpc.bdev_aio_rescan(name=name)


def controller(rpc, name):
    (found,) = rpc.vhost_get_controllers(name=name)
    return found


def serve_block(rpc, bdev, name="disk", **params):
    """Returns the socket."""
    rpc.vhost_create_blk_controller(ctrlr=name, dev_name=bdev, **params)
    return controller(rpc, name)["socket"]


def serve_scsi(rpc, *bdevs, name="host", **params):
    rpc.vhost_create_scsi_controller(ctrlr=name, **params)
    for bdev in bdevs:
        rpc.vhost_scsi_controller_add_target(ctrlr=name, scsi_target_num=-1, bdev_name=bdev)
    return controller(rpc, name)["socket"]


def stall(rpc, count=1, bdev="EE_ram", io_type="write"):
    rpc.bdev_error_inject_error(name=bdev, io_type=io_type, error_type="pending", num=count)


def resume(rpc, bdev="EE_ram"):
    rpc.bdev_error_resume_pending(name=bdev)


def wait_for_requests(rpc, count, name="disk"):
    def in_flight():
        return sum(each["inflight_task_cnt"] for each in controller(rpc, name)["sessions"])

    wait_until(lambda: in_flight() == count, f"{count} requests in flight", interval=0.002)


def wait_for_hang_up(rpc, name="disk"):
    wait_until(lambda: not controller(rpc, name)["sessions"], "the session's end", interval=0.002)
