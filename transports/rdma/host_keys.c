/*
 * How a target reaches a command's data, and nothing else of ours. Once the command has ended, the
 * target cannot reach the caller's memory.
 *
 * With memory windows, each command gets one on its data. Without, a key is good on every pair of
 * its protection domain, so the connection has a domain of its own. To register memory there takes
 * two commands to the card, which cost more than to copy all but long data. So that goes through a
 * stage, which is registered once and only ever holds this connection's data.
 */
#include <string.h>
#include <sys/mman.h>

#include "core/buffer.h"
#include "core/worker.h"
#include "transports/rdma/host_wire.h"

enum { SMALLEST_STAGE = 4 * KIB, LARGEST_STAGE = 128 * KIB };

static void destroy_stage(struct rdma_exchange *exchange)
{
	if (!exchange->stage)
		return;

	const struct ibv_mr stage = *exchange->stage;
	ibv_dereg_mr(exchange->stage);
	munmap(stage.addr, stage.length);
	exchange->stage = NULL;
}

/* This and the next run on a worker, since each key is a command to the card. */
static int destroy_keys(void *argument)
{
	struct rdma_wire *wire = argument;

	for (uint16_t i = 0; i < wire->exchange_count; i++) {
		struct rdma_exchange *exchange = &wire->exchanges[i];

		if (exchange->window)
			ibv_dealloc_mw(exchange->window);
		exchange->window = NULL;
		destroy_stage(exchange);
	}
	return 0;
}

static int create_windows(void *argument)
{
	struct rdma_wire *wire = argument;
	struct ibv_pd *domain = wire->pair.endpoint.device->domain;

	for (uint16_t i = 0; i < wire->queue->depth; i++)
		if (!(wire->exchanges[i].window = ibv_alloc_mw(domain, IBV_MW_TYPE_2)))
			return destroy_keys(wire);
	wire->has_windows = true;
	return 0;
}

int rdma_host_prepare_keys_await(struct rdma_wire *wire, struct error *error)
{
	struct rdma_device *device = wire->pair.endpoint.device;
	int rc;

	if (wire->queue->id && device->traits.has_windows &&
	    (rc = worker_run_await(create_windows, wire, error)))
		return rc;
	wire->domain = wire->has_windows ? device->domain : ibv_alloc_pd(device->context);
	return wire->domain ? 0 : rdma_explain(errno, "create a protection domain", error);
}

void rdma_host_destroy_keys_await(struct rdma_wire *wire)
{
	if (wire->domain && worker_run_await(destroy_keys, wire, &(struct error){0}))
		destroy_keys(wire);
}

static void copy_data(const struct rdma_exchange *exchange, bool inward)
{
	char *copy = exchange->memory;

	for (struct nvme_data data = exchange->data; data.bytes;) {
		const struct iovec piece = nvme_data_take(&data, SIZE_MAX);

		memcpy(inward ? copy : piece.iov_base, inward ? piece.iov_base : copy,
		       piece.iov_len);
		copy += piece.iov_len;
	}
}

static void move_to(struct rdma_exchange *exchange, void *memory)
{
	exchange->memory = memory;
	if (!rdma_exchange_is_read(exchange))
		copy_data(exchange, true);
}

static bool move_to_buffer(struct rdma_exchange *exchange)
{
	if ((exchange->copy = buffer_take_urgent(exchange->data.bytes)))
		move_to(exchange, exchange->copy);
	return exchange->copy;
}

static bool is_in_one_piece(struct rdma_exchange *exchange)
{
	struct nvme_data data = exchange->data;

	exchange->memory = nvme_data_take(&data, SIZE_MAX).iov_base;
	return data.bytes == 0;
}

