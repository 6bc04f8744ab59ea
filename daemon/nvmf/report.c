/* Subsystems as queries show them. */
#include "nvmf/controller.h"

static void report_access(const struct nvmf_namespace *namespace, struct arena *arena,
			  struct api_namespace_details *report)
{
	const struct reservations *table = namespace->reservations.table;
	const struct nvmf_viewer *viewer;

	report->has_hosts = namespace->restricted;
	if (namespace->restricted && ARENA_LIST(arena, &report->hosts, namespace->viewer_count))
		TAILQ_FOREACH(viewer, &namespace->viewers, link)
			report->hosts.items[report->hosts.count++] = viewer->nqn;
	report->ptpl_file = namespace->ptpl_file;
	report->has_reservations = table;
	if (table)
		report->reservations = reservations_describe(table, arena);
}

static struct api_host report_host(const struct nvmf_host *host)
{
	const struct key_names keys = keys_names(&host->keys);

	return (struct api_host){host->nqn, keys.host, keys.controller, keys.psk};
}

static void report_namespaces(const struct nvmf_subsystem *subsystem, struct arena *arena,
			      struct api_namespace_details_list *report)
{
	size_t count = 0;

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++)
		count += nvmf_namespace_at(subsystem, nsid) != NULL;
	if (!ARENA_LIST(arena, report, count))
		return;
	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_at(subsystem, nsid);

		if (!namespace)
			continue;

		struct nvmf_hex nguid = nvmf_to_hex(namespace->nguid, sizeof(namespace->nguid));
		struct nvmf_hex eui64 = nvmf_to_hex(namespace->eui64, sizeof(namespace->eui64));
		report->items[report->count++] = (struct api_namespace_details){
			.nsid = nsid,
			.bdev_name = namespace->claim.bdev->name,
			.name = namespace->claim.bdev->name,
			.nguid = arena_printf(arena, "%s", nguid.text),
			.eui64 = *eui64.text ? arena_printf(arena, "%s", eui64.text) : NULL,
			.uuid = namespace->uuid,
			.has_anagrpid = subsystem->ana_reporting,
			.anagrpid = namespace->ana_group,
		};
		report_access(namespace, arena, &report->items[report->count - 1]);
	}
}

static void report_subsystem(const struct nvmf_subsystem *subsystem, struct arena *arena,
			     struct api_subsystem *report)
{
	struct api_address_list *addresses = &report->listen_addresses;
	const struct nvmf_listener *listener;
	const struct nvmf_host *host;

	report->nqn = subsystem->nqn;
	report->subtype = subsystem->is_discovery ? "Discovery" : "NVMe";
	report->allow_any_host = subsystem->allow_any_host;
	if (ARENA_LIST(arena, addresses, subsystem->listener_count))
		TAILQ_FOREACH(listener, &subsystem->listeners, link)
			addresses->items[addresses->count++] =
				nvme_address_report(&listener->port->address);
	if (ARENA_LIST(arena, &report->hosts, subsystem->host_count))
		TAILQ_FOREACH(host, &subsystem->hosts, link)
			report->hosts.items[report->hosts.count++] = report_host(host);
	if (subsystem->is_discovery)
		return;
	report->has_max_namespaces = report->has_min_cntlid = report->has_max_cntlid = true;
	report->has_dmrsl = report->has_wzsl = report->has_namespaces = true;
	report->serial_number = subsystem->serial_number;
	report->model_number = subsystem->model_number;
	report->max_namespaces = subsystem->max_namespaces;
	report->min_cntlid = subsystem->min_controller_id;
	report->max_cntlid = subsystem->max_controller_id;
	report->dmrsl = subsystem->max_unmap_blocks;
	report->wzsl = subsystem->max_zeroes_shift;
	report_namespaces(subsystem, arena, &report->namespaces);
}

void nvmf_subsystems_report(struct nvmf_subsystem *only, struct arena *arena,
			    struct api_subsystem_list *report)
{
	const struct nvmf_subsystem *subsystem;
	size_t count = 0;

	if (only) {
		if (ARENA_LIST(arena, report, 1))
			report_subsystem(only, arena, &report->items[report->count++]);
		return;
	}
	TAILQ_FOREACH(subsystem, &nvmf_subsystems, link)
		count++;
	if (ARENA_LIST(arena, report, count))
		TAILQ_FOREACH(subsystem, &nvmf_subsystems, link)
			report_subsystem(subsystem, arena, &report->items[report->count++]);
}

/* An upper bound on its controllers too. */
static size_t count_queues(const struct nvmf_subsystem *subsystem)
{
	const struct nvmf_controller *controller;
	size_t count = 0;

	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		count += 1 + controller->io_queue_count;
	return count;
}

void nvmf_controllers_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			     struct api_controller_list *report)
{
	const struct nvmf_controller *controller;

	if (!ARENA_LIST(arena, report, count_queues(subsystem)))
		return;
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (!controller->retired)
			report->items[report->count++] = (struct api_controller){
				.cntlid = controller->id,
				.cntrltype = subsystem->is_discovery ? "discovery" : "io",
				.hostnqn = controller->host_nqn,
				.hostid = arena_printf(arena, "%s",
						       uuid_to_text(controller->host_id).text),
				.num_io_qpairs = controller->io_queue_count,
			};
}

static struct api_qpair report_queue(const struct nvmf_queue *queue, struct arena *arena)
{
	return (struct api_qpair){
		.cntlid = queue->controller->id,
		.qid = queue->id,
		.state = queue->leaving	      ? "deactivating"
			 : queue->is_stranger ? "authenticating"
					      : "enabled",
		.thread = arena_printf(arena, NVMF_THREAD_NAME, queue->reactor->index),
		.hostnqn = queue->controller->host_nqn,
		.listen_address = nvme_address_report(&queue->port->address),
		.peer_address = nvme_address_report(&queue->peer),
		.has_auth = queue->controller->authenticates || queue->authentication,
		.auth = nvmf_authentication_report(queue),
		.tls_cipher = queue->tls_cipher,
	};
}

void nvmf_queues_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			struct api_qpair_list *report)
{
	const struct nvmf_controller *controller;
	const struct nvmf_queue *queue;

	if (ARENA_LIST(arena, report, count_queues(subsystem)))
		TAILQ_FOREACH(controller, &subsystem->controllers, link)
			TAILQ_FOREACH(queue, &controller->queues, controller_link)
				report->items[report->count++] = report_queue(queue, arena);
}
