/* SCSI controllers and their targets. */
#include "transports/vhost/scsi.h"

#include <stdio.h>

#include "bdev/settings.h"

#define HEIRLOOM_KIND "vhost_scsi_target"

static const struct vhost_kind kind;

#define FOR_EACH_CONTROLLER(controller)                     \
	TAILQ_FOREACH(controller, &vhost_controllers, link) \
		if ((controller)->kind == &kind)

static struct vhost_scsi_target *target_of(const struct scsi_unit *unit)
{
	return CONTAINER_OF(unit->target, struct vhost_scsi_target, scsi);
}

static unsigned int number_of(const struct vhost_scsi_target *target)
{
	return (unsigned int)(target - target->owner->targets);
}

static struct scsi_unit *unit_of(const struct vhost_scsi_target *target)
{
	return scsi_unit_at(&target->scsi, 0);
}

static struct setting_key setting_of(const struct vhost_scsi_target *target)
{
	return setting_under(vhost_controller_setting(&target->owner->controller), "target", "%u",
			     number_of(target));
}

/* One that is being deleted may have a namesake by now. */
static bool has_setting(const struct vhost_scsi_target *target)
{
	const struct vhost_controller *controller = &target->owner->controller;

	return vhost_controller_look_up(controller->name) == controller &&
	       !setting_is_dropped(setting_of(target));
}

static void announce(const struct vhost_scsi_target *target, enum vhost_scsi_event event)
{
	unsigned int number = number_of(target);
	unsigned int feature =
		event == VHOST_SCSI_RESIZED ? VIRTIO_SCSI_F_CHANGE : VIRTIO_SCSI_F_HOTPLUG;
	struct vhost_session *session;

	TAILQ_FOREACH(session, &target->owner->controller.sessions, link) {
		_Atomic uint32_t *events = &vhost_scsi_session_of(session)->events;

		if (!(session->features & VHOST_BIT(feature)))
			continue;
		if (event == VHOST_SCSI_REMOVED)
			*events &= ~(vhost_scsi_event_bit(VHOST_SCSI_ADDED, number) |
				     vhost_scsi_event_bit(VHOST_SCSI_RESIZED, number));
		*events |= vhost_scsi_event_bit(event, number);
		if (session->rings[VHOST_SCSI_EVENT_QUEUE].queue)
			vhost_queue_rouse(session->rings[VHOST_SCSI_EVENT_QUEUE].queue);
	}
}

/* For the state its reservations are in the same call, so that it is never served without them. */
static void describe_target(const struct vhost_scsi_target *target, struct api_sink *sink)
{
	const struct scsi_unit *unit = unit_of(target);
	struct api_vhost_scsi_controller_add_target call = {
		target->owner->controller.name, (int32_t)number_of(target), unit->claim.bdev->name};
	struct arena arena = {0};

	if (sink->for_state) {
		call.bdev_uuid = bdev_lasting_origin(unit->claim.bdev);
		call.has_reservations = scsi_reservations_to_keep(unit, &arena, &call.reservations);
	}
	api_emit_vhost_scsi_controller_add_target(sink, &call);
	arena_free(&arena);
}

static void keep_target(const struct vhost_scsi_target *target)
{
	describe_target(target,
			SETTING_KEEP(setting_of(target), bdev_need(unit_of(target)->claim.bdev)));
}

static void keep_unit(struct scsi_unit *unit)
{
	if (unit_of(target_of(unit)) == unit && has_setting(target_of(unit)))
		keep_target(target_of(unit));
}

static bool unit_lost(struct scsi_unit *unit)
{
	const struct vhost_scsi_target *target = target_of(unit);

	announce(target, VHOST_SCSI_REMOVED);
	if (!has_setting(target))
		return false;
	setting_lose(setting_of(target));
	return setting_is_missing(setting_of(target));
}

static void unit_changed(struct scsi_unit *unit)
{
	announce(target_of(unit), VHOST_SCSI_RESIZED);
}

static const struct scsi_target_ops target_ops = {unit_lost, unit_changed, keep_unit};

static void describe_creation(const struct vhost_controller *controller, bool delay,
			      struct api_sink *sink)
{
	api_emit_vhost_create_scsi_controller(
		sink, &(struct api_vhost_create_scsi_controller){controller->name,
								 controller->cpumask, delay});
}

static void keep(const struct vhost_controller *controller)
{
	describe_creation(controller, !controller->listener.is_open,
			  SETTING_KEEP(vhost_controller_setting(controller)));
}

