/*
 * Groups of CHAP secrets. Each secret is a setting of its own, so a lost file locks out one user.
 */
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "state/state.h"
#include "transports/iscsi/objects.h"

struct group {
	int32_t tag;
	size_t count;
	TAILQ_HEAD(, iscsi_secret) secrets;
	TAILQ_ENTRY(group) link;
};

static TAILQ_HEAD(, group) groups = TAILQ_HEAD_INITIALIZER(groups);
static size_t group_count;
/* For every change, since they write and remove files. */
static struct task_lock lock;

static struct group *look_up(int32_t tag)
{
	struct group *group;

	TAILQ_FOREACH(group, &groups, link)
		if (group->tag == tag)
			break;
	return group;
}

static int report_absent(int32_t tag, struct error *error)
{
	error_set(error, -ENOENT, "there is no auth group %d; iscsi_get_auth_groups lists them",
		  tag);
	return -ENOENT;
}

static struct iscsi_secret *secret_of(const struct group *group, const char *user)
{
	struct iscsi_secret *secret = NULL;

	if (group)
		TAILQ_FOREACH(secret, &group->secrets, link)
			if (strcmp(secret->initiator.name, user) == 0)
				break;
	return secret;
}

bool iscsi_auth_group_exists(int32_t tag)
{
	return look_up(tag);
}

const struct iscsi_secret *iscsi_secret_look_up(int32_t tag, const char *user)
{
	return secret_of(look_up(tag), user);
}

static struct setting_key secret_setting(int32_t tag, const char *user)
{
	return setting_under(iscsi_tag_setting(SETTING_ISCSI_AUTH_GROUP, tag), "user", "%s", user);
}

static void describe_secret(int32_t tag, const struct iscsi_secret *secret, struct api_sink *sink)
{
	const struct api_iscsi_secret files = iscsi_secret_describe(secret);

	api_emit_iscsi_auth_group_add_secret(sink, &(struct api_iscsi_auth_group_add_secret){
							   .tag = tag,
							   .user = files.user,
							   .secret_file = files.secret_file,
							   .muser = files.muser,
							   .msecret_file = files.msecret_file});
}

static void keep_secret(int32_t tag, const struct iscsi_secret *secret)
{
	describe_secret(tag, secret, SETTING_KEEP(secret_setting(tag, secret->initiator.name)));
}

static void describe_creation(const struct group *group, struct api_sink *sink)
{
	api_emit_iscsi_create_auth_group(sink, &(struct api_iscsi_create_auth_group){group->tag});
}

void iscsi_auth_groups_describe(struct api_sink *sink)
{
	const struct iscsi_secret *secret;
	const struct group *group;

	TAILQ_FOREACH(group, &groups, link) {
		describe_creation(group, sink);
		TAILQ_FOREACH(secret, &group->secrets, link)
			describe_secret(group->tag, secret, sink);
	}
}

void iscsi_auth_groups_report(struct arena *arena, struct api_iscsi_auth_group_list *report)
{
	const struct iscsi_secret *secret;
	const struct group *group;

	if (!ARENA_LIST(arena, report, group_count))
		return;
	TAILQ_FOREACH(group, &groups, link) {
		struct api_iscsi_auth_group *item = &report->items[report->count++];

		item->tag = group->tag;
		if (ARENA_LIST(arena, &item->secrets, group->count))
			TAILQ_FOREACH(secret, &group->secrets, link)
				item->secrets.items[item->secrets.count++] =
					iscsi_secret_describe(secret);
	}
}

static void free_group(struct group *group)
{
	struct iscsi_secret *secret, *next;

	TAILQ_FOREACH_SAFE(secret, &group->secrets, link, next)
		iscsi_secret_free(secret);
	free(group);
}

static int add_await(struct group *group, const struct api_iscsi_secret *given, struct error *error)
{
	struct iscsi_secret *secret;

	if (secret_of(group, given->user))
		return error_set(
			error, -EEXIST,
			"auth group %d has the user \"%s\" already; remove that secret first",
			group->tag, given->user);
	if (group->count == ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC, "auth group %d has %d secrets, which is the limit",
				 group->tag, ISCSI_OBJECTS_MAX);

	int rc = iscsi_secret_load_await(given, &secret, error);
	if (rc)
		return rc;
	if ((rc = iscsi_secret_store_await(group->tag, secret, error)) ||
	    (rc = setting_check_wanted(error))) {
		iscsi_secret_unstore_await(secret);
		iscsi_secret_free(secret);
		return rc;
	}
	TAILQ_INSERT_TAIL(&group->secrets, secret, link);
	group->count++;
	return 0;
}

