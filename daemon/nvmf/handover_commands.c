#include "nvmf/handover_commands.h"

#include <string.h>

/* The numbers are those of the format. */
enum stage { ARRIVING, TO_RUN, SOLICITED, PARKED, AWAITING_EVENT, TO_ANSWER, STAGE_COUNT };

static const uint8_t states[STAGE_COUNT] = {
	[ARRIVING] = NVMF_REQUEST_ARRIVING,	    [TO_RUN] = NVMF_REQUEST_WAITING,
	[SOLICITED] = NVMF_REQUEST_FETCHING,	    [PARKED] = NVMF_REQUEST_PARKED,
	[AWAITING_EVENT] = NVMF_REQUEST_AT_CONTROL, [TO_ANSWER] = NVMF_REQUEST_RESPONDING,
};

/* What is not a plain member of the request. */
struct progress {
	enum stage stage;
	uint16_t partner; /* its tag, plus one */
	bool awaits_partner;
	bool has_met_namespace;
	struct iovec data; /* all of it or, if it is solicited, what has come */
};

static void pass(struct heirloom *heirloom, struct nvmf_request *request, struct progress *progress)
{
	heirloom_array(heirloom, "command", &request->command, sizeof(request->command));
	HEIRLOOM_PASS(heirloom, "stage", progress->stage);
	HEIRLOOM_PASS(heirloom, "status", request->status);
	HEIRLOOM_PASS(heirloom, "result", request->result);
	HEIRLOOM_PASS(heirloom, "fenced", request->fenced);
	HEIRLOOM_PASS(heirloom, "step", request->step);
	HEIRLOOM_PASS(heirloom, "length", request->data.iov_len);
	HEIRLOOM_PASS(heirloom, "partner", progress->partner);
	HEIRLOOM_PASS(heirloom, "awaits_partner", progress->awaits_partner);
	HEIRLOOM_PASS(heirloom, "has_met_namespace", progress->has_met_namespace);
	progress->data = heirloom_bytes(heirloom, "data", progress->data);
}

static uint64_t serial_of_namespace(const struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;
	const struct nvmf_namespace *namespace =
		controller
			? nvmf_namespace_at(controller->subsystem, le32toh(request->command.nsid))
			: NULL;

	return namespace ? namespace->serial : 0;
}

/* To read again is cheaper than to pass the data on. */
static enum stage stage_of(const struct nvmf_request *request)
{
	bool has_read = request->queue->id && request->command.opcode == nvme_cmd_read &&
			request->status == NVME_OK;

	switch (request->state) {
	case NVMF_REQUEST_ARRIVING:
		return ARRIVING;
	case NVMF_REQUEST_FETCHING:
		return request->solicited ? SOLICITED : TO_RUN;
	case NVMF_REQUEST_PARKED:
		return PARKED;
	case NVMF_REQUEST_AT_CONTROL:
		return AWAITING_EVENT;
	case NVMF_REQUEST_RESPONDING:
		return has_read ? TO_RUN : TO_ANSWER;
	default:
		assert(request->state == NVMF_REQUEST_WAITING);
		return TO_RUN;
	}
}

static void bequeath(const struct nvmf_request *request, struct heirloom *heirloom)
{
	struct nvmf_request copy = *request;
	struct progress progress = {
		stage_of(request),
		request->partner ? request->partner->tag + 1 : 0,
		request == request->queue->fused_first,
		request->namespace_serial != 0,
	};

	if (request->namespace_serial && request->namespace_serial != serial_of_namespace(request))
		copy.fenced = copy.fenced ?: NVME_BAD_NAMESPACE;
	if (progress.stage == ARRIVING)
		copy.data.iov_len = 0;
	else if (progress.stage == SOLICITED)
		progress.data = (struct iovec){request->buffer, request->bytes_fetched};
	else if (request->data.iov_base && (progress.stage == TO_ANSWER ||
					    nvme_direction_of(&request->command) == NVME_FROM_HOST))
		progress.data = request->data;
	heirloom_number(heirloom, "tag", request->tag);
	pass(heirloom, &copy, &progress);
}

