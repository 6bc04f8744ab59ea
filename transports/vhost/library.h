/*
 * DPDK's vhost library, which negotiates features, maps the guest's memory, finds the rings and
 * interrupts the guest.
 *
 * It has one thread for all sockets, which blocks on them, answers each message as soon as it has
 * read it, and unmaps memory as soon as it is told to. So no front end talks to it. Each session
 * has a private connection to it instead, and passes on a message only when that is whole, has
 * been checked, and can do no harm. Nothing waits in a callback, and a front end or a device that
 * stalls holds up only its own session.
 */
#pragma once

#include <sys/un.h>

#include "core/task.h"
#include "transports/vhost/chain.h"

/* The control thread's. */
struct vhost_library {
	int vid;
	uint64_t features; /* those that it offers */
	struct sockaddr_un address;
	struct watch socket;
	struct event readable;
	LIST_ENTRY(vhost_library) link;
};

struct vhost_ring {
	struct vring_desc *descriptors;
	struct vring_avail *available;
	struct vring_used *used;
	unsigned int size;
	int kick_fd;
};

/* A socket lies beside `path` for a moment, with two more characters to its name. */
int vhost_library_open_await(struct vhost_library *library, const char *path, uint64_t features,
			     uint64_t protocol_features, struct error *error);
/* Unmaps the guest's memory, and closes the descriptors of its rings. */
void vhost_library_close_await(struct vhost_library *library);

/* Each returns when the library has acted on the message. This one replaces it by the answer. */
int vhost_library_ask_await(struct vhost_library *library, struct vhost_message *message,
			    struct error *error);
int vhost_library_tell_await(struct vhost_library *library, const struct vhost_message *message,
			     struct error *error);

int vhost_library_get_memory(const struct vhost_library *library, struct vhost_guest_memory *memory,
			     struct error *error);
/* Set its size first. False unless all of it lies in `memory`, and is aligned. */
bool vhost_library_get_ring(const struct vhost_library *library, unsigned int index,
			    const struct vhost_guest_memory *memory, struct vhost_ring *ring);
/* Where a ring has stopped, which the front end will ask. */
void vhost_library_set_position(const struct vhost_library *library, unsigned int index,
				uint16_t position);

/* On a reactor. Unless the guest has asked for none. False means: try again soon. */
bool vhost_library_interrupt(const struct vhost_library *library, unsigned int index);
