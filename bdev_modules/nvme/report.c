/* Controllers, paths and health as RPC shows them. */
#include <ctype.h>
#include <string.h>

#include "bdev_modules/nvme/group.h"

/* A controller's text is padded with spaces, need not end, and may be anything. */
static const char *clean_text(struct arena *arena, const char *field, size_t size)
{
	size_t length = strnlen(field, size);

	while (length && field[length - 1] == ' ')
		length--;

	char *text = arena_alloc(arena, 1, length + 1);
	for (size_t i = 0; text && i < length; i++)
		text[i] = isprint((unsigned char)field[i]) ? field[i] : '?';
	return text;
}

#define CLEAN(arena, field) clean_text(arena, field, sizeof(field))

static struct api_transport_id report_location(const struct nvme_location *location)
{
	return (struct api_transport_id){
		.trtype = location->trtype,
		.adrfam = *location->adrfam ? location->adrfam : NULL,
		.traddr = location->traddr,
		.trsvcid = *location->trsvcid ? location->trsvcid : NULL,
		.subnqn = *location->subnqn ? location->subnqn : NULL,
	};
}

static struct api_controller_path report_path(const struct nvme_path *path, struct arena *arena)
{
	static const enum api_path_state states[] = {
		[NVME_READY] = API_PATH_STATE_ENABLED,
		[NVME_RESETTING] = API_PATH_STATE_RESETTING,
		[NVME_RECONNECTING] = API_PATH_STATE_RECONNECT_IS_DELAYED,
		[NVME_LOST] = API_PATH_STATE_FAILED,
	};
	const struct nvme_details *details = nvme_details_of(path->controller);
	const struct nvme_location *location = &details->location;
	const char *fault = nvme_last_fault(path->controller);

	return (struct api_controller_path){
		.state = path->leaving ? API_PATH_STATE_DELETING
				       : states[nvme_state_of(path->controller)],
		.trid = report_location(location),
		.cntlid = le16toh(details->identity.cntlid),
		.host = {location->hostnqn, location->hostaddr, location->hostsvcid},
		.has_numa_id = details->numa_node >= 0,
		.numa_id = details->numa_node,
		.last_error = *fault ? clean_text(arena, fault, strlen(fault)) : NULL,
	};
}

int nvme_bdevs_report_controllers(const char *name, struct arena *arena,
				  struct api_attached_controller_list *report, struct error *error)
{
	const struct nvme_group *only = name ? nvme_group_find(name, error) : NULL, *group;
	size_t count = 0;

	if (name && !only)
		return -EINVAL;
	TAILQ_FOREACH(group, &nvme_groups, link)
		count++;
	if (!ARENA_LIST(arena, report, count))
		return error_no_memory(error);
	TAILQ_FOREACH(group, &nvme_groups, link) {
		struct api_attached_controller *item = &report->items[report->count];

		if (only ? group != only : !nvme_group_path(group))
			continue;
		if (!ARENA_LIST(arena, &item->ctrlrs, group->slots_used))
			return error_no_memory(error);
		item->name = group->name;
		FOR_EACH_PATH(group, slot, path)
			item->ctrlrs.items[item->ctrlrs.count++] = report_path(path, arena);
		report->count++;
	}
	return 0;
}

static void report_disk_paths(const struct nvme_disk *disk, struct api_io_path_list *report)
{
	const struct nvme_policy policy = disk->policy;
	unsigned int best = 1;
	bool chosen = false;

	FOR_EACH_PATH(disk->group, slot, path)
		best = MAX(best, nvme_disk_rank(disk, slot));
	FOR_EACH_PATH(disk->group, slot, path) {
		const struct nvme_details *details = nvme_details_of(path->controller);
		bool current = nvme_disk_rank(disk, slot) == best &&
			       (!chosen || policy.policy == API_MULTIPATH_POLICY_ACTIVE_ACTIVE);

		chosen |= current;
		if (disk->routes[slot])
			report->items[report->count++] = (struct api_io_path){
				.bdev_name = disk->bdev.name,
				.cntlid = le16toh(details->identity.cntlid),
				.current = current,
				.connected = nvme_state_of(path->controller) == NVME_READY,
				.accessible = nvme_route_rank(disk->routes[slot]),
				.transport = report_location(&details->location),
			};
	}
}

static bool is_wanted(const struct bdev *bdev, const char *name)
{
	return bdev->ops == &nvme_disk_ops && (!name || strcmp(name, bdev->name) == 0);
}

void nvme_bdevs_report_paths(const char *name, struct arena *arena, struct api_io_path_list *report)
{
	const struct bdev *bdev;
	size_t most = 0;

	TAILQ_FOREACH(bdev, &bdevs, link)
		most += is_wanted(bdev, name) ? nvme_disk_of(bdev)->group->slots_used : 0;
	if (ARENA_LIST(arena, report, most))
		TAILQ_FOREACH(bdev, &bdevs, link)
			if (is_wanted(bdev, name))
				report_disk_paths(nvme_disk_of(bdev), report);
}

static struct api_nvme_path_details report_route(const struct nvme_namespace *route,
						 const struct nvme_details *details,
						 struct arena *arena)
{
	const struct nvme_id_ctrl *identity = &details->identity;
	bool has_ana = identity->cmic & NVME_CTRL_CMIC_MULTI_ANA_REPORTING;
	enum nvme_ana_state state = route->ana_state;
	uint32_t version = details->version;