/* The socket comes last, so that no guest finds the controller without its targets. */
void vhost_scsi_describe(struct api_sink *sink)
{
	const struct vhost_controller *controller;

	FOR_EACH_CONTROLLER(controller) {
		const struct vhost_scsi_target *targets = vhost_scsi_of(controller)->targets;

		describe_creation(controller, true, sink);
		for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++)
			if (unit_of(&targets[i]))
				describe_target(&targets[i], sink);
		vhost_controller_describe_coalescing(controller, sink);
		if (controller->listener.is_open)
			api_emit_vhost_start_scsi_controller(
				sink, &(struct api_vhost_start_scsi_controller){controller->name});
	}
	settings_describe_missing(SETTING_VHOST_SCSI, sink);
}

int vhost_scsi_create(const struct api_vhost_create_scsi_controller *params, struct error *error)
{
	struct vhost_controller *controller;
	int rc = vhost_controller_create(&kind, sizeof(struct vhost_scsi), params->ctrlr,
					 params->cpumask, &controller, error);

	if (rc)
		return rc;
	if (!params->delay && (rc = vhost_listener_open(&controller->listener, error))) {
		vhost_controller_free(controller);
		return rc;
	}
	controller->features = VHOST_BIT(VIRTIO_SCSI_F_HOTPLUG) | VHOST_BIT(VIRTIO_SCSI_F_CHANGE);
	for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++) {
		struct vhost_scsi_target *target = &vhost_scsi_of(controller)->targets[i];
		char name[SCSI_NAME_MAX + 1];

		snprintf(name, sizeof(name), "%s:%u", controller->name, i);
		scsi_target_init(&target->scsi, name, SCSI_PROTOCOL_SAS, &target_ops);
		target->owner = vhost_scsi_of(controller);
	}
	TAILQ_INSERT_TAIL(&vhost_controllers, controller, link);
	keep(controller);
	return 0;
}

static int find(const char *name, struct vhost_controller **controller, struct error *error)
{
	if (vhost_controller_find(name, controller, error))
		return -ENODEV;
	if ((*controller)->kind != &kind)
		return error_set(error, -EINVAL,
				 "%s is a block controller; make a SCSI one with "
				 "vhost_create_scsi_controller",
				 name);
	return 0;
}

int vhost_scsi_start(const char *name, struct error *error)
{
	struct vhost_controller *controller;
	int rc = find(name, &controller, error);

	if (rc || controller->listener.is_open ||
	    (rc = vhost_listener_open(&controller->listener, error)))
		return rc;
	keep(controller);
	return 0;
}

static bool is_taken(const struct vhost_scsi_target *target)
{
	return unit_of(target) || setting_is_missing(setting_of(target));
}

static int choose_number(const struct vhost_scsi *scsi, int32_t wanted, uint32_t *number,
			 struct error *error)
{
	*number = (uint32_t)MAX(wanted, 0);
	while (wanted < 0 && *number < VHOST_SCSI_TARGETS && is_taken(&scsi->targets[*number]))
		++*number;
	if (*number >= VHOST_SCSI_TARGETS && wanted < 0)
		return error_set(error, -ENOSPC,
				 "%s has %d targets, which is the limit; create another controller",
				 scsi->controller.name, VHOST_SCSI_TARGETS);
	if (*number >= VHOST_SCSI_TARGETS)
		return error_set(error, -EINVAL, "scsi_target_num is %d; give 0 to %d, or -1",
				 wanted, VHOST_SCSI_TARGETS - 1);
	if (is_taken(&scsi->targets[*number]))
		return error_set(error, -EEXIST,
				 "%s has a target %u already%s; give another, or free it with "
				 "vhost_scsi_controller_remove_target",
				 scsi->controller.name, *number,
				 unit_of(&scsi->targets[*number]) ? "" : ", whose bdev is missing");
	return 0;
}

int vhost_scsi_add_target(const struct api_vhost_scsi_controller_add_target *params,
			  uint32_t *number, struct error *error)
{
	struct vhost_controller *controller;
	char owner[VHOST_NAME_MAX + 48];
	int rc;

	if ((rc = find(params->ctrlr, &controller, error)) ||
	    (rc = choose_number(vhost_scsi_of(controller), params->scsi_target_num, number, error)))
		return rc;
	snprintf(owner, sizeof(owner), "target %u of vhost controller %s", *number,
		 controller->name);

	struct vhost_scsi_target *target = &vhost_scsi_of(controller)->targets[*number];
	const struct scsi_unit_options options = {0, params->bdev_name, owner, params->bdev_uuid,
						  params->has_reservations ? &params->reservations
									   : NULL};

	/* As in SPDK, ENODEV is for the controller alone. */
	if ((rc = scsi_unit_add(&target->scsi, &options, error)))
		return rc == -ENODEV ? -EINVAL : rc;
	keep_target(target);
	announce(target, VHOST_SCSI_ADDED);
	return 0;
}

