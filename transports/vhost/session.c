#include "transports/vhost/session.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/log.h"
#include "core/placement.h"

enum { SESSIONS_MAX = 16 };
/* Messages come in runs, and each would stop the queues again. */
enum { QUIET_MS = 1, HELD_BACK_MS = 10 };

static bool is_paused;
static struct event progress;

#define FOR_EACH_SESSION(session)                                                     \
	for (struct vhost_controller *each_ = TAILQ_FIRST(&vhost_controllers); each_; \
	     each_ = TAILQ_NEXT(each_, link))                                         \
		TAILQ_FOREACH(session, &each_->sessions, link)

static void on_queue_stopped(struct message *message)
{
	struct vhost_queue *queue = CONTAINER_OF(message, struct vhost_queue, stopped);
	struct vhost_session *session = queue->session;

	vhost_library_set_position(&session->library, queue->index, queue->next_used);
	session->rings[queue->index].queue = NULL;
	session->running--;
	vhost_queue_free(queue);
	event_signal(&session->changed);
	event_signal(&progress);
}

static void stop_queues(struct vhost_session *session)
{
	session->needs_start = true;
	for (unsigned int i = 0; i < VHOST_QUEUES_MAX; i++)
		if (session->rings[i].queue)
			vhost_queue_stop(session->rings[i].queue);
}

void vhost_session_stop_queues_await(struct vhost_session *session)
{
	stop_queues(session);
	while (session->running)
		event_await(&session->changed);
}

static struct reactor *choose_reactor(const struct vhost_controller *controller)
{
	return placement_choose_among(&controller->cores, controller->numa_node);
}

static void start_queues(struct vhost_session *session)
{
	struct error error;

	session->needs_start = false;
	/*
	 * SCSI's control queue comes last, so that its requests find the commands that they name.
	 */
	for (unsigned int i = VHOST_QUEUES_MAX; i--;) {
		struct vhost_ring_setup *ring = &session->rings[i];

		/* After an upgrade that has failed, it may still be waiting for its device. */
		if (ring->queue && !vhost_queue_go_on(ring->queue))
			session->needs_start = true;
		if (ring->queue || !ring->has_kick || ring->is_disabled)
			continue;
		if (!ring->reactor && !session->home)
			ring->reactor = choose_reactor(session->controller);
		if (vhost_queue_start(session, i, session->home ? session->home : ring->reactor,
				      on_queue_stopped, &ring->queue, &error))
			log_warning("vhost controller %s: queue %u cannot start: %s",
				    session->controller->name, i, error.text);
		else
			session->running++;
	}
}

/*
 * A session that has gone may be this guest's last. One of its writes, were it still at the device,
 * could land on top of what the guest writes once that request has been made again and answered.
 */
static bool is_held_back(const struct vhost_session *session)
{
	const struct vhost_session *other;

	TAILQ_FOREACH(other, &session->controller->sessions, link)
		if (other->is_gone && other->running)
			return true;
	return setting_is_restoring(vhost_controller_setting(session->controller));
}

static void end(struct vhost_session *session)
{
	if (session->is_gone)
		return;
	session->is_gone = true;
	watch_stop(&session->socket);
	shutdown(session->socket.fd, SHUT_RDWR);
	stop_queues(session);
	event_signal(&session->changed);
}

/* A hang-up is heard at any time, since the task may be waiting for I/O that only an abort ends. */
static void on_socket(struct watch *watch, uint32_t events)
{
	struct vhost_session *session = CONTAINER_OF(watch, struct vhost_session, socket);

	if (events != EPOLLIN) {
		end(session);
		return;
	}
	watch_change(watch, EPOLLRDHUP);
	event_signal(&session->changed);
}

static int receive_await(struct vhost_session *session, struct vhost_message *message,
			 struct error *error)
{
	uint64_t start_at = ticks_after_ms(QUIET_MS);
	int rc = 0;

	while (!session->is_gone &&
	       (rc = vhost_message_receive(session->socket.fd, message)) == -EAGAIN) {
		if (session->needs_start && !is_paused && ticks_now() >= start_at) {
			if (!is_held_back(session))
				start_queues(session);
			start_at = ticks_after_ms(HELD_BACK_MS);
		}
		watch_change(&session->socket, EPOLLIN | EPOLLRDHUP);
		if (session->needs_start && !is_paused)
			event_until_await(&session->changed, start_at);
		else
			event_await(&session->changed);
	}
	if (session->is_gone)
		return -EPIPE;
	return rc ? error_set(error, rc, "cannot receive a message: %s", strerror(-rc)) : 0;
}

static int converse_await(struct vhost_session *session, struct error *error)
{
	int rc = 0;

	while (rc == 0) {
		struct vhost_message message = {0};

		if ((rc = receive_await(session, &message, error)) == 0)
			rc = vhost_session_handle_await(session, &message, error);
		vhost_message_close_fds(&message);
		task_yield_await();
	}
	return rc;
}

static int serve_await(struct vhost_session *session, struct error *error)
{
	const struct vhost_controller *controller = session->controller;
	int rc = vhost_library_open_await(&session->library, controller->listener.address.sun_path,
					  vhost_features_of(controller),
					  vhost_protocol_features_of(controller), error);

	if (rc)
		return rc;
	rc = converse_await(session, error);
	end(session);
	vhost_session_stop_queues_await(session);
	vhost_memory_forget_await(&session->memory);
	vhost_library_close_await(&session->library);
	vhost_inflight_unmap(&session->inflight);
	return rc;
}

