#pragma once

#include "bdev/io.h"
#include "library/library.h"
#include "nvme/host.h"

/* A job is one device on one core. */
enum { JOBS_MAX = 1024, QUEUES_PER_JOB_MAX = 64 };

struct workload {
	const char *name;
	enum bdev_op op; /* of the I/O that does not read */
	enum { ORDER_SEQUENTIAL, ORDER_RANDOM, ORDER_VERIFY } order;
	bool mixed;
};

struct name_list {
	const char *items[JOBS_MAX];
	size_t count;
};

struct flags {
	struct basalt_options basalt;

	struct name_list locations;
	struct name_list bdevs;
	struct name_list files;
	bool use_uring;
	struct nvme_options nvme;
	struct nvme_secret psk, dhchap_key, dhchap_ctrlr_key; /* which those point to */
	bool every_core;

	const struct workload *workload;
	uint32_t read_percent; /* of any workload but verify */
	uint32_t depth;
	uint32_t queues;
	uint32_t io_bytes;
	uint64_t offset;
	uint64_t length;   /* 0 for the rest of the device */
	double zipf_theta; /* 0 for uniform */
	uint64_t seed;

	uint64_t warm_up_us;
	uint64_t run_us;      /* 0 for no limit */
	uint64_t ios_per_job; /* 0 for no limit */
	bool ios_in_percent;  /* of the places that the job has */
	uint64_t timeout_us;
	bool keep_going;

	uint64_t progress_us; /* 0 for none */
	unsigned int latency_detail;
	bool json;
};

/* Exits after --help, and with status 2 after a mistake. */
void flags_parse(int count, char **arguments, struct flags *flags);

static inline bool flags_change_data(const struct flags *flags)
{
	return flags->read_percent < 100 && flags->workload->op != BDEV_FLUSH;
}

/* Whether each I/O has a buffer. */
static inline bool flags_move_data(const struct flags *flags)
{
	return flags->workload->op == BDEV_READ || flags->workload->op == BDEV_WRITE;
}

/* For bandwidth. An unmap or a zeroing counts the bytes that it covers. */
static inline uint32_t flags_bytes_per_io(const struct flags *flags)
{
	return flags->workload->op == BDEV_FLUSH ? 0 : flags->io_bytes;
}
