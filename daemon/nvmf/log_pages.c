/* Get Log Page (base specification 1.4, section 5.14). */
#include "nvmf/request.h"

#include <string.h>

#include "bdev/stats.h"
#include "core/version.h"

enum { ANA_GROUPS_ONLY = 1 << 8, DATA_UNIT_BYTES = 512 * 1000 };

void nvmf_log_put(struct nvmf_log_window *window, uint64_t at, const void *bytes, size_t count)
{
	uint64_t first = MAX(at, window->offset);
	uint64_t end = at + count;

	window->page_bytes = MAX(window->page_bytes, end);
	if (first < end && first - window->offset < window->length)
		memcpy(window->bytes + (first - window->offset), (const char *)bytes + (first - at),
		       MIN(end - first, window->length - (first - window->offset)));
}

static void error_log(struct nvmf_controller *controller, struct nvmf_log_window *window)
{
	struct nvme_error_log_page page[NVMF_ERRORS_KEPT] = {0};
	uint64_t newest = controller->error_count;
	size_t count = 0;

	for (uint64_t number = newest; number && newest - number < NVMF_ERRORS_KEPT; number--) {
		struct nvmf_error_record *record = &controller->errors[number % NVMF_ERRORS_KEPT];

		if (record->number != number)
			continue;

		struct nvme_error_log_page entry = {
			.error_count = htole64(number),
			.sqid = htole16(record->queue_id),
			.cmdid = htole16(record->command_id),
			.status_field = htole16((uint16_t)(record->status << 1)),
			.parm_error_location = htole16(UINT16_MAX),
			.lba = htole64(record->block),
			.nsid = htole32(record->nsid),
		};
		if (record->number == number)
			page[count++] = entry;
	}
	nvmf_log_put(window, 0, page, sizeof(page));
}

static void put_counter(uint8_t field[16], uint64_t value)
{
	memcpy(field, &(__le64){htole64(value)}, sizeof(value));
}

static enum nvme_status smart_log(struct nvmf_controller *controller, uint32_t only,
				  struct nvmf_log_window *window)
{
	const struct nvmf_subsystem *subsystem = controller->subsystem;
	bool all = only == NVME_NSID_ALL || only == NVME_NSID_NONE;
	struct bdev *devices[NVMF_NAMESPACES_MAX];
	struct nvme_smart_log page = {.avail_spare = 100};
	size_t count = 0;

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++)
		if (nvmf_namespace_seen(controller, nsid) && (all || nsid == only))
			devices[count++] = nvmf_namespace_seen(controller, nsid)->claim.bdev;
	if (!all && count == 0)
		return NVME_BAD_NAMESPACE;

	const struct bdev_stats stats = bdev_stats_sum(devices, count);
	const struct bdev_counter *reads = &stats.by_op[BDEV_READ];
	const struct bdev_counter *compares = &stats.by_op[BDEV_COMPARE];
	const struct bdev_counter *writes = &stats.by_op[BDEV_WRITE];
	put_counter(page.data_units_read, howmany(reads->bytes + compares->bytes, DATA_UNIT_BYTES));
	put_counter(page.data_units_written, howmany(writes->bytes, DATA_UNIT_BYTES));
	put_counter(page.host_reads, reads->operations + compares->operations);
	put_counter(page.host_writes, writes->operations);
	put_counter(page.media_errors, controller->media_error_count);
	put_counter(page.num_err_log_entries, controller->error_count);
	nvmf_log_put(window, 0, &page, sizeof(page));
	return NVME_OK;
}

static void firmware_log(struct nvmf_log_window *window)
{
	struct nvme_firmware_slot page = {.afi = 1};

	memcpy(page.frs[0], BASALT_VERSION "        ", sizeof(page.frs[0]));
	nvmf_log_put(window, 0, &page, sizeof(page));
}

static void changed_namespaces_log(struct nvmf_controller *controller,
				   struct nvmf_log_window *window)
{
	struct nvme_ns_list page = {0};
	size_t count = 0;

