/*
 * Between the target and a transport. The transport owns the wire; the target owns the commands.
 *
 * A queue is accepted on the control thread, lives on one reactor, and is freed on the control
 * thread again once it is closed and its last request has ended.
 */
#pragma once

#include "auth/psk.h"
#include "bdev/io.h"
#include "core/arena.h"
#include "core/heritage.h"
#include "nvme/address.h"
#include "nvmf/flush.h"
#include "nvmf/inbox.h"
#include "nvmf/traffic.h"

struct nvmf_port;
struct nvmf_queue;
struct nvmf_request;

/* The memory that a connection may hold before it is admitted, or else it counts as several. */
enum { NVMF_STRANGER_BYTES = 128 * KIB };

/* For a transport whose listeners and connections can pass to the daemon's successor. */
struct nvmf_handover_ops {
	/*
	 * On the queue's reactor. Its wire is left alone until the thaw, unless this returns false.
	 */
	bool (*freeze)(struct nvmf_queue *queue);
	void (*thaw)(struct nvmf_queue *queue);
	/*
	 * Gives up a wire that is the successor's now, so that the host notices if that closes it.
	 */
	void (*let_go)(struct nvmf_queue *queue);

	/* On the control thread. */
	int (*listening_socket)(const struct nvmf_port *port);
	int (*listen_on)(struct nvmf_port *port, int fd, struct error *error);
	void (*bequeath)(struct nvmf_queue *queue, struct heirloom *heirloom);
	/* Returns a queue that is frozen, and has been accepted. */
	struct nvmf_queue *(*inherit)(struct nvmf_port *port, struct heirloom *heirloom);
	/* Then on its reactor, when it has its requests. False if memory is out. */
	bool (*inherit_partial_transfers)(struct nvmf_queue *queue, struct heirloom *heirloom);
};

struct nvmf_transport_ops {
	enum nvmf_trtype type;
	uint32_t sgl_support; /* for Identify Controller */

	/* On the control thread. Optional: checks that it can run, and fills in its own options. */
	int (*create)(struct api_nvmf_create_transport *options, struct error *error);
	int (*listen)(struct nvmf_port *port, struct error *error);
	void (*stop_listening)(struct nvmf_port *port);
	void (*free_queue)(struct nvmf_queue *queue);
	/* Optional. */
	void (*report)(struct reactor *reactor, struct arena *arena,
		       struct api_poll_group_transport *report);

	/*
	 * On the queue's reactor. The first two only take note, and call nothing of the target's.
	 */
	void (*fetch)(struct nvmf_request *request);   /* ends in nvmf_request_fetched() */
	void (*respond)(struct nvmf_request *request); /* ends in nvmf_request_free() */
	/* Calls nvmf_queue_close(). With `gently`, what was sent gets a moment to arrive. */
	void (*disconnect)(struct nvmf_queue *queue, bool gently);
	/* Optional. For a closed queue: ends that moment now. */
	void (*stop_lingering)(struct nvmf_queue *queue);

	const struct nvmf_handover_ops *handover; /* optional */
};

/* Fixed once created. */
struct nvmf_transport {
	const struct nvmf_transport_ops *ops;
	struct api_nvmf_create_transport options;
	bool created;
};

/* An address that is listened on, for one subsystem or many. Owned by the control thread. */
struct nvmf_port {
	const struct nvmf_transport *transport;
	struct nvme_address address;
	void *listening; /* the transport's own */
	uint16_t id;
	unsigned int listener_count;
	unsigned int secure_listener_count;
	TAILQ_HEAD(, nvmf_queue) queues;
	TAILQ_ENTRY(nvmf_port) link;
};

enum nvmf_request_state {
	NVMF_REQUEST_FREE,
	NVMF_REQUEST_ARRIVING,
	NVMF_REQUEST_WAITING, /* for a buffer, or for room on the wire */
	NVMF_REQUEST_FETCHING,
	NVMF_REQUEST_PARKED, /* half of a fused pair, while the other comes or runs */
	NVMF_REQUEST_AT_DEVICE,
	NVMF_REQUEST_FLUSHING_ALL,
	NVMF_REQUEST_AT_CONTROL,
	NVMF_REQUEST_RESPONDING,
};

