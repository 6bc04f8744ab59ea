/* Who may log in, by name and by network. */
#include <stdlib.h>
#include <string.h>

#include "transports/iscsi/netmask.h"
#include "transports/iscsi/objects.h"
#include "transports/iscsi/sessions.h"

/* A change makes a new one, so one that fails changes nothing. */
struct members {
	struct arena arena;
	struct api_iscsi_create_initiator_group call;
	struct netmask *netmasks;
	/* Discovery asks about one visitor for each target. */
	uint64_t last_visitor;
	enum iscsi_verdict last_verdict;
};

struct group {
	struct members members;
	TAILQ_ENTRY(group) link;
	RB_ENTRY(group) node;
};

static int compare(const struct group *a, const struct group *b)
{
	return (a->members.call.tag > b->members.call.tag) -
	       (a->members.call.tag < b->members.call.tag);
}

static RB_HEAD(group_tree, group) by_tag;
RB_GENERATE_INTERNAL(group_tree, group, node, compare, __attribute__((unused)) static)

static TAILQ_HEAD(, group) groups = TAILQ_HEAD_INITIALIZER(groups);
static size_t group_count;

static struct group *look_up(int32_t tag)
{
	return RB_FIND(group_tree, &by_tag, &(struct group){.members.call.tag = tag});
}

static int report_absent(int32_t tag, struct error *error)
{
	return error_set(error, -ENOENT,
			 "there is no initiator group %d; iscsi_get_initiator_groups lists them",
			 tag);
}

bool iscsi_initiator_group_exists(int32_t tag)
{
	return look_up(tag);
}

static bool is_any(const char *name)
{
	return strcasecmp(name, "ANY") == 0 || strcasecmp(name, "ALL") == 0;
}

/* A name that is barred is so from every address. */
static enum iscsi_verdict judge(const struct members *members, const struct iscsi_visitor *visitor)
{
	enum iscsi_verdict verdict = ISCSI_NOT_NAMED;
	bool is_near = false;

	for (size_t i = 0; i < members->call.netmasks.count; i++)
		is_near |= netmask_holds(&members->netmasks[i], &visitor->peer);
	for (size_t i = 0; i < members->call.initiators.count; i++) {
		const char *name = members->call.initiators.items[i];
		bool bars = *name == '!';

		if (!bars && !is_near)
			continue;
		if (is_any(name + bars))
			verdict = MAX(verdict, bars ? ISCSI_ANY_BARRED : ISCSI_ANY_ADMITTED);
		else if (strcasecmp(name + bars, visitor->name.text) == 0)
			verdict = MAX(verdict, bars ? ISCSI_BARRED : ISCSI_ADMITTED);
	}
	return verdict;
}

enum iscsi_verdict iscsi_initiator_group_judge(int32_t tag, const struct iscsi_visitor *visitor)
{
	struct group *group = look_up(tag);

	if (!group)
		return ISCSI_NOT_NAMED;
	if (!visitor->serial || visitor->serial != group->members.last_visitor)
		group->members.last_verdict = judge(&group->members, visitor);
	group->members.last_visitor = visitor->serial;
	return group->members.last_verdict;
}

static bool has(struct api_string_list list, const char *text)
{
	for (size_t i = 0; i < list.count; i++)
		if (strcasecmp(list.items[i], text) == 0)
			return true;
	return false;
}

static int merge(struct arena *arena, struct api_string_list former, struct api_string_list change,
		 bool adds, struct api_string_list *merged, struct error *error)
{
	if ((adds ? former.count : 0) + change.count > ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC,
				 "a group has at most %d names, and as many networks",
				 ISCSI_OBJECTS_MAX);
	if (!ARENA_LIST(arena, merged, former.count + change.count))
		return error_no_memory(error);
	for (size_t i = 0; i < former.count + (adds ? change.count : 0); i++) {
		const char *text =
			i < former.count ? former.items[i] : change.items[i - former.count];

		if (i >= former.count && has(*merged, text))
			return error_set(error, -EEXIST, "\"%.240s\" is in the group already",
					 text);
		if (adds || !has(change, text))
			merged->items[merged->count++] = arena_printf(arena, "%s", text);
		if (arena->exhausted)
			return error_no_memory(error);
	}
	for (size_t i = 0; !adds && i < change.count; i++)
		if (!has(former, change.items[i]))
			return error_set(error, -ENOENT,
					 "\"%.240s\" is not in the group; "
					 "iscsi_get_initiator_groups lists what is",
					 change.items[i]);
	return 0;
}

