/* A login reads no byte past its own PDUs, so the socket passes to a reactor as it is. */
#include "transports/iscsi/login.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/log.h"
#include "transports/iscsi/admission.h"
#include "transports/socket/options.h"
#include "transports/socket/socket.h"

enum { LOGINS_MAX = 1024, FAIR_SHARE = 16, PATIENCE_MS = 15000 };

struct login {
	struct watch watch;
	struct timer deadline;
	struct network_name peer;
	TAILQ_ENTRY(login) link;
	bool is_settled; /* the last response is ready, and waits until a former session has gone */
	size_t received;
	struct iscsi_header request;
	uint8_t body[ISCSI_DEFAULT_SEGMENT_BYTES];
	uint8_t flags;
	struct iscsi_pairs answers;
	struct iscsi_admission admission;
};

struct iscsi_login_counts iscsi_login_counts;
static TAILQ_HEAD(, login) logins = TAILQ_HEAD_INITIALIZER(logins); /* the oldest first */

/* Returns its socket. */
static int forget(struct login *login)
{
	int fd = login->watch.fd;

	watch_stop(&login->watch);
	timer_cancel(&login->deadline);
	TAILQ_REMOVE(&logins, login, link);
	iscsi_login_counts.under_way--;
	free(login);
	return fd;
}

static void drop(struct login *login)
{
	iscsi_close_socket(forget(login));
}

/* It is short, and an initiator reads it before it sends more, so the socket has room. */
static bool respond(struct login *login, enum iscsi_login_status status)
{
	struct iscsi_terms *terms = &login->admission.terms;
	uint32_t length = status ? 0 : (uint32_t)login->answers.length;
	bool is_last = status == LOGIN_OK && login->is_settled;
	struct iscsi_header response = {
		.opcode = ISCSI_LOGIN_RESPONSE,
		.flags = status ? 0 : login->flags,
		.lengths = htobe32(length),
		.task_tag = login->request.task_tag,
		.stat_sn = htobe32(terms->stat_sn++),
		.exp_cmd_sn = htobe32(terms->cmd_sn),
		.max_cmd_sn = htobe32(terms->cmd_sn + (is_last ? iscsi_window(terms) - 1 : 0)),
		.login_status = htobe16(status),
	};
	struct iovec pieces[] = {
		{&response, sizeof(response)},
		{login->answers.text, length},
		{(uint8_t[4]){0}, iscsi_padding(length)},
	};

	memcpy(response.isid, login->request.isid, sizeof(response.isid));
	response.tsih = is_last ? htobe16(terms->tsih) : login->request.tsih;
	login->answers.length = 0;
	return socket_send(login->watch.fd, pieces, ARRAY_SIZE(pieces), 0) ==
	       (ssize_t)(sizeof(response) + roundup(length, 4));
}

static void refuse(struct login *login, enum iscsi_login_status status)
{
	const struct iscsi_admission *admission = &login->admission;
	const char *name = admission->terms.visitor.name.text,
		   *target = admission->target_name.text;

	LOG_AT(status == LOGIN_TRY_LATER ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
	       "iSCSI initiator %s%sat %s is refused%s%s: %s", name, *name ? " " : "",
	       login->peer.host, *target ? " by " : "", target, admission->refusal);
	iscsi_login_counts.refused++;
	respond(login, status);
	drop(login);
}

/* RFC 7143, 6.3.5: no command of the session that this replaces may reach a device after it. */
static void conclude(struct login *login)
{
	struct iscsi_terms *terms = &login->admission.terms;
	enum iscsi_login_status status = iscsi_admission_confirm(&login->admission);

	if (status) {
		refuse(login, status);
		return;
	}
	if (iscsi_session_like(terms)) {
		iscsi_session_end_like(terms);
		terms->tsih = 0; /* so that it is not missed when it has gone */
		watch_change(&login->watch, EPOLLRDHUP);
		return;
	}
	terms->tsih =
		login->request.tsih ? be16toh(login->request.tsih) : iscsi_session_new_handle();
	if (!respond(login, LOGIN_OK)) {
		drop(login);
		return;
	}

	const struct iscsi_terms settled = *terms;
	iscsi_login_counts.admitted++;
	iscsi_session_start(forget(login), &settled);
}