/* One slot of a queue. It carries a command from the wire to the device and back. */
struct nvmf_request {
	struct nvme_command command;

	struct nvmf_queue *queue;
	TAILQ_ENTRY(nvmf_request) link; /* the transport's while fetching or responding */
	/*
	 * The command's data, with the length that the host gave. Unless it is `buffer` or lies in
	 * `inbox`, it is another's memory and good for this turn alone. In a response it is NULL if
	 * none is due.
	 */
	struct iovec data;
	void *buffer;
	struct nvmf_inbox *inbox;
	uint64_t result;
	uint64_t arrived_at;
	enum nvme_status status;
	uint16_t tag;
	uint8_t state;
	bool abort_requested;
	uint16_t fenced;   /* the status that ends it, if its host has lost the namespace */
	bool used_at_once; /* a hint while fetching: the data need not outlast the turn */

	uint32_t bytes_fetched; /* the transport's, as is the next */
	bool solicited;
	uint32_t step;		      /* of a command that takes several I/Os */
	uint64_t namespace_serial;    /* 0 until the command has met its namespace */
	struct nvmf_request *partner; /* in a fused pair */
	union {
		struct bdev_io io;
		struct nvmf_flush flush;
		struct iovec pair_data[2]; /* of the first of a pair, once it is parked */
	};
	struct message message;
};

TAILQ_HEAD(nvmf_request_list, nvmf_request);

struct nvmf_queue {
	/* Fixed when it is accepted. */
	const struct nvmf_transport_ops *ops;
	struct nvmf_port *port;
	struct reactor *reactor;
	bool sends_later; /* so the data of a response must be the request's own buffer */
	/* Where a host describes its queue before Connect, that must agree. Else the size is 0. */
	uint16_t announced_id;
	uint16_t announced_size;
	struct nvmf_source *source;
	size_t reserved_bytes;	/* what the transport sets aside for it at once */
	const char *tls_cipher; /* set before the first command, and NULL without TLS */

	/* Set by the control thread while it has the Connect command, then fixed. */
	struct nvmf_controller *controller;
	struct nvmf_request *more_requests;
	uint32_t capsule_data_limit;
	uint16_t id;
	uint16_t size;
	bool no_flow_control;

	/* Owned by the reactor. The transport sets the first four. */
	struct nvmf_inbox *inbox; /* that this turn's data is in, if any */
	uint32_t buffers_on_wire; /* that requests have yielded, and the host has yet to take */
	bool congested;		  /* reads wait until nvmf_queue_resume() */
	bool stable_data;	  /* no other thread may change the data of a response */
	bool wants_inbox;	  /* its last write was to a device that can use one */
	bool connected;
	bool admitted;	 /* connected, and authenticated if it must be */
	bool carries_io; /* admitted, and no admin queue */
	bool paused;	 /* no command starts */
	bool frozen;	 /* and its wire is left alone */
	bool turned_away;
	bool draining;
	bool closed;
	bool wire_released;
	bool abort_succeeded;
	bool overdue;
	uint16_t usable_slots;
	uint16_t fresh_slot;
	uint16_t head;
	uint16_t head_limit;
	uint16_t outstanding;
	uint16_t last_holder; /* a tag that had a buffer */
	uint32_t keep_alive_ms;
	uint64_t opened_at;
	struct nvmf_request_list free_requests;
	struct nvmf_request_list waiting;
	struct nvmf_request *fused_first; /* until the next command comes */
	struct timer retry;
	struct timer
		silence; /* the limits on Connect and authentication, then the keep-alive timeout */
	struct deferred idle;
	struct message closed_message;
	struct message gone_message;
	struct nvmf_traffic traffic;
	struct nvmf_request first_request;

