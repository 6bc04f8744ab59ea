/*
 * A guest's descriptors and memory, on a queue of a block or a SCSI controller. An input is the
 * choice of a queue, the heads that are offered, the table of descriptors, and then the memory.
 */
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/vhost_served.h"
#include "transports/vhost/blk.h"
#include "transports/vhost/scsi.h"

enum { RING_SIZE = 16, HEADS_MAX = 4, RINGS = 3, SEAM = 4 * KIB, FENCE = 0xa5 };

/* The guest has two regions that meet at the seam. Nothing may touch the fences around them. */
struct shared {
	uint8_t first_fence[512];
	uint8_t low[SEAM];
	uint8_t middle_fence[512];
	uint8_t high[SEAM];
	uint8_t last_fence[512];
	struct ring {
		_Alignas(16) struct vring_desc table[RING_SIZE];
		uint16_t available_flags, available_index, heads[RING_SIZE];
		uint16_t used_flags, used_index;
		struct vring_used_elem used[RING_SIZE];
	} rings[RINGS];
};

static struct guest {
	struct shared *shared;
	int kick_fd[RINGS];
} guests[SERVED_COUNT];

static const struct {
	enum served_controller controller;
	unsigned int ring;
} queues[] = {
	{SERVED_RAM, 0}, {SERVED_LATE, 0}, {SERVED_SCSI, 2}, {SERVED_SCSI, 0}, {SERVED_SCSI, 1},
};

static void tell_await(int fd, uint32_t type, struct vhost_message message)
{
	message.header = (struct vhost_message_header){type, MESSAGE_VERSION | MESSAGE_WANTS_ACK,
						       sizeof(message.payload)};
	CHECK(vhost_message_send(fd, &message) == 0 && vhost_served_answer_await(fd, type));
}

#define REGION(guest_address, member)                                                          \
	{                                                                                      \
		guest_address, sizeof(guest->shared->member), offsetof(struct shared, member), \
			offsetof(struct shared, member)                                        \
	}

