/*
 * The NVMe host driver, for SSDs on PCIe and for controllers on a fabric.
 *
 * A controller belongs to the control thread, which keeps it alive, resets it when it fails and
 * connects again. Each of its queues belongs to one reactor, and takes no lock.
 */
#pragma once

#include <sys/uio.h>

#include "auth/secret.h"
#include "core/task.h"
#include "core/uuid.h"
#include "nvme/location.h"

struct nvme_controller;
struct nvme_queue;

enum { NVME_QUEUE_DEPTH_MAX = 4095, NVME_NAMESPACES_MAX = 16384 };

/* Controllers. All of this is for tasks of the control thread. */

/* What follows when a command has taken too long. */
enum nvme_timeout_action {
	NVME_ABORT_THEN_RESET,
	NVME_RESET_AT_ONCE,
	NVME_KEEP_WAITING,
};

/* Start from nvme_default_options. */
struct nvme_options {
	uint64_t io_timeout_us; /* 0 for none */
	uint64_t admin_timeout_us;
	enum nvme_timeout_action on_timeout;
	uint64_t connect_timeout_us;
	uint32_t keep_alive_ms;	     /* fabrics only; 0 for none */
	uint64_t longest_backoff_ms; /* between attempts to connect again */
	uint64_t give_up_ms; /* a controller that stays down this long is lost; 0 for never */
	uint32_t io_queues;  /* the most that will be opened */
	/*
	 * Fabrics only. A target may still store a write whose connection has ended, over whatever
	 * follows it. So such a write ends no sooner than this, and a keep-alive timeout later
	 * still if the target fell silent. With 0 it ends at once.
	 */
	uint32_t write_holdoff_ms;
	bool keep_trying; /* fabrics only: attach it as NVME_RECONNECTING if it does not come up */
	bool header_digest;
	bool data_digest;
	uint32_t socket_priority;
	uint32_t ack_timeout_ms;  /* for TCP_USER_TIMEOUT; 0 for the kernel's */
	uint8_t rdma_ack_timeout; /* 4.096 µs times two to this power; 0 for the fabric's */
	uint8_t rdma_type_of_service;

	/*
	 * Optional. The state has changed, or a namespace has come, gone or changed. Called on the
	 * control thread; it may look, but must neither suspend nor detach.
	 */
	void (*changed)(void *context);
	void *context;

	/*
	 * Fabrics only, and optional. Each must outlast the controller, and is read at each
	 * connection.
	 */
	const struct nvme_secret *psk; /* for TLS, on TCP */
	const struct nvme_secret *dhchap_key;
	const struct nvme_secret
		*dhchap_ctrlr_key; /* with this, the target must prove itself too */
	/*
	 * A bit for each enum api_dhchap_digest, and api_dhchap_group, that is not to be offered.
	 */
	uint8_t barred_digests;
	uint8_t barred_groups;
};

extern const struct nvme_options nvme_default_options;

enum nvme_state {
	NVME_READY,
	NVME_RESETTING,
	NVME_RECONNECTING, /* the reset has failed, and further attempts follow */
	NVME_LOST,	   /* removed or given up: all that is left is to detach it */
};

/* What a controller has said about itself. */
struct nvme_details {
	struct nvme_location location; /* normalized, and with the host's NQN */
	struct nvme_id_ctrl identity;
	uint32_t version;
	uint32_t max_transfer_bytes; /* the driver splits what is longer */
	uint32_t io_queues;	     /* how many can be opened */
	int numa_node;		     /* -1 means none */
};

/*
 * Lists the controllers that `hint` stands for. On a fabric that is the one with its subnqn or,
 * without one, each subsystem that discovery there reports. On PCIe it is the one with its traddr
 * or, without one, each SSD that is bound for user space. To find none is an error. The caller
 * frees `*found`.
 */
int nvme_probe_await(const struct nvme_location *hint, const struct nvme_options *options,
		     struct nvme_location **found, size_t *count, struct error *error);

int nvme_attach_await(const struct nvme_location *location, const struct nvme_options *options,
		      struct nvme_controller **attached, struct error *error);
/* Closes its queues, shuts it down in good order, and frees it with its namespaces. */
void nvme_detach_await(struct nvme_controller *controller);

/* Fails if it does not come back at the first attempt. Further attempts follow all the same. */
int nvme_reset_await(struct nvme_controller *controller, struct error *error);
/* Replaces both DH-HMAC-CHAP keys, for the next time that it authenticates. */
void nvme_use_keys(struct nvme_controller *controller, const struct nvme_secret *dhchap_key,
		   const struct nvme_secret *dhchap_ctrlr_key);
/* The same, but one that is up authenticates now, and keeps the old keys if that fails. */
int nvme_set_keys_await(struct nvme_controller *controller, const struct nvme_secret *dhchap_key,
			const struct nvme_secret *dhchap_ctrlr_key, struct error *error);
