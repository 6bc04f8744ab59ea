/* Methods of the block layer, for devices of any kind. */
#include "bdev/examine.h"
#include "bdev/histogram.h"
#include "bdev/limits.h"
#include "bdev/stats.h"
#include "bdev_modules/lvol/lvol.h"
#include "rpc/handlers.h"
#include "rpc/methods/call.h"
#include "rpc/methods/reactors.h"

struct selection {
	struct bdev **items;
	size_t count;
};

/* No names mean every device. */
static int select_bdevs(struct rpc_call *call, const char *const *names, size_t name_count,
			struct selection *selection)
{
	size_t room = name_count;
	struct bdev *bdev;
	int rc = 0;

	if (name_count == 0)
		TAILQ_FOREACH(bdev, &bdevs, link)
			room++;
	*selection = (struct selection){arena_alloc(&call->arena, room, sizeof(struct bdev *))};
	if (!selection->items)
		return error_no_memory(&call->error);
	if (name_count == 0)
		TAILQ_FOREACH(bdev, &bdevs, link)
			selection->items[selection->count++] = bdev;
	for (size_t i = 0; rc == 0 && i < name_count; i++)
		rc = bdev_find(names[i], NULL, &selection->items[selection->count++], &call->error);
	return rc;
}

int rpc_bdev_set_options(struct rpc_call *call, const struct api_bdev_set_options *params)
{
	if (params->has_bdev_auto_examine)
		bdev_examine_automatically(params->bdev_auto_examine);
	return 0;
}

int rpc_bdev_examine(struct rpc_call *call, const struct api_bdev_examine *params)
{
	struct bdev *bdev;
	int rc = params->rescan ? bdev_find(params->name, NULL, &bdev, &call->error)
				: bdev_examine_allow(params->name, &call->error);

	if (rc || (params->rescan && (rc = bdev_keep_examining(bdev, &call->error))))
		return rc;
	if (params->rescan)
		lvol_prepare_rescan_await(params->name);
	if (!(bdev = bdev_look_up(params->name)))
		return 0;
	if (params->rescan)
		bdev_examine(bdev);
	else
		bdev_examine_warily(bdev);
	return 0;
}

int rpc_bdev_wait_for_examine(struct rpc_call *call)
{
	return bdevs_all_examined_await(&call->error);
}

int rpc_bdev_set_qos_limit(struct rpc_call *call, const struct api_bdev_set_qos_limit *params)
{
	if (!params->has_rw_ios_per_sec && !params->has_rw_mbytes_per_sec &&
	    !params->has_r_mbytes_per_sec && !params->has_w_mbytes_per_sec) {
		call->has_phrase = true;
		return error_set(&call->error, -EINVAL,
				 "No rate limits specified; give at least one, or 0 to lift it");
	}
	return bdev_limits_set(params, &call->error);
}

int rpc_bdev_get_bdevs(struct rpc_call *call, const struct api_bdev_get_bdevs *params,
		       struct api_bdev_list *result)
{
	struct selection selection;
	struct bdev *awaited;
	int rc = 0;

	if (params->name && params->timeout)
		rc = bdev_find_await(params->name, ticks_after_ms(params->timeout), &awaited,
				     &call->error);
	if (rc || (rc = select_bdevs(call, &params->name, params->name != NULL, &selection)))
		return rc;
	if (!ARENA_LIST(&call->arena, result, selection.count))
		return error_no_memory(&call->error);
	for (size_t i = 0; i < selection.count; i++)
		bdev_report(selection.items[i], &call->arena, &result->items[result->count++]);
	return 0;
}

static void report_counters(struct rpc_call *call, const struct bdev_stats *stats,
			    const struct api_bdev_get_iostat *params,
			    struct api_io_counters *counters)
{
	bdev_stats_report(stats, counters);
	if (params->latency_buckets)
		bdev_stats_report_latency(stats, &call->arena, counters);
}

static int report_channels(struct rpc_call *call, struct bdev *bdev,
			   const struct api_bdev_get_iostat *params,
			   struct api_io_counters_list *channels)
{
	if (!ARENA_LIST(&call->arena, channels, reactor_count))
		return error_no_memory(&call->error);
	for (unsigned int i = 0; i < reactor_count; i++) {
		struct api_io_counters *counters = &channels->items[channels->count++];
		struct bdev_stats stats = {0};

		bdev_stats_collect(&reactors[i], &bdev, 1, params->reset_mode, &stats);
		report_counters(call, &stats, params, counters);
		counters->has_thread_id = true;
		counters->thread_id = reactor_thread_id(&reactors[i]);
	}
	return 0;
}

static int report_devices(struct rpc_call *call, const struct selection *selection,
			  const struct api_bdev_get_iostat *params,
			  struct api_io_counters_list *devices)
{
	struct bdev_stats *stats = arena_alloc(&call->arena, selection->count, sizeof(*stats));

	if (!stats || !ARENA_LIST(&call->arena, devices, selection->count))
		return error_no_memory(&call->error);
	bdev_stats_collect(NULL, selection->items, selection->count, params->reset_mode, stats);
	for (size_t i = 0; i < selection->count; i++) {
		report_counters(call, &stats[i], params, &devices->items[i]);
		devices->items[devices->count++].name = selection->items[i]->name;
	}
	return 0;
}

int rpc_bdev_get_iostat(struct rpc_call *call, const struct api_bdev_get_iostat *params,
			struct api_iostat *result)
{
	const char *const *names = params->name ? &params->name : params->names.items;
	size_t name_count = params->name ? 1 : params->names.count;
	struct selection selection;

	if (params->name && params->names.count)
		return error_set(&call->error, -EINVAL, "give either name or names, not both");
	if (params->per_channel && name_count != 1)
		return error_set(&call->error, -EINVAL,
				 "per_channel takes the name of exactly one bdev, not of %zu",
				 name_count);
	if (name_count > BDEVS_MAX)
		return error_set(&call->error, -EINVAL, "names has %zu entries; the limit is %d",
				 name_count, BDEVS_MAX);

	int rc = select_bdevs(call, names, name_count, &selection);
	if (rc)
		return rc;
	result->tick_rate = ticks_per_second();
	result->ticks = ticks_now();
	result->has_channels = params->per_channel;
	result->has_bdevs = !params->per_channel;
	if (!params->per_channel)
		return report_devices(call, &selection, params, &result->bdevs);
	result->name = selection.items[0]->name;
	return report_channels(call, selection.items[0], params, &result->channels);
}

int rpc_bdev_reset_iostat(struct rpc_call *call, const struct api_bdev_reset_iostat *params)
{
	struct api_io_counters_list dropped = {0};
	struct selection selection;
	int rc = select_bdevs(call, &params->name, params->name != NULL, &selection);

	return rc ? rc
		  : report_devices(call, &selection,
				   &(struct api_bdev_get_iostat){.reset_mode = params->mode},
				   &dropped);
}

int rpc_bdev_enable_histogram(struct rpc_call *call, const struct api_bdev_enable_histogram *params)
{
	return bdev_histogram_set(params, &call->error);
}

int rpc_bdev_get_histogram(struct rpc_call *call, const struct api_bdev_get_histogram *params,
			   struct api_histogram *result)
{
	return bdev_histogram_report(params->name, &call->arena, result, &call->error);
}
