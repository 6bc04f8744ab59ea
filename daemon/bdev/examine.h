/*
 * A new device is examined for what is stored on it, such as partitions or a store of volumes. That
 * runs beside other work and needs no claim. A device that has a user is left alone.
 */
#pragma once

#include "bdev/bdev.h"
#include "core/heritage.h"

enum { BDEV_HEAD_BYTES = 132 * KIB };

struct bdev_examiner {
	/*
	 * `head` is the device's first bytes, or zeroes past its end. Says whether it has taken the
	 * device, or has found it gone. The device is kept until it returns, but may then be going.
	 */
	bool (*examine_await)(struct bdev *bdev, const char *head);
	/* What it finds leaves the device free for other uses, so it looks again after each. */
	bool is_harmless;
	TAILQ_ENTRY(bdev_examiner) link;
};

/* What was found on a device without claiming it. */
struct bdev_finding {
	const struct bdev_claim *claim; /* the one that it takes while it is in use */
	/* Takes away what was found, and clears the device's `finding`. */
	void (*forget_await)(struct bdev_finding *finding);
};

void bdev_examiner_register(struct bdev_examiner *examiner);
/* Whether every examiner is at work on it, so that what they find is to be examined in turn. */
bool bdev_is_examined_thoroughly(const struct bdev *bdev);
/* Whether a user may have changed what was found on it, and it has yet to be read again. */
bool bdev_examination_has_doubts(const struct bdev *bdev);
void bdev_forget_finding_await(struct bdev *bdev);
/* For a task that does not keep the device. Leaves a finding that is in use. */
void bdev_forget_finding_named_await(const char *name);
/* The hook may claim a device that is new, before it is examined, or that has a new nickname. */
void bdev_on_arrival(void (*hook)(struct bdev *bdev));
/* Ends, without a result, when the device has a user. */
void bdev_examine(struct bdev *bdev);
/* The same, but loads no store from a device that is open elsewhere. */
void bdev_examine_warily(struct bdev *bdev);
/* Whether another client had it, or what it lies on, open when last asked. */
bool bdev_is_open_elsewhere(const struct bdev *bdev);
/* Asks again, for the holder of its claim. */
int bdev_call_roll_await(const struct bdev *bdev, struct error *error);
/* Whether it is that device, or is anywhere above it. False for NULL. */
bool bdev_lies_on(const struct bdev *bdev, const struct bdev *base);
/* Whether a store is loaded, or may be about to be, from it or from any device above it. */
bool bdev_bears_store(const struct bdev *base);

/* The first three give up on a device that is slow. */
void bdevs_settled_await(void);
/* For the examinations that this task has caused. */
void bdevs_examined_await(void);
/* For those that could bear on a claim of this name. */
void bdev_examined_await(const char *name);
int bdevs_all_examined_await(struct error *error);
void bdevs_stop_examining(void);

/* What each device has open, and what has been found on it. The successor looks for no more. */
void bdevs_bequeath(struct heritage *heritage);

/* Which devices are examined. */
void bdev_examine_automatically(bool automatic);
/* The device need not exist yet, since SPDK saves this call before the one that creates it. */
int bdev_examine_allow(const char *name, struct error *error);
/* Has it examined from now on, if that is not automatic. */
int bdev_keep_examining(const struct bdev *bdev, struct error *error);
/* While this is set, a new device that it names is about to get a user, and is left for that. */
void bdev_examine_spare(bool (*is_spoken_for)(const char *name));
bool bdev_may_be_examined(const struct bdev *bdev);