	return (struct api_nvme_path_details){
		.pci_address = nvme_location_is_fabric(&details->location)
				       ? NULL
				       : details->location.traddr,
		.trid = report_location(&details->location),
		.ctrlr_data.cntlid = le16toh(identity->cntlid),
		.ctrlr_data.vendor_id = arena_printf(arena, "0x%04x", le16toh(identity->vid)),
		.ctrlr_data.model_number = CLEAN(arena, identity->mn),
		.ctrlr_data.serial_number = CLEAN(arena, identity->sn),
		.ctrlr_data.firmware_revision = CLEAN(arena, identity->fr),
		.ctrlr_data.subnqn = *identity->subnqn ? CLEAN(arena, identity->subnqn) : NULL,
		.ctrlr_data.multi_ctrlr = identity->cmic & NVME_CTRL_CMIC_MULTI_CTRL,
		.ctrlr_data.ana_reporting = has_ana,
		.vs.nvme_version =
			arena_printf(arena, "%u.%u%s%.0u", NVME_MAJOR(version), NVME_MINOR(version),
				     NVME_TERTIARY(version) ? "." : "", NVME_TERTIARY(version)),
		.ns_data.id = route->id,
		.ns_data.has_ana_state = has_ana,
		/* The first four are in the specification's order. */
		.ns_data.ana_state =
			state == NVME_ANA_STATE_CHANGE
				? API_PATH_ANA_STATE_CHANGE
				: (enum api_path_ana_state)(state - NVME_ANA_STATE_OPTIMIZED),
		.ns_data.can_share = route->shared,
	};
}

void nvme_disk_report(const struct bdev *bdev, struct arena *arena,
		      struct api_driver_specific *details)
{
	const struct nvme_disk *disk = nvme_disk_of(bdev);
	const struct nvme_policy policy = disk->policy;

	details->has_nvme = ARENA_LIST(arena, &details->nvme, disk->group->slots_used);
	FOR_EACH_PATH(disk->group, slot, path)
		if (details->has_nvme && disk->routes[slot])
			details->nvme.items[details->nvme.count++] = report_route(
				disk->routes[slot], nvme_details_of(path->controller), arena);
	details->has_mp_policy = true;
	details->mp_policy = policy.policy;
	details->has_selector = policy.policy == API_MULTIPATH_POLICY_ACTIVE_ACTIVE;
	details->selector = policy.selector;
	details->has_rr_min_io =
		details->has_selector && policy.selector == API_PATH_SELECTOR_ROUND_ROBIN;
	details->rr_min_io = policy.min_io;
}

static uint64_t count_of(const uint8_t field[16])
{
	__le64 halves[2];

	memcpy(halves, field, sizeof(halves));
	return halves[1] ? INT64_MAX : MIN(le64toh(halves[0]), INT64_MAX);
}

static void report_health(const struct nvme_smart_log *log, struct api_controller_health *report)
{
	enum { ZERO_CELSIUS = 273 };

	report->critical_warning = log->critical_warning;
	report->temperature_celsius =
		(log->temperature[0] | log->temperature[1] << 8) - ZERO_CELSIUS;
	report->available_spare_percentage = log->avail_spare;
	report->available_spare_threshold_percentage = log->spare_thresh;
	report->percentage_used = log->percent_used;
	report->data_units_read = count_of(log->data_units_read);
	report->data_units_written = count_of(log->data_units_written);
	report->host_read_commands = count_of(log->host_reads);
	report->host_write_commands = count_of(log->host_writes);
	report->controller_busy_time = count_of(log->ctrl_busy_time);
	report->power_cycles = count_of(log->power_cycles);
	report->power_on_hours = count_of(log->power_on_hours);
	report->unsafe_shutdowns = count_of(log->unsafe_shutdowns);
	report->media_errors = count_of(log->media_errors);
	report->num_err_log_entries = count_of(log->num_err_log_entries);
	report->warning_temperature_time_minutes = le32toh(log->warning_temp_time);
	report->critical_composite_temperature_time_minutes = le32toh(log->critical_comp_time);
}

int nvme_bdevs_report_health_await(const char *name, struct arena *arena,
				   struct api_controller_health *report, struct error *error)
{
	const struct nvme_group *group = nvme_group_find(name, error);
	struct nvme_controller *controller = NULL;
	struct nvme_smart_log log;
	const struct nvme_command command = {
		.opcode = nvme_admin_get_log_page,
		.nsid = htole32(NVME_NSID_ALL),
		.cdw10 = htole32(NVME_LOG_LID_SMART | (sizeof(log) / 4 - 1) << 16),
	};

	if (!group)
		return error_prefix(error, -ENODEV, "Device not found: ");
	FOR_EACH_PATH(group, slot, path)
		if (!controller && !path->leaving && nvme_state_of(path->controller) == NVME_READY)
			controller = path->controller;
	if (!controller)
		return error_set(error, -EIO, "controller \"%s\" is down: %s", name,
				 nvme_last_fault(nvme_group_path(group)->controller));

	/* Copied now, since the controller may be detached before it has answered. */
	const struct nvme_details *details = nvme_details_of(controller);
	report->model_number = CLEAN(arena, details->identity.mn);
	report->serial_number = CLEAN(arena, details->identity.sn);
	report->firmware_revision = CLEAN(arena, details->identity.fr);
	report->traddr = CLEAN(arena, details->location.traddr);

	enum nvme_status status = nvme_admin_await(controller, &command, &log, sizeof(log), NULL);
	if (status)
		return error_set(error, -EIO, "controller \"%s\" gives no health log: %s", name,
				 nvme_status_to_text(status).text);
	report_health(&log, report);
	return 0;
}
