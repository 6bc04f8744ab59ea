/* A namespace's reservations in the state, in a ptpl_file and in a heritage. */
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "nvmf/subsystem.h"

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

static struct reservation_keeper *keeper_at(const struct reservation_orphans *orphans,
					    uint32_t nsid)
{
	struct nvmf_namespace *namespace =
		nvmf_namespace_at(CONTAINER_OF(orphans, struct nvmf_subsystem, orphans), nsid);

	return namespace ? &namespace->reservations : NULL;
}

static const struct reservation_format format = {"reservations", "nsid", keeper_at};

void nvmf_reservations_set_aside(const struct nvmf_namespace *namespace)
{
	if (setting_is_missing(nvmf_namespace_setting(namespace->subsystem, namespace->id)))
		reservations_set_aside(&namespace->reservations, namespace->id, &format,
				       &namespace->subsystem->orphans);
}

void nvmf_reservations_bequeath(const struct nvmf_subsystem *subsystem, struct heritage *heritage)
{
	reservations_bequeath(&subsystem->orphans, subsystem->max_namespaces, &format, heritage);
}

int nvmf_reservations_inherit(struct nvmf_subsystem *subsystem, const struct heirloom *owner,
			      struct error *error)
{
	return reservations_inherit(&subsystem->orphans, &format, owner, error);
}

static int adopt(struct nvmf_namespace *namespace, const struct api_reservations *described,
		 struct error *error)
{
	if (described->persistent && !nvmf_reservations_can_persist(namespace))
		return error_set(error, -EINVAL, "they cannot be persistent without --state-dir");

	struct reservations *table = calloc(1, sizeof(*table));
	namespace->reservations.table = table;
	return table ? reservations_adopt(table, described, error) : error_no_memory(error);
}

int nvmf_reservations_open(struct nvmf_namespace *namespace, const struct api_namespace *params,
			   const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct api_reservations *first = file ? &file->reservations : &params->reservations;
	struct reservation_orphans *orphans = &namespace->subsystem->orphans;
	int rc;

	if (file && params->has_reservations)
		return error_set(error, -EINVAL, "give ptpl_file or reservations, not both");
	if (file && (rc = take_file(namespace, params->ptpl_file, file, error)))
		return rc;
	if (reservations_take_back(&namespace->reservations, namespace->id, orphans))
		return 0;
	if ((first->persistent || params->has_reservations) &&
	    (rc = adopt(namespace, first, error)))
		return error_prefix(error, rc,
				    "%.300s: ", file ? params->ptpl_file : "reservations");
	reservation_orphans_forget(orphans, namespace->id);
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
	free(namespace->reservations.table);
}

static const struct nvmf_namespace *namespace_of(const struct reservation_keeper *keeper)
{
	return CONTAINER_OF(keeper, struct nvmf_namespace, reservations);
}

static bool is_wanted(const struct reservation_keeper *keeper)
{
	return nvmf_namespace_is_wanted(namespace_of(keeper));
}

static void keep(const struct reservation_keeper *keeper)
{
	nvmf_namespace_keep(namespace_of(keeper));
}

static int write_own_file_await(const struct reservation_keeper *keeper, struct error *error)
{
	const struct nvmf_namespace *namespace = namespace_of(keeper);
	const struct reservations *table = reservations_to_keep(keeper);
	struct nvmf_ptpl_file file = {namespace->claim.bdev->uuid};
	struct arena arena = {0};

	if (table)
		file.reservations = reservations_describe(table, &arena);

	int rc = arena.exhausted ? error_no_memory(error)
				 : write_file_await(namespace->real_ptpl_file, &file, error);
	arena_free(&arena);
	return rc;
}

enum nvme_status nvmf_reservations_replace_await(struct nvmf_namespace *namespace,
						 const struct reservations *wanted)
{
	static const struct reservation_saver in_state = {is_wanted, keep};
	static const struct reservation_saver in_file = {is_wanted, NULL, write_own_file_await};
	struct reservations *next = reservations_copy(wanted, &format);

	if (!next)
		return NVME_INTERNAL_ERROR;

	int rc = reservations_replace_await(&namespace->reservations, next,
					    namespace->ptpl_file ? &in_file : &in_state,
					    namespace->claim.owner);
	return rc == 0 ? NVME_OK : rc == -ENODEV ? NVME_BAD_NAMESPACE : NVME_INTERNAL_ERROR;
}