static int create_await(int32_t tag, struct api_iscsi_secret_list secrets, struct error *error)
{
	struct iscsi_secret *secret;
	int rc = 0;

	if (look_up(tag))
		return error_set(error, -EEXIST, "auth group %d exists already; give another tag",
				 tag);
	if (group_count == ISCSI_OBJECTS_MAX)
		return error_set(error, -ENOSPC, "there are %d auth groups, which is the limit",
				 ISCSI_OBJECTS_MAX);

	struct group *group = calloc(1, sizeof(*group));
	if (!group)
		return error_no_memory(error);
	group->tag = tag;
	TAILQ_INIT(&group->secrets);
	for (size_t i = 0; rc == 0 && i < secrets.count; i++)
		if ((rc = add_await(group, &secrets.items[i], error)))
			error_prefix(error, rc, "secrets[%zu]: ", i);
	if (rc) {
		TAILQ_FOREACH(secret, &group->secrets, link)
			iscsi_secret_unstore_await(secret);
		free_group(group);
		return rc;
	}
	TAILQ_INSERT_TAIL(&groups, group, link);
	group_count++;
	describe_creation(group, SETTING_KEEP(iscsi_tag_setting(SETTING_ISCSI_AUTH_GROUP, tag)));
	TAILQ_FOREACH(secret, &group->secrets, link)
		keep_secret(tag, secret);
	return 0;
}

int iscsi_auth_group_create_await(int32_t tag, struct api_iscsi_secret_list secrets,
				  struct error *error)
{
	task_lock_await(&lock);

	int rc = create_await(tag, secrets, error);
	task_unlock(&lock);
	return rc;
}

int iscsi_secret_add_await(int32_t tag, const struct api_iscsi_secret *given, struct error *error)
{
	task_lock_await(&lock);

	struct group *group = look_up(tag);
	int rc = group ? add_await(group, given, error) : report_absent(tag, error);
	if (rc == 0)
		keep_secret(tag, secret_of(group, given->user));
	task_unlock(&lock);
	return rc;
}

/* A file goes only once no state on disk names it. If that fails, so does the call's own save. */
static bool is_saved_await(void)
{
	struct error unused;

	return state_reserve_await(&unused) == 0 && state_commit_await(&unused) == 0;
}

int iscsi_secret_remove_await(int32_t tag, const char *user, struct error *error)
{
	task_lock_await(&lock);

	struct group *group = look_up(tag);
	struct iscsi_secret *secret = secret_of(group, user);
	int rc = group ? 0 : report_absent(tag, error);

	if (group && secret) {
		TAILQ_REMOVE(&group->secrets, secret, link);
		group->count--;
		iscsi_secret_free(secret);
		setting_drop(secret_setting(tag, user));
	} else if (group && !setting_drop_if_missing(secret_setting(tag, user))) {
		rc = error_set(
			error, -ENOENT,
			"auth group %d has no user \"%.80s\"; iscsi_get_auth_groups lists them",
			tag, user);
	}
	if (rc == 0 && is_saved_await())
		iscsi_secret_erase_await(tag, user);
	task_unlock(&lock);
	return rc;
}

int iscsi_auth_group_delete_await(int32_t tag, struct error *error)
{
	task_lock_await(&lock);

	struct group *group = look_up(tag);
	if (!group) {
		task_unlock(&lock);
		return report_absent(tag, error);
	}
	TAILQ_REMOVE(&groups, group, link);
	group_count--;
	setting_drop(iscsi_tag_setting(SETTING_ISCSI_AUTH_GROUP, tag));
	if (is_saved_await())
		iscsi_secret_erase_await(tag, NULL);
	free_group(group);
	task_unlock(&lock);
	return 0;
}

static bool are_equal(const struct iscsi_credential *a, const struct iscsi_credential *b)
{
	return strcmp(a->name, b->name) == 0 &&
	       CRYPTO_memcmp(a->secret, b->secret, sizeof(a->secret)) == 0;
}

int iscsi_secret_compare_await(int32_t tag, const struct api_iscsi_secret *given, bool *is_same,
			       struct error *error)
{
	struct iscsi_secret *other;
	int rc = iscsi_secret_load_await(given, &other, error);

	if (rc)
		return rc;

	const struct iscsi_secret *own = iscsi_secret_look_up(tag, given->user);
	*is_same = own && are_equal(&own->initiator, &other->initiator) &&
		   are_equal(&own->target, &other->target);
	iscsi_secret_free(other);
	return 0;
}

void iscsi_auth_groups_clear_await(void)
{
	struct group *group, *next;

	task_lock_await(&lock);
	TAILQ_FOREACH_SAFE(group, &groups, link, next)
		free_group(group);
	TAILQ_INIT(&groups);
	group_count = 0;
	task_unlock(&lock);
}
