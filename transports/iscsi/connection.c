/* A session's socket on its reactor, from the end of its login until it is closed. */
#include <string.h>

#include "core/log.h"
#include "transports/iscsi/session.h"

/* For an initiator that does not read its last answer. */
enum { FAREWELL_MS = 5000 };

static bool takes_input(const struct iscsi_session *session)
{
	return !session->is_paused && !session->farewell;
}

void iscsi_connection_update_watch(struct iscsi_session *session)
{
	watch_change(&session->watch, (takes_input(session) ? EPOLLIN : 0) |
					      (session->sender.is_blocked ? EPOLLOUT : 0));
}

static void on_ready(struct watch *watch, uint32_t events)
{
	struct iscsi_session *session = CONTAINER_OF(watch, struct iscsi_session, watch);

	if (UNLIKELY(events & EPOLLOUT))
		iscsi_flush(session);
	if (session->is_closed || !(events & ~EPOLLOUT))
		return;
	if (LIKELY(takes_input(session)))
		iscsi_receive(session);
	else if (events & (EPOLLERR | EPOLLHUP))
		iscsi_connection_close(session);
}

/* One look in each interval, so that a PDU costs no reading of the clock. */
static void check_silence(struct timer *timer)
{
	struct iscsi_session *session = CONTAINER_OF(timer, struct iscsi_session, silence);
	bool is_silent = !session->was_heard && !session->is_paused;

	if (session->farewell || (is_silent && session->is_pinged)) {
		if (!session->farewell)
			log_warning("iSCSI initiator %s at %s is disconnected: it has not answered "
				    "a ping for %u s",
				    session->terms.visitor.name.text, session->peer.host,
				    session->ping_timeout_s);
		iscsi_connection_close(session);
		return;
	}
	session->was_heard = false;
	session->is_pinged = is_silent;
	if (is_silent && session->terms.node)
		iscsi_ping(session);
	timer_arm(timer, ticks_after_ms(UINT64_C(1000) * (is_silent ? session->ping_timeout_s
								    : session->ping_after_s)));
}

static void flush_deferred(struct deferred *flush)
{
	iscsi_flush(CONTAINER_OF(flush, struct iscsi_session, sender.flush));
}

static void retry(struct timer *timer)
{
	iscsi_commands_resume(CONTAINER_OF(timer, struct iscsi_session, retry));
}

void iscsi_connection_open(struct iscsi_session *session)
{
	session->parameters = session->terms.parameters;
	session->stat_sn = session->terms.stat_sn;
	session->exp_cmd_sn = session->terms.cmd_sn;
	session->window_free = iscsi_window(&session->terms);
	session->spares_free = ISCSI_SPARE_TASKS;
	TAILQ_INIT(&session->free);
	TAILQ_INIT(&session->receiving);
	TAILQ_INIT(&session->waiting);
	TAILQ_INIT(&session->sender.ready);
	session->sender.flush.run = flush_deferred;
	session->retry.expired = retry;
	session->silence.expired = check_silence;
	session->watch.ready = on_ready;
	if (session->ping_after_s)
		timer_arm(&session->silence,
			  ticks_after_ms(UINT64_C(1000) * session->ping_after_s));

	int rc = watch_start(&session->watch, takes_input(session) ? EPOLLIN : 0);
	if (rc) {
		log_error("iSCSI initiator at %s is disconnected: cannot watch its socket (%s)",
			  session->peer.host, strerror(-rc));
		iscsi_connection_close(session);
	}
}

/* Deferred, since the callback that has ended the last task may still use the session. */
static void leave(struct deferred *flush)
{
	reactor_send(&control_reactor,
		     &CONTAINER_OF(flush, struct iscsi_session, sender.flush)->gone);
}

void iscsi_connection_close(struct iscsi_session *session)
{
	struct iscsi_sender *sender = &session->sender;

	if (session->is_closed)
		return;
	session->is_closed = true;
	session->farewell = NULL;
	watch_stop(&session->watch);
	iscsi_close_socket(session->watch.fd);
	timer_cancel(&session->silence);
	deferred_cancel(&sender->flush);
	sender->flush.run = leave;
	if (sender->rest_buffer)
		buffer_release(sender->rest_buffer);
	if (session->terms.node)
		scsi_abort_all(&session->nexus);
	for (uint32_t i = 0; i < session->fresh_count; i++)
		if (session->tasks[i].state != TASK_FREE && session->tasks[i].state != TASK_AWAY)
			iscsi_task_free(&session->tasks[i]);
	timer_cancel(&session->retry);
	if (session->away_count == 0)
		deferred_schedule(&sender->flush);
}

void iscsi_connection_say_farewell(struct iscsi_task *task)
{
	struct iscsi_session *session = task->session;

	session->farewell = task;
	if (session->terms.node)
		scsi_abort_all(&session->nexus);
	iscsi_connection_update_watch(session);
	timer_arm(&session->silence, ticks_after_ms(FAREWELL_MS));
	iscsi_task_move(task, session->away_count ? TASK_UNLISTED : TASK_RESPONDING);
}

void iscsi_connection_fail(struct iscsi_session *session, const struct iscsi_header *header,
			   enum iscsi_rejection reason, const char *why)
{
	struct iscsi_task *task = header ? iscsi_reject(session, header, reason) : NULL;

	log_warning("iSCSI initiator %s at %s is disconnected: %s",
		    session->terms.visitor.name.text, session->peer.host, why);
	if (task)
		iscsi_connection_say_farewell(task);
	else
		iscsi_connection_close(session);
}

void iscsi_connection_set_paused(struct iscsi_session *session, bool is_paused)
{
	if (session->is_closed)
		return;
	session->is_paused = is_paused;
	session->was_heard = true;
	iscsi_connection_update_watch(session);
	iscsi_commands_resume(session);
}
