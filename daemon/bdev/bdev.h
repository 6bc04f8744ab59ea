/* Block devices by name, and who uses them. All of this belongs to the control thread. */
#pragma once

#include "api/api.h"
#include "bdev/io.h"
#include "core/arena.h"
#include "core/error.h"
#include "core/name_map.h"
#include "core/task.h"

enum { BDEV_NAME_MAX = 255, BDEV_MAX_BLOCK_BYTES = 128 * KIB, BDEVS_MAX = 65536 };

struct bdev_ops;

struct bdev {
	/* Set by the module, and fixed once registered. Reactors read these. */
	const struct bdev_ops *ops;
	_Atomic uint64_t block_count; /* but see bdev_grow() and bdev_reshape() */
	uint32_t block_size;
	atomic_bool read_only;
	bool synchronous;     /* reads and writes end inside submit */
	bool volatile_cache;  /* a write is not durable before a flush */
	bool can_unmap;	      /* otherwise an unmap does nothing, as the protocols allow */
	bool unmap_zeroes;    /* unmapped blocks read as zeroes */
	bool unmap_is_a_hint; /* the device may take an unmap, and leave the blocks as they are */
	bool transparent;     /* it copies a write's data, or gives it to its base, inside submit */
	bool unexamined;      /* it may come with something on it; see bdev/examine.h */
	bool writes_from_anywhere;    /* a write's data needs no alignment */
	atomic_bool digests_data;     /* may become true later; see bdev_digests_data() */
	const struct bdev *base;      /* the one device that it lies on, if any */
	uint32_t physical_block_size; /* 0 means the block size */
	uint32_t optimal_boundary;    /* in blocks; 0 means none */
	int numa_node;		      /* -1 means none */
	struct uuid uuid;	      /* left zero, a random one */
	bool uuid_implied; /* so not kept: it follows from the base's, or is new at each start */
	bool uses_copier;  /* though synchronous, it may leave a long transfer to a DMA engine */
	/*
	 * Other daemons may write to it too, so a compare-and-write goes to the module and is never
	 * emulated. One of more blocks than the module can do atomically, perhaps 0, is refused.
	 */
	bool shared;
	uint32_t shared_compare_blocks;
	bool open_elsewhere; /* when last asked, so a store on it is not loaded unasked */

	/* The block layer's. */
	struct bdev_channel *channels; /* one for each reactor */
	char *name;
	struct uuid_text alias;
	struct name_entry by_name;
	struct name_entry by_alias;
	struct name_entry by_nickname; /* its name is NULL if it has none */
	TAILQ_ENTRY(bdev) link;
	struct bdev_claim *claim;
	struct task_lock hold_lock;
	bool locked;
	bool going;
	uint64_t rank; /* devices that are restored side by side are listed in their first order */
	struct bdev_histogram *histogram;
	struct bdev_limits *limits;
	struct bdev_exclusion *exclusion;
	struct bdev_examination *examination;
	struct bdev_finding *finding;
};

/* In order of creation, so each device follows any that it is stacked on. */
extern TAILQ_HEAD(bdev_list, bdev) bdevs;

bool bdev_goes_by(const struct bdev *bdev, const char *name);
/* Finds by name, nickname or UUID. `kind`, unless NULL, is the module that it must belong to. */
int bdev_find(const char *name, const struct bdev_ops *kind, struct bdev **bdev,
	      struct error *error);
/* NULL if there is none. */
struct bdev *bdev_look_up(const char *name);
/* As bdev_find(), but gives the device until `deadline` to appear. */
int bdev_find_await(const char *name, uint64_t deadline, struct bdev **bdev, struct error *error);

/* Evicts its user, waits for its I/O and destroys it. */
int bdev_delete_await(const char *name, const struct bdev_ops *kind, struct error *error);
void bdevs_delete_all_await(void);

void bdev_report(const struct bdev *bdev, struct arena *arena, struct api_bdev *report);
/* Stacks that must wait for their bases, lest what lies on them be found on those instead. */
void bdevs_describe_early(struct api_sink *sink);
void bdevs_describe(struct api_sink *sink);

/* The sole right to submit I/O to a device. It lies in the object that uses the device. */
struct bdev_claim {
	const struct bdev_claim_ops *ops;
	struct bdev *bdev;
	char *owner;
	bool releasing;
	bool divides;		   /* its owner cuts the device into others */
	bool examiner_took;	   /* its owner is stored on the device, and is found there */
	bool mounts_store;	   /* as blobfs does, which no examiner takes */
	const struct error *fault; /* if it only guards what it could not load: why */
};

/* All but the first are optional. */
struct bdev_claim_ops {
	/* The device is going. Releases the claim, or waits a while and is called again. */
	void (*evict_await)(struct bdev_claim *claim);
	/* It has another size, or has become read-only. */
	void (*grown)(struct bdev_claim *claim);
	/* The name of a connected host that can reach the device, or NULL. */
	const char *(*connected_host)(const struct bdev_claim *claim);
};

/* `owner` completes the sentence "it is claimed by". */
int bdev_claim(struct bdev *bdev, struct bdev_claim *claim, const char *owner, struct error *error);
/* Call when no reactor will submit more. Aborts what is pending, and waits until it has ended. */
void bdev_release_await(struct bdev_claim *claim);
/* For a claim under which nothing was submitted. */
void bdev_release_unused(struct bdev_claim *claim);
/* As bdev_abort(), for all of the device's pending I/O on every reactor. */
void bdev_abort_all(struct bdev *bdev);
const char *bdev_connected_host(const struct bdev *bdev);

/*
 * For the holder of the claim, or an examiner. Any range will do, and past the end it gives zeroes.
 * It is not counted. -ECANCELED means that the device is going.
 */
int bdev_read_await(struct bdev *bdev, uint64_t offset, size_t bytes, void *data,
		    struct error *error);

/*
 * Returns when no I/O to the range is in flight on any reactor; more of it queues until
 * bdev_unhold(). Holds of one device take turns. The caller holds the device's claim or lock.
 */
void bdev_hold_await(struct bdev *bdev, uint64_t first_block, uint64_t block_count);
void bdev_unhold(struct bdev *bdev);
