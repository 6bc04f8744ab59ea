#include "bdev_modules/rbd/cluster.h"

#include <stdlib.h>
#include <string.h>

#include "bdev_modules/rbd/errand.h"
#include "bdev_modules/rbd/rbd.h"
#include "core/suggest.h"

/* Each has a dozen threads. */
enum { CLUSTERS_MAX = 1024, CLUSTER_NAME_MAX = 255 };

static TAILQ_HEAD(, ceph_cluster) registered = TAILQ_HEAD_INITIALIZER(registered);
static size_t registered_count;

int ceph_cluster_create(const struct api_bdev_rbd_register_cluster *params,
			struct ceph_cluster **cluster, struct error *error)
{
	int rc = ceph_access_check(params, error);
	struct ceph_cluster *fresh = rc ? NULL : calloc(1, sizeof(*fresh));

	if (!fresh)
		return rc ? rc : error_no_memory(error);
	fresh->references = 1;
	if ((rc = ceph_access_copy(&fresh->access, params, error)))
		ceph_cluster_release(fresh);
	else
		*cluster = fresh;
	return rc;
}

void ceph_cluster_release(struct ceph_cluster *cluster)
{
	if (--cluster->references > 0)
		return;
	if (cluster->connection)
		ceph_connection_release(cluster->connection);
	arena_free(&cluster->access.arena);
	free(cluster);
}

int ceph_cluster_connect_await(struct ceph_cluster *cluster, uint64_t deadline, struct error *error)
{
	int rc = 0;

	/* Whoever has the lock may have come later, with a later deadline. */
	while (cluster->connecting.held &&
	       event_until_await(&cluster->connecting.released, deadline) == 0)
		continue;
	if (cluster->connecting.held)
		return ceph_explain_silence(error);
	task_lock_await(&cluster->connecting);
	if (cluster->connection && cluster->connection->is_blocklisted) {
		ceph_connection_release(cluster->connection);
		cluster->connection = NULL;
	}
	if (!cluster->connection)
		rc = ceph_connect_await(&cluster->access, deadline, &cluster->connection, error);
	task_unlock(&cluster->connecting);
	return rc;
}

static struct ceph_cluster *look_up(const char *name)
{
	struct ceph_cluster *cluster;

	TAILQ_FOREACH(cluster, &registered, link)
		if (strcmp(cluster->access.params.name, name) == 0)
			break;
	return cluster;
}

static int report_absence(const char *name, struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	const struct ceph_cluster *other;

	if (setting_is_missing(setting_key(SETTING_CEPH_CLUSTER, name))) {
		error_set(error, 0, "Ceph cluster \"%s\" is missing; state_get_status says why",
			  name);
		return -ENODEV;
	}
	TAILQ_FOREACH(other, &registered, link)
		suggestion_offer(&suggestion, other->access.params.name);
	error_set(error, 0, "Ceph cluster \"%.300s\" is not registered%s", name,
		  suggestion.nearest ? suggestion_hint(&suggestion)
				     : "; bdev_rbd_register_cluster does that");
	return -ENODEV;
}

int ceph_cluster_find(const char *name, struct ceph_cluster **cluster, struct error *error)
{
	if (!(*cluster = look_up(name)))
		return report_absence(name, error);
	(*cluster)->references++;
	return 0;
}

static int check_name(const char *name, struct error *error)
{
	if (!*name || strlen(name) > CLUSTER_NAME_MAX)
		return error_set(error, -EINVAL, "its name must have 1 to %d bytes",
				 CLUSTER_NAME_MAX);
	if (look_up(name))
		return error_set(error, -EEXIST,
				 "it is registered already; choose another name, or unregister it");
	if (registered_count >= CLUSTERS_MAX)
		return error_set(error, -ENOSPC, "there are %d, which is the limit; unregister one",
				 CLUSTERS_MAX);
	return setting_check_wanted(error);
}

static int publish_await(struct ceph_cluster *cluster, struct error *error)
{
	const char *name = cluster->access.params.name;
	const struct setting_key key = setting_key(SETTING_CEPH_CLUSTER, name);
	int rc;

	task_lock_await(&ceph_names_lock);
	if ((rc = check_name(name, error)) == 0 &&
	    (rc = ceph_access_store_key_await(&cluster->access, key, error)) == 0 &&
	    (rc = setting_check_wanted(error)) == 0) {
		cluster->references++;
		TAILQ_INSERT_TAIL(&registered, cluster, link);
		registered_count++;
		api_emit_bdev_rbd_register_cluster(SETTING_KEEP(key), &cluster->access.params);
	}
	task_unlock(&ceph_names_lock);
	return rc;
}

int ceph_cluster_register_await(const struct api_bdev_rbd_register_cluster *params,
				struct error *error)
{
	struct ceph_cluster *cluster;
	int rc;

	if ((rc = check_name(params->name, error)) == 0 &&
	    (rc = ceph_cluster_create(params, &cluster, error)) == 0) {
		rc = ceph_cluster_connect_await(cluster, ticks_after_ms(CEPH_PATIENCE_MS), error);
		if (rc == 0)
			rc = publish_await(cluster, error);
		ceph_cluster_release(cluster);
	}
	return rc ? error_prefix(error, rc, "Ceph cluster \"%.300s\": ", params->name) : 0;
}

static void withdraw(struct ceph_cluster *cluster)
{
	TAILQ_REMOVE(&registered, cluster, link);
	registered_count--;
	ceph_cluster_release(cluster);
}

static int unregister(const char *name, struct setting_key key, struct error *error)
{
	struct ceph_cluster *cluster = look_up(name);

	if (!cluster)
		return setting_drop_if_missing(key) ? 0 : report_absence(name, error);
	if (cluster->bdev_count || setting_is_needed(key))
		return error_set(error, -EBUSY,
				 "Ceph cluster \"%s\" is in use; delete its bdevs first, with any "
				 "that are missing",
				 name);
	setting_drop(key);
	withdraw(cluster);
	return 0;
}

int ceph_cluster_unregister_await(const char *name, struct error *error)
{
	const struct setting_key key = setting_key(SETTING_CEPH_CLUSTER, name);

	task_lock_await(&ceph_names_lock);
	int rc = unregister(name, key, error);

	if (rc == 0)
		ceph_access_erase_key_await(key);
	task_unlock(&ceph_names_lock);
	return rc;
}

int ceph_clusters_describe(const char *name, struct api_sink *sink, struct error *error)
{
	const struct ceph_cluster *cluster;

	if (name && !look_up(name))
		return report_absence(name, error);
	TAILQ_FOREACH(cluster, &registered, link)
		if (!name || strcmp(name, cluster->access.params.name) == 0)
			api_emit_bdev_rbd_register_cluster(sink, &cluster->access.params);
	return 0;
}

void ceph_clusters_clear(void)
{
	struct ceph_cluster *cluster, *next;

	TAILQ_FOREACH_SAFE(cluster, &registered, link, next)
		withdraw(cluster);
}