static void destroy(struct vhost_session *session)
{
	struct vhost_controller *controller = session->controller;

	end(session);
	if (controller->kind->close_session)
		controller->kind->close_session(session);
	for (unsigned int i = 0; i < VHOST_QUEUES_MAX; i++)
		if (session->rings[i].reactor)
			placement_release(session->rings[i].reactor, false);
	if (session->home)
		placement_release(session->home, false);
	if (session->notice_fd >= 0)
		close(session->notice_fd);
	close(session->socket.fd);
	TAILQ_REMOVE(&controller->sessions, session, link);
	free(session);
	event_signal(&progress);
}

static void run(void *argument)
{
	struct vhost_session *session = argument;
	struct error error;

	log_info("vhost controller %s: process %d has connected", session->controller->name,
		 session->pid);
	if (serve_await(session, &error) == -EPIPE)
		log_info("vhost controller %s: process %d has gone", session->controller->name,
			 session->pid);
	else
		log_warning("vhost controller %s: process %d is cut off: %s",
			    session->controller->name, session->pid, error.text);
	destroy(session);
}

/* Asks the socket, so that what follows a guest's end never finds it still there. */
static bool has_hung_up(const struct vhost_session *session)
{
	return poll(&(struct pollfd){session->socket.fd, POLLRDHUP}, 1, 0) > 0;
}

/*
 * A guest that returns while its last session drains gets that one's number, and its reservations.
 */
static unsigned int free_slot(const struct vhost_controller *controller)
{
	const struct vhost_session *session;
	unsigned int taken = 0, count = 0;

	TAILQ_FOREACH(session, &controller->sessions, link) {
		taken |= has_hung_up(session) ? 0 : 1U << session->slot;
		count++;
	}
	return count < SESSIONS_MAX ? (unsigned int)__builtin_ctz(~taken) : SESSIONS_MAX;
}

void vhost_session_accept(struct vhost_controller *controller, int fd)
{
	unsigned int slot = free_slot(controller);
	struct vhost_session *session =
		slot < SESSIONS_MAX ? calloc(1, controller->kind->session_bytes) : NULL;
	struct ucred peer = {0};

	if (session)
		session->socket = (struct watch){on_socket, fd};
	if (!session || watch_start(&session->socket, EPOLLRDHUP)) {
		log_warning("vhost controller %s turns a connection away, since %s",
			    controller->name,
			    slot < SESSIONS_MAX ? "memory is short" : "it has all that it may");
		free(session);
		close(fd);
		return;
	}
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	session->controller = controller;
	session->library.vid = session->notice_fd = -1;
	session->slot = slot;
	session->id = controller->sessions_made++;
	session->pid = peer.pid;
	snprintf(session->name, sizeof(session->name), "%ss%u", controller->name, slot);
	TAILQ_INSERT_TAIL(&controller->sessions, session, link);
	if (controller->kind->keeps_to_one_reactor)
		session->home = choose_reactor(controller);
	if (controller->kind->open_session)
		controller->kind->open_session(session);
	if (task_start_service(run, session))
		destroy(session);
}

/* If the channel is full, the front end has such a notice yet to read. */
void vhost_session_announce_change(const struct vhost_session *session)
{
	if (session->notice_fd >= 0)
		vhost_message_send(
			session->notice_fd,
			&(struct vhost_message){{MESSAGE_CONFIG_CHANGED, MESSAGE_VERSION}});
}

const struct vhost_session *vhost_session_attached(const struct vhost_controller *controller)
{
	const struct vhost_session *session;

	TAILQ_FOREACH(session, &controller->sessions, link)
		if (!has_hung_up(session))
			break;
	return session;
}

void vhost_sessions_report(const struct vhost_controller *controller, struct arena *arena,
			   struct api_vhost_session_list *report)
{
	const struct vhost_session *session;

	if (TAILQ_EMPTY(&controller->sessions) || !ARENA_LIST(arena, report, SESSIONS_MAX))
		return;
	TAILQ_FOREACH(session, &controller->sessions, link) {
		struct api_vhost_session *item = &report->items[report->count++];

		*item = (struct api_vhost_session){session->library.vid, session->id, session->name,
						   .pid = session->pid};
		for (unsigned int i = 0; i < VHOST_QUEUES_MAX; i++) {
			const struct vhost_ring_setup *ring = &session->rings[i];

			item->max_queues += ring->has_kick;
			if (ring->queue)
				item->inflight_task_cnt += LOAD_RELAXED(&ring->queue->busy_count);
		}
		item->started = item->max_queues && !session->is_gone;
	}
}

void vhost_sessions_end(struct vhost_controller *controller)
{
	struct vhost_session *session;

	TAILQ_FOREACH(session, &controller->sessions, link)
		end(session);
}

void vhost_sessions_gone_await(const struct vhost_controller *controller)
{
	while (!TAILQ_EMPTY(&controller->sessions))
		event_await(&progress);
}

void vhost_sessions_pause(void)
{
	struct vhost_session *session;

	is_paused = true;
	FOR_EACH_SESSION(session)
		stop_queues(session);
}

static const struct vhost_session *find_running(void)
{
	const struct vhost_session *session;

	FOR_EACH_SESSION(session)
		if (session->running)
			return session;
	return NULL;
}

int vhost_sessions_drain_await(uint64_t deadline, struct error *error)
{
	while (find_running() && event_until_await(&progress, deadline) == 0)
		continue;

	const struct vhost_session *session = find_running();
	if (!session)
		return 0;
	return error_set(error, -ETIMEDOUT,
			 "I/O of vhost controller %s has not ended in time; see to its device",
			 session->controller->name);
}

void vhost_sessions_resume(void)
{
	struct vhost_session *session;

	is_paused = false;
	FOR_EACH_SESSION(session)
		event_signal(&session->changed);
}
