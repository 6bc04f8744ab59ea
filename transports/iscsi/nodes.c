/* Targets: their names, who may log in to them, and how they are described. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/suggest.h"
#include "transports/iscsi/objects.h"
#include "transports/iscsi/sessions.h"

enum { USUAL_QUEUE_DEPTH = 64 };

struct iscsi_node_list iscsi_nodes = TAILQ_HEAD_INITIALIZER(iscsi_nodes);
static struct name_map names;
static size_t node_count;

struct full_name {
	char text[2 * (ISCSI_NAME_MAX + 2)];
};

static struct full_name complete(const char *name)
{
	bool is_whole = iscsi_name_is_whole(name);
	struct full_name full;

	snprintf(full.text, sizeof(full.text), "%s%s%.224s",
		 is_whole ? "" : iscsi_options.node_base, is_whole ? "" : ":", name);
	return full;
}

struct iscsi_node *iscsi_node_look_up(const char *name)
{
	struct name_entry *entry = strlen(name) > ISCSI_NAME_MAX
					   ? NULL
					   : name_map_find(&names, iscsi_name_fold(name).text);

	return entry ? CONTAINER_OF(entry, struct iscsi_node, entry) : NULL;
}

int iscsi_node_find(const char *name, struct iscsi_node **node, struct error *error)
{
	const struct full_name full = complete(name);
	struct suggestion suggestion = {.typed = full.text};
	const struct iscsi_node *other;

	if ((*node = iscsi_node_look_up(full.text)))
		return 0;
	TAILQ_FOREACH(other, &iscsi_nodes, link)
		suggestion_offer(&suggestion, other->scsi.name);
	error_set(error, -ENOENT, "target \"%s\" does not exist%s", full.text,
		  suggestion.nearest ? suggestion_hint(&suggestion)
				     : "; iscsi_get_target_nodes lists those that do");
	return -ENOENT;
}

struct setting_key iscsi_node_setting(const struct iscsi_node *node)
{
	return setting_key(SETTING_ISCSI_TARGET, node->scsi.name);
}

bool iscsi_node_admits(const struct iscsi_node *node, const struct iscsi_visitor *visitor)
{
	enum iscsi_verdict verdict = ISCSI_NOT_NAMED;

	for (size_t i = 0; i < node->maps.count; i++) {
		if (node->maps.items[i].pg_tag != visitor->portal_tag)
			continue;

		enum iscsi_verdict found =
			iscsi_initiator_group_judge(node->maps.items[i].ig_tag, visitor);
		verdict = MAX(verdict, found);
	}
	return verdict == ISCSI_ADMITTED || verdict == ISCSI_ANY_ADMITTED;
}

/* What a target's report and the call that creates it have in common. */
#define MEMBERS_OF(node)                                                                    \
	.name = (node)->scsi.name, .alias_name = (node)->alias, .pg_ig_maps = (node)->maps, \
	.queue_depth = (node)->queue_depth, .disable_chap = (node)->auth.disable_chap,      \
	.require_chap = (node)->auth.require_chap, .mutual_chap = (node)->auth.mutual_chap, \
	.chap_group = (node)->auth.chap_group, .header_digest = (node)->header_digest,      \
	.data_digest = (node)->data_digest

/* In the state each LUN is a setting of its own, so that a missing device keeps no other out. */
static void describe(const struct iscsi_node *node, struct api_sink *sink)
{
	struct api_iscsi_lun luns[SCSI_LUNS_MAX];
	struct api_iscsi_create_target_node call = {MEMBERS_OF(node), .luns.items = luns};

	for (uint32_t lun = 0; !sink->for_state && lun < SCSI_LUNS_MAX; lun++) {
		const struct scsi_unit *unit = scsi_unit_at(&node->scsi, lun);

		if (unit)
			luns[call.luns.count++] =
				(struct api_iscsi_lun){unit->claim.bdev->name, lun};
	}
	api_emit_iscsi_create_target_node(sink, &call);
}

static void keep(const struct iscsi_node *node)
{
	describe(node, SETTING_KEEP(iscsi_node_setting(node)));
}

void iscsi_nodes_describe(struct api_sink *sink)
{
	const struct iscsi_node *node;

	TAILQ_FOREACH(node, &iscsi_nodes, link)
		describe(node, sink);
}

