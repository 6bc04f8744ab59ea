/*
 * Pairs a Compare with the Write that follows it (NVMe 1.4, section 6.2). Only one of the two runs
 * at a time, and whichever ends, ends both.
 */
#include "nvmf/request.h"

static enum nvme_status park(struct nvmf_request *request, enum nvme_status status)
{
	request->state = NVMF_REQUEST_PARKED;
	/* Its data may lie in what is good for this turn alone. */
	if (status)
		request->data.iov_base = NULL;
	return request->status =
		       status || nvmf_request_keep_data(request) ? status : NVME_INTERNAL_ERROR;
}

static bool belong_together(const struct nvme_command *first, const struct nvme_command *second)
{
	return second->opcode == nvme_cmd_write && first->nsid == second->nsid &&
	       first->io.first_block == second->io.first_block &&
	       first->io.last_index == second->io.last_index;
}

static void start_pair(struct nvmf_request *first, struct nvmf_request *second,
		       enum nvme_status status)
{
	if (!belong_together(&first->command, &second->command)) {
		nvmf_request_complete(first, NVME_BAD_FIELD);
		nvmf_request_complete(second, NVME_BAD_FIELD);
		return;
	}
	first->partner = second;
	second->partner = first;
	if (park(second, status))
		nvmf_request_complete(second, second->status);
	else if (first->status)
		nvmf_request_complete(first, first->status);
	else
		nvmf_request_run(first);
}

void nvmf_fused_start(struct nvmf_request *request, enum nvme_status status)
{
	struct nvmf_queue *queue = request->queue;
	struct nvmf_request *first = queue->fused_first;
	uint8_t place = request->command.flags & NVME_FLAGS_FUSED;

	queue->fused_first = NULL;
	if (first && place == NVME_FLAGS_FUSED_SECOND) {
		start_pair(first, request, status);
		return;
	}
	if (first)
		nvmf_request_complete(first, NVME_FUSED_MISSING);
	if (!place) {
		nvmf_request_fetched(request, status);
	} else if (queue->carries_io && place == NVME_FLAGS_FUSED_FIRST &&
		   request->command.opcode == nvme_cmd_compare) {
		park(request, status);
		queue->fused_first = request;
	} else {
		nvmf_request_complete(request, queue->carries_io && place == NVME_FLAGS_FUSED_SECOND
						       ? NVME_FUSED_MISSING
						       : NVME_BAD_FIELD);
	}
}

void nvmf_fused_complete(struct nvmf_request *request, enum nvme_status status)
{
	bool is_first = request->command.opcode == nvme_cmd_compare;
	struct nvmf_request *first = is_first ? request : request->partner,
			    *second = first->partner;
	enum nvme_status other = status ? NVME_FUSED_FAILED | (status & NVME_SC_DNR) : NVME_OK;
	bool first_is_cause = is_first || status == NVME_MISCOMPARE;

	first->partner = second->partner = NULL;
	nvmf_request_complete(first, first_is_cause ? status : other);
	nvmf_request_complete(second, first_is_cause ? other : status);
}
