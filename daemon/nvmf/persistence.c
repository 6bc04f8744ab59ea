/* Keeps a namespace's reservations through a loss of power, and through the loss of its device. */
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "core/log.h"
#include "nvmf/subsystem.h"
#include "state/state.h"

struct nvmf_orphan {
	LIST_ENTRY(nvmf_orphan) link;
	uint32_t nsid;
	struct reservations table;
};

static nvmf_ptpl_writer *write_file_await;
static struct name_map files;
static uint64_t files_closed;

void nvmf_write_ptpl_files_by(nvmf_ptpl_writer *writer)
{
	write_file_await = writer;
}

uint64_t nvmf_ptpl_files_closed(void)
{
	return files_closed;
}

bool nvmf_reservations_can_persist(const struct nvmf_namespace *namespace)
{
	return namespace->ptpl_file || settings_are_kept();
}

static const char *other_user_of(const char *path, const struct nvmf_ptpl_file *file)
{
	const struct name_entry *twin = name_map_find(&files, file->real_path);
	struct arena arena = {0};
	const char *member = arena_printf(&arena, "\"ptpl_file\":\"%s\"", path);
	const char *missing = member && !setting_is_returning()
				      ? setting_missing_with(SETTING_SUBSYSTEM, member)
				      : NULL;

	arena_free(&arena);
	return twin ? CONTAINER_OF(twin, struct nvmf_namespace, by_file)->claim.owner : missing;
}

static int take_file(struct nvmf_namespace *namespace, const char *path,
		     const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct bdev *bdev = namespace->claim.bdev;
	const char *other = other_user_of(path, file);

	if (other)
		return error_set(error, -EEXIST, "ptpl_file %.300s is that of %s; give another",
				 path, other);
	/* A RAM disk has a new UUID at each start, and its hosts must stay fenced all the same. */
	if (file->reservations.registrants.count && !uuid_equal(file->bdev_uuid, bdev->uuid) &&
	    !bdev_is_fleeting(bdev))
		return error_set(
			error, -EINVAL,
			"ptpl_file %.300s holds the reservations of bdev %s, not of \"%s\"; "
			"give another, or empty it",
			path, uuid_to_text(file->bdev_uuid).text, bdev->name);
	if (!(namespace->ptpl_file = strdup(path)) ||
	    !(namespace->real_ptpl_file = strdup(file->real_path)))
		return error_no_memory(error);
	name_map_add(&files, &namespace->by_file, namespace->real_ptpl_file);
	return 0;
}

static struct nvmf_orphan *orphan_of(const struct nvmf_namespace *namespace)
{
	struct nvmf_orphan *orphan;

	LIST_FOREACH(orphan, &namespace->subsystem->orphans, link)
		if (orphan->nsid == namespace->id)
			break;
	return orphan;
}

void nvmf_reservations_set_aside(const struct nvmf_namespace *namespace)
{
	const struct reservations *table = namespace->reservations;

	if (!table ||
	    !setting_is_missing(nvmf_namespace_setting(namespace->subsystem, namespace->id)))
		return;

	struct nvmf_orphan *orphan = state_insist(malloc(sizeof(*orphan)));
	orphan->nsid = namespace->id;
	orphan->table = *table;
	LIST_INSERT_HEAD(&namespace->subsystem->orphans, orphan, link);
}

void nvmf_orphans_clear(struct nvmf_subsystem *subsystem)
{
	struct nvmf_orphan *orphan, *next;

	LIST_FOREACH_SAFE(orphan, &subsystem->orphans, link, next)
		free(orphan);
	LIST_INIT(&subsystem->orphans);
}

static void bequeath(uint32_t nsid, struct reservations *table, struct heritage *heritage)
{
	struct heirloom *heirloom = heritage_add(heritage, "reservations", "");

	heirloom_number(heirloom, "nsid", nsid);
	reservations_pass(table, heirloom);
}

void nvmf_reservations_bequeath(const struct nvmf_subsystem *subsystem, struct heritage *heritage)
{
	struct nvmf_orphan *orphan;

	for (uint32_t nsid = 1; nsid <= subsystem->max_namespaces; nsid++) {
		const struct nvmf_namespace *namespace = nvmf_namespace_at(subsystem, nsid);

		if (namespace && namespace->reservations)
			bequeath(nsid, namespace->reservations, heritage);
	}
	LIST_FOREACH(orphan, &subsystem->orphans, link)
		bequeath(orphan->nsid, &orphan->table, heritage);
}