static void report_luns(const struct iscsi_node *node, struct arena *arena,
			struct api_iscsi_lun_details_list *report)
{
	size_t count = 0;

	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++)
		count += scsi_unit_at(&node->scsi, lun) != NULL;
	if (!ARENA_LIST(arena, report, count))
		return;
	for (uint32_t lun = 0; lun < SCSI_LUNS_MAX; lun++) {
		const struct scsi_unit *unit = scsi_unit_at(&node->scsi, lun);

		if (!unit)
			continue;

		struct api_iscsi_lun_details *item = &report->items[report->count++];
		item->bdev_name = unit->claim.bdev->name;
		item->lun_id = lun;
		item->has_reservations = scsi_reservations_report(unit, arena, &item->reservations);
	}
}

void iscsi_nodes_report(struct arena *arena, struct api_iscsi_target_node_list *report)
{
	const struct iscsi_node *node;

	if (!ARENA_LIST(arena, report, node_count))
		return;
	TAILQ_FOREACH(node, &iscsi_nodes, link) {
		struct api_iscsi_target_node *item = &report->items[report->count++];

		*item = (struct api_iscsi_target_node){MEMBERS_OF(node)};
		report_luns(node, arena, &item->luns);
	}
}

static bool has_map(struct api_iscsi_map_list maps, struct api_iscsi_map map)
{
	for (size_t i = 0; i < maps.count; i++)
		if (maps.items[i].pg_tag == map.pg_tag && maps.items[i].ig_tag == map.ig_tag)
			return true;
	return false;
}

/* A target that is restored may come before its groups, or without one that cannot listen. */
static int check_map(struct api_iscsi_map map, struct error *error)
{
	if (setting_is_returning())
		return 0;
	if (!iscsi_portal_group_look_up(map.pg_tag) &&
	    !setting_is_missing(iscsi_tag_setting(SETTING_ISCSI_PORTAL_GROUP, map.pg_tag)))
		return error_set(
			error, -ENOENT,
			"there is no portal group %u; make it with iscsi_create_portal_group",
			map.pg_tag);
	if (!iscsi_initiator_group_exists(map.ig_tag))
		return error_set(
			error, -ENOENT,
			"there is no initiator group %d; make it with iscsi_create_initiator_group",
			map.ig_tag);
	return 0;
}

static int add_maps(struct iscsi_node *node, struct api_iscsi_map_list maps, struct error *error)
{
	if (node->maps.count + maps.count > ISCSI_MAPS_MAX)
		return error_set(error, -ENOSPC, "a target has at most %d maps", ISCSI_MAPS_MAX);

	struct api_iscsi_map_list grown = {reallocarray(node->maps.items,
							node->maps.count + maps.count + 1,
							sizeof(*maps.items)),
					   node->maps.count};
	if (!grown.items)
		return error_no_memory(error);
	node->maps.items = grown.items;
	for (size_t i = 0; i < maps.count; i++) {
		if (check_map(maps.items[i], error))
			return -ENOENT;
		if (has_map(grown, maps.items[i]))
			return error_set(error, -EEXIST, "the map %u:%d is there already",
					 maps.items[i].pg_tag, maps.items[i].ig_tag);
		grown.items[grown.count++] = maps.items[i];
	}
	node->maps = grown;
	return 0;
}

int iscsi_node_add_maps(struct iscsi_node *node, struct api_iscsi_map_list maps,
			struct error *error)
{
	int rc = add_maps(node, maps, error);

	if (rc)
		return rc;
	keep(node);
	iscsi_sessions_review();
	return 0;
}

static void remove_maps(struct iscsi_node *node, struct api_iscsi_map_list maps,
			uint16_t portal_tag, int32_t initiator_tag)
{
	size_t count = node->maps.count;

	node->maps.count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct api_iscsi_map map = node->maps.items[i];

		if (!has_map(maps, map) && map.pg_tag != portal_tag && map.ig_tag != initiator_tag)
			node->maps.items[node->maps.count++] = map;
	}
	if (node->maps.count < count)
		keep(node);
}

