/*
 * The reservation commands (NVMe 1.4, sections 6.10 to 6.13). One task makes a namespace's changes
 * in turn. A change is in force on every reactor, and on disk if it must be, before it is answered.
 */
#include <string.h>

#include "core/log.h"
#include "nvmf/request.h"

enum { ACTION_MASK = 7, IGNORE_KEY = 1 << 3, TYPE_SHIFT = 8, PERSISTENCE_SHIFT = 30 };

static struct event task_ended;

static const struct reservations *table_of(const struct nvmf_namespace *namespace)
{
	return reservations_in_force(&namespace->reservations);
}

static uint16_t controller_id_of(const struct nvmf_subsystem *subsystem, struct uuid host)
{
	const struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (nvmf_controller_is_live(controller) && uuid_equal(controller->registrant, host))
			return controller->id;
	return NVME_CONTROLLER_ID_ANY;
}

static enum nvme_status report(const struct nvmf_namespace *namespace, struct nvmf_request *request)
{
	const struct reservations *table = table_of(namespace);
	struct nvmf_log_window window = {request->data.iov_base, 0,
					 (uint32_t)request->data.iov_len};
	const struct nvme_resv_status header = {
		.gen = htole32(table->generation),
		.rtype = table->type,
		.regctl = {table->count & UINT8_MAX, (uint8_t)(table->count >> NBBY)},
		.ptpls = table->persistent,
	};

	if ((le32toh(request->command.cdw10) + UINT64_C(1)) * 4 != window.length)
		return NVME_BAD_SGL_LENGTH;
	if (!(le32toh(request->command.cdw11) & 1))
		return NVME_BAD_HOST_ID_FORMAT; /* fabrics have only the long form */
	nvmf_log_put(&window, 0, &header, sizeof(header));
	for (unsigned int i = 0; i < table->count; i++) {
		const struct registrant *registrant = &table->registrants[i];
		struct nvme_registered_ctrl_ext entry = {
			.cntlid = htole16(controller_id_of(namespace->subsystem, registrant->host)),
			.rcsts = reservations_held_by(table, registrant->host),
			.rkey = htole64(registrant->key),
		};

		memcpy(entry.hostid, registrant->host.bytes, sizeof(entry.hostid));
		nvmf_log_put(&window, sizeof(header) + i * sizeof(entry), &entry, sizeof(entry));
	}
	return NVME_OK;
}

static bool aborts(const struct nvme_command *command)
{
	return command->opcode == nvme_cmd_resv_acquire &&
	       (le32toh(command->cdw10) & ACTION_MASK) == NVME_RESERVATION_RACQA_PREEMPT_AND_ABORT;
}

static enum nvme_status parse(const struct nvmf_request *request, struct reservation_change *change)
{
	const struct nvme_command *command = &request->command;
	uint32_t selector = le32toh(command->cdw10), action = selector & ACTION_MASK;
	bool releases = command->opcode == nvme_cmd_resv_release;
	__le64 keys[2] = {0};
	size_t bytes = releases ? sizeof(*keys) : sizeof(keys);

	if (request->data.iov_len < bytes)
		return NVME_BAD_SGL_LENGTH;
	memcpy(keys, request->data.iov_base, bytes);
	*change = (struct reservation_change){
		.host = request->queue->controller->registrant,
		.key = le64toh(keys[0]),
		.other_key = le64toh(keys[1]),
		.ignore_key = selector & IGNORE_KEY,
		.type = selector >> TYPE_SHIFT & UINT8_MAX,
	};
	if (action > (releases ? 1 : 2) ||
	    (change->ignore_key && command->opcode != nvme_cmd_resv_register))
		return NVME_BAD_FIELD;
	if (command->opcode == nvme_cmd_resv_acquire)
		change->action = action ? RESERVATION_PREEMPT : RESERVATION_ACQUIRE;
	else
		change->action = (releases ? RESERVATION_RELEASE : RESERVATION_REGISTER) + action;
	return NVME_OK;
}

static enum nvme_status apply(const struct nvmf_namespace *namespace, uint32_t persistence,
			      const struct reservation_change *change, struct reservations *table)
{
	static const enum nvme_status statuses[] = {
		[RESERVATION_DONE] = NVME_OK,
		[RESERVATION_CONFLICT] = NVME_RESERVATION_CONFLICT,
		[RESERVATION_INVALID] = NVME_BAD_FIELD,
		[RESERVATION_FULL] = NVME_INTERNAL_ERROR | NVME_SC_DNR,
	};

	if (persistence == NVME_RESERVATION_CPTPL_PERSIST &&
	    !nvmf_reservations_can_persist(namespace)) {
		log_warning("a host wants its reservations on namespace %u of %s kept; give that a "
			    "ptpl_file, or the daemon --state-dir",
			    namespace->id, namespace->subsystem->nqn);
		return NVME_BAD_FIELD;
	}
	if (persistence == 1)
		return NVME_BAD_FIELD;
	if (persistence != NVME_RESERVATION_CPTPL_NO_CHANGE)
		table->persistent = persistence == NVME_RESERVATION_CPTPL_PERSIST;

	enum reservation_outcome outcome = reservations_change(table, change);
	if (outcome == RESERVATION_FULL)
		log_warning("namespace %u of %s has %d registrants, which is the limit",
			    namespace->id, namespace->subsystem->nqn, REGISTRANTS_MAX);
	return statuses[outcome];
}

