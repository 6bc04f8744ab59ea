/* Targets, their units and their nexuses, on the control thread. */
#include <stdio.h>
#include <stdlib.h>

#include "bdev/settings.h"
#include "scsi/internal.h"

enum { REVIEW_MS = 1000 };

static TAILQ_HEAD(, scsi_target) targets = TAILQ_HEAD_INITIALIZER(targets);
static struct event unit_gone;

static void announce_new_list(const struct scsi_target *target)
{
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		if (scsi_unit_at(target, lun))
			scsi_attention_raise_for_all(scsi_unit_at(target, lun),
						     ATTENTION_LUNS_CHANGED);
}

static void review(struct timer *timer)
{
	scsi_target_review(CONTAINER_OF(timer, struct scsi_target, review));
}

void scsi_target_review(struct scsi_target *target)
{
	for (uint32_t lun = 0; target->ops->is_expected && lun < SCSI_LUNS_MAX; lun++) {
		bool is_expected =
			!scsi_unit_at(target, lun) && target->ops->is_expected(target, lun);

		if (atomic_exchange(&target->is_expected[lun], is_expected) && !is_expected)
			announce_new_list(target);
		if (is_expected)
			timer_arm(&target->review, ticks_after_ms(REVIEW_MS));
	}
}

void scsi_target_init(struct scsi_target *target, const char *name, enum scsi_protocol protocol,
		      const struct scsi_target_ops *ops)
{
	static unsigned int next_id;

	*target = (struct scsi_target){
		.ops = ops, .protocol = protocol, .id = next_id++, .review.expired = review};
	snprintf(target->name, sizeof(target->name), "%s", name);
	TAILQ_INIT(&target->nexuses);
	TAILQ_INSERT_TAIL(&targets, target, link);
}

static void remove_unit(void *unit)
{
	scsi_unit_remove_await(unit);
}

/* All at once, so that a stuck device keeps no other claimed. */
void scsi_target_clear_await(struct scsi_target *target)
{
	struct task_group group = {0};

	TAILQ_REMOVE(&targets, target, link);
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		if (scsi_unit_at(target, lun))
			task_group_add_await(&group, remove_unit, scsi_unit_at(target, lun));
	task_group_await(&group);
	while (target->units_going)
		event_await(&unit_gone);
	timer_cancel(&target->review);
	reservation_orphans_clear(&target->orphans);
}

static bool has_unit(const struct scsi_target *target)
{
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		if (scsi_unit_at(target, lun))
			return true;
	return false;
}

void scsi_targets_report(struct arena *arena, struct api_scsi_device_list *report)
{
	const struct scsi_target *target;
	size_t count = 0;

	TAILQ_FOREACH(target, &targets, link)
		count++;
	if (ARENA_LIST(arena, report, count))
		TAILQ_FOREACH(target, &targets, link)
			if (has_unit(target))
				report->items[report->count++] =
					(struct api_scsi_device){target->id, target->name};
}

void scsi_unit_remove_await(struct scsi_unit *unit)
{
	struct scsi_target *target = unit->target;

	target->units[unit->lun] = NULL;
	target->units_going++;
	unit->is_going = unit->claim.releasing = true;
	announce_new_list(target);
	/* A preemption may be waiting for I/O that only an abort will end. */
	reactors_synchronize();
	bdev_abort_all(unit->claim.bdev);
	scsi_reservations_quiet_await(unit);
	bdev_release_await(&unit->claim);
	free(unit->reservations.table);
	free(unit);
	target->units_going--;
	event_signal(&unit_gone);
}

static struct scsi_unit *unit_of(const struct bdev_claim *claim)
{
	return CONTAINER_OF(claim, struct scsi_unit, claim);
}

