/*
 * One front end's connection to a controller. It belongs to the control thread, where a task of
 * its own handles its messages. No queue runs while a message changes anything, so reactors read
 * all of this without a lock, and no I/O can touch memory that has been unmapped or given back.
 */
#pragma once

#include "transports/vhost/controller.h"
#include "transports/vhost/queue.h"

/* The start of each kind's own. */
struct vhost_session {
	struct vhost_controller *controller;
	atomic_bool is_gone; /* its requests get no answer */
	uint64_t features;
	struct vhost_guest_memory memory;
	struct vhost_inflight inflight;
	struct vhost_library library;
	LIST_HEAD(, vhost_queue) whole_queues; /* those that are taking; the home reactor's */

	struct watch socket;
	struct event changed;
	int notice_fd;	   /* -1 if the front end has given none */
	unsigned int slot; /* the lowest number that no other that was connected had */
	uint32_t id;
	pid_t pid;
	char name[VHOST_NAME_MAX + 16];
	struct reactor *home; /* for a kind that keeps to one reactor */
	unsigned int running;
	bool needs_start;
	struct vhost_ring_setup {
		unsigned int size;
		bool has_kick;
		bool is_disabled;
		struct reactor *reactor; /* chosen when it first runs */
		struct vhost_queue *queue;
	} rings[VHOST_QUEUES_MAX];
	TAILQ_ENTRY(vhost_session) link;
};

/* Takes over the socket. */
void vhost_session_accept(struct vhost_controller *controller, int fd);
/* Returns when no request is left. Those that are ready start again when the messages pause. */
void vhost_session_stop_queues_await(struct vhost_session *session);
/* Has the front end read the device's configuration again. */
void vhost_session_announce_change(const struct vhost_session *session);

/* NULL if no front end is connected. */
const struct vhost_session *vhost_session_attached(const struct vhost_controller *controller);
void vhost_sessions_report(const struct vhost_controller *controller, struct arena *arena,
			   struct api_vhost_session_list *report);
/* Closes their connections, and aborts their requests. */
void vhost_sessions_end(struct vhost_controller *controller);
void vhost_sessions_gone_await(const struct vhost_controller *controller);

/* For all controllers. */
void vhost_sessions_pause(void);
int vhost_sessions_drain_await(uint64_t deadline, struct error *error);
void vhost_sessions_resume(void);

/* protocol.c */
uint64_t vhost_features_of(const struct vhost_controller *controller);
uint64_t vhost_protocol_features_of(const struct vhost_controller *controller);
/* Acts on a message, and answers it. A failure ends the session. */
int vhost_session_handle_await(struct vhost_session *session, struct vhost_message *message,
			       struct error *error);
