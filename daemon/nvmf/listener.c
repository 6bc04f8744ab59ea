/* Where a subsystem listens, and the ANA state of each path. */
#include "nvmf/controller.h"

#include <stdlib.h>
#include <string.h>

enum { LISTENERS_MAX = 1024 };

struct nvmf_listener *nvmf_listener_on(const struct nvmf_subsystem *subsystem,
				       const struct nvmf_port *port)
{
	struct nvmf_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link)
		if (listener->port == port)
			break;
	return listener;
}

static struct nvmf_listener *listener_at(const struct nvmf_subsystem *subsystem,
					 const struct nvme_address *address)
{
	struct nvmf_listener *listener;

	TAILQ_FOREACH(listener, &subsystem->listeners, link)
		if (nvme_address_equal(&listener->port->address, address))
			break;
	return listener;
}

static int report_unknown(const struct nvmf_subsystem *subsystem,
			  const struct nvme_address *address, struct error *error)
{
	return error_set(
		error, -ENOENT,
		"%s does not listen on %s; nvmf_subsystem_get_listeners says where it does",
		subsystem->nqn, nvme_address_to_text(address).text);
}

static struct setting_key setting_of(const struct nvmf_subsystem *subsystem,
				     const struct nvme_address *address)
{
	return setting_under(nvmf_subsystem_setting(subsystem), "listener", "%s",
			     nvmf_port_name(address).text);
}

bool nvmf_listener_is_missing(const struct nvmf_subsystem *subsystem, const struct nvmf_port *port)
{
	return setting_is_missing(setting_of(subsystem, &port->address));
}

static void describe_addition(const struct nvmf_subsystem *subsystem,
			      const struct nvmf_listener *listener, struct api_sink *sink)
{
	api_emit_nvmf_subsystem_add_listener(
		sink, &(struct api_nvmf_subsystem_add_listener){
			      subsystem->nqn, nvme_address_report(&listener->port->address),
			      listener->usual_state, listener->secure, listener->secure});
}

static void describe_group(const struct nvmf_subsystem *subsystem,
			   const struct nvmf_listener *listener, uint32_t group,
			   struct api_sink *sink)
{
	api_emit_nvmf_subsystem_listener_set_ana_state(
		sink, &(struct api_nvmf_subsystem_listener_set_ana_state){
			      subsystem->nqn, nvme_address_report(&listener->port->address),
			      listener->ana_states[group], group});
}

static void keep(const struct nvmf_subsystem *subsystem, const struct nvmf_listener *listener)
{
	const struct nvme_address *address = &listener->port->address;

	describe_addition(subsystem, listener,
			  SETTING_KEEP(setting_of(subsystem, address),
				       setting_key(SETTING_TRANSPORT,
						   nvme_transport_name(address->transport))));
}

static struct setting_key group_setting(const struct nvmf_subsystem *subsystem,
					const struct nvmf_listener *listener, uint32_t group)
{
	return setting_under(setting_of(subsystem, &listener->port->address), "group", "%u", group);
}

static void set_group(const struct nvmf_subsystem *subsystem, struct nvmf_listener *listener,
		      uint32_t group, enum api_ana_state state)
{
	listener->ana_states[group] = state;
	if (state == listener->usual_state)
		setting_drop(group_setting(subsystem, listener, group));
	else
		describe_group(subsystem, listener, group,
			       SETTING_KEEP(group_setting(subsystem, listener, group)));
}

static uint32_t group_count(const struct nvmf_subsystem *subsystem)
{
	return subsystem->ana_reporting ? subsystem->max_namespaces : 0;
}

static void set_all_groups(const struct nvmf_subsystem *subsystem, struct nvmf_listener *listener,
			   enum api_ana_state state)
{
	for (uint32_t group = 1; group <= group_count(subsystem); group++) {
		if (LOAD_RELAXED(&listener->ana_states[group]) != listener->usual_state)
			setting_drop(group_setting(subsystem, listener, group));
		STORE_RELAXED(&listener->ana_states[group], state);
	}
	listener->usual_state = state;
	keep(subsystem, listener);
}

static int refuse_without_ana(const struct nvmf_subsystem *subsystem, struct error *error)
{
	return error_set(error, -EINVAL, "%s has no ANA states; create it with ana_reporting",
			 subsystem->nqn);
}