int vhost_scsi_remove_target_await(const char *name, uint32_t number, struct error *error)
{
	struct vhost_controller *controller;
	int rc = find(name, &controller, error);

	if (rc)
		return rc;
	if (number >= VHOST_SCSI_TARGETS)
		return error_set(error, -EINVAL, "scsi_target_num is %u; give 0 to %d", number,
				 VHOST_SCSI_TARGETS - 1);

	const struct vhost_scsi_target *target = &vhost_scsi_of(controller)->targets[number];
	if (!is_taken(target))
		return error_set(error, -ENODEV,
				 "%s has no target %u; vhost_get_controllers lists them", name,
				 number);
	setting_drop(setting_of(target));
	if (unit_of(target)) {
		announce(target, VHOST_SCSI_REMOVED);
		scsi_unit_remove_await(unit_of(target));
	}
	return 0;
}

static void clear_target(void *target)
{
	scsi_target_clear_await(target);
}

/* All at once, so that a stuck device keeps no other claimed. */
static void clear_await(struct vhost_controller *controller)
{
	struct task_group group = {0};

	for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++)
		task_group_add_await(&group, clear_target,
				     &vhost_scsi_of(controller)->targets[i].scsi);
	task_group_await(&group);
}

static void report(const struct vhost_controller *controller, struct arena *arena,
		   struct api_vhost_backend *backend)
{
	backend->has_scsi = ARENA_LIST(arena, &backend->scsi, VHOST_SCSI_TARGETS);
	for (unsigned int i = 0; backend->has_scsi && i < VHOST_SCSI_TARGETS; i++) {
		const struct scsi_unit *unit = unit_of(&vhost_scsi_of(controller)->targets[i]);
		struct api_vhost_scsi_lun *lun = unit ? arena_alloc(arena, 1, sizeof(*lun)) : NULL;

		if (!lun)
			continue;
		lun->bdev_name = unit->claim.bdev->name;
		lun->has_reservations = scsi_reservations_report(unit, arena, &lun->reservations);
		backend->scsi.items[backend->scsi.count++] = (struct api_vhost_scsi_target){
			i, unit->target->id, arena_printf(arena, "Target %u", i), {lun, 1}};
	}
}

/* A guest that is alone gets the same name each time, and so keeps its reservations. */
static void open_session(struct vhost_session *session)
{
	for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++) {
		struct scsi_nexus *nexus = &vhost_scsi_session_of(session)->nexuses[i];

		nexus->ops = &vhost_scsi_nexus_ops;
		nexus->reactor = session->home;
		nexus->target_port = 1;
		snprintf(nexus->initiator_port, sizeof(nexus->initiator_port), "%s", session->name);
		scsi_nexus_open(nexus, &vhost_scsi_of(session->controller)->targets[i].scsi);
	}
}

static void close_session(struct vhost_session *session)
{
	for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++)
		scsi_nexus_close(&vhost_scsi_session_of(session)->nexuses[i]);
}

void vhost_scsi_bequeath(struct heritage *heritage)
{
	const struct vhost_controller *controller;

	FOR_EACH_CONTROLLER(controller) {
		for (unsigned int i = 0; i < VHOST_SCSI_TARGETS; i++) {
			const struct scsi_target *target =
				&vhost_scsi_of(controller)->targets[i].scsi;

			heritage_add(heritage, HEIRLOOM_KIND, target->name);
			scsi_reservations_bequeath(target, heritage);
		}
	}
}

int vhost_scsi_inherit(struct heritage *heritage, struct error *error)
{
	const struct vhost_controller *controller;
	int rc = 0;

	FOR_EACH_CONTROLLER(controller) {
		for (unsigned int i = 0; rc == 0 && i < VHOST_SCSI_TARGETS; i++) {
			struct scsi_target *target = &vhost_scsi_of(controller)->targets[i].scsi;
			const struct heirloom *own =
				heritage_find(heritage, HEIRLOOM_KIND, target->name);

			rc = own ? scsi_reservations_inherit(target, own, error) : 0;
		}
	}
	return rc;
}

static const struct vhost_queue_ops *queue_ops(unsigned int index)
{
	return index == VHOST_SCSI_CONTROL_QUEUE ? &vhost_scsi_control_ops
	       : index == VHOST_SCSI_EVENT_QUEUE ? &vhost_scsi_event_ops
						 : &vhost_scsi_command_ops;
}

static const struct vhost_kind kind = {
	.setting = SETTING_VHOST_SCSI,
	.session_bytes = sizeof(struct vhost_scsi_session),
	.keeps_to_one_reactor = true,
	.queue_ops = queue_ops,
	.report = report,
	.clear_await = clear_await,
	.open_session = open_session,
	.close_session = close_session,
};
