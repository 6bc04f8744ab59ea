/* Asynchronous events. Each kind is reported once, and again only after its log page is read. */
#include "nvmf/request.h"

#include <string.h>

static const struct {
	uint32_t enable_bit; /* 0 if it is always on */
	uint8_t information;
	uint8_t log_page;
	uint8_t type;
} events[NVMF_EVENT_COUNT] = {
	[NVMF_EVENT_NAMESPACES] = {NVME_CTRL_OAES_NA, NVME_AER_NOTICE_NS_CHANGED,
				   NVME_LOG_LID_CHANGED_NS, NVME_AER_NOTICE},
	[NVMF_EVENT_ANA] = {NVME_CTRL_OAES_ANA, NVME_AER_NOTICE_ANA, NVME_LOG_LID_ANA,
			    NVME_AER_NOTICE},
	[NVMF_EVENT_DISCOVERY] = {(uint32_t)NVME_CTRL_OAES_DL, NVME_AER_NOTICE_DISC_CHANGED,
				  NVME_LOG_LID_DISCOVER, NVME_AER_NOTICE},
	[NVMF_EVENT_RESERVATION] = {0, NVME_AER_CSS_NVM_RESERVATION, NVME_LOG_LID_RESERVATION,
				    NVME_AER_CSS},
};

uint32_t nvmf_events_supported(const struct nvmf_controller *controller)
{
	if (controller->subsystem->is_discovery)
		return events[NVMF_EVENT_DISCOVERY].enable_bit;
	return events[NVMF_EVENT_NAMESPACES].enable_bit |
	       (controller->ana_states ? events[NVMF_EVENT_ANA].enable_bit : 0);
}

static struct nvmf_request *take_request(struct nvmf_controller *controller, unsigned int index)
{
	struct nvmf_request *request = controller->event_requests[index];

	for (controller->event_request_count--; index < controller->event_request_count; index++)
		controller->event_requests[index] = controller->event_requests[index + 1];
	return request;
}

static void deliver(struct nvmf_controller *controller)
{
	for (int event = 0; event < NVMF_EVENT_COUNT && controller->event_request_count; event++) {
		if (!controller->event_pending[event])
			continue;

		struct nvmf_request *request = take_request(controller, 0);
		controller->event_pending[event] = false;
		controller->event_masked[event] = true;
		request->result = (uint32_t)(events[event].type | events[event].information << 8 |
					     events[event].log_page << 16);
		nvmf_admin_complete(request, NVME_OK);
	}
}

enum nvme_status nvmf_request_event(struct nvmf_request *request)
{
	struct nvmf_controller *controller = request->queue->controller;

	if (controller->event_request_count == NVMF_EVENT_REQUESTS_MAX)
		return NVME_TOO_MANY_EVENT_REQUESTS;
	controller->event_requests[controller->event_request_count++] = request;
	deliver(controller);
	return NVME_PENDING;
}

void nvmf_event_raise(struct nvmf_controller *controller, enum nvmf_event event)
{
	if ((events[event].enable_bit & ~controller->events_enabled) ||
	    controller->event_masked[event])
		return;
	controller->event_pending[event] = true;
	deliver(controller);
}

void nvmf_event_clear(struct nvmf_controller *controller, enum nvmf_event event)
{
	controller->event_pending[event] = false;
	controller->event_masked[event] = false;
}

bool nvmf_event_abort(struct nvmf_controller *controller, uint16_t command_id)
{
	for (unsigned int i = 0; i < controller->event_request_count; i++) {
		if (le16toh(controller->event_requests[i]->command.id) == command_id) {
			nvmf_admin_complete(take_request(controller, i), NVME_ABORTED);
			return true;
		}
	}
	return false;
}

void nvmf_events_reset(struct nvmf_controller *controller)
{
	while (controller->event_request_count)
		nvmf_admin_drop(take_request(controller, 0));
	for (int event = 0; event < NVMF_EVENT_COUNT; event++)
		nvmf_event_clear(controller, event);
	memset(controller->changed_namespaces, 0, sizeof(controller->changed_namespaces));
	controller->notices.count = 0;
	controller->notices.last_number = 0;
}

void nvmf_namespace_changed_for(struct nvmf_controller *controller, uint32_t nsid)
{
	setbit(controller->changed_namespaces, nsid - 1);
	nvmf_event_raise(controller, NVMF_EVENT_NAMESPACES);
}

void nvmf_namespace_changed(const struct nvmf_namespace *namespace)
{
	struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &namespace->subsystem->controllers, link)
		if (nvmf_sees(controller, namespace))
			nvmf_namespace_changed_for(controller, namespace->id);
}

void nvmf_ana_changed(struct nvmf_subsystem *subsystem, struct nvmf_listener *listener)
{
	struct nvmf_controller *controller;

	++*(listener ? &listener->ana_changes : &subsystem->ana_changes);
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (!listener || controller->listener == listener)
			nvmf_event_raise(controller, NVMF_EVENT_ANA);
}