static void announce(const struct nvmf_namespace *namespace, const struct reservations *before,
		     const struct reservation_change *change, bool fence)
{
	struct nvmf_controller *controller;

	TAILQ_FOREACH(controller, &namespace->subsystem->controllers, link) {
		enum reservation_news news = reservations_news(before, table_of(namespace), change,
							       controller->registrant);

		controller->to_be_fenced = fence && news == RESERVATION_REGISTRATION_PREEMPTED;
		if (news && nvmf_controller_is_live(controller) && nvmf_sees(controller, namespace))
			nvmf_notices_add(controller, namespace->id, news);
	}
}

static bool is_still_wanted(const void *argument)
{
	const struct nvmf_request *request = argument;
	const struct nvmf_namespace *namespace =
		nvmf_namespace_seen(request->queue->controller, request->step);

	return !request->queue->leaving && namespace &&
	       namespace->serial == request->namespace_serial;
}

static enum nvme_status change_await(struct nvmf_namespace *namespace, struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;
	const struct reservations before = *table_of(namespace);
	struct reservations after = before;
	struct reservation_change change;
	uint32_t persistence = command->opcode == nvme_cmd_resv_register
				       ? le32toh(command->cdw10) >> PERSISTENCE_SHIFT
				       : NVME_RESERVATION_CPTPL_NO_CHANGE;
	enum nvme_status status;

	if ((status = parse(request, &change)) == NVME_OK &&
	    (status = apply(namespace, persistence, &change, &after)) == NVME_OK &&
	    (status = nvmf_reservations_replace_await(namespace, &after)) == NVME_OK)
		announce(namespace, &before, &change, aborts(command));
	/* A host that tries again may be told of a conflict, and take the fence for done. */
	if (aborts(command) && (status == NVME_OK || status == NVME_RESERVATION_CONFLICT) &&
	    !nvmf_fence_await(namespace->subsystem, namespace->id, NVME_PREEMPTED, is_still_wanted,
			      request))
		return NVME_ABORTED;
	return status;
}

static enum nvme_status set_persistence_await(struct nvmf_namespace *namespace, bool persistent)
{
	struct reservations after = *table_of(namespace);

	if (after.persistent == persistent)
		return NVME_OK;
	if (persistent && !nvmf_reservations_can_persist(namespace))
		return NVME_NOT_CHANGEABLE;
	after.persistent = persistent;
	return nvmf_reservations_replace_await(namespace, &after);
}

static enum nvme_status execute_await(struct nvmf_namespace *namespace,
				      struct nvmf_request *request)
{
	const struct nvme_command *command = &request->command;

	/* A host that has left may have sent it again elsewhere, and others after it. */
	if (!is_still_wanted(request))
		return NVME_BAD_NAMESPACE;
	if (request->fenced)
		return request->fenced;
	if (request->queue->id)
		return change_await(namespace, request);

	enum nvme_status status = set_persistence_await(namespace, le32toh(command->cdw11) & 1);
	return status || le32toh(command->nsid) != NVME_NSID_ALL
		       ? status
		       : nvmf_set_persistence(request, namespace->id);
}

static void serve(void *argument)
{
	struct nvmf_namespace *namespace = argument;
	struct nvmf_request *request;

	while ((request = TAILQ_FIRST(&namespace->reservation_requests))) {
		TAILQ_REMOVE(&namespace->reservation_requests, request, link);

		enum nvme_status status = execute_await(namespace, request);
		if (status != NVME_PENDING)
			nvmf_admin_complete(request, status);
	}
	namespace->is_reserving = false;
	event_signal(&task_ended);
}

static void start_serving(struct deferred *deferred)
{
	struct nvmf_namespace *namespace = CONTAINER_OF(deferred, struct nvmf_namespace, reserve);
	struct nvmf_request *request;

	if (task_start_service(serve, namespace) == 0)
		return;
	while ((request = TAILQ_FIRST(&namespace->reservation_requests))) {
		TAILQ_REMOVE(&namespace->reservation_requests, request, link);
		nvmf_admin_complete(request, NVME_INTERNAL_ERROR);
	}
	namespace->is_reserving = false;
	event_signal(&task_ended);
}

/* The task is started later, so that a command for all namespaces does not nest one for each. */
static enum nvme_status enqueue(struct nvmf_namespace *namespace, struct nvmf_request *request)
{
	request->step = namespace->id;
	TAILQ_INSERT_TAIL(&namespace->reservation_requests, request, link);
	namespace->reserve.run = start_serving;
	if (!namespace->is_reserving)
		deferred_schedule(&namespace->reserve);
	namespace->is_reserving = true;
	return NVME_PENDING;
}

enum nvme_status nvmf_reservation_command(struct nvmf_request *request)
{
	struct nvmf_namespace *namespace =
		nvmf_namespace_seen(request->queue->controller, le32toh(request->command.nsid));

	if (!namespace || namespace->serial != request->namespace_serial)
		return NVME_BAD_NAMESPACE;
	return request->command.opcode == nvme_cmd_resv_report ? report(namespace, request)
							       : enqueue(namespace, request);
}

enum nvme_status nvmf_set_persistence(struct nvmf_request *request, uint32_t after)
{
	const struct nvmf_controller *controller = request->queue->controller;
	uint32_t wanted = le32toh(request->command.nsid);

	for (uint32_t nsid = after + 1; nsid <= controller->subsystem->max_namespaces; nsid++) {
		struct nvmf_namespace *namespace = nvmf_namespace_seen(controller, nsid);

		if (namespace && (wanted == nsid || wanted == NVME_NSID_ALL)) {
			request->namespace_serial = namespace->serial;
			return enqueue(namespace, request);
		}
	}
	return wanted == NVME_NSID_ALL ? NVME_OK : NVME_BAD_NAMESPACE;
}

void nvmf_reservations_quiet_await(const struct nvmf_namespace *namespace)
{
	while (namespace->is_reserving)
		event_await(&task_ended);
}
