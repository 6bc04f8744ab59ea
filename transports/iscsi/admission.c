#include "transports/iscsi/admission.h"

#include "core/buffer.h"

enum { MOST_REQUESTS = 32, STAGE_MASK = 3, CURRENT_STAGE_SHIFT = 2 };

static enum iscsi_login_status refuse(struct iscsi_admission *admission,
				      enum iscsi_login_status status, const char *why)
{
	bool may_pass = status == LOGIN_NOT_PROVED || status == LOGIN_FORBIDDEN ||
			status == LOGIN_NOT_FOUND;

	admission->refusal = why;
	/* An initiator gives up for good on any of those, and what it lacks may be on its way. */
	return may_pass && iscsi_is_starting() ? LOGIN_TRY_LATER : status;
}

/* Anew for each request, since the operator may have changed anything meanwhile. */
static enum iscsi_login_status find_place(struct iscsi_admission *admission,
					  struct api_iscsi_auth *auth)
{
	struct iscsi_terms *terms = &admission->terms;
	const struct iscsi_portal_group *group =
		iscsi_portal_group_look_up(terms->visitor.portal_tag);

	terms->node = iscsi_node_look_up(admission->target_name.text);
	if (iscsi_is_half_configured())
		return refuse(admission, LOGIN_TRY_LATER,
			      "the configuration is still being loaded");
	if (!group)
		return refuse(admission, LOGIN_TRY_LATER, "its portal group has been deleted");
	if (!*admission->target_name.text) {
		*auth = group->has_auth ? group->discovery_auth : ISCSI_AUTH_OF(&iscsi_options);
		return LOGIN_OK;
	}
	if (!terms->node)
		return refuse(admission, LOGIN_NOT_FOUND, "there is no such target");
	if (!iscsi_node_admits(terms->node, &terms->visitor))
		return refuse(admission, LOGIN_FORBIDDEN,
			      "no initiator group that is mapped to this portal group has both its "
			      "name and its address");
	*auth = terms->node->auth;
	return LOGIN_OK;
}

static bool is_name(const char *text)
{
	return text && iscsi_name_check("", text, &(struct error){0}) == 0;
}

static enum iscsi_login_status introduce(struct iscsi_admission *admission)
{
	const char *initiator = iscsi_pairs_find(&admission->offers, "InitiatorName");
	const char *target = iscsi_pairs_find(&admission->offers, "TargetName");
	const char *type = iscsi_pairs_find(&admission->offers, "SessionType");
	bool is_discovery = type && strcmp(type, "Discovery") == 0;

	if (!initiator || (!target && !is_discovery))
		return refuse(admission, LOGIN_MISSING_KEY,
			      "it gives no InitiatorName, or no TargetName");
	if (!is_name(initiator) || (!is_discovery && !is_name(target)))
		return refuse(
			admission, LOGIN_MALFORMED,
			"a name that it gives is empty or too long, or has a space or a comma");
	if (type && !is_discovery && strcmp(type, "Normal") != 0)
		return refuse(admission, LOGIN_BAD_SESSION_TYPE, "its SessionType is unknown");
	admission->terms.visitor.name = iscsi_name_fold(initiator);
	admission->target_name = iscsi_name_fold(is_discovery ? "" : target);
	return LOGIN_OK;
}

static const char *choose_method(struct iscsi_admission *admission, struct api_iscsi_auth auth,
				 const char *offer, struct iscsi_pairs *answers)
{
	bool can_prove = auth.require_chap ||
			 (!auth.disable_chap && iscsi_auth_group_exists(auth.chap_group));
	const char *const methods[] = {auth.require_chap ? NULL : "None",
				       can_prove ? "CHAP" : NULL};
	int chosen = iscsi_choose(offer, methods, ARRAY_SIZE(methods));

	if (chosen < 0)
		return auth.require_chap
			       ? "CHAP is required, and it does not offer that"
			       : "it insists on authentication, and CHAP is not set up for it";
	iscsi_pairs_add(answers, "AuthMethod=%s", methods[chosen]);
	admission->proof = chosen ? PROOF_CHOSEN : PROOF_WAIVED;
	return NULL;
}

static const char *authenticate(struct iscsi_admission *admission, struct api_iscsi_auth auth,
				struct iscsi_pairs *answers)
{
	const char *methods = iscsi_pairs_find(&admission->offers, "AuthMethod"), *failure = NULL;

