/*
 * A front end's messages, through to DPDK. An input is the choice of a controller, and then for
 * each message a byte that says what goes with it, its header and its payload.
 */
#include <dirent.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/vhost_served.h"

enum { MEMORY_BYTES = 64 * KIB, MESSAGES_MAX = 24, LONG_ENOUGH_TO_START_MS = 2 };
enum { FD_COUNT_MASK = 0x07, WITH_EVENTFDS = 0x08, THEN_PAUSE = 0x80 };
/* It ends each input, and so no input has it. */
enum { LAST = MESSAGE_GET_QUEUE_NUM };

static size_t count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	size_t count = 0;

	CHECK(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void send_each_await(int fd, struct input *input, int file, int event)
{
	for (int left = MESSAGES_MAX; left && input->left; left--) {
		uint8_t manner = input_u8(input);
		struct vhost_message message = {.fd_count = manner & FD_COUNT_MASK};

		input_read(input, &message.header, sizeof(message.header));
		message.header.size %= sizeof(message.payload) + 1;
		input_read(input, &message.payload, message.header.size);
		for (unsigned int i = 0; i < message.fd_count; i++)
			message.fds[i] = manner & WITH_EVENTFDS ? event : file;
		if (message.header.type == LAST || vhost_message_send(fd, &message))
			return;
		if (manner & THEN_PAUSE &&
		    vhost_message_send(fd, &(struct vhost_message){{LAST, 1}}) == 0 &&
		    vhost_served_answer_await(fd, LAST))
			task_sleep_await(ticks_after_ms(LONG_ENOUGH_TO_START_MS));
	}
}

static void converse_await(struct input input)
{
	enum served_controller controller = input_u8(&input) % SERVED_COUNT;
	int file = memfd_create("guest", MFD_CLOEXEC), event = eventfd(0, EFD_CLOEXEC);
	int fd = vhost_served_dial(controller);

	CHECK(ftruncate(file, MEMORY_BYTES) == 0 && event >= 0);
	send_each_await(fd, &input, file, event);
	vhost_message_send(fd, &(struct vhost_message){{LAST, MESSAGE_VERSION}});
	vhost_served_answer_await(fd, LAST);
	vhost_served_hang_up_await(controller, fd);
	close(file);
	close(event);
}

static void run_await(struct input input)
{
	size_t before = count_descriptors();

	converse_await(input);
	CHECK(count_descriptors() == before);
	vhost_served_check_buffers();
}

/* DPDK's thread comes with the first connection, and keeps a pipe. */
static void start_await(void)
{
	vhost_served_start_await();
	converse_await((struct input){(const uint8_t *)"", 1});
}

static void seed_message(uint8_t manner, uint32_t type, uint32_t size, union vhost_payload payload)
{
	seed_u8(manner);
	seed_bytes(&(struct vhost_message_header){type, MESSAGE_VERSION, size},
		   sizeof(struct vhost_message_header));
	seed_bytes(&payload, size);
}

static void seed_await(void)
{
	const union vhost_payload zero = {0}, record = {.inflight = {MEMORY_BYTES, 0, 1, 16}};
	const union vhost_payload table = {.table = {1, 0, {{0, MEMORY_BYTES, 0, 0}}}};

	for (uint8_t controller = 0; controller < (uint8_t)SERVED_COUNT; controller++) {
		seed_u8(controller);
		seed_message(0, MESSAGE_GET_FEATURES, 0, zero);
		seed_message(0, MESSAGE_SET_FEATURES, 8, zero);
		seed_message(0, MESSAGE_SET_PROTOCOL_FEATURES, 8, zero);
		if (controller != SERVED_SCSI) {
			seed_message(1, MESSAGE_SET_BACKEND_REQ_FD, 0, zero);
			seed_message(0, MESSAGE_GET_CONFIG, 72,
				     (union vhost_payload){.config.size = 60});
			seed_message(0, MESSAGE_GET_INFLIGHT_FD, 24, record);
			seed_message(1, MESSAGE_SET_INFLIGHT_FD, 24, record);
		}
		seed_message(1, MESSAGE_SET_MEM_TABLE, 40, table);
		seed_message(0, MESSAGE_SET_VRING_NUM, 8,
			     (union vhost_payload){.state.number = 16});
		seed_message(0, MESSAGE_SET_VRING_BASE, 8, zero);
		seed_message(0, MESSAGE_SET_VRING_ADDR, 40,
			     (union vhost_payload){.addresses = {0, 0, 4096, 8192, 12288}});
		seed_message(1 | WITH_EVENTFDS, MESSAGE_SET_VRING_KICK, 8, zero);
		seed_message(1 | WITH_EVENTFDS, MESSAGE_SET_VRING_CALL, 8, zero);
		seed_message(THEN_PAUSE, MESSAGE_SET_VRING_ENABLE, 8,
			     (union vhost_payload){.state.number = 1});
		seed_message(0, MESSAGE_GET_VRING_BASE, 8, zero);
		seed_end();
	}
}

FUZZ_TARGET(vhost_messages, run_await, seed_await, .max_bytes = 1 * KIB, .brief_runs = 600,
	    .start_await = start_await)
