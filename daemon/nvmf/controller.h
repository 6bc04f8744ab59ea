/*
 * A controller is one host's association with a subsystem. Its I/O commands and keep-alives run
 * on the reactors; every other command hops to the control thread, which owns the controller.
 */
#pragma once

#include "nvmf/subsystem.h"

enum { NVMF_EVENT_REQUESTS_MAX = 4, NVMF_ERRORS_KEPT = 16, NVMF_PLAIN_FEATURES = 5 };

enum nvmf_event {
	NVMF_EVENT_NAMESPACES,
	NVMF_EVENT_ANA,
	NVMF_EVENT_DISCOVERY,
	NVMF_EVENT_RESERVATION,
	NVMF_EVENT_COUNT
};

/* Written by any reactor. `number` is 0 while the rest is being written. */
struct nvmf_error_record {
	_Atomic uint64_t number;
	_Atomic uint64_t block;
	_Atomic uint32_t nsid;
	_Atomic uint16_t queue_id;
	_Atomic uint16_t command_id;
	_Atomic uint16_t status;
};

/* Reservation notifications that the host has yet to read. */
struct nvmf_notices {
	uint64_t last_number;
	unsigned int count;
	struct nvmf_notice {
		uint64_t number;
		uint32_t nsid;
		enum reservation_news news;
	} kept[64];
};

/* What a controller has of one namespace ID. */
struct nvmf_view {
	_Atomic uint64_t shown; /* the serial of a restricted namespace that it sees */
	uint8_t notice_mask;
};

struct nvmf_controller {
	/* Fixed. */
	struct nvmf_subsystem *subsystem;
	const _Atomic uint8_t *ana_states; /* NULL without ANA reporting */
	const struct nvmf_transport *transport;
	struct nvmf_listener *listener; /* NULL for discovery on another subsystem's port */
	uint32_t max_transfer;
	uint16_t id;
	bool has_tls;	    /* and so must each of its queues */
	bool authenticates; /* likewise */
	struct uuid host_id;
	struct uuid registrant; /* its host ID, unless that is zero */
	char host_nqn[NVME_NQN_MAX + 1];

	/* Shared with the reactors. */
	atomic_bool ready;
	atomic_bool write_through;
	_Atomic uint32_t keep_alive_ms;
	_Atomic uint64_t error_count;
	_Atomic uint64_t media_error_count;
	struct nvmf_error_record errors[NVMF_ERRORS_KEPT];

	TAILQ_ENTRY(nvmf_controller) link;
	TAILQ_HEAD(, nvmf_queue) queues; /* it lasts until they and any shutdown have gone */
	unsigned int io_queue_count;
	struct nvmf_traffic past_traffic; /* of the queues that have gone */
	bool admitted;
	bool is_own;	   /* its host is this daemon */
	bool to_be_fenced; /* see nvmf_fence_await() */
	bool retired;	   /* the association has ended */
	bool fatal;
	uint8_t shutdown_status;
	struct nvmf_shutdown *shutdown; /* while one is under way */
	uint32_t configuration;
	uint32_t features[NVMF_PLAIN_FEATURES];

	uint32_t events_enabled; /* as the feature has it */
	bool event_pending[NVMF_EVENT_COUNT];
	bool event_masked[NVMF_EVENT_COUNT];
	struct nvmf_request *event_requests[NVMF_EVENT_REQUESTS_MAX];
	unsigned int event_request_count;
	uint8_t changed_namespaces[NVMF_NAMESPACES_MAX / NBBY];
	struct nvmf_notices notices;
	struct nvmf_view views[]; /* by namespace ID, less one */
};

static inline bool nvmf_controller_is_live(const struct nvmf_controller *controller)
{
	return controller->admitted && !controller->retired;
}

/* Any thread may ask either, as of nvmf_namespace_at(). */
static inline bool nvmf_sees(const struct nvmf_controller *controller,
			     const struct nvmf_namespace *namespace)
{
	return LIKELY(!namespace->restricted) ||
	       LOAD_RELAXED(&controller->views[namespace->id - 1].shown) == namespace->serial;
}

static inline struct nvmf_namespace *nvmf_namespace_seen(const struct nvmf_controller *controller,
							 uint32_t nsid)
{
	struct nvmf_namespace *namespace = nvmf_namespace_at(controller->subsystem, nsid);

	return namespace && nvmf_sees(controller, namespace) ? namespace : NULL;
}

/* For a new controller. */
void nvmf_views_open(struct nvmf_controller *controller);
/*
 * Aborts the namespace's commands on the controllers marked `to_be_fenced`. Says whether these, and
 * any that were fenced earlier, have left its device; it waits for that while `is_patient`.
 */
bool nvmf_fence_await(struct nvmf_subsystem *subsystem, uint32_t nsid, enum nvme_status status,
		      bool (*is_patient)(const void *argument), const void *argument);