	/* Owned by the control thread. */
	struct nvme_address local;
	struct nvme_address peer;
	bool leaving;
	bool is_bequeathed;
	bool is_stranger;  /* not admitted yet */
	bool is_counted;   /* against the limit on strangers */
	uint64_t tls_host; /* the serials of the host that its TLS identity named, and of the key */
	uint64_t tls_key;
	struct nvmf_job *job; /* while that waits for its turn */
	struct nvmf_authentication *authentication;
	TAILQ_ENTRY(nvmf_queue) stranger_link;
	TAILQ_ENTRY(nvmf_queue) port_link;
	TAILQ_ENTRY(nvmf_queue) controller_link;
};

void nvmf_transport_register(const struct nvmf_transport_ops *ops);

/*
 * On the control thread, with a zeroed queue whose addresses are set. Chooses its reactor, from
 * `numa_node` if that has any. The transport then has nvmf_queue_open() called there.
 */
void nvmf_queue_accept(struct nvmf_queue *queue, struct nvmf_port *port, int numa_node);

enum nvmf_tls_use { NVMF_TLS_UNUSED, NVMF_TLS_OPTIONAL, NVMF_TLS_REQUIRED };

/* On the control thread. */
enum nvmf_tls_use nvmf_port_tls_use(const struct nvmf_port *port);

/* Cryptography for a connection. It runs on a worker, and the addresses that ask take turns. */
struct nvmf_job {
	struct nvmf_queue *queue;	    /* which must last until the job is done */
	void (*work)(struct nvmf_job *job); /* skipped if the queue is leaving */
	void (*done)(struct nvmf_job *job); /* on the control thread */
	bool has_worked;
	TAILQ_ENTRY(nvmf_job) link;
};

/* On the control thread. */
void nvmf_job_submit(struct nvmf_job *job);
/* For a job's work: the TLS key of a host there. Connect then admits that host alone. */
bool nvmf_job_find_psk(struct nvmf_job *job, const struct psk_name *name,
		       struct nvme_secret *secret);

/* The rest run on the queue's reactor. */
void nvmf_queue_open(struct nvmf_queue *queue);
/* Takes back every request that the transport has. May be repeated. */
void nvmf_queue_close(struct nvmf_queue *queue);
/* After closing: the transport has no watch, timer or work left, and the queue may be freed. */
void nvmf_queue_release_wire(struct nvmf_queue *queue);
void nvmf_queue_resume(struct nvmf_queue *queue);

/* NULL if the host has more commands outstanding than the queue has slots. */
struct nvmf_request *nvmf_request_take(struct nvmf_queue *queue, const void *command);
struct nvmf_request *nvmf_request_by_tag(struct nvmf_queue *queue, uint16_t tag);
/* Gives the request a buffer even if the pool is at its limit. False if memory is out. */
bool nvmf_request_force_buffer(struct nvmf_request *request, size_t bytes);
/* Has the request hold these bytes of its queue's inbox, if they lie there, and need no buffer. */
bool nvmf_request_hold(struct nvmf_request *request, const void *data, size_t bytes);
/* Counts what nvmf_get_stats reports. */
void nvmf_count_copy(size_t bytes);
/* Hands the request's buffer over to the caller. */
void *nvmf_request_yield_buffer(struct nvmf_request *request);

/* Sets `data` by an SGL that should point into these bytes of the capsule, or name no data. */
enum nvme_status nvmf_request_locate_in_capsule(struct nvmf_request *request, uint8_t *data,
						uint32_t bytes);
/* With `data` set: its length, and its address if it came in the capsule. A failure is answered. */
void nvmf_request_start(struct nvmf_request *request, enum nvme_status status);
void nvmf_request_fetched(struct nvmf_request *request, enum nvme_status status);
/* The response's data is borrowed and cannot be sent this turn; the read will run again. */
void nvmf_request_postpone(struct nvmf_request *request);
void nvmf_request_free(struct nvmf_request *request);

static inline struct nvme_completion nvmf_completion_of(const struct nvmf_request *request)
{
	const struct nvmf_queue *queue = request->queue;
	bool connected = queue->connected;

	return (struct nvme_completion){
		.result = htole64(request->result),
		.queue_head =
			htole16(connected && queue->no_flow_control ? UINT16_MAX : queue->head),
		.queue_id = htole16(connected ? queue->id : 0),
		.command_id = request->command.id,
		.status = htole16((uint16_t)(request->status << 1)),
	};
}
