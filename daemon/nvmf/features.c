/* Get Features and Set Features (base specification 1.4, section 5.21). */
#include "nvmf/request.h"

#include <string.h>

enum { OF_NAMESPACE = 1 << 1, CHANGEABLE = 1 << 2, NO_BURST_LIMIT = 7, KEEP_ALIVE_UNIT_MS = 100 };
/* For a host that asks for none, as the specification recommends. */
enum { DISCOVERY_TIMEOUT_MS = 120000 };
#define SAVE (UINT32_C(1) << 31)

/* Mandatory, but of no consequence to a controller with no hardware. They are only kept. */
static const struct plain_feature {
	uint8_t id;
	uint32_t mask;
	uint32_t initial;
} plain_features[NVMF_PLAIN_FEATURES] = {
	{NVME_FEAT_FID_ARBITRATION, 0xffffff07, NO_BURST_LIMIT},
	{NVME_FEAT_FID_POWER_MGMT, 0xe0, 0},
	{NVME_FEAT_FID_TEMP_THRESH, 0xffff, 0xffff},
	{NVME_FEAT_FID_ERR_RECOVERY, 0xffff, 0},
	{NVME_FEAT_FID_WRITE_ATOMIC, 0x1, 0},
};

static int plain_index(uint8_t id)
{
	for (int i = 0; i < NVMF_PLAIN_FEATURES; i++)
		if (plain_features[i].id == id)
			return i;
	return -1;
}

void nvmf_features_reset(struct nvmf_controller *controller)
{
	for (int i = 0; i < NVMF_PLAIN_FEATURES; i++)
		controller->features[i] = plain_features[i].initial;
	controller->write_through = false;
	controller->events_enabled = 0;
	nvmf_notices_set_mask(controller, NVME_NSID_ALL, 0);
}

void nvmf_set_keep_alive(struct nvmf_controller *controller, uint32_t wanted_ms)
{
	const struct api_nvmf_create_transport *options = &controller->transport->options;
	uint64_t step = (uint64_t)options->kas * KEEP_ALIVE_UNIT_MS;
	uint64_t ms = roundup((uint64_t)MAX(wanted_ms, options->min_kato), step);

	if (wanted_ms == 0)
		ms = controller->subsystem->is_discovery ? DISCOVERY_TIMEOUT_MS : 0;
	controller->keep_alive_ms = (uint32_t)MIN(ms, UINT32_MAX);
}

static bool applies(const struct nvmf_controller *controller, uint8_t id)
{
	return !controller->subsystem->is_discovery || id == NVME_FEAT_FID_KATO ||
	       id == NVME_FEAT_FID_ASYNC_EVENT;
}

/* Every controller is given the most queues, whatever it asks for. */
static uint32_t queue_counts(const struct nvmf_controller *controller)
{
	return (controller->transport->options.max_io_qpairs_per_ctrlr - 1) * 0x10001;
}

static enum nvme_status get_host_id(struct nvmf_request *request)
{
	const struct uuid *id = &request->queue->controller->host_id;

	if (!(le32toh(request->command.cdw11) & 1))
		return NVME_BAD_FIELD; /* fabrics have only the long form */
	if (request->data.iov_len < sizeof(id->bytes))
		return NVME_BAD_SGL_LENGTH;
	memcpy(request->data.iov_base, id->bytes, sizeof(id->bytes));
	return NVME_OK;
}

static enum nvme_status get_of_namespace(struct nvmf_request *request, uint8_t id, uint8_t select)
{
	const struct nvmf_controller *controller = request->queue->controller;
	uint32_t nsid = le32toh(request->command.nsid);
	const struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);

	if (!namespace)
		return nsid == NVME_NSID_ALL ? NVME_BAD_FIELD : NVME_BAD_NAMESPACE;

	const struct reservations *table = namespace->reservations.table;
	bool is_mask = id == NVME_FEAT_FID_RESV_MASK;
	if (select == NVME_GET_FEATURES_SEL_SUPPORTED)
		request->result =
			OF_NAMESPACE |
			(is_mask || nvmf_reservations_can_persist(namespace) ? CHANGEABLE : 0);
	else if (select == NVME_GET_FEATURES_SEL_CURRENT)
		request->result = is_mask ? controller->views[nsid - 1].notice_mask
					  : table && table->persistent;
	return NVME_OK;
}