void nvmf_commands_bequeath(struct nvmf_queue *queue, struct heritage *heritage)
{
	for (uint16_t tag = 0; queue->outstanding && tag < queue->fresh_slot; tag++)
		if (nvmf_request_by_tag(queue, tag)->state != NVMF_REQUEST_FREE)
			bequeath(nvmf_request_by_tag(queue, tag),
				 heritage_add(heritage, "command", ""));
}

/* A host has been told the tag of a command whose data it owes, so each keeps its slot. */
static struct nvmf_request *slot_for(struct nvmf_queue *queue, uint64_t tag)
{
	if (tag >= queue->usable_slots)
		return NULL;
	while (queue->fresh_slot <= tag) {
		struct nvmf_request *fresh = nvmf_request_by_tag(queue, queue->fresh_slot++);

		*fresh = (struct nvmf_request){.queue = queue, .tag = queue->fresh_slot - 1};
		TAILQ_INSERT_TAIL(&queue->free_requests, fresh, link);
	}
	return nvmf_request_by_tag(queue, (uint16_t)tag);
}

static bool is_possible(const struct nvmf_request *request, const struct progress *progress)
{
	const struct nvmf_queue *queue = request->queue;
	size_t length = request->data.iov_len, given = progress->data.iov_len;

	if (progress->stage >= STAGE_COUNT || progress->partner > queue->usable_slots ||
	    (progress->awaits_partner && progress->stage != PARKED))
		return false;
	if (progress->stage == AWAITING_EVENT)
		return queue->admitted && !queue->id && !given &&
		       queue->controller->event_request_count < NVMF_EVENT_REQUESTS_MAX;
	if (progress->stage == SOLICITED)
		return given < length && length <= BUFFER_MAX_BYTES;
	return given == 0 || (given == length && length <= BUFFER_MAX_BYTES);
}

static bool take_data(struct nvmf_request *request, const struct progress *progress)
{
	request->solicited = progress->stage == SOLICITED;
	if (!request->solicited && !progress->data.iov_len)
		return true;
	if (!nvmf_request_force_buffer(request, request->data.iov_len))
		return false;
	memcpy(request->buffer, progress->data.iov_base, progress->data.iov_len);
	if (request->solicited)
		request->bytes_fetched = (uint32_t)progress->data.iov_len;
	else
		request->data.iov_base = request->buffer;
	return true;
}

static void put_in_place(struct nvmf_request *request, const struct progress *progress)
{
	struct nvmf_queue *queue = request->queue;
	struct nvmf_controller *controller = queue->controller;

	TAILQ_REMOVE(&queue->free_requests, request, link);
	queue->outstanding++;
	request->state = states[progress->stage];
	request->arrived_at = ticks_now();
	request->namespace_serial = progress->has_met_namespace ? serial_of_namespace(request) : 0;
	if (progress->partner)
		request->partner = slot_for(queue, progress->partner - 1);
	if (progress->awaits_partner)
		queue->fused_first = request;
	if (progress->stage == TO_RUN)
		nvmf_request_wait(request);
	else if (progress->stage == TO_ANSWER)
		queue->ops->respond(request);
	else if (progress->stage == AWAITING_EVENT)
		controller->event_requests[controller->event_request_count++] = request;
}

bool nvmf_commands_inherit(struct nvmf_queue *queue, const struct heirloom *owner)
{
	for (struct heirloom *each = NULL; (each = heirloom_next_part(owner, "command", each));) {
		struct nvmf_request *request = slot_for(queue, heirloom_number(each, "tag", 0));
		struct progress progress = {0};

		if (!request || request->state != NVMF_REQUEST_FREE) {
			heirloom_require(each, "tag", false);
			break;
		}
		pass(each, request, &progress);
		if (!heirloom_require(each, "stage", is_possible(request, &progress)))
			break;
		if (!take_data(request, &progress))
			return false;
		put_in_place(request, &progress);
	}
	return true;
}