/* For an ID that has no namespace, and so no command at a device. */
void nvmf_fence_all(const struct nvmf_subsystem *subsystem, uint32_t nsid, enum nvme_status status);

/* On the control thread. Each returns the command's status, or NVME_PENDING. */
enum nvme_status nvmf_connect(struct nvmf_request *request);
enum nvme_status nvmf_authenticate(struct nvmf_request *request);
enum nvme_status nvmf_reservation_command(struct nvmf_request *request);
/* For the namespaces that Set Features names, with IDs above `after`. */
enum nvme_status nvmf_set_persistence(struct nvmf_request *request, uint32_t after);
enum nvme_status nvmf_property_get(struct nvmf_request *request);
enum nvme_status nvmf_property_set(struct nvmf_request *request);
enum nvme_status nvmf_identify(struct nvmf_request *request);
enum nvme_status nvmf_get_log_page(struct nvmf_request *request);
enum nvme_status nvmf_get_features(struct nvmf_request *request);
enum nvme_status nvmf_set_features(struct nvmf_request *request);
enum nvme_status nvmf_request_event(struct nvmf_request *request);

bool nvmf_admin_supports(const struct nvmf_controller *controller, uint8_t opcode);
void nvmf_features_reset(struct nvmf_controller *controller);
void nvmf_set_keep_alive(struct nvmf_controller *controller, uint32_t wanted_ms);

/* It has proved what it must. False if its place has gone meanwhile. May be repeated. */
bool nvmf_queue_admit(struct nvmf_queue *queue);
struct api_qpair_auth nvmf_authentication_report(const struct nvmf_queue *queue);
void nvmf_authentication_free(struct nvmf_queue *queue);
bool nvmf_authentication_is_under_way(const struct nvmf_queue *queue);
/* Of one that is not. */
void nvmf_authentication_pass(struct nvmf_queue *queue, struct heirloom *heirloom);

/* It has no queue yet, and the rest of it is zero. NULL if memory is out. */
struct nvmf_controller *nvmf_controller_create(struct nvmf_subsystem *subsystem,
					       const struct nvmf_port *port, uint16_t id,
					       const char *host_nqn, struct uuid host_id);
/* Takes over the requests, of which there is one less than the queue's size. */
void nvmf_controller_add_queue(struct nvmf_controller *controller, struct nvmf_queue *queue,
			       struct nvmf_request *more_requests);

/* Ends the association and closes its queues. May be repeated. */
void nvmf_controller_retire(struct nvmf_controller *controller);
void nvmf_controller_forget_queue(struct nvmf_queue *queue);
void nvmf_controller_free_if_unused(struct nvmf_controller *controller);
/* To another of its host's controllers, or else to the subsystem, so that no count falls. */
void nvmf_traffic_bequeath(const struct nvmf_controller *controller);

enum nvme_status nvmf_shutdown_begin(struct nvmf_queue *admin_queue);
void nvmf_shutdown_abandon(struct nvmf_controller *controller);

void nvmf_event_raise(struct nvmf_controller *controller, enum nvmf_event event);
/* The host has read the event's log page. */
void nvmf_event_clear(struct nvmf_controller *controller, enum nvmf_event event);
bool nvmf_event_abort(struct nvmf_controller *controller, uint16_t command_id);
/* Forgets all events, and drops the requests for them without an answer. */
void nvmf_events_reset(struct nvmf_controller *controller);
uint32_t nvmf_events_supported(const struct nvmf_controller *controller);
/* For the controllers that see it. */
void nvmf_namespace_changed(const struct nvmf_namespace *namespace);
void nvmf_namespace_changed_for(struct nvmf_controller *controller, uint32_t nsid);
/* For the controllers on one listener, or on all if that is NULL. */
void nvmf_ana_changed(struct nvmf_subsystem *subsystem, struct nvmf_listener *listener);

/* The part of a log page that a command asks for. The rest of the page is measured, not built. */
struct nvmf_log_window {
	uint8_t *bytes;
	uint64_t offset;
	uint32_t length;
	uint64_t page_bytes;
};

void nvmf_log_put(struct nvmf_log_window *window, uint64_t at, const void *bytes, size_t count);
/* Returns the number of records. */
uint64_t nvmf_discovery_log(const struct nvmf_queue *queue, struct nvmf_log_window *window);
uint32_t nvmf_ana_log_limit(const struct nvmf_subsystem *subsystem);

void nvmf_notices_add(struct nvmf_controller *controller, uint32_t nsid,
		      enum reservation_news news);
/* Takes the oldest. */
void nvmf_notices_log(struct nvmf_controller *controller, struct nvmf_log_window *window);
enum nvme_status nvmf_notices_set_mask(struct nvmf_controller *controller, uint32_t nsid,
				       uint32_t mask);