enum nvme_status nvmf_get_features(struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;
	uint8_t id = le32toh(request->command.cdw10) & 0xff;
	uint8_t select = le32toh(request->command.cdw10) >> 8 & 7;
	bool current = select == NVME_GET_FEATURES_SEL_CURRENT;
	int plain = plain_index(id);

	if (!applies(controller, id) || select > NVME_GET_FEATURES_SEL_SUPPORTED)
		return NVME_BAD_FIELD;
	if (id == NVME_FEAT_FID_HOST_ID)
		return select == NVME_GET_FEATURES_SEL_SUPPORTED ? NVME_OK : get_host_id(request);
	if (id == NVME_FEAT_FID_RESV_MASK || id == NVME_FEAT_FID_RESV_PERSIST)
		return get_of_namespace(request, id, select);
	if (plain >= 0)
		request->result =
			current ? controller->features[plain] : plain_features[plain].initial;
	else if (id == NVME_FEAT_FID_VOLATILE_WC)
		request->result = !(current && controller->write_through);
	else if (id == NVME_FEAT_FID_NUM_QUEUES)
		request->result = queue_counts(controller);
	else if (id == NVME_FEAT_FID_ASYNC_EVENT)
		request->result = current ? controller->events_enabled : 0;
	else if (id == NVME_FEAT_FID_KATO)
		request->result = current ? controller->keep_alive_ms : 0;
	else
		return NVME_BAD_FIELD;
	if (select == NVME_GET_FEATURES_SEL_SUPPORTED)
		request->result = CHANGEABLE;
	return NVME_OK;
}

static enum nvme_status set_queue_counts(struct nvmf_request *request, uint32_t value)
{
	const struct nvmf_controller *controller = request->queue->controller;
	const struct nvmf_queue *queue;

	if ((value & 0xffff) == 0xffff || value >> 16 == 0xffff)
		return NVME_BAD_FIELD;
	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		if (queue->id && !queue->leaving && !queue->is_stranger)
			return NVME_BAD_SEQUENCE;
	request->result = queue_counts(controller);
	return NVME_OK;
}

static enum nvme_status set_write_cache(struct nvmf_request *request, bool enable)
{
	request->queue->controller->write_through = !enable;
	if (enable)
		return NVME_OK;
	/* The host will send no more flushes, not even for what it has written already. */
	nvmf_admin_complete_after_flush(request);
	return NVME_PENDING;
}

enum nvme_status nvmf_set_features(struct nvmf_request *request)
{
	struct nvmf_controller *controller = request->queue->controller;
	uint8_t id = le32toh(request->command.cdw10) & 0xff;
	uint32_t value = le32toh(request->command.cdw11);
	int plain = plain_index(id);

	if (!applies(controller, id))
		return NVME_BAD_FIELD;
	if (le32toh(request->command.cdw10) & SAVE)
		return NVME_NOT_SAVEABLE;
	switch (id) {
	case NVME_FEAT_FID_VOLATILE_WC:
		return set_write_cache(request, value & 1);
	case NVME_FEAT_FID_NUM_QUEUES:
		return set_queue_counts(request, value);
	case NVME_FEAT_FID_ASYNC_EVENT:
		controller->events_enabled = value & (nvmf_events_supported(controller) | 0xff);
		return NVME_OK;
	case NVME_FEAT_FID_KATO:
		nvmf_set_keep_alive(controller, value);
		return NVME_OK;
	case NVME_FEAT_FID_RESV_MASK:
		return nvmf_notices_set_mask(controller, le32toh(request->command.nsid), value);
	case NVME_FEAT_FID_RESV_PERSIST:
		return nvmf_set_persistence(request, 0);
	case NVME_FEAT_FID_HOST_ID:
		return NVME_BAD_SEQUENCE; /* Connect has set it */
	default:
		if (plain < 0 || (value & ~plain_features[plain].mask))
			return NVME_BAD_FIELD;
		controller->features[plain] = value;
		return NVME_OK;
	}
}
