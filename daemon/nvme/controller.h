/* A host's controller from the inside. All of this belongs to the control thread. */
#pragma once

#include <string.h>

#include "nvme/queue.h"

struct nvme_controller {
	const struct nvme_transport *transport;
	void *device; /* the transport's */
	struct nvme_options options;
	struct nvme_details details;
	enum nvme_state state;
	unsigned int psk_form; /* the enum psk_form that the target last took */

	/* Held to connect or disconnect any queue. */
	struct task_lock lock;
	struct nvme_queue *admin;
	TAILQ_HEAD(, nvme_queue) io_queues;
	uint16_t last_queue_id;

	RB_HEAD(nvme_namespace_tree, known_namespace) namespaces;
	LIST_HEAD(, known_namespace) gone_namespaces; /* those that someone still holds */
	uint32_t namespace_count;

	/* Of the present connection. */
	uint64_t capabilities;
	uint32_t configuration; /* as last written */
	uint16_t id;
	struct nvme_limits limits;
	uint64_t patience_us;	 /* with the driver's own commands; 0 for no end */
	uint8_t health_warnings; /* those that may still raise an event */
	bool faulted;
	bool fell_silent; /* so the target may not know that the connection has ended */
	struct error fault;

	struct timer keep_alive_timer;
	struct nvme_request keep_alive;
	unsigned int keep_alive_rounds; /* since the one in flight was sent; 0 if none is */
	struct nvme_request event_request;
	bool event_arrived;

	/* The supervisor's. `wake` is signalled for every change that any task may wait for. */
	struct event wake;
	struct timer give_up_timer;
	uint64_t attempts_begun;
	uint64_t attempts_ended;
	uint64_t backoff_ms;
	unsigned int reports; /* lines logged since it was last steady */
	unsigned int users;   /* tasks that detaching must wait for */
	bool reset_wanted;
	bool leaving;
	bool told_of_leaving;
};

/* Ends the present connection. The supervisor makes a new one. Only the first cause is kept. */
void nvme_controller_fault(struct nvme_controller *controller, const char *format, ...)
	PRINTF_LIKE(2);
/* The same, for good. */
void nvme_controller_lose(struct nvme_controller *controller, const char *cause);
void nvme_controller_changed(struct nvme_controller *controller);
/* Waits for `wake`. Returns 0 or -ETIMEDOUT; or -ECANCELED, with `error`, after a fault. */
int nvme_controller_wait_await(struct nvme_controller *controller, uint64_t deadline,
			       struct error *error);

static inline bool nvme_is_discovery(const struct nvme_controller *controller)
{
	return strcmp(controller->details.location.subnqn, NVME_DISCOVERY_NQN) == 0;
}

/* supervisor.c. The task of a controller, which ends when that is detached or lost. */
void nvme_supervise(void *argument);

/* bring_up.c. These take the lock. After a failure the controller is down again. */
int nvme_bring_up_await(struct nvme_controller *controller, struct error *error);
void nvme_tear_down_await(struct nvme_controller *controller);

/* registers.c */
int nvme_enable_await(struct nvme_controller *controller, struct error *error);
void nvme_disable_await(struct nvme_controller *controller, bool shut_down);
uint64_t nvme_ready_deadline(uint64_t capabilities);

/* queue_setup.c. To connect or disconnect, hold the lock. */
struct nvme_queue *nvme_queue_create(struct nvme_controller *controller, struct reactor *reactor,
				     uint16_t depth, uint64_t timeout_us);
int nvme_queue_connect_await(struct nvme_queue *queue, struct error *error);
/* For a paused queue: gives its commands until `deadline`, unless the controller has failed. */
void nvme_queue_drain_await(struct nvme_queue *queue, uint64_t deadline);
void nvme_queue_disconnect_await(struct nvme_queue *queue);
/* Ends the writes that disconnected queues still hold, once the target should have let them go. */
void nvme_release_writes_await(struct nvme_controller *controller);
/* Stops it without waiting, so that no task is left waiting for a command on it. */
void nvme_queue_interrupt(struct nvme_queue *queue);

enum { NVME_DRAIN_MS = 2000 };

/* connect.c */
int nvme_fabrics_connect_await(struct nvme_queue *queue, struct error *error);

/* authenticate.c */
int nvme_authenticate_await(struct nvme_queue *queue, struct error *error);

/* execute.c. The driver's own commands. One that outlasts the patience is a fault. */
enum nvme_status nvme_execute_await(struct nvme_queue *queue, const struct nvme_command *command,
				    void *data, size_t bytes, uint64_t *result);
enum nvme_status nvme_identify_await(struct nvme_controller *controller, enum nvme_identify_cns cns,
				     uint32_t nsid, void *page);
enum nvme_status nvme_get_log_await(struct nvme_controller *controller, uint8_t log, void *data,
				    size_t bytes);
/* 0 for success. `what` names the command. */
int nvme_explain(const struct nvme_controller *controller, enum nvme_status status,
		 const char *what, struct error *error);

/* events.c */
void nvme_keep_alive_start(struct nvme_controller *controller);
int nvme_events_start_await(struct nvme_controller *controller, struct error *error);
int nvme_event_handle_await(struct nvme_controller *controller, struct error *error);

/* namespace.c */
int nvme_namespaces_scan_await(struct nvme_controller *controller, struct error *error);
int nvme_namespace_scan_await(struct nvme_controller *controller, uint32_t id, struct error *error);
void nvme_namespaces_free(struct nvme_controller *controller);
struct nvme_namespace *nvme_namespace_find(const struct nvme_controller *controller, uint32_t id);

/* ana.c */
int nvme_ana_refresh_await(struct nvme_controller *controller, struct error *error);

/* discovery.c */
int nvme_discover_await(const struct nvme_location *where, const struct nvme_options *options,
			struct nvme_location **found, size_t *count, struct error *error);
