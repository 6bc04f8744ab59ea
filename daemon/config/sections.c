#include "config/sections.h"

#include <string.h>

#include "auth/keyring.h"
#include "bdev/histogram.h"
#include "bdev/limits.h"
#include "bdev_modules/nvme/nvme_bdevs.h"
#include "bdev_modules/partition/partition.h"
#include "bdev_modules/rbd/rbd.h"
#include "core/suggest.h"
#include "nvmf/nvmf.h"
#include "nvmf/subsystem.h"
#include "transports/dma/accel.h"
#include "transports/iscsi/iscsi.h"
#include "transports/socket/options.h"
#include "transports/vhost/vhost.h"

/* A controller of this daemon's own can be attached only when its subsystem listens. */
static bool is_served_by(const char *own_nqn, const void *nqn)
{
	if (!own_nqn || !nvmf_subsystem_look_up(own_nqn))
		return !nqn;
	return nqn && strcmp(nqn, own_nqn) == 0;
}

static void describe_controllers(const char *nqn, struct api_sink *sink)
{
	nvme_bdevs_describe(sink, is_served_by, nqn);
}

static void describe_bdev_options(bool over_own_subsystem, struct api_sink *sink)
{
	const struct bdev *bdev;

	TAILQ_FOREACH(bdev, &bdevs, link) {
		if ((nvme_bdevs_own_subsystem(bdev) != NULL) != over_own_subsystem)
			continue;
		bdev_histogram_describe(bdev, sink);
		bdev_limits_describe(bdev, sink);
	}
}

static void describe_bdevs(struct api_sink *sink)
{
	nvme_bdevs_describe_options(sink);
	ceph_clusters_describe(NULL, sink, &(struct error){0});
	settings_describe_missing(SETTING_CEPH_CLUSTER, sink);
	splits_describe(sink);
	bdevs_describe_early(sink);
	describe_controllers(NULL, sink);
	bdevs_describe(sink);
	describe_bdev_options(false, sink);
	settings_describe_missing(SETTING_CONTROLLER, sink);
	settings_describe_missing(SETTING_BDEV, sink);
	settings_describe_missing(SETTING_SPLIT, sink);
}

static void describe_nvmf(struct api_sink *sink)
{
	nvmf_describe(sink, nvme_bdevs_own_subsystem, describe_controllers);
	describe_bdev_options(true, sink);
	settings_describe_missing(SETTING_TRANSPORT, sink);
	settings_describe_missing(SETTING_SUBSYSTEM, sink);
}

static const char *needed_by_bdev[] = {"keyring"};
static const char *needed_by_nvmf[] = {"bdev", "keyring", "sock"};
static const char *needed_by_iscsi[] = {"bdev", "sock"};
static const char *needed_by_vhost[] = {"bdev"};

static const struct {
	struct api_framework_subsystem listing;
	void (*describe)(struct api_sink *sink);
} sections[] = {
	{{"keyring"}, keyring_describe},
	{{"sock"}, tcp_options_describe},
	{{"accel"}, accel_describe},
	{{"bdev", {needed_by_bdev, ARRAY_SIZE(needed_by_bdev)}}, describe_bdevs},
	{{"nvmf", {needed_by_nvmf, ARRAY_SIZE(needed_by_nvmf)}}, describe_nvmf},
	{{"iscsi", {needed_by_iscsi, ARRAY_SIZE(needed_by_iscsi)}}, iscsi_describe},
	{{"vhost_blk", {needed_by_vhost, ARRAY_SIZE(needed_by_vhost)}}, vhost_blk_describe},
	{{"vhost_scsi", {needed_by_vhost, ARRAY_SIZE(needed_by_vhost)}}, vhost_scsi_describe},
};

struct json_sink {
	struct api_sink sink;
	json_t *calls;
	bool incomplete;
};

void config_sections_report(struct arena *arena, struct api_framework_subsystem_list *report)
{
	if (ARENA_LIST(arena, report, ARRAY_SIZE(sections)))
		for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
			report->items[report->count++] = sections[i].listing;
}

static void append_call(struct api_sink *sink, enum api_method index, const void *params)
{
	struct json_sink *json = CONTAINER_OF(sink, struct json_sink, sink);
	const struct rpc_method *method = &rpc_methods[index];
	json_t *call = params ? json_pack("{ss so}", "method", method->name, "params",
					  rpc_encode(method->params, params))
			      : json_pack("{ss}", "method", method->name);

	json->incomplete |= json_array_append_new(json->calls, call) != 0;
}

int config_section_describe(const char *name, json_t **calls, struct error *error)
{
	struct suggestion suggestion = {.typed = name};

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		suggestion_offer(&suggestion, sections[i].listing.subsystem);
		if (strcmp(name, sections[i].listing.subsystem) != 0)
			continue;

		struct json_sink json = {{append_call}, json_array()};
		sections[i].describe(&json.sink);
		if (!json.calls || json.incomplete) {
			json_decref(json.calls);
			return error_no_memory(error);
		}
		*calls = json.calls;
		return 0;
	}
	return error_set(error, -ENOENT, "Subsystem '%.80s' not found%s", name,
			 suggestion.nearest ? suggestion_hint(&suggestion)
					    : "; framework_get_subsystems lists those that exist");
}
