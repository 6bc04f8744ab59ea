#include "transports/iscsi/sessions.h"
#include "transports/socket/socket.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/log.h"
#include "core/placement.h"
#include "transports/iscsi/login.h"
#include "transports/iscsi/session.h"

/* Anyone may open one of those, so they have a limit of their own, and the oldest makes room. */
enum { DISCOVERY_SESSIONS_MAX = 256, LOOK_EVERY_US = 200 };

static TAILQ_HEAD(, iscsi_session) sessions = TAILQ_HEAD_INITIALIZER(sessions);
static size_t normal_count, discovery_count;
static uint8_t handles[(UINT16_MAX + 1) / NBBY];
static struct event session_gone;
static bool are_paused;

/* To close with input unread would reset the connection. */
void iscsi_close_socket(int fd)
{
	socket_discard(fd, INT32_MAX);
	close(fd);
}

uint16_t iscsi_session_new_handle(void)
{
	static uint16_t last;

	while (++last == 0 || isset(handles, last))
		continue;
	return last;
}

bool iscsi_sessions_are_full(void)
{
	return normal_count >= iscsi_options.max_sessions;
}

static struct iscsi_session *find_like(const struct iscsi_terms *terms)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link) {
		const struct iscsi_terms *other = &session->terms;

		if (terms->node && other->node == terms->node &&
		    other->visitor.portal_tag == terms->visitor.portal_tag &&
		    memcmp(other->isid, terms->isid, sizeof(terms->isid)) == 0 &&
		    strcmp(other->visitor.name.text, terms->visitor.name.text) == 0)
			break;
	}
	return session;
}

const struct iscsi_terms *iscsi_session_like(const struct iscsi_terms *terms)
{
	const struct iscsi_session *session = find_like(terms);

	return session ? &session->terms : NULL;
}

static void close_here(void *session)
{
	iscsi_connection_close(session);
}

static void end(struct iscsi_session *session)
{
	if (!session->is_ending)
		reactor_call(session->nexus.reactor, close_here, session);
	session->is_ending = true;
}

void iscsi_session_end_like(const struct iscsi_terms *terms)
{
	end(find_like(terms));
}

void iscsi_sessions_review(void)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link) {
		const struct iscsi_terms *terms = &session->terms;

		if (terms->node ? !iscsi_node_admits(terms->node, &terms->visitor)
				: !iscsi_portal_group_look_up(terms->visitor.portal_tag))
			end(session);
	}
}

void iscsi_sessions_end(void)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link)
		end(session);
}

void iscsi_sessions_gone_await(void)
{
	while (!TAILQ_EMPTY(&sessions))
		event_await(&session_gone);
}

static void free_session(struct message *gone)
{
	struct iscsi_session *session = CONTAINER_OF(gone, struct iscsi_session, gone), *other;
	struct iscsi_node *node = session->terms.node;

	if (session->has_reset_target)
		TAILQ_FOREACH(other, &sessions, link)
			if (other->terms.node == node && other != session)
				end(other);
	if (node) {
		log_info("%s has left %s", session->nexus.initiator_port, node->scsi.name);
		scsi_nexus_close(&session->nexus);
		iscsi_node_unref(node);
	}
	--*(node ? &normal_count : &discovery_count);
	clrbit(handles, session->terms.tsih);
	placement_release(session->nexus.reactor, !node);
	iscsi_conversation_end(&session->conversation);
	TAILQ_REMOVE(&sessions, session, link);
	free(session);
	event_signal(&session_gone);
	iscsi_logins_retry();
}

static void end_oldest_discovery(void)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link) {
		if (!session->terms.node && !session->is_ending) {
			end(session);
			return;
		}
	}
}

static void join_target(struct iscsi_session *session, struct iscsi_node *node)
{
	const struct iscsi_terms *terms = &session->terms;
	struct scsi_nexus *nexus = &session->nexus;

	snprintf(nexus->initiator_port, sizeof(nexus->initiator_port), "%s,i,0x%04x%08x",
		 terms->visitor.name.text, load_be16(terms->isid), load_be32(terms->isid + 2));
	nexus->target_port = terms->visitor.portal_tag;
	nexus->ops = &iscsi_nexus_ops;
	scsi_nexus_open(nexus, &node->scsi);
	node->references++;
	log_info("%s at %s has logged in to %s", nexus->initiator_port, session->peer.host,
		 node->scsi.name);
}

static void open_here(void *session)
{
	iscsi_connection_open(session);
}