static int check(struct members *members, struct error *error)
{
	const struct api_iscsi_create_initiator_group *call = &members->call;
	int rc = 0;

	if (!(members->netmasks =
		      arena_alloc(&members->arena, call->netmasks.count, sizeof(struct netmask))))
		return error_no_memory(error);
	for (size_t i = 0; rc == 0 && i < call->netmasks.count; i++)
		rc = netmask_parse(call->netmasks.items[i], &members->netmasks[i], error);
	for (size_t i = 0; rc == 0 && i < call->initiators.count; i++) {
		const char *name = call->initiators.items[i];

		rc = iscsi_name_check("the initiator", name + (*name == '!'), error);
	}
	return rc;
}

static int change_members(struct group *group,
			  const struct api_iscsi_create_initiator_group *change, bool adds,
			  struct error *error)
{
	const struct api_iscsi_create_initiator_group *former = &group->members.call;
	struct members next = {.call.tag = change->tag};
	int rc;

	if ((rc = merge(&next.arena, former->initiators, change->initiators, adds,
			&next.call.initiators, error)) ||
	    (rc = merge(&next.arena, former->netmasks, change->netmasks, adds, &next.call.netmasks,
			error)) ||
	    (rc = check(&next, error))) {
		arena_free(&next.arena);
		return rc;
	}
	arena_free(&group->members.arena);
	group->members = next;
	api_emit_iscsi_create_initiator_group(
		SETTING_KEEP(iscsi_tag_setting(SETTING_ISCSI_INITIATOR_GROUP, change->tag)),
		&next.call);
	return 0;
}

int iscsi_initiator_group_create(const struct api_iscsi_create_initiator_group *params,
				 struct error *error)
{
	if (look_up(params->tag))
		return error_set(error, -EEXIST,
				 "initiator group %d exists already; give another tag",
				 params->tag);
	if (group_count == ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC,
				 "there are %d initiator groups, which is the limit",
				 ISCSI_OBJECTS_MAX);

	struct group *group = calloc(1, sizeof(*group));
	if (!group)
		return error_no_memory(error);

	int rc = change_members(group, params, true, error);
	if (rc) {
		free(group);
		return rc;
	}
	TAILQ_INSERT_TAIL(&groups, group, link);
	RB_INSERT(group_tree, &by_tag, group);
	group_count++;
	return 0;
}

int iscsi_initiator_group_change(const struct api_iscsi_create_initiator_group *change, bool adds,
				 struct error *error)
{
	struct group *group = look_up(change->tag);
	int rc = group ? change_members(group, change, adds, error)
		       : report_absent(change->tag, error);

	if (rc == 0)
		iscsi_sessions_review();
	return rc;
}

static void destroy(struct group *group)
{
	TAILQ_REMOVE(&groups, group, link);
	RB_REMOVE(group_tree, &by_tag, group);
	group_count--;
	arena_free(&group->members.arena);
	free(group);
}

int iscsi_initiator_group_delete(int32_t tag, struct error *error)
{
	struct group *group = look_up(tag);

	if (!group)
		return report_absent(tag, error);
	iscsi_nodes_forget_group(0, tag);
	setting_drop(iscsi_tag_setting(SETTING_ISCSI_INITIATOR_GROUP, tag));
	destroy(group);
	iscsi_sessions_review();
	return 0;
}

void iscsi_initiator_groups_describe(struct api_sink *sink)
{
	const struct group *group;

	TAILQ_FOREACH(group, &groups, link)
		api_emit_iscsi_create_initiator_group(sink, &group->members.call);
}

void iscsi_initiator_groups_report(struct arena *arena,
				   struct api_iscsi_create_initiator_group_list *report)
{
	const struct group *group;

	if (ARENA_LIST(arena, report, group_count))
		TAILQ_FOREACH(group, &groups, link)
			report->items[report->count++] = group->members.call;
}

void iscsi_initiator_groups_clear(void)
{
	struct group *group, *next;

	TAILQ_FOREACH_SAFE(group, &groups, link, next)
		destroy(group);
}
