/*
 * Takes admin and fabrics commands to the control thread, picks their handler, and brings them
 * back.
 */
#include "nvmf/request.h"

#include <string.h>

static bool is_connect(const struct nvme_command *command)
{
	return command->opcode == nvme_admin_fabrics &&
	       command->fabrics_type == nvme_fabrics_type_connect;
}

static enum nvme_status abort_command(struct nvmf_request *request)
{
	struct nvmf_controller *controller = request->queue->controller;
	uint16_t queue_id = le32toh(request->command.cdw10) & 0xffff;
	uint16_t command_id = le32toh(request->command.cdw10) >> 16;
	bool aborted = queue_id == 0 && nvmf_event_abort(controller, command_id);
	struct nvmf_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		if (queue->id == queue_id && !queue->leaving && !aborted)
			aborted = nvmf_queue_abort(queue, command_id);
	request->result = !aborted;
	return NVME_OK;
}

static enum nvme_status (*const handlers[UINT8_MAX + 1])(struct nvmf_request *) = {
	[nvme_admin_get_log_page] = nvmf_get_log_page,
	[nvme_admin_identify] = nvmf_identify,
	[nvme_admin_abort_cmd] = abort_command,
	[nvme_admin_set_features] = nvmf_set_features,
	[nvme_admin_get_features] = nvmf_get_features,
	[nvme_admin_async_event] = nvmf_request_event,
};

bool nvmf_admin_supports(const struct nvmf_controller *controller, uint8_t opcode)
{
	if (opcode == nvme_admin_abort_cmd && controller->subsystem->is_discovery)
		return false;
	return handlers[opcode] || opcode == nvme_admin_keep_alive;
}

static enum nvme_status execute(struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct nvmf_controller *controller = request->queue->controller;

	if (is_connect(command))
		return nvmf_connect(request);
	if (controller->retired)
		return NVME_BAD_SEQUENCE;
	if (nvme_is_authentication(command))
		return nvmf_authenticate(request);
	if (request->queue->id)
		return nvmf_reservation_command(request);
	if (command->opcode != nvme_admin_fabrics)
		return controller->ready ? handlers[command->opcode](request) : NVME_BAD_SEQUENCE;
	if (command->fabrics_type == nvme_fabrics_type_property_get)
		return nvmf_property_get(request);
	return nvmf_property_set(request);
}

static void run_on_control(struct message *message)
{
	struct nvmf_request *request = CONTAINER_OF(message, struct nvmf_request, message);
	enum nvme_status status = execute(request);

	if (status != NVME_PENDING)
		nvmf_admin_complete(request, status);
}

static enum nvme_status check(const struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct nvmf_queue *queue = request->queue;

	if (is_connect(command) == queue->connected)
		return NVME_BAD_SEQUENCE;
	if (is_connect(command))
		return request->data.iov_len == sizeof(struct nvmf_connect_data)
			       ? NVME_OK
			       : NVME_BAD_SGL_LENGTH;
	if (nvme_is_authentication(command))
		return request->data.iov_len > NVMF_ADMIN_CAPSULE_DATA_BYTES ? NVME_BAD_FIELD
									     : NVME_OK;
	if (!queue->admitted)
		return NVME_AUTHENTICATION_REQUIRED;
	if (queue->id)
		return NVME_BAD_OPCODE;
	if (command->opcode == nvme_admin_fabrics
		    ? command->fabrics_type != nvme_fabrics_type_property_get &&
			      command->fabrics_type != nvme_fabrics_type_property_set
		    : !nvmf_admin_supports(queue->controller, command->opcode))
		return NVME_BAD_OPCODE;
	if (request->data.iov_len && nvme_direction_of(command) == NVME_NO_DATA)
		return NVME_BAD_SGL_LENGTH;
	return request->data.iov_len > queue->controller->max_transfer ? NVME_BAD_FIELD : NVME_OK;
}