/* The rings have the same guest addresses as the first region, so no descriptor reaches them. */
static void attach_await(struct guest *guest, int fd)
{
	int file = memfd_create("guest", MFD_CLOEXEC);

	CHECK(ftruncate(file, sizeof(*guest->shared)) == 0);
	guest->shared =
		mmap(NULL, sizeof(*guest->shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	CHECK(guest->shared != MAP_FAILED);
	memset(guest->shared, FENCE, offsetof(struct shared, rings));
	tell_await(fd, MESSAGE_SET_FEATURES,
		   (struct vhost_message){.payload.number = VHOST_BIT(VIRTIO_SCSI_F_HOTPLUG)});
	tell_await(fd, MESSAGE_SET_MEM_TABLE,
		   (struct vhost_message){.payload.table = {3,
							    0,
							    {REGION(0, low), REGION(SEAM, high),
							     REGION(0, rings)}},
					  {file, file, file},
					  3});
	for (uint32_t i = 0; i < RINGS; i++) {
		uint64_t at = offsetof(struct shared, rings) + i * sizeof(struct ring);

		guest->kick_fd[i] = eventfd(0, EFD_CLOEXEC);
		tell_await(fd, MESSAGE_SET_VRING_NUM,
			   (struct vhost_message){.payload.state = {i, RING_SIZE}});
		tell_await(fd, MESSAGE_SET_VRING_ADDR,
			   (struct vhost_message){
				   .payload.addresses = {
					   i, 0, at, at + offsetof(struct ring, used_flags),
					   at + offsetof(struct ring, available_flags)}});
		tell_await(fd, MESSAGE_SET_VRING_KICK,
			   (struct vhost_message){.payload.number = i, {guest->kick_fd[i]}, 1});
	}
	close(file);
}

static void start_await(void)
{
	vhost_served_start_await();
	for (enum served_controller each = 0; each < SERVED_COUNT; each++)
		attach_await(&guests[each], vhost_served_dial(each));
}

static bool is_whole(const uint8_t *fence)
{
	return fence[0] == FENCE && memcmp(fence, fence + 1, 511) == 0;
}

/* A request that gets no answer shows as a hang. */
static void offer_await(const struct guest *guest, unsigned int index, const uint8_t *heads,
			unsigned int count)
{
	struct ring *ring = &guest->shared->rings[index];
	uint16_t first = ring->available_index, end = (uint16_t)(first + count);
	int balance[RING_SIZE] = {0};

	for (unsigned int i = 0; i < count; i++) {
		ring->heads[(first + i) % RING_SIZE] = heads[i] % RING_SIZE;
		balance[heads[i] % RING_SIZE]++;
	}
	__atomic_store_n(&ring->available_index, end, __ATOMIC_SEQ_CST);
	eventfd_write(guest->kick_fd[index], 1);
	while (__atomic_load_n(&ring->used_index, __ATOMIC_ACQUIRE) != end)
		fuzz_settle_await();
	for (unsigned int i = 0; i < count; i++) {
		uint32_t head = ring->used[(first + i) % RING_SIZE].id;

		CHECK(head < RING_SIZE && balance[head]-- > 0);
	}
}

static void run_await(struct input input)
{
	size_t choice = input_u8(&input) % ARRAY_SIZE(queues);
	unsigned int index = queues[choice].ring, count = 1 + input_u8(&input) % HEADS_MAX;
	const struct guest *guest = &guests[queues[choice].controller];
	struct shared *shared = guest->shared;
	uint8_t heads[HEADS_MAX];

	input_read(&input, heads, sizeof(heads));
	input_read(&input, shared->rings[index].table, sizeof(shared->rings[index].table));
	input_read(&input, shared->low, sizeof(shared->low));
	input_read(&input, shared->high, sizeof(shared->high));
	if (queues[choice].controller == SERVED_SCSI) {
		vhost_served_renew_await();
		/* That leaves two events, and a queue takes no more room than it has events for. */
		count = index == VHOST_SCSI_EVENT_QUEUE ? 1 : count;
	}
	offer_await(guest, index, heads, count);
	CHECK(is_whole(shared->first_fence) && is_whole(shared->middle_fence) &&
	      is_whole(shared->last_fence));
	vhost_served_check_buffers();
}

/* The same chain twice over, since a unit's first command meets a unit attention. */
static void seed_request(uint8_t queue, const void *header, uint32_t header_bytes,
			 uint32_t out_bytes, uint32_t in_bytes)
{
	enum { HEADER_AT = 64, NEXT = VRING_DESC_F_NEXT };
	const struct vring_desc chain[] = {
		{HEADER_AT, header_bytes, NEXT, 1},
		{SEAM - 1024, out_bytes, NEXT, 2},
		{SEAM - 1024, in_bytes, VRING_DESC_F_WRITE},
	};
	struct vring_desc table[RING_SIZE] = {[3] = {0, sizeof(chain), VRING_DESC_F_INDIRECT}};
	uint8_t start[HEADER_AT] = {0};

	memcpy(table, chain, sizeof(chain));
	memcpy(start, chain, sizeof(chain));
	seed_bytes((uint8_t[2 + HEADS_MAX]){queue, 1, 0, 3}, 2 + HEADS_MAX);
	seed_bytes(table, sizeof(table));
	seed_bytes(start, sizeof(start));
	seed_bytes(header, header_bytes);
	seed_end();
}

static void seed_await(void)
{
	static const struct {
		uint8_t cdb[SCSI_CDB_BYTES];
		uint32_t out_bytes, in_bytes;
	} commands[] = {
		{{0x12, 0, 0, 0, 96}, 0, 96},		{{0x28, 0, 0, 0, 0, 1, 0, 0, 4}, 0, 2048},
		{{0x2a, 0, 0, 0, 0, 1, 0, 0, 4}, 2048}, {{0x42, 0, 0, 0, 0, 0, 0, 0, 24}, 24},
		{{0x5f, 0, 0, 0, 0, 0, 0, 0, 24}, 24},	{{0x89, [13] = 1}, 1024},
	};

	for (uint8_t queue = 0; queue < 2; queue++) {
		for (uint32_t type = 0; type <= VIRTIO_BLK_T_WRITE_ZEROES; type++) {
			const struct {
				struct virtio_blk_outhdr header;
				struct virtio_blk_discard_write_zeroes range;
			} request = {{type, 0, 2}, {2, 4}};

			seed_request(queue, &request,
				     type >= VIRTIO_BLK_T_DISCARD ? sizeof(request)
								  : sizeof(request.header),
				     type == VIRTIO_BLK_T_OUT ? 2048 : 0,
				     type == VIRTIO_BLK_T_OUT ? 1 : 2049);
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct virtio_scsi_cmd_req header = {{1}};

		memcpy(header.cdb, commands[i].cdb, SCSI_CDB_BYTES);
		seed_request(2, &header, sizeof(header), commands[i].out_bytes,
			     sizeof(struct virtio_scsi_cmd_resp) + commands[i].in_bytes);
	}
	seed_request(
		3, &(struct virtio_scsi_ctrl_tmf_req){0, VIRTIO_SCSI_T_TMF_LOGICAL_UNIT_RESET, {1}},
		sizeof(struct virtio_scsi_ctrl_tmf_req), 0, 1);
	seed_request(4, "", 0, 0, sizeof(struct virtio_scsi_event));
}

FUZZ_TARGET(vhost_requests, run_await, seed_await, .max_bytes = 9 * KIB, .brief_runs = 5000,
	    .start_await = start_await)
