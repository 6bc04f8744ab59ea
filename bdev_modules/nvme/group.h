/*
 * What is attached under one name is a group: one path or more to a subsystem, and a disk for each
 * of its namespaces. A path has a slot, by which every disk knows it. The lowest is preferred.
 */
#pragma once

#include "auth/chap.h"
#include "auth/keyring.h"
#include "bdev/module.h"
#include "bdev_modules/nvme/nvme_bdevs.h"
#include "state/setting.h"

enum { NVME_PATHS_MAX = 16, NVME_NO_SLOT = NVME_PATHS_MAX };

struct nvme_policy {
	enum api_multipath_policy policy : 8;
	enum api_path_selector selector : 8;
	uint32_t min_io;
};

/* Reactors use its queues alone, and only while a disk has a route through it. */
struct nvme_path {
	struct nvme_group *group; /* NULL until it has joined */
	struct nvme_controller *controller;
	struct api_bdev_nvme_attach_controller settings; /* without its strings */
	struct keys keys;
	uint32_t priority;
	bool is_own; /* it has led to this daemon */
	bool leaving;
	struct timer grace;
	struct nvme_queue *queues[];
};

/* One reactor's share of a disk, owned by that reactor. */
struct nvme_lane {
	_Alignas(CACHE_LINE_BYTES) uint32_t in_flight[NVME_PATHS_MAX];
	unsigned int turn_slot; /* for round robin */
	uint32_t turn_count;
	TAILQ_HEAD(nvme_io_list, nvme_io) waiting;
	struct timer retry;
};

struct nvme_disk {
	/* Reactors read these. */
	struct bdev bdev;
	struct nvme_group *group;
	const struct nvme_namespace *_Atomic routes[NVME_PATHS_MAX];
	_Atomic struct nvme_policy policy;
	_Atomic uint64_t fail_at; /* when I/O that has no path stops waiting */
	atomic_bool can_write_zeroes;
	atomic_uint
		written; /* a bit for each slot that has carried a change, and so needs flushes */

	TAILQ_ENTRY(nvme_disk) link;
	uint32_t nsid;
	struct uuid identity;
	/* A bit for each slot whose namespace is another, and has been logged. */
	uint32_t mismatched;
	bool shrunk;
	bool registered;
	struct nvme_lane lanes[];
};

struct nvme_group {
	/* Reactors read these. */
	struct nvme_path *paths[NVME_PATHS_MAX];
	atomic_uint slots_used; /* only ever grows */
	int32_t retry_limit;

	TAILQ_ENTRY(nvme_group) link;
	char *name;
	struct nvme_policy policy;     /* for new disks */
	TAILQ_HEAD(, nvme_disk) disks; /* by namespace ID */
	struct task_lock lock;	       /* held to add or remove a path, a disk or a route */
	struct event disk_deleted;
	unsigned int holders;
	struct timer update;
	bool update_waits;
};

extern TAILQ_HEAD(nvme_group_list, nvme_group) nvme_groups;

#define FOR_EACH_PATH(group, slot, path)                                \
	for (unsigned int(slot) = 0; (slot) < NVME_PATHS_MAX; (slot)++) \
		for (struct nvme_path * (path) = (group)->paths[slot]; (path); (path) = NULL)

static inline struct nvme_disk *nvme_disk_of(const struct bdev *bdev)
{
	return CONTAINER_OF(bdev, struct nvme_disk, bdev);
}

static inline const struct nvme_location *nvme_path_location(const struct nvme_path *path)
{
	return &nvme_details_of(path->controller)->location;
}

/* How good a route is, if its path is up: 2 for optimized, 1 for usable, or else 0. */
static inline unsigned int nvme_route_rank(const struct nvme_namespace *route)
{
	if (!route || LOAD_RELAXED(&route->gone))
		return 0;

	enum nvme_ana_state state = LOAD_RELAXED(&route->ana_state);
	return state == NVME_ANA_STATE_OPTIMIZED ? 2 : state == NVME_ANA_STATE_NONOPTIMIZED;
}