int nvmf_listener_add(struct nvmf_subsystem *subsystem,
		      const struct api_nvmf_subsystem_add_listener *params, struct error *error)
{
	bool secure = params->secure_channel ||
		      (params->sock_impl && strcmp(params->sock_impl, "ssl") == 0);
	enum api_ana_state state = params->ana_state;
	struct nvme_address address;
	int rc = nvme_address_parse(&params->listen_address, &address, error);

	if (rc)
		return rc;
	if (secure && address.transport != NVMF_TRTYPE_TCP)
		return error_set(error, -EINVAL, "only TCP has TLS; leave out secure_channel");
	if (state != API_ANA_STATE_OPTIMIZED && !subsystem->ana_reporting)
		return refuse_without_ana(subsystem, error);
	if (listener_at(subsystem, &address))
		return error_set(error, -EEXIST, "%s already listens on %s", subsystem->nqn,
				 nvme_address_to_text(&address).text);
	if (subsystem->listener_count == LISTENERS_MAX)
		return error_set(error, -ENOSPC,
				 "%s has %d listeners, which is the limit; remove one",
				 subsystem->nqn, LISTENERS_MAX);

	struct nvmf_listener *listener = calloc(1, sizeof(*listener) + group_count(subsystem) + 1);
	if (!listener)
		return error_no_memory(error);
	if ((rc = nvmf_port_join(&address, &listener->port, error))) {
		free(listener);
		return error_prefix(error, rc, "%s cannot listen on %s: ", subsystem->nqn,
				    nvme_address_to_text(&address).text);
	}
	listener->references = 1;
	listener->secure = secure;
	listener->port->secure_listener_count += secure;
	set_all_groups(subsystem, listener, state);
	TAILQ_INSERT_TAIL(&subsystem->listeners, listener, link);
	subsystem->listener_count++;
	nvmf_discovery_changed(subsystem);
	return 0;
}

void nvmf_listener_unref(struct nvmf_listener *listener)
{
	if (--listener->references == 0)
		free(listener);
}

void nvmf_listener_destroy(struct nvmf_subsystem *subsystem, struct nvmf_listener *listener)
{
	struct nvmf_controller *controller;

	TAILQ_REMOVE(&subsystem->listeners, listener, link);
	subsystem->listener_count--;
	TAILQ_FOREACH(controller, &subsystem->controllers, link)
		if (controller->listener == listener)
			nvmf_controller_retire(controller);
	listener->port->secure_listener_count -= listener->secure;
	nvmf_port_leave(listener->port);
	nvmf_listener_unref(listener);
	nvmf_discovery_changed(subsystem);
}

int nvmf_listener_remove(struct nvmf_subsystem *subsystem, const struct api_address *given,
			 struct error *error)
{
	struct nvme_address address;

	if (nvme_address_parse(given, &address, error))
		return -EINVAL;

	struct nvmf_listener *listener = listener_at(subsystem, &address);
	struct setting_key key = setting_of(subsystem, &address);

	if (!listener)
		return setting_drop_if_missing(key) ? 0
						    : report_unknown(subsystem, &address, error);
	setting_drop(key);
	nvmf_listener_destroy(subsystem, listener);
	return 0;
}

int nvmf_listener_set_ana_state(struct nvmf_subsystem *subsystem, const struct api_address *given,
				uint32_t group, enum api_ana_state state, struct error *error)
{
	struct nvme_address address;

	if (nvme_address_parse(given, &address, error))
		return -EINVAL;

	struct nvmf_listener *listener = listener_at(subsystem, &address);
	if (!listener)
		return report_unknown(subsystem, &address, error);
	if (!subsystem->ana_reporting)
		return refuse_without_ana(subsystem, error);
	if (group > group_count(subsystem))
		return error_set(error, -EINVAL,
				 "%s has no ANA group %u; give 1 to %u, or none for all of them",
				 subsystem->nqn, group, group_count(subsystem));
	if (group)
		set_group(subsystem, listener, group, state);
	else
		set_all_groups(subsystem, listener, state);
	/* So that no command is admitted under the old state once this has returned. */
	reactors_synchronize();
	nvmf_ana_changed(subsystem, listener);
	return 0;
}

void nvmf_listeners_report(struct nvmf_subsystem *subsystem, struct arena *arena,
			   struct api_listener_list *report)
{
	const struct nvmf_listener *listener;

	if (!ARENA_LIST(arena, report, subsystem->listener_count))
		return;
	TAILQ_FOREACH(listener, &subsystem->listeners, link) {
		struct api_listener *item = &report->items[report->count++];
		struct api_ana_group_state_list *states = &item->ana_states;

		item->address = nvme_address_report(&listener->port->address);
		item->has_secure_channel = item->secure_channel = listener->secure;
		item->has_ana_states = subsystem->ana_reporting;
		if (!ARENA_LIST(arena, states, group_count(subsystem)))
			return;
		for (uint32_t group = 1; group <= group_count(subsystem); group++)
			states->items[states->count++] =
				(struct api_ana_group_state){group, listener->ana_states[group]};
	}
}

void nvmf_listener_describe(const struct nvmf_subsystem *subsystem,
			    const struct nvmf_listener *listener, struct api_sink *sink)
{
	describe_addition(subsystem, listener, sink);
	for (uint32_t group = 1; group <= group_count(subsystem); group++)
		if (listener->ana_states[group] != listener->usual_state)
			describe_group(subsystem, listener, group, sink);
}
