/* A login's decisions (RFC 7143, 6.3), apart from its socket. For the control thread. */
#pragma once

#include "transports/iscsi/chap.h"
#include "transports/iscsi/sessions.h"

/* The class and the detail (RFC 7143, 11.13.5). */
enum iscsi_login_status {
	LOGIN_OK = 0x0000,
	LOGIN_MALFORMED = 0x0200,
	LOGIN_NOT_PROVED = 0x0201,
	LOGIN_FORBIDDEN = 0x0202,
	LOGIN_NOT_FOUND = 0x0203,
	LOGIN_BAD_VERSION = 0x0205,
	LOGIN_TOO_MANY_CONNECTIONS = 0x0206,
	LOGIN_MISSING_KEY = 0x0207,
	LOGIN_BAD_SESSION_TYPE = 0x0209,
	LOGIN_NO_SUCH_SESSION = 0x020a,
	LOGIN_OUT_OF_PLACE = 0x020b,
	LOGIN_TRY_LATER = 0x0301,
	LOGIN_OUT_OF_RESOURCES = 0x0302,
};

enum iscsi_stage { STAGE_SECURITY = 0, STAGE_OPERATIONAL = 1, STAGE_FULL_FEATURE = 3 };

enum iscsi_proof { PROOF_NOT_BEGUN, PROOF_WAIVED, PROOF_CHOSEN, PROOF_CHALLENGED, PROOF_GIVEN };

/* Zeroed, but for where the visitor comes from. */
struct iscsi_admission {
	struct iscsi_terms terms;
	struct iscsi_name target_name; /* empty for discovery */
	enum iscsi_stage stage;
	enum iscsi_proof proof;
	struct iscsi_chap chap;
	struct api_iscsi_auth proved_under;
	unsigned int requests;
	bool is_introduced;
	bool has_declared;
	const char *refusal;	   /* for the log */
	struct iscsi_pairs offers; /* since the last request that did not continue */
};

/*
 * Takes a request whose data has been added to `offers`. Fills in the response's flags and its
 * text. If `stage` is then STAGE_FULL_FEATURE, all is settled.
 */
enum iscsi_login_status iscsi_admission_step(struct iscsi_admission *admission,
					     const struct iscsi_header *request, uint8_t *flags,
					     struct iscsi_pairs *answers);
/* Whether the visitor may come in now, whatever has changed. Sets the terms' target. */
enum iscsi_login_status iscsi_admission_confirm(struct iscsi_admission *admission);
