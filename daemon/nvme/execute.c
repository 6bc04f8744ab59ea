/* Commands that a task waits for. */
#include "nvme/transport.h"

struct errand {
	struct nvme_request request;
	struct nvme_queue *queue;
	struct task *task;
	enum nvme_status status;
	struct message send;
	struct timer deadline;
};

static void wake(struct nvme_request *request, enum nvme_status status)
{
	struct errand *errand = CONTAINER_OF(request, struct errand, request);

	errand->status = status;
	task_wake(errand->task);
}

enum nvme_status nvme_submit_await(struct nvme_queue *queue, struct nvme_request *request)
{
	struct errand errand = {.request = *request, .task = task_current()};

	errand.request.done = wake;
	errand.status = nvme_submit(queue, &errand.request);
	if (errand.status == NVME_PENDING)
		task_wake_await();
	if (request->op == NVME_RAW)
		request->result = errand.request.result;
	return errand.status;
}

enum nvme_status nvme_admin_await(struct nvme_controller *controller,
				  const struct nvme_command *command, void *data, size_t bytes,
				  uint64_t *result)
{
	struct nvme_request request = {
		.op = NVME_RAW,
		.command = command,
		.iov = &(struct iovec){data, bytes},
		.iov_count = 1,
		.fail_fast = true,
	};
	enum nvme_status status = nvme_submit_await(controller->admin, &request);

	if (result)
		*result = request.result;
	return status;
}

static void send_here(struct message *message)
{
	struct errand *errand = CONTAINER_OF(message, struct errand, send);
	enum nvme_status status = nvme_submit_internal(errand->queue, &errand->request);

	if (status != NVME_PENDING)
		wake(&errand->request, status);
}

static void lose_patience(struct timer *timer)
{
	const struct errand *errand = CONTAINER_OF(timer, struct errand, deadline);
	struct nvme_controller *controller = errand->queue->controller;

	controller->fell_silent = true;
	nvme_controller_fault(controller, "it left the admin command %#04x unanswered for %g s",
			      errand->request.command->opcode,
			      (double)controller->patience_us / 1e6);
}

enum nvme_status nvme_execute_await(struct nvme_queue *queue, const struct nvme_command *command,
				    void *data, size_t bytes, uint64_t *result)
{
	const struct iovec iov = {data, bytes};
	struct errand errand = {
		.request = {.done = wake, .command = command, .iov = &iov, .iov_count = 1},
		.queue = queue,
		.task = task_current(),
		.send.run = send_here,
		.deadline.expired = lose_patience,
	};

	if (queue->controller->faulted)
		return NVME_NO_PATH;
	if (queue->controller->patience_us)
		timer_arm(&errand.deadline,
			  ticks_now() + ticks_from_us(queue->controller->patience_us));
	reactor_send(queue->reactor, &errand.send);
	task_wake_await();
	timer_cancel(&errand.deadline);
	if (result)
		*result = errand.request.result;
	return errand.status;
}

enum nvme_status nvme_identify_await(struct nvme_controller *controller, enum nvme_identify_cns cns,
				     uint32_t nsid, void *page)
{
	const struct nvme_command command = {
		.opcode = nvme_admin_identify,
		.nsid = htole32(nsid),
		.cdw10 = htole32(cns),
	};

	return nvme_execute_await(controller->admin, &command, page, NVME_IDENTIFY_DATA_SIZE, NULL);
}

enum nvme_status nvme_get_log_await(struct nvme_controller *controller, uint8_t log, void *data,
				    size_t bytes)
{
	enum nvme_status status = NVME_OK;

	for (size_t at = 0, count; at < bytes && status == NVME_OK; at += count) {
		count = MIN(bytes - at, controller->limits.transfer_bytes);

		uint32_t last_dword = (uint32_t)(count / 4 - 1);
		const struct nvme_command command = {
			.opcode = nvme_admin_get_log_page,
			.nsid = htole32(nvme_is_discovery(controller) ? 0 : NVME_NSID_ALL),
			.cdw10 = htole32(log | (at + count < bytes ? NVME_LOG_RETAIN_EVENT : 0) |
					 last_dword << 16),
			.cdw11 = htole32(last_dword >> 16),
			.cdw12 = htole32((uint32_t)at),
		};

		status = nvme_execute_await(controller->admin, &command, (char *)data + at, count,
					    NULL);
	}
	return status;
}

int nvme_explain(const struct nvme_controller *controller, enum nvme_status status,
		 const char *what, struct error *error)
{
	if (status == NVME_OK)
		return 0;
	if (status == NVME_NO_PATH)
		return error_set(error, -ECONNRESET, "%s", controller->fault.text);
	return error_set(error, -EIO, "it answered %s with %s", what,
			 nvme_status_to_text(status).text);
}