static void take_request(struct login *login)
{
	struct iscsi_admission *admission = &login->admission;

	login->received = 0;
	iscsi_pairs_append(&admission->offers, login->body, iscsi_data_length(&login->request));

	enum iscsi_login_status status =
		iscsi_admission_step(admission, &login->request, &login->flags, &login->answers);
	login->is_settled = admission->stage == STAGE_FULL_FEATURE;
	if (status)
		refuse(login, status);
	else if (login->is_settled)
		conclude(login);
	else if (!respond(login, LOGIN_OK))
		drop(login);
}

/* Says whether all has come. The login is dropped if its socket has closed. */
static bool receive(struct login *login, void *into, size_t start, size_t bytes)
{
	size_t done = login->received - start;

	if (done >= bytes)
		return true;

	ssize_t count = recv(login->watch.fd, (uint8_t *)into + done, bytes - done, 0);
	if (socket_has_ended(count)) {
		drop(login);
		return false;
	}
	login->received += (size_t)MAX(count, 0);
	return count == (ssize_t)(bytes - done);
}

static void on_ready(struct watch *watch, uint32_t events)
{
	struct login *login = CONTAINER_OF(watch, struct login, watch);
	const struct iscsi_header *request = &login->request;

	if (login->is_settled) {
		drop(login);
		return;
	}
	if (!receive(login, &login->request, 0, sizeof(*request)))
		return;
	if (iscsi_extra_header_bytes(request) || iscsi_data_length(request) > sizeof(login->body)) {
		login->admission.refusal =
			"what it has sent is not an iSCSI login of at most 8 KiB";
		refuse(login, LOGIN_MALFORMED);
	} else if (receive(login, login->body, sizeof(*request),
			   roundup(iscsi_data_length(request), 4))) {
		take_request(login);
	}
}

static void time_out(struct timer *timer)
{
	struct login *login = CONTAINER_OF(timer, struct login, deadline);

	log_warning("iSCSI initiator at %s is disconnected after %d s: %s", login->peer.host,
		    PATIENCE_MS / 1000,
		    login->is_settled ? "a device still has commands of its former session"
				      : "it has not logged in");
	drop(login);
}

/* An address that has many makes room itself, so a flood from one harms only that one. */
static void make_room(const char *host)
{
	struct login *login, *oldest = NULL;
	unsigned int count = 0;

	TAILQ_FOREACH(login, &logins, link)
		if (strcmp(login->peer.host, host) == 0 && count++ == 0)
			oldest = login;
	login = count >= FAIR_SHARE ? oldest : TAILQ_FIRST(&logins);
	log_warning("iSCSI initiator at %s is disconnected: %d others are logging in",
		    login->peer.host, LOGINS_MAX);
	drop(login);
}

void iscsi_login_start(int fd, uint16_t portal_tag, const struct sockaddr_storage *peer)
{
	const struct network_name name = network_name_of(peer);
	struct login *login = network_can_spare(fd) ? calloc(1, sizeof(*login)) : NULL;

	if (login)
		login->watch = (struct watch){on_ready, fd};
	if (!login || watch_start(&login->watch, EPOLLIN)) {
		log_error("iSCSI initiator at %s is refused: %s", name.host,
			  network_can_spare(fd) ? "memory has run out"
						: "descriptors have run out; raise ulimit -n");
		free(login);
		close(fd);
		return;
	}
	if (iscsi_login_counts.under_way == LOGINS_MAX)
		make_room(name.host);

	struct iscsi_visitor *visitor = &login->admission.terms.visitor;
	login->peer = name;
	visitor->peer = *peer;
	visitor->portal_tag = portal_tag;
	getsockname(fd, (struct sockaddr *)&visitor->local, &(socklen_t){sizeof(visitor->local)});
	tcp_options_apply(fd);
	login->deadline.expired = time_out;
	timer_arm(&login->deadline, ticks_after_ms(PATIENCE_MS));
	TAILQ_INSERT_TAIL(&logins, login, link);
	iscsi_login_counts.under_way++;
}

void iscsi_logins_retry(void)
{
	struct login *login, *next;

	TAILQ_FOREACH_SAFE(login, &logins, link, next)
		if (login->is_settled)
			conclude(login);
}

void iscsi_logins_clear(void)
{
	struct login *login, *next;

	TAILQ_FOREACH_SAFE(login, &logins, link, next)
		drop(login);
}
