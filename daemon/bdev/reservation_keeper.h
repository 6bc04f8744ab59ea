/*
 * Keeps a served disk's reservations through a loss of power, an upgrade, and the loss of its
 * device. For the control thread. Each table here is from malloc().
 */
#pragma once

#include "bdev/reservation.h"

/* Zeroed, it has none. */
struct reservation_keeper {
	/* NULL until a host has used them. A reactor may use it for a turn. */
	struct reservations *_Atomic table;
	const struct reservations *saving; /* not in force until it is on disk */
};

/* An empty one, if it has none. For any thread. */
const struct reservations *reservations_in_force(const struct reservation_keeper *keeper);
/* What must be on disk, or NULL. */
const struct reservations *reservations_to_keep(const struct reservation_keeper *keeper);

/* Has one of the last two. Each goes by reservations_to_keep(). */
struct reservation_saver {
	/* False once the disk is on its way out. */
	bool (*is_wanted)(const struct reservation_keeper *keeper);
	/* Tells the state of the disk's setting. */
	void (*keep)(const struct reservation_keeper *keeper);
	int (*write_file_await)(const struct reservation_keeper *keeper, struct error *error);
};

/*
 * Takes over `next`, saves it if it must, and puts it in force on every reactor. -ENODEV means that
 * the disk is no longer wanted, and -EIO that the save has failed. `owner` is for the log.
 */
int reservations_replace_await(struct reservation_keeper *keeper, struct reservations *next,
			       const struct reservation_saver *saver, const char *owner);

/* A subsystem's or a target's: the tables of its disks that are missing, by their numbers. */
LIST_HEAD(reservation_orphans, reservation_orphan);

/* How a protocol's tables lie in memory and in a heritage. */
struct reservation_format {
	const char *heirloom_kind;
	const char *number_key;
	/* Of the disk that the owner of these orphans has at that number, or NULL. */
	struct reservation_keeper *(*keeper_at)(const struct reservation_orphans *orphans,
						uint32_t number);
	/* Optional: what follows the table for each registrant. */
	size_t extra_bytes;
	void (*pass_extras)(struct reservations *table, struct heirloom *heirloom);
};

/* Its extras are zeroed. NULL if memory is out. */
struct reservations *reservations_copy(const struct reservations *table,
				       const struct reservation_format *format);

/* Its device is going, and they must hold again if that returns by itself. */
void reservations_set_aside(const struct reservation_keeper *keeper, uint32_t number,
			    const struct reservation_format *format,
			    struct reservation_orphans *orphans);
/* For a disk that is being added. Says whether it is returning, and has got its own back. */
bool reservations_take_back(struct reservation_keeper *keeper, uint32_t number,
			    struct reservation_orphans *orphans);
/* Once another disk has the number. */
void reservation_orphans_forget(struct reservation_orphans *orphans, uint32_t number);
void reservation_orphans_clear(struct reservation_orphans *orphans);

/* Those of the orphans and of disks 0 to `last`. They follow the heirloom that is their `owner`. */
void reservations_bequeath(const struct reservation_orphans *orphans, uint32_t last,
			   const struct reservation_format *format, struct heritage *heritage);
int reservations_inherit(struct reservation_orphans *orphans,
			 const struct reservation_format *format, const struct heirloom *owner,
			 struct error *error);