void iscsi_session_start(int fd, const struct iscsi_terms *terms)
{
	static uint64_t next_id;
	struct iscsi_session *session =
		malloc(sizeof(*session) +
		       (iscsi_window(terms) + ISCSI_SPARE_TASKS) * sizeof(*session->tasks));

	if (!session) {
		log_error("iSCSI initiator %s is disconnected: memory has run out",
			  terms->visitor.name.text);
		close(fd);
		return;
	}
	*session = (struct iscsi_session){
		.watch.fd = fd,
		.is_paused = are_paused,
		.nexus.reactor = placement_choose(network_numa_node(&terms->visitor.local)),
		.terms = *terms,
		.peer = network_name_of(&terms->visitor.peer),
		.id = next_id++,
		.ping_after_s = iscsi_options.nop_timeout ? iscsi_options.nop_in_interval : 0,
		.ping_timeout_s = iscsi_options.nop_timeout,
		.gone.run = free_session,
	};
	if (terms->node)
		join_target(session, terms->node);
	else
		placement_make_light(session->nexus.reactor);
	if (!terms->node && discovery_count >= DISCOVERY_SESSIONS_MAX)
		end_oldest_discovery();
	++*(terms->node ? &normal_count : &discovery_count);
	setbit(handles, terms->tsih);
	TAILQ_INSERT_TAIL(&sessions, session, link);
	reactor_call(session->nexus.reactor, open_here, session);
}

/* The control thread waits meanwhile, so its list holds still. */
static void set_paused_here(void *unused)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link)
		if (session->nexus.reactor == this_reactor)
			iscsi_connection_set_paused(session, are_paused);
}

void iscsi_sessions_pause(void)
{
	are_paused = true;
	reactors_call(set_paused_here, NULL);
}

void iscsi_sessions_resume(void)
{
	are_paused = false;
	reactors_call(set_paused_here, NULL);
}

static void find_busy_here(void *busy)
{
	const struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link)
		if (session->nexus.reactor == this_reactor && session->terms.node &&
		    session->away_count)
			*(const struct iscsi_session *_Atomic *)busy = session;
}

int iscsi_sessions_drain_await(uint64_t deadline, struct error *error)
{
	for (;;) {
		const struct iscsi_session *_Atomic busy = NULL;

		reactors_call(find_busy_here, (void *)&busy);
		if (!busy)
			return 0;
		if (ticks_now() >= deadline)
			return error_set(error, -ETIMEDOUT,
					 "I/O to %s has not drained in time; see to its devices",
					 busy->terms.node->scsi.name);
		task_sleep_await(ticks_now() + ticks_from_us(LOOK_EVERY_US));
	}
}

static void note_closed_here(void *unused)
{
	struct iscsi_session *session;

	TAILQ_FOREACH(session, &sessions, link)
		if (session->nexus.reactor == this_reactor)
			session->is_ending |= session->is_closed;
}

void iscsi_sessions_report(struct arena *arena, struct api_iscsi_connection_list *report)
{
	const struct iscsi_session *session;

	if (!ARENA_LIST(arena, report, normal_count + discovery_count))
		return;
	reactors_call(note_closed_here, NULL);
	TAILQ_FOREACH(session, &sessions, link) {
		const struct iscsi_terms *terms = &session->terms;

		report->items[report->count++] = (struct api_iscsi_connection){
			.id = session->id,
			.cid = terms->cid,
			.tsih = terms->tsih,
			.state = session->is_ending ? "exiting" : "running",
			.login_phase = "full_feature_phase",
			.initiator_addr = session->peer.host,
			.target_addr = arena_printf(arena, "%s",
						    network_name_of(&terms->visitor.local).host),
			.target_node_name = terms->node ? terms->node->scsi.name : "",
			.thread_name = arena_printf(arena, "iscsi_poll_group_%u",
						    session->nexus.reactor->index),
			.initiator_name = terms->visitor.name.text,
			.pg_tag = terms->visitor.portal_tag,
			.chap_user = *terms->chap_user ? terms->chap_user : NULL,
			.header_digest = terms->parameters.header_digest,
			.data_digest = terms->parameters.data_digest,
		};
	}
}

struct api_iscsi_stats iscsi_stats_report(void)
{
	struct api_iscsi_stats stats = {
		.invalid = iscsi_login_counts.under_way,
		.logins = iscsi_login_counts.admitted,
		.refused_logins = iscsi_login_counts.refused,
	};
	const struct iscsi_session *session;

	reactors_call(note_closed_here, NULL);
	TAILQ_FOREACH(session, &sessions, link)
		++*(session->is_ending ? &stats.exiting : &stats.running);
	return stats;
}
