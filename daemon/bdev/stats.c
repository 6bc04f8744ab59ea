#include "bdev/internal.h"

struct collection {
	struct bdev *const *devices;
	size_t count;
	enum api_reset_mode reset;
	struct bdev_stats *totals;
	size_t stride; /* 0 puts every device into one total */
};

static void add(struct bdev_stats *total, const struct bdev_stats *share)
{
	for (size_t op = 0; op < BDEV_OP_COUNT; op++) {
		struct bdev_counter *sum = &total->by_op[op];
		const struct bdev_counter *part = &share->by_op[op];

		sum->operations += part->operations;
		sum->bytes += part->bytes;
		sum->ticks += part->ticks;
		sum->longest = MAX(sum->longest, part->longest);
		sum->shortest = MIN(sum->shortest - 1, part->shortest - 1) + 1;
	}
	total->failures += share->failures;
	for (size_t op = 0; op < ARRAY_SIZE(total->latency); op++)
		latency_add(&total->latency[op], &share->latency[op]);
}

static void reset(struct bdev_stats *stats, enum api_reset_mode mode)
{
	if (mode == API_RESET_MODE_ALL)
		*stats = (struct bdev_stats){0};
	if (mode == API_RESET_MODE_ERROR)
		stats->failures = 0;
	for (size_t op = 0; mode == API_RESET_MODE_MAXMIN && op < BDEV_OP_COUNT; op++)
		stats->by_op[op].longest = stats->by_op[op].shortest = 0;
}

static void collect_here(void *argument)
{
	const struct collection *collection = argument;

	for (size_t i = 0; i < collection->count; i++) {
		struct bdev_stats *stats = &bdev_channel_here(collection->devices[i])->stats;

		add(&collection->totals[i * collection->stride], stats);
		reset(stats, collection->reset);
	}
}

void bdev_stats_collect(struct reactor *reactor, struct bdev *const *devices, size_t count,
			enum api_reset_mode then_reset, struct bdev_stats *totals)
{
	struct collection collection = {devices, count, then_reset, totals, 1};

	for (unsigned int i = 0; i < reactor_count; i++)
		if (!reactor || reactor == &reactors[i])
			reactor_call(&reactors[i], collect_here, &collection);
}

struct bdev_stats bdev_stats_sum(struct bdev *const *devices, size_t count)
{
	struct bdev_stats total = {0};
	struct collection collection = {devices, count, API_RESET_MODE_NONE, &total, 0};

	for (unsigned int i = 0; i < reactor_count; i++)
		reactor_call(&reactors[i], collect_here, &collection);
	return total;
}

void bdev_stats_report(const struct bdev_stats *stats, struct api_io_counters *report)
{
	const struct bdev_counter *read = &stats->by_op[BDEV_READ];
	const struct bdev_counter *write = &stats->by_op[BDEV_WRITE];
	const struct bdev_counter *unmap = &stats->by_op[BDEV_UNMAP];
	const struct bdev_counter *copy = &stats->by_op[BDEV_COPY];

	*report = (struct api_io_counters){
		.num_read_ops = read->operations,
		.bytes_read = read->bytes,
		.read_latency_ticks = read->ticks,
		.max_read_latency_ticks = read->longest,
		.min_read_latency_ticks = read->shortest,
		.num_write_ops = write->operations,
		.bytes_written = write->bytes,
		.write_latency_ticks = write->ticks,
		.max_write_latency_ticks = write->longest,
		.min_write_latency_ticks = write->shortest,
		.num_unmap_ops = unmap->operations,
		.bytes_unmapped = unmap->bytes,
		.unmap_latency_ticks = unmap->ticks,
		.max_unmap_latency_ticks = unmap->longest,
		.min_unmap_latency_ticks = unmap->shortest,
		.num_copy_ops = copy->operations,
		.bytes_copied = copy->bytes,
		.copy_latency_ticks = copy->ticks,
		.max_copy_latency_ticks = copy->longest,
		.min_copy_latency_ticks = copy->shortest,
		.io_error = {.has_failed = stats->failures > 0, .failed = stats->failures},
	};
}

void bdev_stats_report_latency(const struct bdev_stats *stats, struct arena *arena,
			       struct api_io_counters *report)
{
	report->has_read_latency_buckets = report->has_write_latency_buckets = true;
	report->read_latency_buckets = latency_report(&stats->latency[BDEV_READ], arena);
	report->write_latency_buckets = latency_report(&stats->latency[BDEV_WRITE], arena);
}
