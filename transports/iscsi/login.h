/* Connections that are logging in. They belong to the control thread. */
#pragma once

#include <sys/socket.h>

#include "core/util.h"

struct iscsi_login_counts {
	uint64_t under_way;
	uint64_t admitted;
	uint64_t refused;
};

extern struct iscsi_login_counts iscsi_login_counts;

/* Takes over a socket that does not block. */
void iscsi_login_start(int fd, uint16_t portal_tag, const struct sockaddr_storage *peer);
/* A session has gone, and a login may have been waiting to replace it. */
void iscsi_logins_retry(void);
void iscsi_logins_clear(void);