/* options.c */
struct api_multipath_options nvme_policy_spell_out(struct nvme_policy policy);
bool nvme_policy_equal(struct nvme_policy a, struct nvme_policy b);
const struct api_bdev_nvme_set_options *nvme_bdevs_options(void);
/* Fills in what the call has left out. */
void nvme_path_settle(struct nvme_path *path, const struct api_bdev_nvme_attach_controller *params,
		      struct nvme_options *driver);
struct nvme_policy nvme_policy_apply(struct nvme_policy policy,
				     const struct api_multipath_options *changes);

/* placement.c */
typedef void nvme_path_visitor(const struct api_bdev_nvme_attach_controller *call,
			       const struct nvme_location *location, void *argument);
/*
 * Those of one controller, or with NULL of all. A path that is being restored visits none, since it
 * has been fitted to them before.
 */
void nvme_visit_missing_paths(const char *name, nvme_path_visitor *visit, void *argument);
/* A path that names no host takes its fellows'. */
int nvme_locate_path(const struct api_bdev_nvme_attach_controller *params,
		     struct nvme_location *location, struct error *error);
/* Before connecting, and after. */
int nvme_check_place(const struct api_bdev_nvme_attach_controller *params,
		     const struct nvme_location *location, struct error *error);
int nvme_check_joining(const struct nvme_group *group, const struct nvme_path *path,
		       const struct api_bdev_nvme_attach_controller *params, struct error *error);

/* describe.c */
/* Has a path that is up remember whether it leads to this daemon. */
void nvme_path_recognize(struct nvme_path *path);
struct setting_key nvme_path_setting(const char *name, const struct nvme_location *location);
void nvme_group_keep(const struct nvme_group *group);
void nvme_disk_keep_policy(const struct nvme_disk *disk);

/* group.c */
/* Finds only a group that has a path. `error` may be NULL. */
struct nvme_group *nvme_group_find(const char *name, struct error *error);
/* Finds or creates it, to be let go. */
struct nvme_group *nvme_group_hold(const char *name);
void nvme_group_let_go(struct nvme_group *group);
/* The first, or NULL. */
struct nvme_path *nvme_group_path(const struct nvme_group *group);
/* For the driver to call, with the path. */
void nvme_path_changed(void *argument);
/* With the lock: makes disks and routes fit the paths, and removes paths that are over. */
void nvme_group_update_await(struct nvme_group *group);
/* The same as a task of its own, which takes the group. */
void nvme_group_lock_and_update_await(void *argument);
/* Shuts its controller down and frees it. */
void nvme_path_destroy_await(struct nvme_path *path);

/* disk.c. All but the last two need the group's lock. */
/* Returns the disk for the namespace, which may have found no place as a bdev, or NULL. */
struct nvme_disk *nvme_disk_create(struct nvme_group *group, unsigned int slot,
				   const struct nvme_namespace *namespace);
void nvme_disk_destroy_await(struct nvme_disk *disk);
void nvme_disk_add_route(struct nvme_disk *disk, unsigned int slot);
/* Waits for the I/O that has taken it. */
void nvme_disk_remove_route_await(struct nvme_disk *disk, unsigned int slot);
void nvme_disk_follow_size(struct nvme_disk *disk);
bool nvme_disk_is(const struct nvme_disk *disk, const struct nvme_namespace *namespace);
/* As nvme_route_rank(), but 0 if the path is down. */
unsigned int nvme_disk_rank(const struct nvme_disk *disk, unsigned int slot);

struct nvme_disk_name {
	char text[BDEV_NAME_MAX + 1];
};

struct nvme_disk_name nvme_disk_name(const char *group_name, uint32_t nsid);

/* io.c */
void nvme_lane_init(struct nvme_lane *lane);
enum bdev_status nvme_disk_submit(struct bdev_io *io);
void nvme_disk_abort(struct bdev_io *io);

/* report.c */
void nvme_disk_report(const struct bdev *bdev, struct arena *arena,
		      struct api_driver_specific *details);
