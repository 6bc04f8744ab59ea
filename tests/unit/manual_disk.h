/*
 * A disk that can only read, write and flush, and whose I/O ends when the test says so. The
 * functions here belong to the control thread, and each returns when the reactors have acted.
 */
#pragma once

#include "bdev/module.h"

enum { DISK_BLOCK_BYTES = 512, DISK_BLOCKS = 4096, DISK_NVME_STATUS = 0x281 };

enum disk_pace {
	DISK_MANUAL,	/* I/O waits for disk_finish() */
	DISK_INLINE,	/* it ends inside submit */
	DISK_NEXT_TURN, /* it ends by itself, in its reactor's next turn */
};

struct disk {
	struct bdev bdev;
	struct bdev_claim claim;
	_Atomic enum disk_pace pace;
	atomic_bool ignores_aborts;
	atomic_uint submissions;
	atomic_uint fua_submissions;
	atomic_uint aborts;
	atomic_bool destroyed;
	unsigned char media[DISK_BLOCKS][DISK_BLOCK_BYTES];
};

/* The fixture of each test: registered as "disk", claimed, and filled with DISK_FILL. */
extern struct disk disk;
enum { DISK_FILL = 0xa5 };

int disk_set_up(void **state);
/* Checks that no I/O or buffer is left. */
int disk_tear_down(void **state);

#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, disk_set_up, disk_tear_down)

/* Ends the oldest I/O that waits in the disk on that reactor. */
void disk_finish(unsigned int reactor, enum bdev_status status);

struct request {
	struct bdev_io io;
	struct iovec data;
	struct reactor *reactor;
	_Atomic enum bdev_status status;
};

/* Addressed to the disk. Its data is 32 KiB of zeroes, which a read must replace. */
void request_prepare(struct request *request, enum bdev_op op, uint64_t first, uint64_t count);
enum bdev_status request_submit(struct request *request, unsigned int reactor);
/* Asks twice, as any caller may. */
void request_abort(struct request *request);
enum bdev_status request_end_await(const struct request *request);
