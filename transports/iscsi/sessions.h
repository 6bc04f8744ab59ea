/* Sessions as the control thread sees them. Each has one connection, which a reactor serves. */
#pragma once

#include "transports/iscsi/keys.h"
#include "transports/iscsi/objects.h"

/* What a login has settled. */
struct iscsi_terms {
	struct iscsi_parameters parameters;
	struct iscsi_node *node; /* NULL for discovery */
	struct iscsi_visitor visitor;
	char chap_user[ISCSI_TEXT_MAX + 1];
	uint8_t isid[6];
	uint16_t tsih;
	uint16_t cid;
	uint32_t cmd_sn;
	uint32_t stat_sn;
};

/* The commands that may be under way. */
static inline uint32_t iscsi_window(const struct iscsi_terms *terms)
{
	return terms->node ? terms->node->queue_depth : 2;
}

/* The most data that we take in one PDU. */
static inline uint32_t iscsi_own_segment_bytes(const struct iscsi_terms *terms)
{
	return terms->node ? ISCSI_MAX_SEGMENT_BYTES : ISCSI_DEFAULT_SEGMENT_BYTES;
}

/* Takes over the socket, even if it fails. */
void iscsi_session_start(int fd, const struct iscsi_terms *terms);
uint16_t iscsi_session_new_handle(void);
bool iscsi_sessions_are_full(void);
/* The session between the same two ports, even if it is ending; or NULL. */
const struct iscsi_terms *iscsi_session_like(const struct iscsi_terms *terms);
void iscsi_session_end_like(const struct iscsi_terms *terms);

/* Ends those that could not log in now. None of their commands starts after this. */
void iscsi_sessions_review(void);
void iscsi_sessions_end(void);
void iscsi_sessions_gone_await(void);

/* As in core/front_end.h. A session that starts meanwhile is paused too. */
void iscsi_sessions_pause(void);
int iscsi_sessions_drain_await(uint64_t deadline, struct error *error);
void iscsi_sessions_resume(void);

/* So that the initiator still gets what was sent last. Any thread may call it. */
void iscsi_close_socket(int fd);