/* Makes it NVME_LOST, which ends every request soon. Needs no task. */
void nvme_give_up(struct nvme_controller *controller);

enum nvme_state nvme_state_of(const struct nvme_controller *controller);
/* Why it last failed, or "". */
const char *nvme_last_fault(const struct nvme_controller *controller);
const struct nvme_details *nvme_details_of(const struct nvme_controller *controller);

/* Namespaces. The driver writes these on the control thread; any thread may read them. */

struct nvme_namespace {
	uint32_t id;
	uint32_t block_size;
	uint32_t physical_block_size;
	uint32_t optimal_boundary; /* in blocks; 0 means none */
	struct uuid uuid;	   /* its NGUID or UUID, or else one derived from what it has */
	bool shared;		   /* other controllers may have it too */
	bool can_deallocate;
	bool deallocate_zeroes;
	bool can_write_zeroes;

	_Atomic uint64_t block_count;
	_Atomic enum nvme_ana_state ana_state; /* optimized, where there is no ANA */
	atomic_bool write_protected;
	/* Removed, or replaced by another with the same ID. No request reaches that other. */
	atomic_bool gone;
	/* For the control thread: when a new connection found it gone. 0 if an event said so. */
	uint64_t missed_at;
};

/* The lowest ID above `after` that a namespace has, or 0. */
uint32_t nvme_namespace_next(const struct nvme_controller *controller, uint32_t after);
/* NULL if there is none. It stays readable until it is put back, or its controller detached. */
const struct nvme_namespace *nvme_namespace_get(struct nvme_controller *controller, uint32_t id);
/* No request may still use it. */
void nvme_namespace_put(const struct nvme_namespace *namespace);

/* Queues and requests. */

/*
 * On the control thread. The queue lasts through resets. `depth` is the most commands to have at
 * the controller, which may allow fewer; more requests than that wait in the driver.
 */
int nvme_queue_open_await(struct nvme_controller *controller, struct reactor *reactor,
			  uint32_t depth, struct nvme_queue **opened, struct error *error);
/* On the control thread. What has not ended after a short wait ends with NVME_NO_PATH. */
void nvme_queue_close_await(struct nvme_queue *queue);

/* It belongs to the control thread, and takes NVME_RAW requests. */
struct nvme_queue *nvme_admin_queue(struct nvme_controller *controller);

enum nvme_op {
	NVME_READ,
	NVME_WRITE,
	NVME_FLUSH,
	NVME_DEALLOCATE,
	NVME_WRITE_ZEROES,
	NVME_RAW, /* `command`, with at most one segment of data that is not split */
};

/* The caller's own memory, which must last until the request ends. So must its segments. */
struct nvme_request {
	const struct nvme_namespace *namespace; /* not for NVME_RAW */
	void (*done)(struct nvme_request *request, enum nvme_status status);
	/* On PCIe and RDMA, memory that is not from core/buffer.h or core/region.h costs a copy. */
	const struct iovec *iov;
	union {
		struct {
			uint64_t first_block;
			uint64_t block_count;
		};
		struct {
			/* The driver fills in its ID and, if there is data, its data pointer. */
			const struct nvme_command *command;
			uint64_t result;
		};
	};
	uint32_t iov_count;
	enum nvme_op op : 8;
	bool fua;
	/* End with NVME_NO_PATH when the controller is down, and do not wait for it to return. */
	bool fail_fast;

	/* Private to the driver. */
	bool waiting;
	bool internal;
	uint16_t status;
	uint16_t commands; /* at the controller */
	uint64_t blocks_issued;
	TAILQ_ENTRY(nvme_request) link;
};

/*
 * On the queue's reactor. Returns the final status, or NVME_PENDING. Only then is `done` called:
 * once, on this reactor, and never from inside nvme_submit(). The controller is told of all that
 * was submitted when the current callback has returned.
 *
 * A request that a reset catches runs again afterwards, unless it is raw or fails fast.
 */
enum nvme_status nvme_submit(struct nvme_queue *queue, struct nvme_request *request);
/* For a task of the queue's reactor. `done` is not used. */
enum nvme_status nvme_submit_await(struct nvme_queue *queue, struct nvme_request *request);

/*
 * Sends what was submitted and completes what has ended. The reactor does that by itself, so this
 * is for a caller that does not return to it. Not from a `done` function.
 */
void nvme_queue_poll(struct nvme_queue *queue);
/* On its reactor: whether a request would go to the controller now. */
bool nvme_queue_is_up(const struct nvme_queue *queue);

/* Sends a raw admin command from a task of the control thread. `result` may be NULL. */
enum nvme_status nvme_admin_await(struct nvme_controller *controller,
				  const struct nvme_command *command, void *data, size_t bytes,
				  uint64_t *result);

struct nvme_status_text {
	char text[96];
};

/* Such as "LBA out of range (status 0x080)". */
struct nvme_status_text nvme_status_to_text(enum nvme_status status);