static void evict_await(struct bdev_claim *claim)
{
	struct scsi_unit *unit = unit_of(claim);
	struct scsi_target *target = unit->target;

	if (target->ops->unit_lost && target->ops->unit_lost(unit)) {
		scsi_reservations_set_aside(unit);
		target->is_expected[unit->lun] = target->ops->is_expected != NULL;
		timer_arm(&target->review, ticks_after_ms(REVIEW_MS));
	}
	scsi_unit_remove_await(unit);
}

static void grown(struct bdev_claim *claim)
{
	struct scsi_unit *unit = unit_of(claim);
	bool is_read_only = claim->bdev->read_only;

	scsi_attention_raise_for_all(unit, is_read_only == unit->was_read_only
						   ? ATTENTION_CAPACITY_CHANGED
						   : ATTENTION_MODE_CHANGED);
	unit->was_read_only = is_read_only;
	if (unit->target->ops->unit_changed)
		unit->target->ops->unit_changed(unit);
}

static const char *connected_host(const struct bdev_claim *claim)
{
	const struct scsi_nexus *nexus = TAILQ_FIRST(&unit_of(claim)->target->nexuses);

	return nexus ? nexus->initiator_port : NULL;
}

static const struct bdev_claim_ops claim_ops = {evict_await, grown, connected_host};

static int check(const struct scsi_target *target, const struct scsi_unit_options *options,
		 const struct bdev *bdev, struct error *error)
{
	const struct scsi_unit *other = scsi_unit_at(target, options->lun);

	if (options->lun >= SCSI_LUNS_MAX)
		return error_set(error, -EINVAL, "LUN %u is out of range; give 0 to %d",
				 options->lun, SCSI_LUNS_MAX - 1);
	if (other)
		return error_set(error, -EEXIST, "LUN %u is bdev \"%s\"; give another",
				 options->lun, other->claim.bdev->name);
	return bdev_check_can_serve(bdev, options->bdev_uuid, error);
}

int scsi_unit_add(struct scsi_target *target, const struct scsi_unit_options *options,
		  struct error *error)
{
	static uint64_t last_serial;
	struct scsi_nexus *nexus;
	struct bdev *bdev;
	int rc = bdev_find(options->bdev_name, NULL, &bdev, error);

	if (rc || (rc = check(target, options, bdev, error)))
		return rc;

	struct scsi_unit *unit = malloc(sizeof(*unit));
	if (!unit)
		return error_no_memory(error);
	*unit = (struct scsi_unit){target,
				   {&claim_ops},
				   options->lun,
				   ++last_serial,
				   .was_read_only = bdev->read_only};
	TAILQ_INIT(&unit->requests);
	if ((rc = bdev_claim(bdev, &unit->claim, options->owner, error)) == 0 &&
	    (rc = scsi_reservations_open(unit, options->reservations, error)))
		bdev_release_unused(&unit->claim);
	if (rc) {
		free(unit);
		return rc;
	}
	TAILQ_FOREACH(nexus, &target->nexuses, link)
		nexus->attentions[unit->lun] = 1U << ATTENTION_POWER_ON;
	target->units[unit->lun] = unit;
	target->is_expected[unit->lun] = false;
	announce_new_list(target);
	return 0;
}

void scsi_nexus_open(struct scsi_nexus *nexus, struct scsi_target *target)
{
	nexus->target = target;
	nexus->registrant = scsi_registrant_of(nexus->initiator_port, nexus->target_port);
	nexus->to_be_fenced = false;
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		STORE_RELAXED(&nexus->attentions[lun], 1U << ATTENTION_POWER_ON);
	TAILQ_INIT(&nexus->commands);
	TAILQ_INSERT_TAIL(&target->nexuses, nexus, link);
}

void scsi_nexus_close(struct scsi_nexus *nexus)
{
	assert(TAILQ_EMPTY(&nexus->commands));
	TAILQ_REMOVE(&nexus->target->nexuses, nexus, link);
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++) {
		struct scsi_unit *unit = scsi_unit_at(nexus->target, lun);

		if (unit && unit->reserver == nexus)
			unit->reserver = NULL;
	}
}
