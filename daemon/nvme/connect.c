/* The Connect command (NVMe-oF 1.1, section 3.3), and what its refusals mean. */
#include "nvme/transport.h"

/* The same NQN always has the same ID, so that a target knows a host that has restarted. */
static struct uuid host_id(const char *nqn)
{
	struct uuid id = {0};

	if (strncmp(nqn, NVME_UUID_NQN_PREFIX, strlen(NVME_UUID_NQN_PREFIX)) == 0 &&
	    uuid_from_text(nqn + strlen(NVME_UUID_NQN_PREFIX), &id))
		return id;
	return uuid_derive((struct uuid){0}, nqn);
}

static int explain_refusal(const struct nvme_queue *queue, enum nvme_status status, uint64_t result,
			   struct error *error)
{
	const struct nvme_location *location = &queue->controller->details.location;
	uint32_t field = (uint32_t)result & (NVME_CONNECT_IN_DATA | UINT16_MAX);

	switch (nvme_status_bare(status)) {
	case NVME_CONNECT_BAD_HOST:
		return error_set(error, -EACCES,
				 "the host %s is not allowed there; allow it on the target "
				 "(nvmf_subsystem_add_host), or give another hostnqn, or the psk "
				 "that the listener requires",
				 location->hostnqn);
	case NVME_CONNECT_BAD_PARAMETER:
		if (field == (NVME_CONNECT_IN_DATA | offsetof(struct nvmf_connect_data, subsysnqn)))
			return error_set(error, -ENOENT,
					 "there is no such subsystem at that address; check subnqn "
					 "against what discovery lists");
		return error_set(error, -EINVAL,
				 "the target refused queue %u for the field at byte %u of the "
				 "Connect %s",
				 queue->id, field & UINT16_MAX,
				 field & NVME_CONNECT_IN_DATA ? "data" : "command");
	case NVME_CONNECT_BUSY:
		return error_set(error, -EBUSY,
				 "the target is busy, or has no room for another controller; try "
				 "again later");
	default:
		return nvme_explain(queue->controller, status, "Connect", error);
	}
}

int nvme_fabrics_connect_await(struct nvme_queue *queue, struct error *error)
{
	struct nvme_controller *controller = queue->controller;
	const struct nvme_location *location = &controller->details.location;
	struct nvmf_connect_data data = {
		.cntlid = htole16(queue->id ? controller->id : NVME_CONTROLLER_ID_ANY),
	};
	const struct nvme_command command = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = nvme_fabrics_type_connect,
		.connect.queue_id = htole16(queue->id),
		.connect.last_slot = htole16(queue->depth),
		/* No more commands are sent than the queue holds, so its head does not matter. */
		.connect.attributes = NVME_CONNECT_NO_FLOW_CONTROL,
		.connect.keep_alive_ms = htole32(queue->id ? 0 : controller->options.keep_alive_ms),
	};
	uint64_t result = 0;

	memcpy(data.hostid, host_id(location->hostnqn).bytes, sizeof(data.hostid));
	memcpy(data.subsysnqn, location->subnqn, strlen(location->subnqn));
	memcpy(data.hostnqn, location->hostnqn, strlen(location->hostnqn));

	enum nvme_status status = nvme_execute_await(queue, &command, &data, sizeof(data), &result);
	if (status)
		return explain_refusal(queue, status, result, error);
	if (result & NVME_CONNECT_CONCATENATE)
		return error_set(error, -EACCES,
				 "the target wants TLS to follow from authentication, which this "
				 "driver cannot do; give both sides a psk");
	if (queue->id == 0)
		controller->id = (uint16_t)result;
	/* An impostor would not ask. */
	return (result & NVME_CONNECT_AUTHENTICATE) ||
			       (queue->id == 0 && controller->options.dhchap_ctrlr_key)
		       ? nvme_authenticate_await(queue, error)
		       : 0;
}