	for (uint32_t index = 0; index < controller->subsystem->max_namespaces; index++) {
		if (isclr(controller->changed_namespaces, index))
			continue;
		if (count == ARRAY_SIZE(page.ns)) {
			page = (struct nvme_ns_list){{htole32(NVME_NSID_ALL)}};
			break;
		}
		page.ns[count++] = htole32(index + 1);
	}
	nvmf_log_put(window, 0, &page, sizeof(page));
	if (window->offset < sizeof(page))
		memset(controller->changed_namespaces, 0, sizeof(controller->changed_namespaces));
}

static void effects_log(const struct nvmf_controller *controller, struct nvmf_log_window *window)
{
	struct nvme_cmd_effects_log page = {0};

	for (unsigned int opcode = 0; opcode <= UINT8_MAX; opcode++) {
		if (nvmf_admin_supports(controller, (uint8_t)opcode))
			page.acs[opcode] = htole32(NVME_CMD_EFFECTS_CSUPP);
		if (nvmf_io_supports((uint8_t)opcode))
			page.iocs[opcode] = htole32(NVME_CMD_EFFECTS_CSUPP);
	}
	page.iocs[nvme_cmd_write] |= htole32(NVME_CMD_EFFECTS_LBCC);
	page.iocs[nvme_cmd_write_zeroes] |= htole32(NVME_CMD_EFFECTS_LBCC);
	page.iocs[nvme_cmd_copy] |= htole32(NVME_CMD_EFFECTS_LBCC);
	page.iocs[nvme_cmd_dsm] |= htole32(NVME_CMD_EFFECTS_LBCC);
	nvmf_log_put(window, 0, &page, sizeof(page));
}

uint32_t nvmf_ana_log_limit(const struct nvmf_subsystem *subsystem)
{
	uint32_t groups = MIN(subsystem->max_namespaces, (uint32_t)NVMF_ANA_GROUPS_MAX);

	return sizeof(struct nvme_ana_log) + groups * sizeof(struct nvme_ana_group_desc) +
	       subsystem->max_namespaces * sizeof(__le32);
}

/* Returns the number of groups that have any. */
static uint16_t count_members(const struct nvmf_controller *controller, uint16_t *members)
{
	uint16_t groups = 0;

	for (uint32_t nsid = 1; nsid <= controller->subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);

		groups += namespace && members[namespace->ana_group]++ == 0;
	}
	return groups;
}

/* Lists the groups that have members which the controller sees. */
static void ana_log(const struct nvmf_controller *controller, bool groups_only,
		    struct nvmf_log_window *window)
{
	static const uint8_t states[] = {
		[API_ANA_STATE_OPTIMIZED] = NVME_ANA_STATE_OPTIMIZED,
		[API_ANA_STATE_NON_OPTIMIZED] = NVME_ANA_STATE_NONOPTIMIZED,
		[API_ANA_STATE_INACCESSIBLE] = NVME_ANA_STATE_INACCESSIBLE,
	};
	const struct nvmf_subsystem *subsystem = controller->subsystem;
	uint16_t seen[NVMF_NAMESPACES_MAX + 1] = {0};
	const struct nvme_ana_log header = {
		.chgcnt = htole64(subsystem->ana_changes + controller->listener->ana_changes + 1),
		.ngrps = htole16(count_members(controller, seen)),
	};
	uint32_t next_member_at[NVMF_NAMESPACES_MAX + 1] = {0};
	uint32_t at = sizeof(header);

	nvmf_log_put(window, 0, &header, sizeof(header));
	for (uint32_t group = 1; group <= subsystem->max_namespaces; group++) {
		uint32_t members = groups_only ? 0 : seen[group];
		const struct nvme_ana_group_desc descriptor = {
			.grpid = htole32(group),
			.nnsids = htole32(members),
			.chgcnt = header.chgcnt,
			.state = states[controller->ana_states[group]],
		};

		if (seen[group] == 0)
			continue;
		nvmf_log_put(window, at, &descriptor, sizeof(descriptor));
		next_member_at[group] = at + sizeof(descriptor);
		at += sizeof(descriptor) + members * sizeof(__le32);
	}
	for (uint32_t nsid = 1; !groups_only && nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);