	if (admission->proof == PROOF_NOT_BEGUN && methods)
		return choose_method(admission, auth, methods, answers);
	if (admission->proof == PROOF_CHOSEN) {
		failure = iscsi_chap_challenge(&admission->chap, &admission->offers, answers);
		admission->proof = PROOF_CHALLENGED;
	} else if (admission->proof == PROOF_CHALLENGED) {
		failure = iscsi_chap_verify(&admission->chap, auth.chap_group, &admission->offers,
					    answers);
		admission->proof = failure ? PROOF_CHALLENGED : PROOF_GIVEN;
		admission->proved_under = auth;
	}
	return failure;
}

static enum iscsi_login_status check_proof(struct iscsi_admission *admission,
					   struct api_iscsi_auth auth)
{
	if (!auth.require_chap)
		return LOGIN_OK;
	if (admission->proof != PROOF_GIVEN ||
	    admission->proved_under.chap_group != auth.chap_group ||
	    !iscsi_secret_look_up(auth.chap_group, admission->chap.user))
		return refuse(admission, LOGIN_NOT_PROVED,
			      "CHAP is required, and it has not passed that");
	if (auth.mutual_chap && !admission->chap.was_mutual)
		return refuse(admission, LOGIN_NOT_PROVED,
			      "mutual CHAP is required, and it has not challenged the target");
	return LOGIN_OK;
}

static bool is_dealt_with(const struct iscsi_pair *pair)
{
	static const char *const keys[] = {
		"InitiatorName", "InitiatorAlias", "TargetName", "SessionType", "AuthMethod",
		"CHAP_A",	 "CHAP_I",	   "CHAP_C",	 "CHAP_N",	"CHAP_R"};
	static const char *const answers[] = {"NotUnderstood", "Irrelevant", "Reject"};

	return iscsi_choose(pair->key, keys, ARRAY_SIZE(keys)) >= 0 ||
	       iscsi_choose(pair->value, answers, ARRAY_SIZE(answers)) >= 0;
}

static void negotiate(struct iscsi_admission *admission, struct iscsi_pairs *answers)
{
	const struct iscsi_node *node = admission->terms.node;
	struct iscsi_parameters *settled = &admission->terms.parameters;
	struct iscsi_parameters wishes = {
		.header_digest = node && node->header_digest,
		.data_digest = node && node->data_digest,
		.immediate_data = iscsi_options.immediate_data,
		.max_burst = BUFFER_MAX_BYTES,
		.time_to_wait = iscsi_options.default_time2wait,
	};
	const char *burst = iscsi_pairs_find(&admission->offers, "MaxBurstLength");
	uint32_t max_burst = settled->max_burst;
	struct iscsi_pair pair;

	if (burst)
		iscsi_parse_number(burst, ISCSI_LENGTH_MIN, UINT32_MAX, &max_burst);
	wishes.first_burst = MIN(iscsi_options.first_burst_length, max_burst);
	for (size_t at = 0; iscsi_pairs_next(&admission->offers, &at, &pair);)
		if (!is_dealt_with(&pair) && !iscsi_negotiate(&pair, &wishes, settled, answers))
			iscsi_pairs_add(answers, "%s=NotUnderstood", pair.key);
}

static void declare(struct iscsi_admission *admission, struct iscsi_pairs *answers)
{
	const struct iscsi_node *node = admission->terms.node;

	if (node && !admission->is_introduced)
		iscsi_pairs_add(answers, "TargetPortalGroupTag=%u",
				admission->terms.visitor.portal_tag);
	admission->is_introduced = true;
	if (admission->stage != STAGE_OPERATIONAL || admission->has_declared)
		return;
	if (node && *node->alias)
		iscsi_pairs_add(answers, "TargetAlias=%s", node->alias);
	iscsi_pairs_add(answers, "MaxRecvDataSegmentLength=%u",
			iscsi_own_segment_bytes(&admission->terms));
	admission->has_declared = true;
}

