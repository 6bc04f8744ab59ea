/*
 * The iSCSI target, with initiators at the ends of socket pairs. Its portal is on loopback.
 *
 * OPEN_IQN admits anyone. Its LUN 0 is a RAM disk, and LUN 1 is a disk whose I/O ends in a later
 * turn. GUARDED_IQN requires CHAP, with the secrets of auth group 1.
 */
#pragma once

#include "tests/fuzz/link.h"
#include "transports/iscsi/sessions.h"

#define OPEN_IQN "iqn.2026-01.org.example:open"
#define GUARDED_IQN "iqn.2026-01.org.example:guarded"
#define SERVED_USER "host"
#define SERVED_SECRET "the secret"

/* A target's `start_await`. */
void iscsi_served_start_await(void);
/* Around each input. Close the links first. */
void iscsi_served_begin_await(void);
void iscsi_served_end_await(void);

/* Returns the target's end. */
int iscsi_served_dial(struct link *link, struct sockaddr_storage *peer);
/* Takes the next whole PDU that link_drain() has got. One that is malformed is a finding. */
bool iscsi_served_receive(struct link *link, const struct iscsi_parameters *agreed,
			  struct iscsi_header *header);
