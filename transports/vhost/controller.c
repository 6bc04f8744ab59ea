#include "transports/vhost/controller.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/env.h"
#include "core/suggest.h"
#include "transports/vhost/session.h"

enum { CONTROLLERS_MAX = 1024, DEFAULT_IOPS_THRESHOLD = 60000, LEAST_IOPS_THRESHOLD = 100 };

struct vhost_controller_list vhost_controllers = TAILQ_HEAD_INITIALIZER(vhost_controllers);
static size_t controller_count;

struct vhost_controller *vhost_controller_look_up(const char *name)
{
	struct vhost_controller *controller;

	TAILQ_FOREACH(controller, &vhost_controllers, link)
		if (strcmp(controller->name, name) == 0)
			break;
	return controller;
}

int vhost_controller_find(const char *name, struct vhost_controller **controller,
			  struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	const struct vhost_controller *other;

	if ((*controller = vhost_controller_look_up(name)))
		return 0;
	TAILQ_FOREACH(other, &vhost_controllers, link)
		suggestion_offer(&suggestion, other->name);
	error_set(error, -ENODEV, "vhost controller \"%.200s\" does not exist%s", name,
		  suggestion.nearest ? suggestion_hint(&suggestion)
				     : "; vhost_get_controllers lists those that do");
	return -ENODEV;
}

struct setting_key vhost_controller_setting(const struct vhost_controller *controller)
{
	return setting_key(controller->kind->setting, controller->name);
}

static bool is_missing(const char *name)
{
	return strlen(name) <= VHOST_NAME_MAX &&
	       (setting_is_missing(setting_key(SETTING_VHOST_BLK, name)) ||
		setting_is_missing(setting_key(SETTING_VHOST_SCSI, name)));
}

static int check_name(const char *name, struct error *error)
{
	if (vhost_controller_look_up(name))
		return error_set(error, -EEXIST,
				 "vhost controller %s exists already; choose another name, or "
				 "delete it",
				 name);
	if (is_missing(name))
		return error_set(
			error, -EEXIST,
			"the name %s is kept for a vhost controller that is missing; choose "
			"another, or free it with vhost_delete_controller",
			name);
	if (controller_count == CONTROLLERS_MAX)
		return error_set(error, -ENOSPC,
				 "there are %d vhost controllers, which is the limit",
				 CONTROLLERS_MAX);
	return 0;
}

static int choose_cores(const char *cpumask, cpu_set_t *cores, struct error *error)
{
	cpu_set_t all, both;

	CPU_ZERO(&all);
	for (unsigned int i = 0; i < reactor_count; i++)
		CPU_SET(reactors[i].cpu, &all);
	*cores = all;
	if (cpumask && env_parse_cores(cpumask, cores, error))
		return error_prefix(error, -EINVAL, "cpumask: ");
	CPU_AND(&both, cores, &all);
	if (!CPU_EQUAL(&both, cores))
		return error_set(error, -EINVAL,
				 "cpumask \"%.200s\" names a core that has no reactor; "
				 "framework_get_reactors lists those that do",
				 cpumask);
	return 0;
}

static void accept_guest(struct acceptor *acceptor, int fd, const struct sockaddr_storage *peer)
{
	vhost_session_accept(CONTAINER_OF(acceptor, struct vhost_controller, listener.acceptor),
			     fd);
}

int vhost_controller_create(const struct vhost_kind *kind, size_t bytes, const char *name,
			    const char *cpumask, struct vhost_controller **created,
			    struct error *error)
{
	struct vhost_listener listener = {.acceptor.accepted = accept_guest};
	cpu_set_t cores;
	int rc;

	if ((rc = vhost_listener_name(&listener, name, error)) || (rc = check_name(name, error)) ||
	    (rc = choose_cores(cpumask, &cores, error)))
		return rc;

	struct vhost_controller *controller = calloc(1, bytes);
	if (!controller || (cpumask && !(controller->cpumask = strdup(cpumask)))) {
		free(controller);
		return error_no_memory(error);
	}
	controller->kind = kind;
	snprintf(controller->name, sizeof(controller->name), "%s", name);
	controller->iops_threshold = DEFAULT_IOPS_THRESHOLD;
	controller->numa_node = -1;
	controller->cores = cores;
	controller->listener = listener;
	TAILQ_INIT(&controller->sessions);
	controller_count++;
	*created = controller;
	return 0;
}

