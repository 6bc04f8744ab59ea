/* Turning a controller on and off (base specification 1.4, section 7.6). */
#include "core/log.h"
#include "nvme/transport.h"

enum { READY_UNIT_MS = 500, SHORTEST_SHUTDOWN_MS = 10000, LONGEST_SHUTDOWN_MS = 45000 };

static int read_await(struct nvme_controller *controller, uint32_t offset, uint64_t *value,
		      struct error *error)
{
	const struct nvme_transport *transport = controller->transport;
	bool wide = offset == NVME_REG_CAP;
	const struct nvme_command command = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = nvme_fabrics_type_property_get,
		.property = {.size = wide, .offset = htole32(offset)},
	};
	enum nvme_status status = NVME_OK;

	if (transport->fabric) {
		status = nvme_execute_await(controller->admin, &command, NULL, 0, value);
	} else {
		*value = transport->read_register(controller, offset);
		if (wide)
			*value |= (uint64_t)transport->read_register(controller, offset + 4) << 32;
	}
	*value &= wide ? UINT64_MAX : UINT32_MAX;
	return nvme_explain(controller, status, "Property Get", error);
}

static int configure_await(struct nvme_controller *controller, uint32_t value, struct error *error)
{
	const struct nvme_command command = {
		.opcode = nvme_admin_fabrics,
		.fabrics_type = nvme_fabrics_type_property_set,
		.property = {.offset = htole32(NVME_REG_CC), .value = htole64(value)},
	};

	controller->configuration = value;
	if (controller->transport->fabric)
		return nvme_explain(controller,
				    nvme_execute_await(controller->admin, &command, NULL, 0, NULL),
				    "Property Set", error);
	controller->transport->write_register(controller, NVME_REG_CC, value);
	return 0;
}

static int status_await(struct nvme_controller *controller, uint32_t mask, uint32_t wanted,
			uint64_t deadline, struct error *error)
{
	for (uint64_t pause_us = 100;; pause_us = MIN(2 * pause_us, 50000)) {
		bool late = ticks_now() > deadline;
		uint64_t status = 0;
		int rc = read_await(controller, NVME_REG_CSTS, &status, error);

		if (rc)
			return rc;
		if (NVME_CSTS_CFS(status))
			return error_set(error, -EIO,
					 "it reports a fatal error (CSTS %#" PRIx64 ")", status);
		if ((status & mask) == wanted)
			return 0;
		if (late)
			return error_set(error, -ETIMEDOUT,
					 "it did not change state in time (CSTS %#" PRIx64 ")",
					 status);
		if (nvme_controller_wait_await(controller, ticks_now() + ticks_from_us(pause_us),
					       error) == -ECANCELED)
			return -ECANCELED;
	}
}

uint64_t nvme_ready_deadline(uint64_t capabilities)
{
	return ticks_after_ms((NVME_CAP_TO(capabilities) + 1) * READY_UNIT_MS);
}

int nvme_enable_await(struct nvme_controller *controller, struct error *error)
{
	uint32_t configuration = NVME_SET(NVME_COMMAND_SIZE_SHIFT, CC_IOSQES) |
				 NVME_SET(NVME_COMPLETION_SIZE_SHIFT, CC_IOCQES) |
				 NVME_SET(1, CC_EN);
	uint64_t capabilities = 0, version = 0;
	int rc = read_await(controller, NVME_REG_CAP, &capabilities, error);

	if (rc || (rc = read_await(controller, NVME_REG_VS, &version, error)))
		return rc;
	if (NVME_CAP_MPSMIN(capabilities))
		return error_set(error, -ENOTSUP, "it cannot work with pages of 4 KiB");
	if (NVME_CAP_MQES(capabilities) == 0)
		return error_set(error, -EPROTO, "it says that its queues hold no commands");
	controller->capabilities = capabilities;
	controller->details.version = (uint32_t)version;
	if ((rc = configure_await(controller, configuration, error)))
		return rc;
	return status_await(controller, NVME_SET(1, CSTS_RDY), NVME_SET(1, CSTS_RDY),
			    nvme_ready_deadline(capabilities), error);
}

static int shut_down_await(struct nvme_controller *controller, struct error *error)
{
	uint64_t stated_ms = le32toh(controller->details.identity.rtd3e) / 1000;
	uint64_t deadline =
		ticks_after_ms(MIN(MAX(stated_ms, SHORTEST_SHUTDOWN_MS), LONGEST_SHUTDOWN_MS));
	int rc = configure_await(controller,
				 controller->configuration | NVME_SET(NVME_CC_SHN_NORMAL, CC_SHN),
				 error);

	return rc ? rc
		  : status_await(controller, NVME_SET(NVME_CSTS_SHST_MASK, CSTS_SHST),
				 NVME_SET(NVME_CSTS_SHST_CMPLT, CSTS_SHST), deadline, error);
}

/* A target that is no longer ready has let go of every command. */
static int reset_await(struct nvme_controller *controller, struct error *error)
{
	int rc =
		configure_await(controller, controller->configuration & ~NVME_SET(1, CC_EN), error);

	return rc ? rc
		  : status_await(controller, NVME_SET(1, CSTS_RDY), 0,
				 nvme_ready_deadline(controller->capabilities), error);
}

/* An SSD is reset by its transport, as that stops the admin queue. */
void nvme_disable_await(struct nvme_controller *controller, bool shut_down)
{
	struct error error;

	if (controller->faulted || !NVME_CC_EN(controller->configuration) ||
	    (!shut_down && !controller->transport->fabric) ||
	    (shut_down ? shut_down_await : reset_await)(controller, &error) == 0)
		return;
	controller->fell_silent = true;
	if (shut_down)
		log_warning("NVMe controller %s did not confirm its shutdown: %s",
			    nvme_location_to_text(&controller->details.location).text, error.text);
}
