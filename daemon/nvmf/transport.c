/* The transports that the target has, and the options that each was created with. */
#include "nvmf/subsystem.h"

enum { TRANSPORTS_MAX = NVMF_TRTYPE_TCP + 1 };

static struct nvmf_transport transports[TRANSPORTS_MAX];

void nvmf_transport_register(const struct nvmf_transport_ops *ops)
{
	assert(ops->type < ARRAY_SIZE(transports));
	transports[ops->type].ops = ops;
}

int nvmf_transport_create(const struct api_nvmf_create_transport *params, struct error *error)
{
	struct nvmf_transport *transport = &transports[nvme_transport_from_name(params->trtype)];
	struct api_nvmf_create_transport *options = &transport->options;

	if (!transport->ops)
		return error_set(error, -EINVAL, "Invalid transport type '%.40s'; use TCP or RDMA",
				 params->trtype);
	if (transport->created)
		return error_set(error, -EEXIST, "Transport type '%s' already exists",
				 options->trtype);
	*options = *params;
	options->trtype = nvme_transport_name(transport->ops->type);
	if (params->has_max_qpairs_per_ctrlr)
		options->max_io_qpairs_per_ctrlr = params->max_qpairs_per_ctrlr - 1;
	options->has_max_qpairs_per_ctrlr = false;
	options->in_capsule_data_size =
		MIN(params->in_capsule_data_size, params->max_io_size) & ~15U;
	options->kas = MAX(params->kas, 1);
	options->has_no_srq = options->has_max_srq_depth = options->has_num_cqe = false;

	int rc = transport->ops->create ? transport->ops->create(options, error) : 0;
	if ((transport->created = rc == 0))
		api_emit_nvmf_create_transport(
			SETTING_KEEP(setting_key(SETTING_TRANSPORT, options->trtype)), options);
	return rc;
}

void nvmf_transports_report_stats(struct reactor *reactor, struct arena *arena,
				  struct api_poll_group_transport_list *report)
{
	if (!ARENA_LIST(arena, report, TRANSPORTS_MAX))
		return;
	for (size_t type = 0; type < ARRAY_SIZE(transports); type++) {
		const struct nvmf_transport *transport = &transports[type];
		struct api_poll_group_transport *item = &report->items[report->count];

		if (!transport->created)
			continue;
		report->count++;
		item->trtype = transport->options.trtype;
		if (transport->ops->report)
			transport->ops->report(reactor, arena, item);
	}
}

static int report_missing(const char *name, struct error *error)
{
	return error_set(
		error, -ENODEV,
		"the transport '%.40s' has not been created; call nvmf_create_transport first",
		name);
}

int nvmf_transport_find(enum nvmf_trtype type, const struct nvmf_transport **transport,
			struct error *error)
{
	*transport = &transports[type];
	return (*transport)->created ? 0 : report_missing(nvme_transport_name(type), error);
}

int nvmf_transports_report(const char *name, struct arena *arena,
			   struct api_nvmf_create_transport_list *report, struct error *error)
{
	if (!ARENA_LIST(arena, report, TRANSPORTS_MAX))
		return error_no_memory(error);
	for (enum nvmf_trtype type = 0; type < ARRAY_SIZE(transports); type++)
		if (transports[type].created && (!name || nvme_transport_from_name(name) == type))
			report->items[report->count++] = transports[type].options;
	return name && report->count == 0 ? report_missing(name, error) : 0;
}

void nvmf_transports_describe(struct api_sink *sink)
{
	for (size_t type = 0; type < ARRAY_SIZE(transports); type++)
		if (transports[type].created)
			api_emit_nvmf_create_transport(sink, &transports[type].options);
}
