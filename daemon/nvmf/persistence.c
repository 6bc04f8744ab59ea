/* Keeps a namespace's reservations through a loss of power: in its ptpl_file, or in the state. */
#include <stdlib.h>
#include <string.h>

#include "bdev/settings.h"
#include "core/log.h"
#include "nvmf/subsystem.h"
#include "state/state.h"

static nvmf_ptpl_writer *write_file_await;
static struct name_map files;

void nvmf_write_ptpl_files_by(nvmf_ptpl_writer *writer)
{
	write_file_await = writer;
}

bool nvmf_reservations_can_persist(const struct nvmf_namespace *namespace)
{
	return namespace->ptpl_file || settings_are_kept();
}

static int take_file(struct nvmf_namespace *namespace, const char *path,
		     const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct bdev *bdev = namespace->claim.bdev;
	const struct name_entry *twin = name_map_find(&files, path);

	if (twin)
		return error_set(error, -EEXIST, "ptpl_file %.300s is that of %s; give another",
				 path,
				 CONTAINER_OF(twin, struct nvmf_namespace, by_file)->claim.owner);
	/* A RAM disk has a new UUID at each start, and its hosts must stay fenced all the same. */
	if (file->reservations.registrants.count && !uuid_equal(file->bdev_uuid, bdev->uuid) &&
	    !bdev_is_fleeting(bdev))
		return error_set(
			error, -EINVAL,
			"ptpl_file %.300s holds the reservations of bdev %s, not of \"%s\"; "
			"give another, or delete it",
			path, uuid_to_text(file->bdev_uuid).text, bdev->name);
	if (!(namespace->ptpl_file = strdup(path)))
		return error_no_memory(error);
	name_map_add(&files, &namespace->by_file, namespace->ptpl_file);
	return 0;
}

int nvmf_reservations_open(struct nvmf_namespace *namespace, const struct api_namespace *params,
			   const struct nvmf_ptpl_file *file, struct error *error)
{
	const struct api_reservations *first = file ? &file->reservations : &params->reservations;

	if (file && params->has_reservations)
		return error_set(error, -EINVAL, "give ptpl_file or reservations, not both");

	int rc = file ? take_file(namespace, params->ptpl_file, file, error) : 0;
	if (rc || !(first->persistent || params->has_reservations))
		return rc;

	struct reservations *table = calloc(1, sizeof(*table));
	namespace->reservations = table;
	if (!table)
		return error_no_memory(error);
	rc = reservations_adopt(table, first, error);
	return rc ? error_prefix(error, rc, "%.300s: ", file ? params->ptpl_file : "reservations")
		  : 0;
}

void nvmf_reservations_close(struct nvmf_namespace *namespace)
{
	if (namespace->ptpl_file)
		name_map_remove(&files, &namespace->by_file);
	free(namespace->ptpl_file);
	free(namespace->reservations);
}

static int save_in_file_await(const struct nvmf_namespace *namespace, struct error *error)
{
	const struct reservations *table = namespace->reservations;
	struct nvmf_ptpl_file file = {namespace->claim.bdev->uuid};
	struct arena arena = {0};

	if (table && table->persistent)
		file.reservations = reservations_describe(table, &arena);

	int rc = arena.exhausted ? error_no_memory(error)
				 : write_file_await(namespace->ptpl_file, &file, error);
	arena_free(&arena);
	return rc;
}

static int save_in_state_await(const struct nvmf_namespace *namespace, struct error *error)
{
	int rc = state_reserve_await(error);

	if (rc)
		return rc;
	if (namespace->is_going)
		rc = error_set(error, -ENODEV, "it is being removed");
	else
		nvmf_namespace_keep(namespace);
	return state_commit_await(error) ?: rc;
}

static void put_back_await(struct nvmf_namespace *namespace, struct reservations *former)
{
	namespace->reservations = former;
	if (namespace->ptpl_file)
		save_in_file_await(namespace, &(struct error){0});
	else if (!namespace->is_going)
		nvmf_namespace_keep(namespace);
}

enum nvme_status nvmf_reservations_replace_await(struct nvmf_namespace *namespace,
						 const struct reservations *wanted)
{
	struct reservations *former = namespace->reservations, *table = malloc(sizeof(*table));
	struct error error;
	int rc = 0;

	if (!table)
		return NVME_INTERNAL_ERROR;
	*table = *wanted;
	namespace->reservations = table;
	if (table->persistent || (former && former->persistent))
		rc = namespace->ptpl_file ? save_in_file_await(namespace, &error)
					  : save_in_state_await(namespace, &error);
	if (rc) {
		log_error("a change to the reservations of %s is refused: %s",
			  namespace->claim.owner, error.text);
		put_back_await(namespace, former);
	}
	reactors_synchronize();
	free(rc ? table : former);
	return rc ? NVME_INTERNAL_ERROR : NVME_OK;
}
