/* A disk in memory whose I/O ends in any order, can be made to fail, and can be recorded. */
#pragma once

#include <pthread.h>

#include "bdev/module.h"
#include "tests/unit/harness.h"

enum { SECTOR_BYTES = 512 };

enum disk_event_kind { WRITE_BEGINS, WRITE_ENDS, FLUSH_BEGINS, FLUSH_ENDS };

struct disk_event {
	enum disk_event_kind kind;
	uint64_t serial; /* of the I/O */
	size_t offset;
	size_t bytes;
	unsigned char *data; /* with WRITE_BEGINS; whoever takes the event frees it */
	bool fua;
	const char *purpose;
	STAILQ_ENTRY(disk_event) link;
};

STAILQ_HEAD(disk_events, disk_event);

/* What the store does I/O for. Its own purposes are those in its messages. */
#define PURPOSE_OF_HOSTS "a host"

enum unmapping { UNMAP_ZEROES, UNMAP_IS_IGNORED, UNMAP_IS_LACKING, UNMAPPINGS };

struct memory_disk {
	struct bdev bdev;
	unsigned char *media; /* the caller's */
	enum unmapping unmapping;
	bool is_inline;
	bool has_other_client;
	bool is_recorded;
	const char *omitted_flush; /* the purpose of those that succeed and do nothing */

	pthread_mutex_t lock; /* for the rest */
	struct random random;
	struct disk_events events;
	uint64_t serial;
	uint64_t changes;
	/* So many more writes and flushes succeed, and then so many fail, having landed or not. */
	uint64_t successes_left;
	uint64_t failures_left;
	struct {
		size_t offset;
		size_t bytes;
	} unreadable[2];
};

/* The options above the lock are set. With `unexamined` set, a store on it is loaded. */
void memory_disk_register(struct memory_disk *disk, const char *name, uint32_t block_size,
			  size_t bytes);
void memory_disk_fail(struct memory_disk *disk, uint64_t after, uint64_t count);
/* Moves the recorded events to `events`, which need not be initialised. */
void memory_disk_take_events(struct memory_disk *disk, struct disk_events *events);
void disk_events_free(struct disk_events *events);

struct blob;

/* An I/O in bytes, to a blob or else to a bdev. */
struct access {
	struct blob *blob;
	struct bdev *bdev;
	enum bdev_op op;
	uint64_t offset;
	size_t bytes;
	void *data;
	bool fua;
	unsigned int reactor;
	enum bdev_status status;
};

/* For a task of the control thread. The second is for a task of the access's reactor. */
enum bdev_status access_await(struct access *access);
enum bdev_status access_here_await(struct access *access);