		if (!namespace)
			continue;
		nvmf_log_put(window, next_member_at[namespace->ana_group], &(__le32){htole32(nsid)},
			     sizeof(__le32));
		next_member_at[namespace->ana_group] += sizeof(__le32);
	}
	/* Hosts that read in pieces ask for as much as the page could ever hold. */
	window->page_bytes = nvmf_ana_log_limit(subsystem);
}

/* Sets `event` if reading the page lets that event be reported again. */
static enum nvme_status build(struct nvmf_request *request, struct nvmf_log_window *window,
			      enum nvmf_event *event)
{
	struct nvmf_controller *controller = request->queue->controller;
	uint32_t selector = le32toh(request->command.cdw10);
	uint8_t page = selector & 0xff;

	if (page != NVME_LOG_LID_ERROR &&
	    controller->subsystem->is_discovery != (page == NVME_LOG_LID_DISCOVER))
		return NVME_BAD_LOG_PAGE;
	switch (page) {
	case NVME_LOG_LID_ERROR:
		error_log(controller, window);
		return NVME_OK;
	case NVME_LOG_LID_SMART:
		return smart_log(controller, le32toh(request->command.nsid), window);
	case NVME_LOG_LID_FW_SLOT:
		firmware_log(window);
		return NVME_OK;
	case NVME_LOG_LID_CHANGED_NS:
		changed_namespaces_log(controller, window);
		*event = NVMF_EVENT_NAMESPACES;
		return NVME_OK;
	case NVME_LOG_LID_CMD_EFFECTS:
		effects_log(controller, window);
		return NVME_OK;
	case NVME_LOG_LID_ANA:
		if (!controller->ana_states)
			return NVME_BAD_LOG_PAGE;
		ana_log(controller, selector & ANA_GROUPS_ONLY, window);
		*event = NVMF_EVENT_ANA;
		return NVME_OK;
	case NVME_LOG_LID_RESERVATION:
		nvmf_notices_log(controller, window);
		*event = NVMF_EVENT_RESERVATION;
		return NVME_OK;
	case NVME_LOG_LID_DISCOVER:
		/*
		 * libnvme reads the header with the event retained, and stops if the log is empty.
		 */
		if (nvmf_discovery_log(request->queue, window) == 0)
			nvmf_event_clear(controller, NVMF_EVENT_DISCOVERY);
		*event = NVMF_EVENT_DISCOVERY;
		return NVME_OK;
	default:
		return NVME_BAD_LOG_PAGE;
	}
}

enum nvme_status nvmf_get_log_page(struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;
	uint64_t last_dword = le32toh(command->cdw10) >> 16 | le32toh(command->cdw11) << 16;
	struct nvmf_log_window window = {
		.bytes = request->data.iov_base,
		.offset = le32toh(command->cdw12) | (uint64_t)le32toh(command->cdw13) << 32,
		.length = (uint32_t)request->data.iov_len,
	};
	enum nvmf_event event = NVMF_EVENT_COUNT;

	if ((last_dword + 1) * 4 != window.length)
		return NVME_BAD_SGL_LENGTH;
	if (window.offset % 4)
		return NVME_BAD_FIELD;

	enum nvme_status status = build(request, &window, &event);
	if (status == NVME_OK && window.offset > window.page_bytes)
		status = NVME_BAD_FIELD;
	if (status == NVME_OK && event != NVMF_EVENT_COUNT &&
	    !(le32toh(command->cdw10) & NVME_LOG_RETAIN_EVENT))
		nvmf_event_clear(request->queue->controller, event);
	return status;
}
