#include "nvmf/request.h"

#include <string.h>

enum { RETRY_US = 500 };

static _Thread_local uint64_t completed_here, copied_here;

uint64_t nvmf_completed_here(void)
{
	return completed_here;
}

uint64_t nvmf_copied_here(void)
{
	return copied_here;
}

void nvmf_count_copy(size_t bytes)
{
	copied_here += bytes;
}

static struct nvmf_request *slot_at(struct nvmf_queue *queue, uint16_t tag)
{
	return tag ? &queue->more_requests[tag - 1] : &queue->first_request;
}

struct nvmf_request *nvmf_request_by_tag(struct nvmf_queue *queue, uint16_t tag)
{
	return tag < queue->fresh_slot ? slot_at(queue, tag) : NULL;
}

/* The slot used last is used next, so that a quiet queue touches little of its memory. */
struct nvmf_request *nvmf_request_take(struct nvmf_queue *queue, const void *command)
{
	struct nvmf_request *request = TAILQ_FIRST(&queue->free_requests);

	if (LIKELY(request)) {
		TAILQ_REMOVE(&queue->free_requests, request, link);
	} else if (queue->fresh_slot < queue->usable_slots) {
		request = slot_at(queue, queue->fresh_slot);
		*request = (struct nvmf_request){.queue = queue, .tag = queue->fresh_slot++};
	} else {
		return NULL;
	}
	memcpy(&request->command, command, sizeof(request->command));
	request->state = NVMF_REQUEST_ARRIVING;
	request->status = NVME_OK;
	request->result = 0;
	request->arrived_at = this_reactor->now;
	request->abort_requested = false;
	request->fenced = NVME_OK;
	request->partner = NULL;
	request->used_at_once = false;
	request->step = 0;
	request->namespace_serial = 0;
	queue->outstanding++;
	if (++queue->head >= queue->head_limit)
		queue->head = 0;
	return request;
}

bool nvmf_request_force_buffer(struct nvmf_request *request, size_t bytes)
{
	if (!request->buffer)
		request->buffer = buffer_take_urgent(bytes);
	return request->buffer != NULL;
}

void *nvmf_request_yield_buffer(struct nvmf_request *request)
{
	void *buffer = request->buffer;

	request->buffer = NULL;
	nvmf_queue_resume(request->queue);
	return buffer;
}

static void release_buffer(struct nvmf_request *request)
{
	if (request->buffer)
		buffer_release(nvmf_request_yield_buffer(request));
	if (request->inbox)
		nvmf_inbox_release(request->inbox);
	request->inbox = NULL;
}

bool nvmf_request_hold(struct nvmf_request *request, const void *data, size_t bytes)
{
	struct nvmf_inbox *inbox = request->queue->inbox;

	if (!inbox || !nvmf_inbox_hold(inbox, data, bytes))
		return false;
	release_buffer(request);
	request->inbox = inbox;
	return true;
}

static void count_answer(const struct nvmf_request *request, struct nvmf_traffic *traffic)
{
	uint8_t opcode = request->command.opcode;
	struct nvmf_transfers *transfers =
		opcode == nvme_cmd_read ? &traffic->read : &traffic->write;
	uint64_t ticks = this_reactor->now - request->arrived_at;

	if (UNLIKELY(request->status != NVME_OK)) {
		traffic->errors++;
	} else if (LIKELY(opcode == nvme_cmd_read || opcode == nvme_cmd_write)) {
		transfers->bytes += request->data.iov_len;
		transfers->ticks += ticks;
		latency_count(&transfers->latency, ticks);
	}
}

void nvmf_request_free(struct nvmf_request *request)
{
	struct nvmf_queue *queue = request->queue;

	if (LIKELY(request->state == NVMF_REQUEST_RESPONDING && queue->carries_io))
		count_answer(request, &queue->traffic);
	release_buffer(request);
	request->state = NVMF_REQUEST_FREE;
	TAILQ_INSERT_HEAD(&queue->free_requests, request, link);
	if (--queue->outstanding == 0 && UNLIKELY(queue->closed || queue->draining))
		deferred_schedule(&queue->idle);
}

void nvmf_request_wait(struct nvmf_request *request)
{
	struct nvmf_queue *queue = request->queue;

	request->state = NVMF_REQUEST_WAITING;
	TAILQ_INSERT_TAIL(&queue->waiting, request, link);
	if (!queue->retry.armed && !queue->congested)
		timer_arm(&queue->retry, ticks_now() + ticks_from_us(RETRY_US));
}

enum nvme_status nvmf_request_put_off(struct nvmf_request *request)
{
	if (!nvmf_request_keep_data(request))
		return NVME_INTERNAL_ERROR;
	nvmf_request_wait(request);
	return NVME_PENDING;
}

/* In the next turn, so that other connections get theirs first. */
void nvmf_queue_resume(struct nvmf_queue *queue)
{
	if (UNLIKELY(!TAILQ_EMPTY(&queue->waiting)) && !queue->congested &&
	    (!queue->retry.armed || queue->retry.deadline > this_reactor->now))
		timer_arm(&queue->retry, ticks_now());
}

void nvmf_queue_retry(struct timer *retry)
{
	struct nvmf_queue *queue = CONTAINER_OF(retry, struct nvmf_queue, retry);
	struct nvmf_request_list waiting = TAILQ_HEAD_INITIALIZER(waiting);
	struct nvmf_request *request;

	TAILQ_CONCAT(&waiting, &queue->waiting, link);
	while ((request = TAILQ_FIRST(&waiting))) {
		TAILQ_REMOVE(&waiting, request, link);
		nvmf_request_run(request);
	}
}

