/*
 * The NVMe-oF target as an operator sees it. All of this runs on the control thread. A report
 * points into the objects, so it must be used before the task suspends.
 */
#pragma once

#include "api/api.h"
#include "auth/keyring.h"
#include "core/arena.h"
#include "core/error.h"

struct bdev;
struct nvmf_subsystem;

/* What SPDK calls the thread that serves a reactor's queues. */
#define NVMF_THREAD_NAME "nvmf_tgt_poll_group_%03u"

int nvmf_start(struct error *error);
/* Stops listening, gives the commands in flight a while to finish, then removes everything. */
void nvmf_stop_await(void);
/*
 * A subsystem follows any that `needs` names for the bdev of one of its namespaces. `after` is
 * called for each, once the calls that make it serve have been emitted.
 */
void nvmf_describe(struct api_sink *sink, const char *(*needs)(const struct bdev *bdev),
		   void (*after)(const char *nqn, struct api_sink *sink));
/* Whether this host, which is the daemon's own, is connected to that subsystem here. */
bool nvmf_serves(const char *nqn, const char *host_nqn, uint16_t controller_id);
void nvmf_report_stats(struct arena *arena, struct api_nvmf_stats *report);
void nvmf_report_traffic(struct arena *arena, struct api_host_stats *report);

int nvmf_set_config(const struct api_nvmf_set_config *changes, struct error *error);
int nvmf_set_max_subsystems(uint32_t limit, struct error *error);

int nvmf_transport_create(const struct api_nvmf_create_transport *params, struct error *error);
/* `name` may be NULL, for all. */
int nvmf_transports_report(const char *name, struct arena *arena,
			   struct api_nvmf_create_transport_list *report, struct error *error);

int nvmf_subsystem_create(const struct api_nvmf_create_subsystem *params, struct error *error);
int nvmf_subsystem_find(const char *nqn, struct nvmf_subsystem **subsystem, struct error *error);
int nvmf_subsystem_delete_await(struct nvmf_subsystem *subsystem, struct error *error);
/* `only` may be NULL, for all. */
void nvmf_subsystems_report(struct nvmf_subsystem *only, struct arena *arena,
			    struct api_subsystem_list *report);
void nvmf_controllers_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			     struct api_controller_list *report);
void nvmf_queues_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			struct api_qpair_list *report);

/* What a ptpl_file holds. One that does not exist holds nothing. */
struct nvmf_ptpl_file {
	struct uuid bdev_uuid;
	struct api_reservations reservations;
	const char *real_path;
};

typedef int nvmf_ptpl_writer(const char *path, const struct nvmf_ptpl_file *file,
			     struct error *error);
/* The writer may suspend, and returns when the file is on disk. */
void nvmf_write_ptpl_files_by(nvmf_ptpl_writer *writer);

/* How often a namespace has let go of one. What was read before that may be out of date. */
uint64_t nvmf_ptpl_files_closed(void);

/* `file` is NULL if there is no ptpl_file. */
int nvmf_namespace_add(struct nvmf_subsystem *subsystem, const struct api_namespace *params,
		       const struct nvmf_ptpl_file *file, uint32_t *nsid, struct error *error);
int nvmf_namespace_remove_await(struct nvmf_subsystem *subsystem, uint32_t nsid,
				struct error *error);
int nvmf_namespace_set_ana_group(struct nvmf_subsystem *subsystem, uint32_t nsid, uint32_t group,
				 struct error *error);

/* Both do nothing if it is so already. */
int nvmf_viewer_add(struct nvmf_subsystem *subsystem, uint32_t nsid, const char *nqn,
		    struct error *error);
int nvmf_viewer_remove_await(struct nvmf_subsystem *subsystem, uint32_t nsid, const char *nqn,
			     struct error *error);

int nvmf_listener_add(struct nvmf_subsystem *subsystem,
		      const struct api_nvmf_subsystem_add_listener *params, struct error *error);
int nvmf_listener_remove(struct nvmf_subsystem *subsystem, const struct api_address *given,
			 struct error *error);
/* Group 0 means all. */
int nvmf_listener_set_ana_state(struct nvmf_subsystem *subsystem, const struct api_address *given,
				uint32_t group, enum api_ana_state state, struct error *error);
void nvmf_listeners_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			   struct api_listener_list *report);

int nvmf_host_add(struct nvmf_subsystem *subsystem, const char *nqn, struct key_names keys,
		  struct error *error);
/* With no name for the TLS key, that stays. With a name for it alone, the others do. */
int nvmf_host_set_keys(struct nvmf_subsystem *subsystem, const char *nqn, struct key_names keys,
		       struct error *error);
/* Returns when none of the host's commands can still reach a device. */
int nvmf_host_remove_await(struct nvmf_subsystem *subsystem, const char *nqn, uint64_t timeout_ms,
			   struct error *error);
void nvmf_allow_any_host(struct nvmf_subsystem *subsystem, bool allow);

int nvmf_referral_add(const struct api_nvmf_discovery_add_referral *params, struct error *error);
int nvmf_referral_remove(const struct api_nvmf_discovery_remove_referral *params,
			 struct error *error);
void nvmf_referrals_report(struct arena *arena,
			   struct api_nvmf_discovery_add_referral_list *report);
