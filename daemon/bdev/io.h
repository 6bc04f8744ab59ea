/* I/O to a block device. All of this runs on reactors, and an I/O ends where it was submitted. */
#pragma once

#include <sys/uio.h>

#include "core/buffer.h"
#include "core/reactor.h"

struct bdev;
struct bdev_channel;

/* The most data that one read, write or compare may carry. */
enum { BDEV_MAX_TRANSFER_BYTES = BUFFER_MAX_BYTES };

enum bdev_op {
	BDEV_READ,
	BDEV_WRITE,
	BDEV_UNMAP,
	BDEV_WRITE_ZEROES,
	BDEV_COMPARE,
	BDEV_FLUSH, /* covers the whole device, whatever range is given */
	/* The block layer builds this from reads and writes, so no module meets it. */
	BDEV_COPY,
	/*
	 * Has two segments: what the range must hold, and what replaces it. No write comes between.
	 * A module meets it only if its device is `shared`.
	 */
	BDEV_COMPARE_AND_WRITE,
	BDEV_OP_COUNT
};

enum bdev_status {
	BDEV_OK,
	BDEV_PENDING,
	BDEV_FAILED,
	BDEV_OUT_OF_RANGE,
	BDEV_READ_ONLY,
	BDEV_NO_SPACE,
	BDEV_NO_MEMORY,
	BDEV_MISCOMPARE,
	BDEV_ABORTED,
	BDEV_NVME_STATUS, /* failed with the I/O's `nvme_status` */
	BDEV_UNSUPPORTED, /* from a module only: asks the block layer to emulate the operation */
};

/* Values of `nvme_status`. Both path errors ask for a retry, but Linux turns away only at ANA's. */
enum { BDEV_NVME_PATH_ERROR = 0x300, BDEV_NVME_INACCESSIBLE = 0x302 };
enum { BDEV_NVME_NOT_ATOMIC = 0x4014 };

struct bdev_io {
	/* Set by the submitter. Each segment is whole blocks, aligned as an I/O buffer is. */
	struct bdev *bdev;
	uint64_t first_block;
	uint64_t block_count;
	const struct iovec *iov;
	void (*done)(struct bdev_io *io, enum bdev_status status);
	unsigned int iov_count;
	enum bdev_op op;
	bool fua; /* on the media before it completes */

	/* Private to the block layer. */
	bool internal; /* a step of an emulation: neither counted nor held */
	bool unseen;   /* not counted */
	bool queued;
	bool throttled;
	bool delays_hold;
	uint8_t exclusion; /* see bdev/exclusion.h */
	bool has_turn;
	enum bdev_status late_status;
	struct bdev_channel *channel;
	struct emulation *emulation;
	uint64_t started_at;
	TAILQ_ENTRY(bdev_io) link;
	struct message late_completion;

	uint16_t nvme_status; /* type in the high byte, code in the low */

	/* The module's, while the I/O is with it. */
	_Alignas(void *) char scratch[104];

	union {
		uint64_t
			source_block; /* set by the submitter of a copy, whose ranges may overlap */
		uint64_t mismatch_at; /* the byte at which a compare-and-write has failed */
	};
	TAILQ_ENTRY(bdev_io) turn_link; /* the block layer's */
};

/*
 * Returns the I/O's final status, or BDEV_PENDING. Only then is `done` called: once, and never
 * from inside a function of this header. The submitter must hold the device's claim.
 */
enum bdev_status bdev_submit(struct bdev_io *io);

/* Asks that a pending I/O end soon. It still ends through `done`, and may succeed. */
void bdev_abort(struct bdev_io *io);

/*
 * Whether a read, write or compare submitted now would end inside bdev_submit(). Its data may
 * then be unaligned, and need not outlast the call.
 */
bool bdev_completes_inline(const struct bdev *bdev);
/* Whether that holds of the data, though the I/O may be pending. */
bool bdev_takes_data_at_once(const struct bdev *bdev);
/* Both, for an I/O of this size. They differ from those only where a DMA engine takes long ones. */
bool bdev_completes_inline_for(const struct bdev *bdev, size_t bytes);
bool bdev_takes_data_at_once_for(const struct bdev *bdev, size_t bytes);
/* Whether the data of a write submitted now needs no alignment, even if it stays pending. */
bool bdev_writes_from_anywhere(const struct bdev *bdev);
/* Whether data that changes during its I/O fails a digest, which may cost others a connection. */
bool bdev_digests_data(const struct bdev *bdev);

/*
 * Reads without copying: the device's own memory, good until the reactor's deferred work has run.
 * This reactor's writes may change it meanwhile, and so may other threads' unless `stable` is asked
 * for. NULL means: submit a read instead.
 */
const void *bdev_borrow(struct bdev *bdev, uint64_t first_block, uint64_t block_count, bool stable);
/* In the turn of the loan: the data was not used, so it does not count as a read. */
void bdev_return_unused(struct bdev *bdev, uint64_t block_count);
