/* Devices for virtual machines: vhost-user-blk and vhost-user-scsi. For the control thread. */
#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/front_end.h"

#define VHOST_BLK_TRANSPORT "vhost_user_blk"

struct vhost_controller;

extern const struct front_end vhost_front_end;

/*
 * Sockets go in the `given` folder or, if that is NULL, in the folder "vhost" beside `other_file`.
 * Both must last, and are read when a controller is made.
 */
void vhost_choose_folder(const char *given, const char *other_file);

int vhost_controller_find(const char *name, struct vhost_controller **controller,
			  struct error *error);
int vhost_controller_set_coalescing(struct vhost_controller *controller, uint32_t delay_us,
				    uint32_t iops_threshold, struct error *error);
/* It may be a missing one. */
int vhost_controller_delete_await(const char *name, struct error *error);
/* All of them, if `only` is NULL. */
void vhost_controllers_report(const struct vhost_controller *only, struct arena *arena,
			      struct api_vhost_controller_list *report);

int vhost_blk_create(const struct api_vhost_create_blk_controller *params, struct error *error);
void vhost_blk_describe(struct api_sink *sink);

int vhost_scsi_create(const struct api_vhost_create_scsi_controller *params, struct error *error);
int vhost_scsi_start(const char *name, struct error *error);
int vhost_scsi_add_target(const struct api_vhost_scsi_controller_add_target *params,
			  uint32_t *number, struct error *error);
int vhost_scsi_remove_target_await(const char *name, uint32_t number, struct error *error);
void vhost_scsi_describe(struct api_sink *sink);
