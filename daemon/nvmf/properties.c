/* A controller's registers, and so enabling, reset and shutdown (NVMe-oF 1.1, section 3.6). */
#include "nvmf/request.h"

enum { READY_TIMEOUT_HALF_SECONDS = 30 };

static uint64_t capabilities(const struct nvmf_controller *controller)
{
	const struct api_nvmf_create_transport *options = &controller->transport->options;
	uint32_t depth = controller->subsystem->is_discovery ? options->max_aq_depth
							     : options->max_queue_depth;

	return (depth - 1) | UINT64_C(1) << NVME_CAP_CQR_SHIFT |
	       (uint64_t)READY_TIMEOUT_HALF_SECONDS << NVME_CAP_TO_SHIFT |
	       (uint64_t)NVME_CAP_CSS_NVM << NVME_CAP_CSS_SHIFT;
}

/* A reset is over only when no command from before it can still reach a device. */
static uint32_t status_register(const struct nvmf_controller *controller)
{
	bool ready = (NVME_CC_EN(controller->configuration) && !controller->fatal) ||
		     controller->io_queue_count > 0;

	return (uint32_t)(ready << NVME_CSTS_RDY_SHIFT | controller->fatal << NVME_CSTS_CFS_SHIFT |
			  controller->shutdown_status << NVME_CSTS_SHST_SHIFT);
}

enum nvme_status nvmf_property_get(struct nvmf_request *request)
{
	const struct nvmf_controller *controller = request->queue->controller;
	uint32_t offset = le32toh(request->command.property.offset);
	uint8_t size = request->command.property.size & 7;

	if (size > (offset == NVME_REG_CAP))
		return NVME_BAD_FIELD;
	switch (offset) {
	case NVME_REG_CAP:
		request->result = capabilities(controller) & (size ? UINT64_MAX : UINT32_MAX);
		return NVME_OK;
	case NVME_REG_CAP + 4:
		request->result = capabilities(controller) >> 32;
		return NVME_OK;
	case NVME_REG_VS:
		request->result = NVME_VERSION_1_4;
		return NVME_OK;
	case NVME_REG_CC:
		request->result = controller->configuration;
		return NVME_OK;
	case NVME_REG_CSTS:
		request->result = status_register(controller);
		return NVME_OK;
	default:
		return NVME_BAD_FIELD;
	}
}

/* Hosts leave the entry sizes at 0 until they need I/O queues. */
static bool can_run(uint32_t configuration)
{
	uint32_t command = NVME_CC_IOSQES(configuration);
	uint32_t completion = NVME_CC_IOCQES(configuration);

	return NVME_CC_CSS(configuration) == NVME_CC_CSS_NVM && NVME_CC_MPS(configuration) == 0 &&
	       NVME_CC_AMS(configuration) == NVME_CC_AMS_RR &&
	       (command == 0 || command == NVME_COMMAND_SIZE_SHIFT) &&
	       (completion == 0 || completion == NVME_COMPLETION_SIZE_SHIFT);
}

static void reset(struct nvmf_controller *controller)
{
	struct nvmf_queue *queue;

	TAILQ_FOREACH(queue, &controller->queues, controller_link)
		if (queue->id)
			nvmf_queue_disconnect(queue);
	controller->ready = false;
	controller->fatal = false;
	controller->shutdown_status = NVME_CSTS_SHST_NORMAL;
	nvmf_events_reset(controller);
	nvmf_features_reset(controller);
}

enum nvme_status nvmf_property_set(struct nvmf_request *request)
{
	struct nvmf_controller *controller = request->queue->controller;
	uint32_t before = controller->configuration;
	uint32_t after = (uint32_t)le64toh(request->command.property.value);

	if (le32toh(request->command.property.offset) != NVME_REG_CC ||
	    (request->command.property.size & 7))
		return NVME_BAD_FIELD;
	controller->configuration = after;
	if (NVME_CC_EN(before) && !NVME_CC_EN(after))
		reset(controller);
	if (!NVME_CC_EN(before) && NVME_CC_EN(after)) {
		controller->fatal = !can_run(after);
		controller->ready = !controller->fatal;
		controller->shutdown_status = NVME_CSTS_SHST_NORMAL;
	}
	return !NVME_CC_SHN(before) && NVME_CC_SHN(after) ? nvmf_shutdown_begin(request->queue)
							  : NVME_OK;
}
