/*
 * All controllers, as the daemon stops or is upgraded. An upgrade passes on the listening sockets
 * and the reservations. Sessions are brought to rest and closed, and their front ends reconnect.
 */
#include "transports/vhost/scsi.h"

enum { STOP_GRACE_MS = 5000 };

/* What has not ended in time is left unanswered, so a guest makes it again after a restart. */
static void stop_await(void)
{
	struct vhost_controller *controller;

	vhost_sessions_pause();
	vhost_sessions_drain_await(ticks_after_ms(STOP_GRACE_MS), &(struct error){0});
	TAILQ_FOREACH(controller, &vhost_controllers, link) {
		vhost_listener_close(&controller->listener);
		vhost_sessions_end(controller);
	}
	while ((controller = TAILQ_FIRST(&vhost_controllers)))
		vhost_controller_destroy_await(controller);
}

static int check_upgrade(bool force, struct error *error)
{
	const struct vhost_controller *controller;

	TAILQ_FOREACH(controller, &vhost_controllers, link) {
		const struct vhost_session *session = vhost_session_attached(controller);

		if (session && !force && !controller->kind->survives_reconnection)
			return error_set(
				error, -EBUSY,
				"process %d is attached to the vhost-user-scsi controller "
				"%s, and would lose its disks; stop that guest, or give force",
				session->pid, controller->name);
	}
	return 0;
}

static void bequeath_listeners(struct heritage *heritage)
{
	const struct vhost_controller *controller;

	TAILQ_FOREACH(controller, &vhost_controllers, link)
		vhost_listener_bequeath(&controller->listener, heritage);
}

static void let_go(void)
{
	struct vhost_controller *controller;

	TAILQ_FOREACH(controller, &vhost_controllers, link) {
		vhost_listener_let_go(&controller->listener);
		vhost_sessions_end(controller);
	}
}

const struct front_end vhost_front_end = {
	.stop_await = stop_await,
	.check_upgrade = check_upgrade,
	.bequeath_listeners = bequeath_listeners,
	.pause = vhost_sessions_pause,
	.drain_await = vhost_sessions_drain_await,
	.bequeath = vhost_scsi_bequeath,
	.inherit = vhost_scsi_inherit,
	.resume = vhost_sessions_resume,
	.let_go = let_go,
};
