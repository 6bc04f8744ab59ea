#include "tests/fuzz/vhost_served.h"

#include <unistd.h>

#include "tests/fuzz/disk.h"
#include "transports/vhost/session.h"

static const char *const names[] = {"ram", "late", "scsi"};
static struct fuzz_disk late_disk = {.bytes = 256 * KIB, .late = true};
static struct fuzz_disk unit_disk = {.bytes = 256 * KIB, .late = true};

static void add_target_await(void)
{
	fuzz_call_await("vhost_scsi_controller_add_target",
			"{'ctrlr': 'scsi', 'scsi_target_num': 0, 'bdev_name': 'unit'}");
}

void vhost_served_start_await(void)
{
	vhost_choose_folder(fuzz_folder(), "");
	fuzz_call_await("bdev_set_options", "{'bdev_auto_examine': false}");
	fuzz_call_await("bdev_malloc_create",
			"{'name': 'ram', 'num_blocks': 512, 'block_size': 512}");
	disk_wipe(&late_disk);
	disk_register(&late_disk, "late", 1024);
	disk_wipe(&unit_disk);
	disk_register(&unit_disk, "unit", 512);
	fuzz_call_await("vhost_create_blk_controller", "{'ctrlr': 'ram', 'dev_name': 'ram'}");
	fuzz_call_await("vhost_create_blk_controller", "{'ctrlr': 'late', 'dev_name': 'late'}");
	fuzz_call_await("vhost_create_scsi_controller", "{'ctrlr': 'scsi'}");
	add_target_await();
}

void vhost_served_renew_await(void)
{
	fuzz_call_await("vhost_scsi_controller_remove_target",
			"{'ctrlr': 'scsi', 'scsi_target_num': 0}");
	disk_wipe(&unit_disk);
	add_target_await();
}

static void check_pool_here(void *unused)
{
	CHECK(buffer_bytes_in_use() == 0);
}

void vhost_served_check_buffers(void)
{
	reactors_call(check_pool_here, NULL);
}

int vhost_served_dial(enum served_controller controller)
{
	const struct sockaddr_un *address =
		&vhost_controller_look_up(names[controller])->listener.address;
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	CHECK(fd >= 0 && connect(fd, address, sizeof(*address)) == 0);
	return fd;
}

void vhost_served_hang_up_await(enum served_controller controller, int fd)
{
	close(fd);
	vhost_sessions_gone_await(vhost_controller_look_up(names[controller]));
}

bool vhost_served_answer_await(int fd, uint32_t type)
{
	for (;;) {
		struct vhost_message answer = {0};
		int rc;

		while ((rc = vhost_message_receive(fd, &answer)) == -EAGAIN)
			fuzz_settle_await();
		vhost_message_close_fds(&answer);
		if (rc == -EPIPE)
			return false;
		CHECK(rc == 0 && answer.header.flags == (MESSAGE_VERSION | MESSAGE_IS_REPLY));
		if (answer.header.type == type)
			return true;
	}
}
