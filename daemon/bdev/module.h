/* What a kind of device supplies, and what it may call. */
#pragma once

#include "bdev/bdev.h"

struct heirloom;
struct setting_key;

struct bdev_ops {
	const char *product_name;
	const char *method_prefix; /* such as "bdev_null", for errors that name the cure */

	/*
	 * On a reactor. The range is checked, not empty and, if it is to change, writable. Returns
	 * the final status, or BDEV_PENDING and completes the I/O after this call has returned.
	 * Compare and write zeroes may get BDEV_UNSUPPORTED, either way; so may unmap, to have
	 * zeroes written.
	 */
	enum bdev_status (*submit)(struct bdev_io *io);
	/* Optional. May be repeated, and may end the I/O only through bdev_complete_later(). */
	void (*abort)(struct bdev_io *io);
	/* Optional. See bdev_borrow(). */
	const void *(*lend)(struct bdev *bdev, uint64_t offset, size_t bytes, bool stable);

	/* On the control thread. Optional: emits the call that would create it as it is now. */
	void (*describe)(const struct bdev *bdev, struct api_sink *sink);
	/* Optional. */
	void (*report)(const struct bdev *bdev, struct arena *arena,
		       struct api_driver_specific *details);
	/* No I/O is left. Frees the device. */
	void (*destroy_await)(struct bdev *bdev);
	/* For a device that is found, not created: the daemon's setting that leads to it. */
	struct setting_key (*setting)(const struct bdev *bdev);
	/* Optional: what the medium calls itself, where the device's UUID may be another. */
	struct uuid (*identity)(const struct bdev *bdev);
	/* Optional, and both or neither: before it is claimed, and after it is released. */
	int (*prepare_claim)(struct bdev *bdev, struct error *error);
	void (*released)(struct bdev *bdev);
	/* Optional: what the daemon's successor needs, beyond the call that creates the device. */
	void (*bequeath)(struct bdev *bdev, struct heirloom *heirloom);
	/* Optional: the setting that its own needs, if it has no base. An empty key means none. */
	struct setting_key (*need)(const struct bdev *bdev);

	/* For a stack on a shared base: submit passes on a compare-and-write and its mismatch. */
	bool forwards_compare_and_write;

	/* Optional, on any thread that may block. After a failure the read is submitted instead. */
	bool (*read_blocking)(struct bdev *bdev, uint64_t offset, size_t bytes, void *data);
	/* Optional, for one that is shared and claimed: brings `open_elsewhere` up to date. */
	int (*call_roll_await)(struct bdev *bdev, struct error *error);
};

/* The checks of bdev_register(), for a module that must do slow work before it. */
int bdev_check_name(const char *name, struct error *error);
int bdev_check_geometry(const struct bdev *bdev, struct error *error);
/* All of them. Gives it a UUID if it has none. */
int bdev_check_registration(struct bdev *bdev, const char *name, struct error *error);

/* If this fails, the device is still the module's to free. */
int bdev_register(struct bdev *bdev, const char *name, struct error *error);
/* For a device that is found, not created. Evicts its user, waits for its I/O and destroys it. */
void bdev_unregister_await(struct bdev *bdev);
/* A second name, in place of any earlier one. If this fails, the device has none. */
int bdev_set_nickname(struct bdev *bdev, const char *nickname, struct error *error);

/* Tells the device's user too. Refuses to shrink. */
int bdev_grow(struct bdev *bdev, uint64_t block_count, struct error *error);
/* May shrink it, so submit must then check the range of I/O that was queued meanwhile. */
void bdev_reshape(struct bdev *bdev, uint64_t block_count, bool read_only);
/* Gives it its base's blocks and abilities, but not its size. Fails on too high a stack. */
int bdev_take_after(struct bdev *bdev, const struct bdev *base, struct error *error);

/* Finds a device and keeps it from being deleted or locked by another task until it is unlocked. */
int bdev_lock_await(const char *name, const struct bdev_ops *kind, struct bdev **bdev,
		    struct error *error);
void bdev_unlock(struct bdev *bdev);

struct reactor *bdev_io_reactor(const struct bdev_io *io);

/* Ends a pending I/O, on its own reactor. */
void bdev_complete(struct bdev_io *io, enum bdev_status status);
/* Ends it in its reactor's next turn. Any thread may call this, and so may submit and abort. */
void bdev_complete_later(struct bdev_io *io, enum bdev_status status);

static inline bool bdev_op_changes(enum bdev_op op)
{
	return op != BDEV_READ && op != BDEV_COMPARE && op != BDEV_FLUSH;
}

static inline uint64_t bdev_io_offset(const struct bdev_io *io)
{
	return io->first_block * io->bdev->block_size;
}

static inline uint64_t bdev_io_bytes(const struct bdev_io *io)
{
	return io->block_count * io->bdev->block_size;
}
