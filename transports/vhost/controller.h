/* What block and SCSI controllers have in common. They belong to the control thread. */
#pragma once

#include "state/setting.h"
#include "transports/vhost/listener.h"
#include "transports/vhost/vhost.h"

#define SETTING_VHOST_BLK "vhost_blk"
#define SETTING_VHOST_SCSI "vhost_scsi"

struct vhost_session;

struct vhost_kind {
	const char *setting;
	size_t session_bytes;
	bool keeps_to_one_reactor; /* for all of a session's queues */
	bool survives_reconnection;
	const struct vhost_queue_ops *(*queue_ops)(unsigned int index);
	void (*report)(const struct vhost_controller *controller, struct arena *arena,
		       struct api_vhost_backend *report);
	/* Releases its bdevs. */
	void (*clear_await)(struct vhost_controller *controller);

	/* These are optional. The configuration comes zeroed. */
	void (*read_config)(const struct vhost_controller *controller, uint8_t *config);
	void (*open_session)(struct vhost_session *session);
	void (*close_session)(struct vhost_session *session);
};

/* The start of each kind's own, which is freed through it. */
struct vhost_controller {
	/* Reactors read these. */
	const struct vhost_kind *kind;
	char name[VHOST_NAME_MAX + 1];
	_Atomic uint32_t delay_us;
	_Atomic uint32_t iops_threshold;

	uint64_t features; /* of the kind's own */
	int numa_node;
	cpu_set_t cores;
	char *cpumask; /* as it was given, or NULL */
	struct vhost_listener listener;
	TAILQ_HEAD(, vhost_session) sessions;
	uint32_t sessions_made;
	TAILQ_ENTRY(vhost_controller) link;
};

extern TAILQ_HEAD(vhost_controller_list, vhost_controller) vhost_controllers;

/* It is zeroed past the common part. It has no socket yet, and is not listed. */
int vhost_controller_create(const struct vhost_kind *kind, size_t bytes, const char *name,
			    const char *cpumask, struct vhost_controller **created,
			    struct error *error);
/* For one that has not been listed. */
void vhost_controller_free(struct vhost_controller *controller);
/* Cuts off its guests. No setting changes. */
void vhost_controller_destroy_await(struct vhost_controller *controller);

/* NULL if there is none. */
struct vhost_controller *vhost_controller_look_up(const char *name);
struct setting_key vhost_controller_setting(const struct vhost_controller *controller);
void vhost_controller_describe_coalescing(const struct vhost_controller *controller,
					  struct api_sink *sink);
