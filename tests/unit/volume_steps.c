#include "tests/unit/volume_steps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bdev_modules/lvol/internal.h"

enum { MOST_ACCESSES = 6 };

enum change {
	NO_CHANGE,
	CREATE,
	SNAPSHOT,
	CLONE,
	DELETE,
	RESIZE,
	PROTECT,
	/* These leave the volume's data alone, so it takes I/O meanwhile. */
	RENAME,
	ANNOTATE,
	INFLATE,
	DECOUPLE,
	GROW_STORE,
};

struct planned {
	struct access access;
	size_t volume;
	uint32_t number;
};

struct step {
	struct stepper *stepper;
	enum change change;
	size_t subject;
	size_t vacancy;
	size_t bytes;
	bool thin;
	uint32_t number;
	struct uuid born;
	int rc;
	struct error error;
	struct planned accesses[MOST_ACCESSES];
	size_t count;
};

static size_t pick(const struct step *step, size_t limit)
{
	return random_below(step->stepper->random, limit);
}

struct blobstore *stepper_store(const struct stepper *stepper)
{
	const struct pool *pool = pool_on(&stepper->disk->bdev);

	return pool ? pool->store : NULL;
}

static struct bdev *bdev_of(const struct step *step, size_t volume)
{
	return bdev_look_up(uuid_to_text(step->stepper->after.volumes[volume].uuid).text);
}

static void plan_change(struct step *step)
{
	static const enum change changes[] = {
		CREATE, CREATE,	 SNAPSHOT, SNAPSHOT, SNAPSHOT, CLONE,	 CLONE,
		DELETE, DELETE,	 DELETE,   DELETE,   RESIZE,   RESIZE,	 PROTECT,
		RENAME, INFLATE, ANNOTATE, ANNOTATE, DECOUPLE, DECOUPLE, GROW_STORE,
	};
	const struct model_volume *volumes = step->stepper->after.volumes;
	size_t cluster = blobstore_info(stepper_store(step->stepper)).cluster_bytes;

	step->change = pick(step, 3) ? NO_CHANGE : changes[pick(step, ARRAY_SIZE(changes))];
	step->subject = pick(step, MODEL_VOLUMES);
	while (step->vacancy < MODEL_VOLUMES && volumes[step->vacancy].exists)
		step->vacancy++;
	if (!volumes[step->subject].exists && step->change != NO_CHANGE)
		step->change = step->change == CREATE || step->vacancy == 0 ? CREATE : NO_CHANGE;
	if (step->vacancy == MODEL_VOLUMES && step->change >= CREATE && step->change <= CLONE)
		step->change = DELETE;
	step->bytes = (1 + pick(step, MODEL_VOLUME_BYTES / cluster)) * cluster;
	step->thin = pick(step, 4);
	step->number = ++step->stepper->last_number;
}

static int annotate_await(struct step *step, const char *text)
{
	static char value[BLOB_MAX_VALUE_BYTES];
	const char name[] = {(char)('a' + step->number % 3), '\0'};
	const struct blob_attribute attributes[] = {
		{name, step->thin ? value : NULL, sizeof(value)}, {0}};

	snprintf(value, sizeof(value), "%s", text);
	return blob_set_attributes_await(volume_of(bdev_of(step, step->subject))->blob, attributes,
					 &step->error);
}

static int grow_store_await(struct step *step)
{
	struct bdev *disk = &step->stepper->disk->bdev;
	size_t bytes =
		MIN(disk->block_count * disk->block_size + step->bytes, STEP_DISK_MOST_BYTES);

	assert_int_equal(bdev_grow(disk, bytes / disk->block_size, &step->error), 0);
	return lvol_store_grow_await((struct lvol_store_id){.name = "store"}, &step->error);
}

