/* vhost-user-scsi (virtio 1.2, 5.6). Each target has one unit, LUN 0. */
#pragma once

#include <linux/virtio_scsi.h>

#include "scsi/command.h"
#include "transports/vhost/session.h"

enum { VHOST_SCSI_TARGETS = 8 };
enum { VHOST_SCSI_CONTROL_QUEUE, VHOST_SCSI_EVENT_QUEUE };

/* In the order in which a guest is told of them. */
enum vhost_scsi_event { VHOST_SCSI_REMOVED, VHOST_SCSI_ADDED, VHOST_SCSI_RESIZED };

/* All of its targets last as long as it does. To a guest, one without a unit is not there. */
struct vhost_scsi {
	struct vhost_controller controller;
	struct vhost_scsi_target {
		struct scsi_target scsi;
		struct vhost_scsi *owner;
	} targets[VHOST_SCSI_TARGETS];
};

struct vhost_scsi_session {
	struct vhost_session session;
	struct scsi_nexus nexuses[VHOST_SCSI_TARGETS];
	/* A bit for each event of each target, so none is ever missed. The reactor clears them. */
	_Atomic uint32_t events;
};

extern const struct scsi_nexus_ops vhost_scsi_nexus_ops;
extern const struct vhost_queue_ops vhost_scsi_control_ops, vhost_scsi_event_ops,
	vhost_scsi_command_ops;

static inline struct vhost_scsi *vhost_scsi_of(const struct vhost_controller *controller)
{
	return CONTAINER_OF(controller, struct vhost_scsi, controller);
}

static inline struct vhost_scsi_session *vhost_scsi_session_of(const struct vhost_session *session)
{
	return CONTAINER_OF(session, struct vhost_scsi_session, session);
}

static inline uint32_t vhost_scsi_event_bit(enum vhost_scsi_event event, unsigned int target)
{
	return 1U << (event * VHOST_SCSI_TARGETS + target);
}

/* For the control thread: what an upgrade passes on of the controllers. */
void vhost_scsi_bequeath(struct heritage *heritage);
int vhost_scsi_inherit(struct heritage *heritage, struct error *error);