static bool shows_namespaces(const struct nvme_command *command)
{
	return command->opcode == nvme_admin_identify ||
	       command->opcode == nvme_admin_get_log_page ||
	       command->opcode == nvme_admin_get_features ||
	       command->opcode == nvme_admin_set_features;
}

enum nvme_status nvmf_admin_dispatch(struct nvmf_request *request)
{
	enum nvme_status status = check(request);

	if (status)
		return status;
	/* Answered here, so that no work on the control thread can make a host time out. */
	if (request->command.opcode == nvme_admin_keep_alive) {
		nvmf_queue_keep_alive(request->queue);
		return NVME_OK;
	}
	/* The host would take a namespace that is not back yet for deleted. */
	if (shows_namespaces(&request->command) &&
	    request->queue->controller->subsystem->is_returning)
		return nvmf_request_put_off(request);
	return nvmf_request_send_to_control(request);
}

enum nvme_status nvmf_request_send_to_control(struct nvmf_request *request)
{
	if (request->data.iov_len && nvme_direction_of(&request->command) == NVME_TO_HOST) {
		if (!nvmf_request_reserve(request))
			return NVME_PENDING;
		request->data.iov_base = memset(request->buffer, 0, request->data.iov_len);
	} else if (request->data.iov_len) {
		if (!nvmf_request_has_data(request))
			return NVME_PENDING;
		if (!nvmf_request_keep_data(request))
			return NVME_INTERNAL_ERROR;
	}
	request->state = NVMF_REQUEST_AT_CONTROL;
	request->message.run = run_on_control;
	reactor_send(&control_reactor, &request->message);
	return NVME_PENDING;
}

static void complete_here(struct message *message)
{
	struct nvmf_request *request = CONTAINER_OF(message, struct nvmf_request, message);
	struct nvmf_queue *queue = request->queue;

	if (is_connect(&request->command) && request->status == NVME_OK) {
		nvmf_queue_note_connected(queue);
		if (!queue->controller->authenticates)
			nvmf_queue_note_admitted(queue);
	} else if (queue->admitted && !queue->id &&
		   queue->keep_alive_ms != queue->controller->keep_alive_ms) {
		nvmf_queue_keep_alive(queue);
	}
	nvmf_request_complete(request, request->status);
}

static void admit_here(struct message *message)
{
	struct nvmf_request *request = CONTAINER_OF(message, struct nvmf_request, message);

	nvmf_queue_note_admitted(request->queue);
	nvmf_request_complete(request, NVME_OK);
}

static void turn_away_here(struct message *message)
{
	struct nvmf_request *request = CONTAINER_OF(message, struct nvmf_request, message);

	nvmf_queue_note_turned_away(request->queue);
	nvmf_request_complete(request, request->status);
}

static void flush_here(struct message *message)
{
	struct nvmf_request *request = CONTAINER_OF(message, struct nvmf_request, message);

	nvmf_request_complete(request, nvmf_flush_all(request));
}

static void drop_here(struct message *message)
{
	nvmf_request_free(CONTAINER_OF(message, struct nvmf_request, message));
}

static void send_back(struct nvmf_request *request, void (*run)(struct message *))
{
	request->message.run = run;
	reactor_send(request->queue->reactor, &request->message);
}

void nvmf_admin_complete(struct nvmf_request *request, enum nvme_status status)
{
	request->status = status;
	send_back(request, complete_here);
}

void nvmf_admin_complete_after_flush(struct nvmf_request *request)
{
	send_back(request, flush_here);
}

void nvmf_admin_complete_and_admit(struct nvmf_request *request)
{
	send_back(request, admit_here);
}

void nvmf_admin_complete_and_turn_away(struct nvmf_request *request, enum nvme_status status)
{
	request->status = status;
	send_back(request, turn_away_here);
}

void nvmf_admin_drop(struct nvmf_request *request)
{
	send_back(request, drop_here);
}