static int make_change_await(struct step *step)
{
	const struct uuid_text uuid =
		uuid_to_text(step->stepper->after.volumes[step->subject].uuid);
	struct error *error = &step->error;
	char name[16];

	snprintf(name, sizeof(name), "v%u", step->number);
	switch (step->change) {
	case CREATE:
		return lvol_create_await(
			&(struct api_bdev_lvol_create){.lvol_name = name,
						       .lvs_name = "store",
						       .thin_provision = step->thin,
						       .clear_method = step->number % 3},
			step->bytes, &step->born, error);
	case SNAPSHOT:
		return lvol_snapshot_await(uuid.text, name, &step->born, error);
	case CLONE:
		return lvol_clone_await(uuid.text, name, &step->born, error);
	case DELETE:
		return lvol_delete_await(uuid.text, false, error);
	case RESIZE:
		return lvol_resize_await(uuid.text, step->bytes, false, error);
	case PROTECT:
		return lvol_set_read_only_await(uuid.text, error);
	case RENAME:
		return lvol_rename_await(uuid.text, name, error);
	case ANNOTATE:
		return annotate_await(step, name);
	case INFLATE:
		return lvol_inflate_await(uuid.text, error);
	case DECOUPLE:
		return lvol_decouple_await(uuid.text, error);
	case GROW_STORE:
		return grow_store_await(step);
	default:
		return 0;
	}
}

static void run_change(void *argument)
{
	struct step *step = argument;

	step->rc = make_change_await(step);
}

static void resize(struct model_volume *volume, size_t bytes)
{
	for (size_t i = MIN(volume->bytes, bytes) / SECTOR_BYTES; i < MODEL_SECTORS; i++)
		volume->sectors[i] = (struct model_sector){.count = 1};
	volume->bytes = bytes;
}

static void note_change(const struct step *step)
{
	struct model_volume *subject = &step->stepper->after.volumes[step->subject];
	struct model_volume *born = &step->stepper->after.volumes[step->vacancy];

	if (step->change == CREATE) {
		*born = (struct model_volume){.exists = true, .uuid = step->born};
		resize(born, step->bytes);
	} else if (step->change == SNAPSHOT || step->change == CLONE) {
		*born = *subject;
		born->uuid = step->born;
		born->read_only = step->change == SNAPSHOT;
		/* Until the call has returned, it is no safer than the volume was. */
		step->stepper->before.volumes[step->vacancy] = *born;
		step->stepper->before.volumes[step->vacancy].exists = false;
		model_settle_volume(born);
	} else if (step->change == DELETE) {
		subject->exists = false;
	} else if (step->change == RESIZE) {
		resize(subject, step->bytes);
	} else if (step->change == PROTECT) {
		subject->read_only = true;
		model_settle_volume(subject);
	}
}

static bool collides(const struct step *step, const struct planned *next)
{
	for (const struct planned *old = step->accesses; old < next; old++)
		if (old->volume == next->volume &&
		    old->access.offset < next->access.offset + next->access.bytes &&
		    next->access.offset < old->access.offset + old->access.bytes)
			return true;
	return false;
}

static bool is_crowded(const struct model_volume *volume)
{
	for (size_t i = 0; i < volume->bytes / SECTOR_BYTES; i++)
		if (volume->sectors[i].count == MODEL_VERSIONS)
			return true;
	return false;
}

static void plan_access(struct step *step)
{
	static const enum bdev_op ops[] = {BDEV_WRITE, BDEV_WRITE, BDEV_WRITE,	     BDEV_WRITE,
					   BDEV_WRITE, BDEV_WRITE, BDEV_READ,	     BDEV_UNMAP,
					   BDEV_UNMAP, BDEV_FLUSH, BDEV_WRITE_ZEROES};
	struct planned *planned = &step->accesses[step->count];
	struct access *access = &planned->access;
	size_t index = pick(step, 2) ? step->subject : pick(step, MODEL_VOLUMES);
	const struct model_volume *volume = &step->stepper->after.volumes[index];

	if (!volume->exists ||
	    (index == step->subject && step->change > CREATE && step->change < RENAME))
		return;

	struct blobstore_info store = blobstore_info(stepper_store(step->stepper));
	size_t unit = pick(step, 3) ? store.block_size : store.cluster_bytes;
	size_t units = volume->bytes / unit, first = pick(step, units);
	size_t most = 1 << pick(step, 6);
	*planned = (struct planned){
		{.bdev = bdev_of(step, index),
		 .op = volume->read_only    ? BDEV_READ
		       : is_crowded(volume) ? BDEV_FLUSH
					    : ops[pick(step, ARRAY_SIZE(ops))],
		 .offset = first * unit,
		 .bytes = (1 + pick(step, MIN(most, units - first))) * unit,
		 .reactor = (unsigned int)pick(step, TEST_REACTORS)},
		index,
	};
	access->fua = access->op != BDEV_READ && access->op != BDEV_UNMAP && pick(step, 8) == 0;
	if (access->op == BDEV_FLUSH)
		access->offset = access->bytes = 0;
	if (collides(step, planned))
		return;
	planned->number = access->op == BDEV_WRITE ? ++step->stepper->last_number : 0;
	if (access->bytes && access->op <= BDEV_WRITE) {
		assert_non_null(access->data = malloc(access->bytes));
		model_stamp(access->data, planned->number, access->offset, access->bytes);
	}
	step->count++;
}