/* They replace what the settings gave, which may be older. No host's command has run yet. */
int nvmf_reservations_inherit(struct nvmf_subsystem *subsystem, const struct heirloom *owner,
			      struct error *error)
{
	for (struct heirloom *each = NULL;
	     (each = heirloom_next_part(owner, "reservations", each));) {
		struct nvmf_orphan *orphan = calloc(1, sizeof(*orphan));

		if (!orphan)
			return error_no_memory(error);
		HEIRLOOM_PASS(each, "nsid", orphan->nsid);
		reservations_pass(&orphan->table, each);

		struct nvmf_namespace *namespace = nvmf_namespace_at(subsystem, orphan->nsid);
		if (!namespace) {
			LIST_INSERT_HEAD(&subsystem->orphans, orphan, link);
			continue;
		}

		struct reservations *table = realloc(namespace->reservations, sizeof(*table));
		if (table)
			*table = orphan->table;
		free(orphan);
		if (!table)
			return error_no_memory(error);
		namespace->reservations = table;
	}
	return 0;
}

static int adopt(struct nvmf_namespace *namespace, const struct api_reservations *described,
		 const struct nvmf_orphan *orphan, struct error *error)
{
	struct reservations *table = calloc(1, sizeof(*table));

	namespace->reservations = table;
	if (!table)
		return error_no_memory(error);
	if (orphan)
		*table = orphan->table;
	else if (described->persistent && !nvmf_reservations_can_persist(namespace))
		return error_set(error, -EINVAL, "they cannot be persistent without --state-dir");
	return orphan ? 0 : reservations_adopt(table, described, error);
}

int nvmf_reservations_open(struct nvmf_namespace *namespace, const struct api_namespace *params,
			   const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct api_reservations *first = file ? &file->reservations : &params->reservations;
	struct nvmf_orphan *orphan = orphan_of(namespace);
	const struct nvmf_orphan *own = setting_is_returning() ? orphan : NULL;
	int rc;

	if (file && params->has_reservations)
		return error_set(error, -EINVAL, "give ptpl_file or reservations, not both");
	if (file && (rc = take_file(namespace, params->ptpl_file, file, error)))
		return rc;
	if ((own || first->persistent || params->has_reservations) &&
	    (rc = adopt(namespace, first, own, error)))
		return error_prefix(error, rc,
				    "%.300s: ", file ? params->ptpl_file : "reservations");
	if (orphan)
		LIST_REMOVE(orphan, link);
	free(orphan);
	return 0;
}

void nvmf_reservations_close(struct nvmf_namespace *namespace)
{
	if (namespace->real_ptpl_file) {
		name_map_remove(&files, &namespace->by_file);
		files_closed++;
	}
	free(namespace->real_ptpl_file);
	free(namespace->ptpl_file);
	free(namespace->reservations);
}

static int save_in_file_await(const struct nvmf_namespace *namespace,
			      const struct reservations *table, struct error *error)
{
	struct nvmf_ptpl_file file = {namespace->claim.bdev->uuid};
	struct arena arena = {0};

	if (table && table->persistent)
		file.reservations = reservations_describe(table, &arena);

	int rc = arena.exhausted ? error_no_memory(error)
				 : write_file_await(namespace->real_ptpl_file, &file, error);
	arena_free(&arena);
	return rc;
}

static int save_in_state_await(struct nvmf_namespace *namespace, const struct reservations *table,
			       struct error *error)
{
	int rc = state_reserve_await(error);

	if (rc)
		return rc;
	namespace->saving = table;
	if (nvmf_namespace_is_wanted(namespace))
		nvmf_namespace_keep(namespace);
	rc = state_commit_await(error);
	namespace->saving = NULL;
	return rc;
}

/* A write that has failed may have taken effect all the same, so the old table follows it. */
static int save_await(struct nvmf_namespace *namespace, const struct reservations *table)
{
	struct error error;
	int rc = namespace->ptpl_file ? save_in_file_await(namespace, table, &error)
				      : save_in_state_await(namespace, table, &error);

	if (rc == 0)
		return 0;
	log_error("a change to the reservations of %s is refused: %s", namespace->claim.owner,
		  error.text);
	if (namespace->ptpl_file)
		save_in_file_await(namespace, namespace->reservations, &error);
	else if (nvmf_namespace_is_wanted(namespace))
		nvmf_namespace_keep(namespace);
	return rc;
}

enum nvme_status nvmf_reservations_replace_await(struct nvmf_namespace *namespace,
						 const struct reservations *wanted)
{
	struct reservations *former = namespace->reservations, *table = malloc(sizeof(*table));
	bool is_kept = wanted->persistent || (former && former->persistent);
	bool failed = !table || (is_kept && save_await(namespace, wanted));

	if (failed || !nvmf_namespace_is_wanted(namespace)) {
		free(table);
		return failed ? NVME_INTERNAL_ERROR : NVME_BAD_NAMESPACE;
	}
	*table = *wanted;
	namespace->reservations = table;
	reactors_synchronize();
	free(former);
	return NVME_OK;
}