static bool namespace_has_buffer(struct nvmf_queue *queue, __le32 nsid)
{
	for (unsigned int i = 0; i < queue->fresh_slot; i++) {
		uint16_t tag = (queue->last_holder + i) % queue->fresh_slot;
		const struct nvmf_request *other = slot_at(queue, tag);

		if (other->buffer && other->command.nsid == nsid) {
			queue->last_holder = tag;
			return true;
		}
	}
	return false;
}

/*
 * A namespace's first buffer on a queue may pass the pool's limit. So a stalled host or device,
 * however much it holds, stops no other. Nothing overtakes the commands that wait.
 */
bool nvmf_request_reserve(struct nvmf_request *request)
{
	size_t bytes = request->data.iov_len;
	bool in_turn =
		request->state == NVMF_REQUEST_WAITING || TAILQ_EMPTY(&request->queue->waiting);

	if (!request->buffer && in_turn && !(request->buffer = buffer_take(bytes)) &&
	    !request->queue->buffers_on_wire &&
	    !namespace_has_buffer(request->queue, request->command.nsid))
		request->buffer = buffer_take_urgent(bytes);
	if (request->buffer)
		return true;
	nvmf_request_wait(request);
	if (!in_turn)
		nvmf_queue_resume(request->queue);
	return false;
}

bool nvmf_request_has_data(struct nvmf_request *request)
{
	if (LIKELY(request->data.iov_base))
		return true;
	if (nvmf_request_reserve(request)) {
		request->state = NVMF_REQUEST_FETCHING;
		request->queue->ops->fetch(request);
	}
	return false;
}

bool nvmf_request_keep_data(struct nvmf_request *request)
{
	if (!request->data.iov_base || request->data.iov_base == request->buffer)
		return true;
	if (!nvmf_request_force_buffer(request, request->data.iov_len))
		return false;
	nvmf_count_copy(request->data.iov_len);
	request->data.iov_base =
		memmove(request->buffer, request->data.iov_base, request->data.iov_len);
	return true;
}

void nvmf_request_run(struct nvmf_request *request)
{
	const struct nvmf_queue *queue = request->queue;

	if (UNLIKELY(queue->paused))
		nvmf_request_complete(request, nvmf_request_put_off(request));
	else if (LIKELY(queue->carries_io))
		nvmf_request_complete(request, nvmf_io_execute(request));
	else
		nvmf_request_complete(request, nvmf_admin_dispatch(request));
}

enum nvme_status nvmf_request_locate_in_capsule(struct nvmf_request *request, uint8_t *data,
						uint32_t bytes)
{
	const struct nvme_sgl *sgl = &request->command.sgl;
	uint64_t offset = le64toh(sgl->address);
	uint32_t length = le32toh(sgl->length);

	request->data = (struct iovec){NULL, length};
	if (length == 0)
		return bytes ? NVME_BAD_SGL_LENGTH : NVME_OK;
	if (sgl->type != NVME_SGL_IN_CAPSULE ||
	    nvme_direction_of(&request->command) != NVME_FROM_HOST)
		return NVME_BAD_SGL_TYPE;
	if (offset > bytes)
		return NVME_BAD_SGL_OFFSET;
	if (length > bytes - offset)
		return NVME_BAD_SGL_LENGTH;
	request->data.iov_base = data + offset;
	return NVME_OK;
}

void nvmf_request_start(struct nvmf_request *request, enum nvme_status status)
{
	/* The host sends it again when it has reconnected. */
	if (UNLIKELY(request->queue->draining)) {
		nvmf_request_free(request);
		return;
	}
	if (UNLIKELY(!(request->command.flags & NVME_FLAGS_SGL) && request->data.iov_len))
		status = NVME_BAD_FIELD;
	if (UNLIKELY((request->command.flags & NVME_FLAGS_FUSED) || request->queue->fused_first))
		nvmf_fused_start(request, status);
	else
		nvmf_request_fetched(request, status);
}

void nvmf_request_fetched(struct nvmf_request *request, enum nvme_status status)
{
	if (LIKELY(status == NVME_OK))
		nvmf_request_run(request);
	else
		nvmf_request_complete(request, status);
}

void nvmf_request_postpone(struct nvmf_request *request)
{
	bdev_return_unused(request->io.bdev, request->io.block_count);
	completed_here--;
	request->data.iov_base = NULL;
	nvmf_request_wait(request);
}

static void record_error(const struct nvmf_request *request)
{
	const struct nvmf_queue *queue = request->queue;
	struct nvmf_controller *controller = queue->controller;
	uint64_t number = ++controller->error_count;
	struct nvmf_error_record *record = &controller->errors[number % NVMF_ERRORS_KEPT];

	record->number = 0;
	record->block = queue->id ? le64toh(request->command.io.first_block) : 0;
	record->nsid = le32toh(request->command.nsid);
	record->queue_id = queue->id;
	record->command_id = le16toh(request->command.id);
	record->status = (uint16_t)request->status;
	record->number = number;
	if (request->status == NVME_READ_FAULT || request->status == NVME_WRITE_FAULT)
		controller->media_error_count++;
}

void nvmf_request_complete(struct nvmf_request *request, enum nvme_status status)
{
	struct nvmf_queue *queue = request->queue;

	if (status == NVME_PENDING)
		return;
	if (UNLIKELY(request->partner)) {
		nvmf_fused_complete(request, status);
		return;
	}
	if (UNLIKELY(queue->closed)) {
		nvmf_request_free(request);
		return;
	}
	request->status = status;
	if (UNLIKELY(status != NVME_OK) && queue->admitted)
		record_error(request);
	if (status != NVME_OK || nvme_direction_of(&request->command) != NVME_TO_HOST) {
		release_buffer(request);
		request->data.iov_base = NULL;
	}
	completed_here += queue->carries_io;
	request->state = NVMF_REQUEST_RESPONDING;
	queue->ops->respond(request);
}
