/* A target's logical units, as settings. */
#include <stdio.h>

#include "bdev/settings.h"
#include "transports/iscsi/objects.h"

struct setting_key iscsi_lun_setting(const struct iscsi_node *node, uint32_t lun)
{
	return setting_under(iscsi_node_setting(node), "lun", "%u", lun);
}

static struct setting_key unit_setting(const struct scsi_unit *unit)
{
	return iscsi_lun_setting(CONTAINER_OF(unit->target, struct iscsi_node, scsi), unit->lun);
}

/* With its reservations in the same call, so that it is never served without them. */
void iscsi_lun_keep(const struct scsi_unit *unit)
{
	struct api_iscsi_target_node_add_lun call = {
		.name = unit->target->name,
		.bdev_name = unit->claim.bdev->name,
		.lun_id = (int32_t)unit->lun,
		.bdev_uuid = bdev_lasting_origin(unit->claim.bdev),
	};
	struct arena arena = {0};

	call.has_reservations = scsi_reservations_to_keep(unit, &arena, &call.reservations);
	api_emit_iscsi_target_node_add_lun(
		SETTING_KEEP(unit_setting(unit), bdev_need(unit->claim.bdev)), &call);
	arena_free(&arena);
}

static void keep_unless_dropped(struct scsi_unit *unit)
{
	if (!setting_is_dropped(unit_setting(unit)))
		iscsi_lun_keep(unit);
}

static bool lose(struct scsi_unit *unit)
{
	setting_lose(unit_setting(unit));
	return setting_is_missing(unit_setting(unit));
}

static bool is_expected(const struct scsi_target *target, uint32_t lun)
{
	return setting_is_missing(
		iscsi_lun_setting(CONTAINER_OF(target, struct iscsi_node, scsi), lun));
}

const struct scsi_target_ops iscsi_target_ops = {
	.is_expected = is_expected, .unit_lost = lose, .keep_unit = keep_unless_dropped};

int iscsi_lun_attach(struct iscsi_node *node, const struct api_iscsi_target_node_add_lun *params,
		     uint32_t *lun, struct error *error)
{
	char owner[ISCSI_NAME_MAX + 32];

	*lun = (uint32_t)MAX(params->lun_id, 0);
	while (params->lun_id < 0 && (scsi_unit_at(&node->scsi, *lun) ||
				      setting_is_missing(iscsi_lun_setting(node, *lun))))
		++*lun;
	if (*lun == SCSI_LUNS_MAX)
		return error_set(error, -ENOSPC,
				 "it has %d LUNs, which is the limit; create another target",
				 SCSI_LUNS_MAX);
	if (setting_is_missing(iscsi_lun_setting(node, *lun)))
		return error_set(
			error, -EEXIST,
			"LUN %u is kept for a bdev that is missing; give another, or free it with "
			"iscsi_target_node_remove_lun",
			*lun);
	snprintf(owner, sizeof(owner), "LUN %u of %s", *lun, node->scsi.name);
	return scsi_unit_add(&node->scsi,
			     &(struct scsi_unit_options){
				     *lun, params->bdev_name, owner, params->bdev_uuid,
				     params->has_reservations ? &params->reservations : NULL},
			     error);
}

int iscsi_lun_add(struct iscsi_node *node, const struct api_iscsi_target_node_add_lun *params,
		  struct error *error)
{
	uint32_t lun;
	int rc = iscsi_lun_attach(node, params, &lun, error);

	if (rc)
		return error_prefix(error, rc, "cannot add a LUN to %s: ", node->scsi.name);
	iscsi_lun_keep(scsi_unit_at(&node->scsi, lun));
	return 0;
}

int iscsi_lun_remove_await(struct iscsi_node *node, uint32_t lun, struct error *error)
{
	struct scsi_unit *unit = scsi_unit_at(&node->scsi, lun);

	if (!unit && !setting_is_missing(iscsi_lun_setting(node, lun)))
		return error_set(error, -ENOENT,
				 "%s has no LUN %u; iscsi_get_target_nodes lists them",
				 node->scsi.name, lun);
	setting_drop(iscsi_lun_setting(node, lun));
	if (unit)
		scsi_unit_remove_await(unit);
	else
		scsi_target_review(&node->scsi);
	return 0;
}