static enum iscsi_login_status check_header(struct iscsi_admission *admission,
					    const struct iscsi_header *request)
{
	struct iscsi_terms *terms = &admission->terms;
	unsigned int stage = request->flags >> CURRENT_STAGE_SHIFT & STAGE_MASK;
	unsigned int next = request->flags & STAGE_MASK;

	if ((request->opcode & ISCSI_OPCODE_MASK) != ISCSI_LOGIN)
		return refuse(admission, LOGIN_OUT_OF_PLACE,
			      "it has sent another PDU than a login request");
	if (admission->requests++ == 0) {
		memcpy(terms->isid, request->isid, sizeof(terms->isid));
		terms->tsih = be16toh(request->tsih);
		terms->cid = be16toh(request->cid);
		terms->cmd_sn = be32toh(request->cmd_sn);
		terms->parameters = iscsi_default_parameters;
		admission->stage = MIN(stage, STAGE_OPERATIONAL);
	}
	if (request->status != 0)
		return refuse(admission, LOGIN_BAD_VERSION, "it needs a version of iSCSI above 0");
	if (admission->requests > MOST_REQUESTS)
		return refuse(admission, LOGIN_MALFORMED, "its login has too many steps");
	if (stage != admission->stage ||
	    memcmp(terms->isid, request->isid, sizeof(terms->isid)) != 0 ||
	    (request->flags & ISCSI_FINAL &&
	     (request->flags & ISCSI_CONTINUES || next <= stage || next == 2)))
		return refuse(admission, LOGIN_MALFORMED, "its login's stages are out of order");
	return LOGIN_OK;
}

static enum iscsi_login_status answer(struct iscsi_admission *admission, bool *moves_on,
				      struct iscsi_pairs *answers)
{
	enum iscsi_login_status status;
	struct api_iscsi_auth auth;

	if (!iscsi_pairs_are_well_formed(&admission->offers))
		return refuse(admission, LOGIN_MALFORMED,
			      "its keys are malformed, or longer than 8 KiB");
	if ((!admission->is_introduced && (status = introduce(admission))) ||
	    (status = find_place(admission, &auth)))
		return status;

	const char *failure =
		admission->stage == STAGE_SECURITY ? authenticate(admission, auth, answers) : NULL;
	if (failure)
		return refuse(admission, LOGIN_NOT_PROVED, failure);
	*moves_on &= admission->proof != PROOF_CHOSEN && admission->proof != PROOF_CHALLENGED;
	if ((*moves_on || admission->stage != STAGE_SECURITY) &&
	    (status = check_proof(admission, auth)))
		return status;
	negotiate(admission, answers);
	declare(admission, answers);
	return answers->has_overflowed
		       ? refuse(admission, LOGIN_MALFORMED, "it offers too many unknown keys")
		       : LOGIN_OK;
}

enum iscsi_login_status iscsi_admission_step(struct iscsi_admission *admission,
					     const struct iscsi_header *request, uint8_t *flags,
					     struct iscsi_pairs *answers)
{
	enum iscsi_login_status status = check_header(admission, request);
	bool moves_on = request->flags & ISCSI_FINAL;

	*flags = (uint8_t)(admission->stage << CURRENT_STAGE_SHIFT);
	if (status || request->flags & ISCSI_CONTINUES)
		return status;
	status = answer(admission, &moves_on, answers);
	admission->offers.length = 0;
	if (status == LOGIN_OK && moves_on) {
		admission->stage = request->flags & STAGE_MASK;
		*flags |= ISCSI_FINAL | admission->stage;
	}
	return status;
}

enum iscsi_login_status iscsi_admission_confirm(struct iscsi_admission *admission)
{
	struct iscsi_terms *terms = &admission->terms;
	enum iscsi_login_status status;
	struct api_iscsi_auth auth;

	if ((status = find_place(admission, &auth)) || (status = check_proof(admission, auth)))
		return status;
	if (admission->proof == PROOF_GIVEN)
		memcpy(terms->chap_user, admission->chap.user, sizeof(terms->chap_user));

	const struct iscsi_node *node = terms->node;
	if (node && ((node->header_digest && !terms->parameters.header_digest) ||
		     (node->data_digest && !terms->parameters.data_digest)))
		return refuse(admission, LOGIN_MALFORMED,
			      "the target requires a digest that it does not offer");
	if (node && iscsi_node_is_returning(node))
		return refuse(admission, LOGIN_TRY_LATER,
			      "a device of the target has yet to come back");

	const struct iscsi_terms *former = iscsi_session_like(terms);
	if (terms->tsih && (!former || former->tsih != terms->tsih))
		return refuse(admission, LOGIN_NO_SUCH_SESSION,
			      "the session that it names has ended");
	if (terms->tsih && former->cid != terms->cid)
		return refuse(admission, LOGIN_TOO_MANY_CONNECTIONS,
			      "a session has only one connection");
	if (node && !former && iscsi_sessions_are_full())
		return refuse(admission, LOGIN_OUT_OF_RESOURCES,
			      "there are max_sessions sessions; raise that with iscsi_set_options");
	return LOGIN_OK;
}
