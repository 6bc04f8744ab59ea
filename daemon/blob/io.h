/*
 * I/O to a blob, on any reactor. It goes straight to the device, and is not cached. What has
 * completed survives the end of the process, and after a flush or with FUA a power cut too.
 */
#pragma once

#include "bdev/io.h"

struct blob;

/* Private: something that only the store's own reactor can do. */
struct blob_request {
	struct message message;
	TAILQ_ENTRY(blob_request) link;
	void (*served)(struct blob_request *request);
	struct blob *blob;
	struct reactor *sender;
	struct blob_copy *copy;
	uint32_t first;
	uint32_t count;
	int kind;
	enum bdev_status status;
};

struct blob_io {
	/* Set by the submitter, as in a struct bdev_io. There is no compare. */
	struct blob *blob;
	uint64_t first_block;
	uint64_t block_count;
	const struct iovec *iov;
	void (*done)(struct blob_io *io, enum bdev_status status);
	unsigned int iov_count;
	enum bdev_op op;
	bool fua;
	bool transient; /* the data lasts only for the call; see bdev_takes_data_at_once() */

	/* Private, but for the `nvme_status` in `below`. */
	bool at_device;
	bool cannot_drop;
	bool allocates;
	bool owes_sync;
	uint8_t side;
	enum bdev_status verdict;
	uint64_t blocks_done;
	uint64_t step_blocks;
	struct iovec slice;
	struct iovec kept;
	struct blob_request request;
	struct bdev_io below;
};

/*
 * As bdev_submit(). A write that finds the store full gets BDEV_NO_SPACE. Whole clusters that are
 * unmapped or zeroed are given back.
 */
enum bdev_status blob_submit(struct blob_io *io);
/* As a write, but moves no data: the range gets its own clusters, so no write to it lacks space. */
enum bdev_status blob_allocate(struct blob_io *io);
void blob_abort(struct blob_io *io);
/*
 * The short way for a read or a write like this one, whose range the caller has checked.
 * BDEV_PENDING means that nothing has been done: use blob_submit().
 */
enum bdev_status blob_try_inline(struct blob *blob, const struct bdev_io *like);
/* As bdev_borrow(), for a range that the caller has checked. */
const void *blob_borrow(struct blob *blob, uint64_t first_block, uint64_t block_count, bool stable);
/*
 * For a thread that is no reactor, and keeps the blob's map from changing meanwhile: reads by
 * itself if the device lets it, which is not counted. False means: use blob_submit().
 */
bool blob_read_blocking(const struct blob *blob, uint64_t first_block, uint64_t block_count,
			void *data);
