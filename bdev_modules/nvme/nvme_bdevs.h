/* Namespaces of SSDs and remote targets as bdevs. All of this is for the control thread. */
#pragma once

#include "bdev/bdev.h"
#include "nvme/host.h"

extern const struct bdev_ops nvme_disk_ops;

int nvme_bdevs_set_options(const struct api_bdev_nvme_set_options *changes, struct error *error);

/* `names` lies in the arena. */
int nvme_bdevs_attach_await(const struct api_bdev_nvme_attach_controller *params,
			    struct arena *arena, struct api_string_list *names,
			    struct error *error);
int nvme_bdevs_detach_await(const struct api_bdev_nvme_detach_controller *params,
			    struct error *error);
void nvme_bdevs_detach_all_await(void);
/* Fails if a controller has no path that is up, since a successor would not find its bdevs. */
int nvme_bdevs_check_attachable(struct error *error);
/* For a daemon that has handed over, and has no I/O left. Its bdevs stay, and must not be used. */
void nvme_bdevs_let_go_await(void);
int nvme_bdevs_reset_await(const struct api_bdev_nvme_reset_controller *params,
			   struct error *error);
int nvme_bdevs_set_keys_await(const struct api_bdev_nvme_set_keys *params, struct error *error);
int nvme_bdevs_set_policy(const struct api_bdev_nvme_set_multipath_policy *params,
			  struct error *error);

int nvme_bdevs_report_controllers(const char *name, struct arena *arena,
				  struct api_attached_controller_list *report, struct error *error);
/* The paths of one bdev or, with NULL, of all. */
void nvme_bdevs_report_paths(const char *name, struct arena *arena,
			     struct api_io_path_list *report);
int nvme_bdevs_report_health_await(const char *name, struct arena *arena,
				   struct api_controller_health *report, struct error *error);

void nvme_bdevs_describe_options(struct api_sink *sink);
/* Says how to tell a controller that this daemon's own target serves. */
void nvme_bdevs_recognize_by(bool (*serves)(const char *nqn, const char *host_nqn,
					    uint16_t controller_id));
/* The subsystem of this daemon's own that a bdev rests on, or NULL. */
const char *nvme_bdevs_own_subsystem(const struct bdev *bdev);
/* Emits the calls that attach each controller chosen. `own_nqn` is as in the last. */
void nvme_bdevs_describe(struct api_sink *sink,
			 bool (*choose)(const char *own_nqn, const void *argument),
			 const void *argument);