void vhost_controller_free(struct vhost_controller *controller)
{
	controller_count--;
	free(controller->cpumask);
	free(controller);
}

void vhost_controller_destroy_await(struct vhost_controller *controller)
{
	TAILQ_REMOVE(&vhost_controllers, controller, link);
	vhost_listener_close(&controller->listener);
	vhost_sessions_end(controller);
	vhost_sessions_gone_await(controller);
	controller->kind->clear_await(controller);
	vhost_controller_free(controller);
}

int vhost_controller_delete_await(const char *name, struct error *error)
{
	struct vhost_controller *controller;

	if (vhost_controller_find(name, &controller, error)) {
		if (!is_missing(name))
			return -ENODEV;
		setting_drop(setting_key(SETTING_VHOST_BLK, name));
		setting_drop(setting_key(SETTING_VHOST_SCSI, name));
		return 0;
	}

	const struct vhost_session *session = vhost_session_attached(controller);
	if (session)
		return error_set(
			error, -EBUSY,
			"process %d is attached to vhost controller %s; stop that guest, or "
			"unplug its device",
			session->pid, name);
	setting_drop(vhost_controller_setting(controller));
	vhost_controller_destroy_await(controller);
	return 0;
}

static void emit_coalescing(const struct vhost_controller *controller, struct api_sink *sink)
{
	api_emit_vhost_controller_set_coalescing(
		sink, &(struct api_vhost_controller_set_coalescing){
			      controller->name, controller->delay_us, controller->iops_threshold});
}

void vhost_controller_describe_coalescing(const struct vhost_controller *controller,
					  struct api_sink *sink)
{
	if (controller->delay_us || controller->iops_threshold != DEFAULT_IOPS_THRESHOLD)
		emit_coalescing(controller, sink);
}

int vhost_controller_set_coalescing(struct vhost_controller *controller, uint32_t delay_us,
				    uint32_t iops_threshold, struct error *error)
{
	const struct setting_key key = vhost_controller_setting(controller);

	if (iops_threshold < LEAST_IOPS_THRESHOLD)
		return error_set(error, -EINVAL, "iops_threshold is %u; give at least %d",
				 iops_threshold, LEAST_IOPS_THRESHOLD);
	controller->iops_threshold = iops_threshold;
	controller->delay_us = delay_us;
	if (!setting_is_dropped(key))
		emit_coalescing(controller,
				SETTING_KEEP(setting_under(key, "option", "coalescing")));
	return 0;
}

static const char *mask_of(const cpu_set_t *cores, struct arena *arena)
{
	char digits[CPU_SETSIZE / 4 + 1] = "";

	for (size_t i = 0; i < CPU_SETSIZE / 4; i++) {
		unsigned int digit = 0;

		for (size_t bit = 0; bit < 4; bit++)
			digit |= CPU_ISSET(CPU_SETSIZE - 4 * (i + 1) + bit, cores) ? 1U << bit : 0;
		digits[i] = "0123456789abcdef"[digit];
	}
	return arena_printf(arena, "0x%s", digits + strspn(digits, "0"));
}

void vhost_controllers_report(const struct vhost_controller *only, struct arena *arena,
			      struct api_vhost_controller_list *report)
{
	const struct vhost_controller *controller;

	if (!ARENA_LIST(arena, report, only ? 1 : controller_count))
		return;
	TAILQ_FOREACH(controller, &vhost_controllers, link) {
		if (only && controller != only)
			continue;

		struct api_vhost_controller *item = &report->items[report->count++];
		*item = (struct api_vhost_controller){
			.ctrlr = controller->name,
			.cpumask = mask_of(&controller->cores, arena),
			.delay_base_us = controller->delay_us,
			.iops_threshold = controller->iops_threshold,
			.socket = controller->listener.address.sun_path,
		};
		vhost_sessions_report(controller, arena, &item->sessions);
		controller->kind->report(controller, arena, &item->backend_specific);
	}
}
