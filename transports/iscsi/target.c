/*
 * The target as a whole, from start to stop. An upgrade passes on the listening sockets and the
 * reservations. Sessions are brought to rest and closed, and their initiators log in again.
 */
#include "state/state.h"
#include "transports/iscsi/login.h"
#include "transports/iscsi/objects.h"
#include "transports/iscsi/sessions.h"

/*
 * How long after an upgrade initiators are kept waiting for a device that is being attached again.
 */
enum { PATIENCE_MS = 25000, STOP_GRACE_MS = 5000 };

static bool has_started;
static uint64_t patience_end;

void iscsi_describe(struct api_sink *sink)
{
	iscsi_options_describe(sink);
	iscsi_auth_groups_describe(sink);
	settings_describe_missing(SETTING_ISCSI_AUTH_GROUP, sink);
	iscsi_initiator_groups_describe(sink);
	iscsi_portal_groups_describe(sink);
	settings_describe_missing(SETTING_ISCSI_PORTAL_GROUP, sink);
	iscsi_nodes_describe(sink);
	settings_describe_missing(SETTING_ISCSI_TARGET, sink);
}

bool iscsi_is_starting(void)
{
	return !has_started;
}

bool iscsi_node_is_returning(const struct iscsi_node *node)
{
	for (uint32_t lun = 0; ticks_now() < patience_end && lun < SCSI_LUNS_MAX; lun++)
		if (isset(node->inherited_luns, lun) && !scsi_unit_at(&node->scsi, lun) &&
		    setting_is_missing(iscsi_lun_setting(node, lun)))
			return true;
	return setting_is_restoring(iscsi_node_setting(node));
}

/* A file's next call may be the one that guards the target. A state is restored all at once. */
bool iscsi_is_half_configured(void)
{
	return !has_started && patience_end == 0 && state_is_blank();
}

static int check_upgrade(bool force, struct error *error)
{
	const struct iscsi_node *node;

	TAILQ_FOREACH(node, &iscsi_nodes, link)
		if (iscsi_node_is_returning(node))
			return error_set(error, -EBUSY,
					 "initiators of %s still wait for a device since the last "
					 "upgrade; see "
					 "state_get_status, and call again",
					 node->scsi.name);
	return 0;
}

static void started(void)
{
	has_started = true;
}

static void stop_taking_logins(void)
{
	iscsi_portal_groups_clear();
	iscsi_logins_clear();
}

static void stop_await(void)
{
	struct iscsi_node *node;

	stop_taking_logins();
	iscsi_sessions_pause();
	iscsi_sessions_drain_await(ticks_after_ms(STOP_GRACE_MS), &(struct error){0});
	iscsi_sessions_end();
	while ((node = TAILQ_FIRST(&iscsi_nodes)))
		iscsi_node_destroy_await(node);
	iscsi_sessions_gone_await();
	iscsi_initiator_groups_clear();
	iscsi_auth_groups_clear_await();
}

static void bequeath(struct heritage *heritage)
{
	const struct iscsi_node *node;

	TAILQ_FOREACH(node, &iscsi_nodes, link) {
		uint8_t served[sizeof(node->inherited_luns)] = {0};

		for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
			if (scsi_unit_at(&node->scsi, lun))
				setbit(served, lun);
		heirloom_array(heritage_add(heritage, "iscsi_target", node->scsi.name), "luns",
			       served, sizeof(served));
		scsi_reservations_bequeath(&node->scsi, heritage);
	}
}

static int inherit(struct heritage *heritage, struct error *error)
{
	struct iscsi_node *node;
	int rc = 0;

	patience_end = ticks_after_ms(PATIENCE_MS);
	TAILQ_FOREACH(node, &iscsi_nodes, link) {
		struct heirloom *own = heritage_find(heritage, "iscsi_target", node->scsi.name);

		if (rc || !own)
			continue;
		heirloom_array(own, "luns", node->inherited_luns, sizeof(node->inherited_luns));
		rc = scsi_reservations_inherit(&node->scsi, own, error);
	}
	return rc;
}

static void let_go(void)
{
	stop_taking_logins();
	iscsi_sessions_end();
}

const struct front_end iscsi_front_end = {
	.started = started,
	.stop_await = stop_await,
	.check_upgrade = check_upgrade,
	.bequeath_listeners = iscsi_portal_groups_bequeath,
	.pause = iscsi_sessions_pause,
	.drain_await = iscsi_sessions_drain_await,
	.bequeath = bequeath,
	.inherit = inherit,
	.resume = iscsi_sessions_resume,
	.let_go = let_go,
};
