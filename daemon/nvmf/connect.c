/* The Connect command (NVMe-oF 1.1, section 3.3). */
#include "nvmf/request.h"

#include <stdlib.h>
#include <string.h>

#include "core/log.h"
#include "nvmf/strangers.h"

#define IN_COMMAND(member) offsetof(struct nvme_command, connect.member)
#define IN_DATA(member) (NVME_CONNECT_IN_DATA | offsetof(struct nvmf_connect_data, member))

static enum nvme_status refuse(struct nvmf_request *request, uint32_t parameter, const char *reason)
{
	const struct nvmf_connect_data *data = request->data.iov_base;

	log_warning("host %.223s at %s cannot connect to %.223s: %s", data->hostnqn,
		    nvme_address_to_text(&request->queue->peer).text, data->subsysnqn, reason);
	request->result = parameter;
	return parameter ? NVME_CONNECT_BAD_PARAMETER : NVME_CONNECT_BAD_HOST;
}

static bool is_nqn(const char *field)
{
	return *field && strnlen(field, NVME_NQN_MAX + 1) <= NVME_NQN_MAX;
}

/* The next after the last, so that a host's late I/O queue cannot join its successor. */
static uint16_t choose_controller_id(struct nvmf_subsystem *subsystem)
{
	uint8_t taken[(UINT16_MAX + 1) / NBBY] = {0};
	const struct nvmf_controller *controller;
	uint16_t id = subsystem->last_controller_id;

	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (controller->admitted || !controller->retired)
			setbit(taken, controller->id);
	for (int left = subsystem->max_controller_id - subsystem->min_controller_id; left >= 0;
	     left--) {
		id = id < subsystem->max_controller_id ? id + 1 : subsystem->min_controller_id;
		if (isclr(taken, id))
			return subsystem->last_controller_id = id;
	}
	return 0;
}

/* Or a few strangers could keep every host from a subsystem with few IDs. */
static uint16_t take_strangers_id(struct nvmf_subsystem *subsystem)
{
	struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link) {
		if (!controller->admitted && !controller->retired) {
			nvmf_controller_retire(controller);
			return controller->id;
		}
	}
	return 0;
}

/* A power of two, and enough for the ANA log, which Linux reads in one command or not at all. */
static uint32_t choose_max_transfer(const struct nvmf_subsystem *subsystem, uint32_t max_io_size)
{
	uint32_t bytes = 1U << (31 - __builtin_clz(max_io_size));

	while (subsystem->ana_reporting && bytes < nvmf_ana_log_limit(subsystem))
		bytes *= 2;
	return bytes;
}

static bool must_authenticate(struct nvmf_subsystem *subsystem, const char *host_nqn)
{
	const struct nvmf_host *host = nvmf_host_look_up(subsystem, host_nqn);

	return host && host->keys.host;
}

static enum nvme_status create_controller(struct nvmf_request *request,
					  struct nvmf_subsystem *subsystem)
{
	const struct nvmf_connect_data *data = request->data.iov_base;
	struct nvmf_queue *queue = request->queue;
	struct uuid host_id;

	if (le16toh(data->cntlid) != NVME_CONTROLLER_ID_ANY)
		return refuse(request, IN_DATA(cntlid), "it asks for a static controller");
	memcpy(host_id.bytes, data->hostid, sizeof(data->hostid));

	uint16_t id = choose_controller_id(subsystem) ?: take_strangers_id(subsystem);
	struct nvmf_controller *controller =
		id ? nvmf_controller_create(subsystem, queue->port, id, data->hostnqn, host_id)
		   : NULL;
	if (!controller) {
		refuse(request, 0, id ? "memory is out" : "every controller ID is in use");
		return NVME_CONNECT_BUSY;
	}
	controller->max_transfer =
		choose_max_transfer(subsystem, controller->transport->options.max_io_size);
	controller->has_tls = queue->tls_cipher;
	controller->authenticates = must_authenticate(subsystem, data->hostnqn);
	nvmf_features_reset(controller);
	nvmf_set_keep_alive(controller, le32toh(request->command.connect.keep_alive_ms));
	queue->controller = controller;
	return NVME_OK;
}

/* A stranger keeps no queue from its ID. */
static bool has_place(const struct nvmf_controller *controller, uint16_t queue_id)
{
	const struct nvmf_queue *other;

	TAILQ_FOREACH(other, &controller->queues, controller_link)
		if (other->id == queue_id && !other->leaving && !other->is_stranger)
			return false;
	return controller->ready;
}

bool nvmf_queue_admit(struct nvmf_queue *queue)
{
	struct nvmf_controller *controller = queue->controller;

	if (queue->leaving ||
	    (queue->is_stranger && queue->id && !has_place(controller, queue->id)))
		return false;
	if (!controller->admitted && !controller->subsystem->is_discovery)
		log_info("host %s at %s is connected to %s as controller %u", controller->host_nqn,
			 nvme_address_to_text(&queue->peer).text, controller->subsystem->nqn,
			 controller->id);
	controller->admitted = true;
	nvmf_stranger_admit(queue);
	return true;
}

static enum nvme_status join_controller(struct nvmf_request *request,
					struct nvmf_subsystem *subsystem, uint16_t queue_id)
{
	const struct nvmf_connect_data *data = request->data.iov_base;
	struct nvmf_queue *queue = request->queue;
	struct nvmf_controller *controller;