int iscsi_node_remove_maps(struct iscsi_node *node, struct api_iscsi_map_list maps,
			   struct error *error)
{
	for (size_t i = 0; i < maps.count; i++)
		if (!has_map(node->maps, maps.items[i]))
			return error_set(error, -ENOENT,
					 "%s has no map %u:%d; iscsi_get_target_nodes lists them",
					 node->scsi.name, maps.items[i].pg_tag,
					 maps.items[i].ig_tag);
	remove_maps(node, maps, 0, 0);
	iscsi_sessions_review();
	return 0;
}

void iscsi_nodes_forget_group(uint16_t portal_tag, int32_t initiator_tag)
{
	struct iscsi_node *node;

	TAILQ_FOREACH(node, &iscsi_nodes, link)
		remove_maps(node, (struct api_iscsi_map_list){0}, portal_tag, initiator_tag);
}

int iscsi_node_set_auth(struct iscsi_node *node, struct api_iscsi_auth auth, struct error *error)
{
	if (iscsi_auth_check(auth, error))
		return -EINVAL;
	node->auth = auth;
	keep(node);
	return 0;
}

static int check(const char *name, const struct api_iscsi_create_target_node *params,
		 struct error *error)
{
	if (iscsi_name_check("name", params->name, error) ||
	    iscsi_name_check("name", name, error) ||
	    iscsi_text_check("alias_name", params->alias_name, error) ||
	    iscsi_auth_check(ISCSI_AUTH_OF(params), error))
		return -EINVAL;
	if (iscsi_node_look_up(name))
		return error_set(error, -EEXIST,
				 "target %s exists already; choose another name, or delete it",
				 name);
	if (node_count == ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC, "there are %d targets, which is the limit",
				 ISCSI_OBJECTS_MAX);
	return 0;
}

static int attach_luns(struct iscsi_node *node, struct api_iscsi_lun_list luns, struct error *error)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < luns.count; i++)
		rc = iscsi_lun_attach(node,
				      &(struct api_iscsi_target_node_add_lun){
					      .bdev_name = luns.items[i].bdev_name,
					      .lun_id = (int32_t)luns.items[i].lun_id},
				      &(uint32_t){0}, error);
	return rc;
}

int iscsi_node_create_await(const struct api_iscsi_create_target_node *params, struct error *error)
{
	const struct full_name name = complete(params->name);
	int rc = check(name.text, params, error);

	if (rc)
		return rc;

	struct iscsi_node *node = calloc(1, sizeof(*node));
	if (!node)
		return error_no_memory(error);
	scsi_target_init(&node->scsi, name.text, SCSI_PROTOCOL_ISCSI, &iscsi_target_ops);
	node->folded_name = iscsi_name_fold(name.text);
	snprintf(node->alias, sizeof(node->alias), "%s", params->alias_name);
	node->queue_depth = params->queue_depth
				    ? MIN(params->queue_depth, iscsi_options.max_queue_depth)
				    : USUAL_QUEUE_DEPTH;
	node->auth = ISCSI_AUTH_OF(params);
	node->header_digest = params->header_digest;
	node->data_digest = params->data_digest;
	node->references = 1;
	if ((rc = add_maps(node, params->pg_ig_maps, error)) ||
	    (rc = attach_luns(node, params->luns, error))) {
		scsi_target_clear_await(&node->scsi);
		iscsi_node_unref(node);
		return error_prefix(error, rc, "cannot create target %s: ", name.text);
	}
	name_map_add(&names, &node->entry, node->folded_name.text);
	TAILQ_INSERT_TAIL(&iscsi_nodes, node, link);
	node_count++;
	keep(node);
	if (setting_is_returning())
		scsi_target_review(&node->scsi);
	for (size_t i = 0; i < params->luns.count; i++)
		iscsi_lun_keep(scsi_unit_at(&node->scsi, params->luns.items[i].lun_id));
	return 0;
}

void iscsi_node_unref(struct iscsi_node *node)
{
	if (--node->references)
		return;
	free(node->maps.items);
	free(node);
}

void iscsi_node_destroy_await(struct iscsi_node *node)
{
	name_map_remove(&names, &node->entry);
	TAILQ_REMOVE(&iscsi_nodes, node, link);
	node_count--;
	node->maps.count = 0;
	iscsi_sessions_review();
	scsi_target_clear_await(&node->scsi);
	iscsi_node_unref(node);
}

void iscsi_node_delete_await(struct iscsi_node *node)
{
	setting_drop(iscsi_node_setting(node));
	iscsi_node_destroy_await(node);
}