static void run_access(void *access)
{
	access_await(access);
}

/* After an unmap or a failure, each sector may hold either what it did or what was asked. */
static void note_access_await(const struct step *step, const struct planned *planned)
{
	static uint64_t data[MODEL_SECTORS][SECTOR_BYTES / 8];
	const struct access *access = &planned->access;
	size_t first = access->offset / SECTOR_BYTES;
	bool is_certain = access->status == BDEV_OK && access->op != BDEV_UNMAP;

	assert_true(access->status == BDEV_OK ||
		    (access->op != BDEV_READ &&
		     (access->status == BDEV_NO_SPACE ||
		      (access->status == BDEV_FAILED && step->stepper->is_ailing))));
	if (!is_certain)
		assert_int_equal(
			access_await(&(struct access){NULL, access->bdev, BDEV_READ, access->offset,
						      access->bytes, data}),
			BDEV_OK);
	for (size_t i = 0; i < access->bytes / SECTOR_BYTES; i++) {
		struct model_sector *sector =
			&step->stepper->after.volumes[planned->volume].sectors[first + i];

		if (access->op == BDEV_READ) {
			model_stamp(data, sector->now, (first + i) * SECTOR_BYTES, SECTOR_BYTES);
			assert_memory_equal((char *)access->data + i * SECTOR_BYTES, data,
					    SECTOR_BYTES);
			continue;
		}
		model_allow(sector, planned->number);
		if (is_certain || (uint32_t)data[i][0] == planned->number)
			sector->now = planned->number;
		if (is_certain && access->fua)
			model_settle(sector);
	}
}

static void tell(struct step *step)
{
	struct stepper *stepper = step->stepper;
	FILE *story = fmemopen(stepper->story, sizeof(stepper->story) - 1, "w");

	assert_non_null(story);
	fprintf(story, "change %d of volume %zu gave %d", step->change, step->subject, step->rc);
	for (const struct planned *each = step->accesses; each < step->accesses + step->count;
	     each++)
		fprintf(story, "; op %d%s of %zu at %" PRIu64 "+%zu gave %d", each->access.op,
			each->access.fua ? "!" : "", each->volume,
			each->access.offset / SECTOR_BYTES, each->access.bytes / SECTOR_BYTES,
			each->access.status);
	fclose(story);
}

void stepper_step_await(struct stepper *stepper)
{
	struct step step = {stepper};
	struct task_group group = {0};

	for (size_t i = 0; i < MODEL_VOLUMES; i++)
		stepper->after.volumes[i].bytes *= stepper->after.volumes[i].exists;
	stepper->before = stepper->after;
	plan_change(&step);
	for (size_t tries = 1 + pick(&step, MOST_ACCESSES); tries; tries--)
		plan_access(&step);
	task_group_add_await(&group, run_change, &step);
	for (size_t i = 0; i < step.count; i++)
		task_group_add_await(&group, run_access, &step.accesses[i].access);
	task_group_await(&group);
	tell(&step);

	if (step.rc && step.rc != -ENOSPC && step.rc != -EPERM && step.rc != -EINVAL &&
	    !(step.rc == -EIO && stepper->is_ailing))
		fail_msg("%s: %s", stepper->story, step.error.text);
	stepper->is_undone = step.rc == -EIO;
	if (step.rc == 0)
		note_change(&step);
	/* A flush covers only what had ended before it began. */
	for (const struct planned *each = step.accesses; each < step.accesses + step.count; each++)
		if (each->access.op == BDEV_FLUSH && each->access.status == BDEV_OK)
			model_settle_volume(&stepper->after.volumes[each->volume]);
	for (const struct planned *each = step.accesses; each < step.accesses + step.count;
	     each++) {
		note_access_await(&step, each);
		free(each->access.data);
	}
	stepper->after.catalog = catalog_of(stepper_store(stepper));
}