	if (subsystem->is_discovery ||
	    queue_id > queue->port->transport->options.max_io_qpairs_per_ctrlr)
		return refuse(request, IN_COMMAND(queue_id), "the queue ID is beyond the limit");
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (controller->id == le16toh(data->cntlid) && !controller->retired)
			break;
	if (!controller || controller->listener != nvmf_listener_on(subsystem, queue->port))
		return refuse(request, IN_DATA(cntlid), "its controller is not on this port");
	if (strcmp(controller->host_nqn, data->hostnqn) != 0)
		return refuse(request, IN_DATA(hostnqn), "the controller is another host's");
	if (memcmp(controller->host_id.bytes, data->hostid, sizeof(data->hostid)) != 0)
		return refuse(request, IN_DATA(hostid), "the controller has another host ID");
	if (controller->has_tls != (queue->tls_cipher != NULL) ||
	    controller->authenticates != must_authenticate(subsystem, data->hostnqn))
		return refuse(request, 0, "its queue would not have its controller's protection");
	if (!has_place(controller, queue_id))
		return NVME_BAD_SEQUENCE;
	queue->controller = controller;
	return NVME_OK;
}

static enum nvme_status check_protection(struct nvmf_request *request,
					 struct nvmf_subsystem *subsystem)
{
	const struct nvmf_connect_data *data = request->data.iov_base;
	const struct nvmf_queue *queue = request->queue;
	const struct nvmf_host *host = nvmf_host_look_up(subsystem, data->hostnqn);
	const struct nvmf_listener *listener = nvmf_listener_on(subsystem, queue->port);

	if (queue->tls_cipher && (!host || host->serial != queue->tls_host ||
				  key_serial(host->keys.psk) != queue->tls_key))
		return refuse(request, 0, "its TLS key is not that host's for that subsystem");
	if (!queue->tls_cipher &&
	    (listener ? listener->secure : nvmf_port_tls_use(queue->port) == NVMF_TLS_REQUIRED))
		return refuse(request, 0, "the listener requires TLS");
	/* Linux stops for good when authentication fails, and tries again when told "busy". */
	if (host ? key_is_absent(host->keys.host) || key_is_absent(host->keys.controller)
		 : nvmf_host_is_missing(subsystem, data->hostnqn)) {
		refuse(request, 0, "its keys are not in the keyring");
		return NVME_CONNECT_BUSY;
	}
	return NVME_OK;
}

static enum nvme_status check_admission(struct nvmf_request *request,
					struct nvmf_subsystem **subsystem)
{
	const struct nvmf_connect_data *data = request->data.iov_base;

	if (request->command.connect.format)
		return NVME_CONNECT_BAD_FORMAT;
	if (!is_nqn(data->hostnqn))
		return refuse(request, IN_DATA(hostnqn), "its NQN is empty or too long");
	if (!is_nqn(data->subsysnqn) || !(*subsystem = nvmf_subsystem_look_up(data->subsysnqn)))
		return refuse(request, IN_DATA(subsysnqn), "there is no such subsystem");
	if (!nvmf_subsystem_admits(*subsystem, data->hostnqn))
		return refuse(request, 0, "it is not admitted; see nvmf_subsystem_add_host");
	/* A host would take what is not back yet for deleted. Told "busy", it tries again. */
	if (!request->command.connect.queue_id &&
	    (setting_is_restoring(nvmf_subsystem_setting(*subsystem)) ||
	     nvmf_listener_is_missing(*subsystem, request->queue->port))) {
		refuse(request, 0, "the subsystem is still being restored");
		return NVME_CONNECT_BUSY;
	}
	if (!(*subsystem)->is_discovery && !nvmf_listener_on(*subsystem, request->queue->port))
		return refuse(
			request, IN_DATA(subsysnqn),
			"the subsystem does not listen here; see nvmf_subsystem_add_listener");
	return check_protection(request, *subsystem);
}

enum nvme_status nvmf_connect(struct nvmf_request *request)
{
	struct nvmf_queue *queue = request->queue;
	const struct api_nvmf_create_transport *options = &queue->port->transport->options;
	uint16_t queue_id = le16toh(request->command.connect.queue_id);
	uint16_t last_slot = le16toh(request->command.connect.last_slot);
	struct nvmf_subsystem *subsystem = NULL;
	enum nvme_status status = check_admission(request, &subsystem);

	if (status)
		return status;
	if (last_slot == 0 ||
	    last_slot >= (queue_id ? options->max_queue_depth : options->max_aq_depth))
		return refuse(request, IN_COMMAND(last_slot), "its queue size is out of range");
	if (queue->announced_size && queue_id != queue->announced_id)
		return refuse(request, IN_COMMAND(queue_id), "it announced another queue ID");
	if (queue->announced_size && last_slot >= queue->announced_size)
		return refuse(request, IN_COMMAND(last_slot), "it announced a smaller queue");

	struct nvmf_request *requests = reallocarray(NULL, last_slot, sizeof(*requests));
	if (queue->leaving || !requests)
		status = NVME_CONNECT_BUSY;
	else
		status = queue_id ? join_controller(request, subsystem, queue_id)
				  : create_controller(request, subsystem);
	if (status) {
		free(requests);
		return status;
	}
	queue->id = queue_id;
	queue->size = last_slot + 1;
	queue->no_flow_control = request->command.connect.attributes & NVME_CONNECT_NO_FLOW_CONTROL;
	nvmf_controller_add_queue(queue->controller, queue, requests);
	request->result = queue->controller->id;
	if (queue->controller->authenticates)
		request->result |= NVME_CONNECT_AUTHENTICATE;
	else
		nvmf_queue_admit(queue);
	return NVME_OK;
}
