/*
 * A reliable queue pair, for either side. A task of the control thread opens and closes it, and
 * in between it works on one reactor.
 */
#pragma once

#include "transports/rdma/lane.h"

/* What lasts until a work request has completed. */
struct rdma_work {
	void *subject; /* the owner's */
	void *buffer;  /* released then */
	/* Deregistered then. Such work must be signalled, and no later completion stands for it. */
	struct ibv_mr *region;
};

enum { RDMA_CHAIN_LENGTH = 64 };
/* As the count of retries to a receiver that is not ready. */
enum { RDMA_RETRY_FOR_EVER = 7 };

/* The work requests that one doorbell announces. */
struct rdma_chain {
	struct rdma_pair *pair;
	unsigned int count;
	size_t unsignalled_bytes;
	int failure;
	struct ibv_send_wr requests[RDMA_CHAIN_LENGTH];
	struct ibv_sge pieces[RDMA_CHAIN_LENGTH][2];
};

enum rdma_ending { RDMA_PEER_LEFT, RDMA_PAIR_FAILED, RDMA_PEER_OUT_OF_REACH };

/* Called on the reactor while the pair runs. Each may stop it. */
struct rdma_pair_ops {
	/* A message of at least `receive_bytes` is in that one of the pair's receives. */
	void (*received)(struct rdma_pair *pair, uint32_t index, const struct ibv_wc *entry);
	/* For work with a subject or a buffer, in the order of posting. */
	void (*completed)(struct rdma_pair *pair, const struct rdma_work *work);
	/* Adds what is ready to be sent, while there is room. Returns whether more is waiting. */
	bool (*fill)(struct rdma_pair *pair, struct rdma_chain *chain);
	/* Must stop it. */
	void (*broken)(struct rdma_pair *pair, enum rdma_ending ending, const char *cause);
};

struct rdma_plan {
	struct ibv_pd *domain; /* the device's, if it is to use I/O buffers */
	uint32_t depth;	       /* commands at once */
	uint32_t send_bytes;
	uint32_t receive_bytes;
	uint32_t data_bytes;	  /* that a message may have after those */
	uint32_t shared_receives; /* 0 for receives of its own */
};

struct rdma_pair {
	/* Set by its owner, on the control thread. The endpoint has joined its device. */
	const struct rdma_pair_ops *ops;
	struct rdma_endpoint endpoint;

	/* Fixed while it is open. */
	struct rdma_lane *lane;
	struct ibv_qp *qp;
	uint32_t number;
	uint32_t depth;
	uint32_t ring_size;
	uint32_t send_bytes;
	uint32_t inline_bytes;
	struct rdma_work *ring;
	uint8_t *heads; /* of the sends, one for each place in the ring */
	struct ibv_mr *head_region;
	struct rdma_receives *receives;

	/* Owned by the reactor. */
	RB_ENTRY(rdma_pair) node;
	uint32_t oldest;
	uint32_t next;
	uint32_t posted;
	uint32_t passed; /* of those, how many lie at or before one that has completed */
	bool attached;
	bool running;
	bool backlog;
	bool in_error;
	struct deferred flush;
	struct rdma_receives own_receives;

	/* Written once by the control thread, and published by `doomed`. */
	enum rdma_ending ending;
	const char *cause;
	atomic_bool doomed;
	struct message doom;

	/* Owned by the control thread. */
	LIST_ENTRY(rdma_pair) link;
	uint32_t entries_promised;
	bool closing;
	bool had_last_receive;
	struct event changed;
};

/* pair_setup.c, on the control thread. The next two do nothing to a pair that is not open. */
int rdma_pair_open_await(struct rdma_pair *pair, struct reactor *reactor,
			 const struct rdma_plan *plan, struct error *error);
/* It has stopped. With `gently`, what was posted gets a moment to arrive. */
void rdma_pair_disconnect_await(struct rdma_pair *pair, bool gently);
/* After that. From then on the device reaches no memory through it. Leaves the endpoint open. */
void rdma_pair_close_await(struct rdma_pair *pair);
/* Has `broken` called. `cause` must last. May be repeated. */
void rdma_pair_break(struct rdma_pair *pair, enum rdma_ending ending, const char *cause);
void rdma_pair_note_last_receive(struct rdma_pair *pair);
/* The `notify` of a pair that is connected. */
void rdma_pair_notify(struct rdma_endpoint *endpoint, const struct rdma_cm_event *event);

/* pair.c, on the reactor. Starting may find it broken already. */
void rdma_pair_start(struct rdma_pair *pair);
/* May be repeated, and needs no start. */
void rdma_pair_stop(struct rdma_pair *pair);
void rdma_pair_flush(struct rdma_pair *pair);
void rdma_pair_complete(struct rdma_pair *pair, const struct ibv_wc *entry);
void rdma_pair_meet_doom(struct message *message);
/* For when the queue pair has been destroyed. */
void rdma_pair_release_work(struct rdma_pair *pair);

/* `fill` is called when the current callback has returned. */
static inline void rdma_pair_flush_soon(struct rdma_pair *pair)
{
	deferred_schedule(&pair->flush);
}

static inline bool rdma_pair_has_room(const struct rdma_pair *pair, uint32_t requests)
{
	return pair->posted + requests <= pair->ring_size;
}

/* Has the last request raise a completion. */
static inline void rdma_chain_signal(struct rdma_chain *chain)
{
	chain->requests[chain->count - 1].send_flags |= IBV_SEND_SIGNALED;
	chain->unsignalled_bytes = 0;
}

/* The work that is not yet complete, counted from the oldest. */
static inline struct rdma_work *rdma_pair_work_at(const struct rdma_pair *pair, uint32_t offset)
{
	return &pair->ring[(pair->oldest + offset) % pair->ring_size];
}

/* The request may be changed until the next is added. */
struct ibv_send_wr *rdma_chain_add(struct rdma_chain *chain, enum ibv_wr_opcode opcode,
				   struct rdma_work work);
/* A send of the plan's `send_bytes`, which are copied. */
struct ibv_send_wr *rdma_chain_add_send(struct rdma_chain *chain, const void *head,
					struct rdma_work work);
/* Gives the last request data, in registered memory. */
void rdma_chain_add_data(struct rdma_chain *chain, void *memory, uint32_t bytes,
			 const struct ibv_mr *region);