/* A private queue's data is copied, since its commands end before their windows are closed. */
static int find_shared_region(struct rdma_wire *wire, struct rdma_exchange *exchange)
{
	struct rdma_device *device = wire->pair.lane->device;
	uint32_t bytes = exchange->data.bytes;

	if (LIKELY(!nvme_queue_is_private(wire->queue) && is_in_one_piece(exchange)))
		exchange->region = rdma_region_of(device, exchange->memory, bytes);
	if (UNLIKELY(!exchange->region) && move_to_buffer(exchange))
		exchange->region = rdma_region_of(device, exchange->copy, bytes);
	return exchange->region ? 0 : ENOMEM;
}

/* Of fresh pages, since the target can read all of it. */
static int grow_stage(struct rdma_wire *wire, struct rdma_exchange *exchange)
{
	size_t bytes = SMALLEST_STAGE;

	while (bytes < exchange->data.bytes)
		bytes *= 2;
	destroy_stage(exchange);

	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return ENOMEM;
	exchange->stage = ibv_reg_mr(wire->domain, memory, bytes,
				     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
					     IBV_ACCESS_REMOTE_READ);

	int failure = errno;
	if (!exchange->stage)
		munmap(memory, bytes);
	return exchange->stage ? 0 : failure;
}

static int move_to_stage(struct rdma_wire *wire, struct rdma_exchange *exchange)
{
	if (!exchange->stage || exchange->stage->length < exchange->data.bytes) {
		int failure = grow_stage(wire, exchange);

		if (!exchange->stage)
			return failure;
	}
	exchange->region = exchange->stage;
	move_to(exchange, exchange->stage->addr);
	return 0;
}

static int register_in_place(struct rdma_wire *wire, struct rdma_exchange *exchange)
{
	unsigned int local = rdma_exchange_is_read(exchange) ? IBV_ACCESS_LOCAL_WRITE : 0;

	if (!is_in_one_piece(exchange) && !move_to_buffer(exchange))
		return ENOMEM;
	exchange->region = exchange->own_region =
		ibv_reg_mr(wire->domain, exchange->memory, exchange->data.bytes,
			   rdma_exchange_access(exchange) | local);
	return exchange->region ? 0 : errno;
}

int rdma_exchange_offer(struct rdma_wire *wire, struct rdma_exchange *exchange)
{
	uint32_t bytes = exchange->data.bytes;
	int failure;

	if (wire->has_windows)
		failure = find_shared_region(wire, exchange);
	else if (bytes <= LARGEST_STAGE)
		failure = move_to_stage(wire, exchange);
	else
		failure = register_in_place(wire, exchange);
	if (UNLIKELY(!exchange->region))
		return failure ? failure : EIO;

	struct rdma_remote remote = {(uintptr_t)exchange->memory, bytes, exchange->region->rkey};
	if (!rdma_exchange_is_read(exchange) && bytes <= wire->capsule_data_limit) {
		exchange->command.sgl =
			(struct nvme_sgl){.length = htole32(bytes), .type = NVME_SGL_IN_CAPSULE};
	} else if (wire->has_windows) {
		remote.key = ibv_inc_rkey(exchange->window->rkey);
		exchange->window_open = true;
		rdma_point_at(&exchange->command, remote, RDMA_SGL_KEYED_TO_INVALIDATE);
	} else {
		rdma_point_at(&exchange->command, remote, RDMA_SGL_KEYED);
	}
	return 0;
}

void rdma_exchange_deregister(struct rdma_exchange *exchange)
{
	if (exchange->own_region)
		ibv_dereg_mr(exchange->own_region);
	exchange->own_region = NULL;
}

void rdma_exchange_withdraw(struct rdma_exchange *exchange)
{
	bool moved = exchange->copy || (exchange->stage && exchange->region == exchange->stage);

	exchange->window_open = false;
	rdma_exchange_deregister(exchange);
	if (moved && rdma_exchange_is_read(exchange) && nvme_has_succeeded(&exchange->completion))
		copy_data(exchange, false);
	if (UNLIKELY(exchange->copy))
		buffer_release(exchange->copy);
	exchange->copy = NULL;
}
