#include "bdev/internal.h"

#include <stdlib.h>
#include <string.h>

#include "bdev/examine.h"
#include "bdev/exclusion.h"
#include "bdev/histogram.h"
#include "bdev/limits.h"
#include "bdev/settings.h"
#include "core/suggest.h"

struct bdev_list bdevs = TAILQ_HEAD_INITIALIZER(bdevs);
struct event bdevs_changed;

static struct name_map names;
static struct name_map aliases;
static struct name_map nicknames;
static size_t bdev_count;
static void (*arrival_hook)(struct bdev *bdev);

void bdev_on_arrival(void (*hook)(struct bdev *bdev))
{
	arrival_hook = hook;
}

struct bdev *bdev_look_up(const char *name)
{
	struct name_entry *entry = name_map_find(&names, name);
	struct uuid uuid;

	assert(on_control_thread());
	if (entry)
		return CONTAINER_OF(entry, struct bdev, by_name);
	if ((entry = name_map_find(&nicknames, name)))
		return CONTAINER_OF(entry, struct bdev, by_nickname);
	if (uuid_from_text(name, &uuid) &&
	    (entry = name_map_find(&aliases, uuid_to_text(uuid).text)))
		return CONTAINER_OF(entry, struct bdev, by_alias);
	return NULL;
}

bool bdev_goes_by(const struct bdev *bdev, const char *name)
{
	return strcmp(name, bdev->name) == 0 || strcasecmp(name, bdev->alias.text) == 0 ||
	       (bdev->by_nickname.name && strcmp(name, bdev->by_nickname.name) == 0);
}

int bdev_find(const char *name, const struct bdev_ops *kind, struct bdev **bdev,
	      struct error *error)
{
	struct suggestion suggestion = {.typed = name};
	struct bdev *other;

	*bdev = bdev_look_up(name);
	if (*bdev && kind && (*bdev)->ops != kind) {
		error_set(error, -ENODEV,
			  "bdev \"%s\" is of the kind \"%s\", not \"%s\"; use the %s_ methods",
			  name, (*bdev)->ops->product_name, kind->product_name,
			  (*bdev)->ops->method_prefix);
		return -ENODEV;
	}
	if (*bdev)
		return 0;

	if (setting_is_missing(setting_key(SETTING_BDEV, name))) {
		error_set(error, -ENODEV, "bdev \"%s\" is missing; state_get_status says why",
			  name);
		return -ENODEV;
	}
	/* The name was right when it was saved. */
	if (setting_is_returning()) {
		error_set(error, -ENODEV,
			  "bdev \"%s\" has not appeared; see to the device or paths that it comes "
			  "from",
			  name);
		return -ENODEV;
	}
	TAILQ_FOREACH(other, &bdevs, link)
		suggestion_offer(&suggestion, other->by_nickname.name ?: other->name);
	error_set(error, -ENODEV, "bdev \"%.300s\" does not exist%s", name,
		  suggestion.nearest ? suggestion_hint(&suggestion)
				     : "; bdev_get_bdevs lists those that do");
	return -ENODEV;
}

int bdev_find_await(const char *name, uint64_t deadline, struct bdev **bdev, struct error *error)
{
	int rc = 0;

	while (rc == 0 && !bdev_look_up(name))
		rc = event_until_await(&bdevs_changed, deadline);
	return bdev_find(name, NULL, bdev, error) ? rc : 0;
}

int bdev_lock_await(const char *name, const struct bdev_ops *kind, struct bdev **bdev,
		    struct error *error)
{
	int rc;

	while ((rc = bdev_find(name, kind, bdev, error)) == 0 && (*bdev)->locked)
		event_await(&bdevs_changed);
	if (rc == 0)
		(*bdev)->locked = true;
	return rc;
}

void bdev_unlock(struct bdev *bdev)
{
	bdev->locked = false;
	event_signal(&bdevs_changed);
}

int bdev_check_name(const char *name, struct error *error)
{
	const struct bdev *other = bdev_look_up(name);

	if (!*name || strlen(name) > BDEV_NAME_MAX)
		return error_set(error, -EINVAL, "a bdev's name must have 1 to %d bytes, not %zu",
				 BDEV_NAME_MAX, strlen(name));
	if (other)
		return error_set(
			error, -EEXIST,
			"bdev \"%s\" already exists (%s); choose another name or delete it", name,
			other->ops->product_name);
	if (bdev_stack_is_waiting(name))
		return error_set(error, -EEXIST,
				 "bdev \"%s\" is waiting for its base; choose another name or "
				 "delete it",
				 name);
	if (bdev_count >= BDEVS_MAX)
		return error_set(error, -ENOSPC,
				 "there are %d bdevs, which is the limit; delete one", BDEVS_MAX);
	return 0;
}

static int check_capacity(uint64_t block_count, uint32_t block_size, struct error *error)
{
	if (block_count == 0)
		return error_set(error, -EINVAL,
				 "num_blocks is 0; a bdev needs at least one block");
	if (block_count > INT64_MAX / block_size)
		return error_set(error, -EINVAL,
				 "%" PRIu64
				 " blocks of %u bytes pass the limit of 8 EiB; give fewer",
				 block_count, block_size);
	return 0;
}

int bdev_check_geometry(const struct bdev *bdev, struct error *error)
{
	uint32_t size = bdev->block_size;

	if (size == 0 || size % 512 || size > BDEV_MAX_BLOCK_BYTES)
		return error_set(error, -EINVAL,
				 "block_size %u is not a multiple of 512 from 512 to %d; 512 and "
				 "4096 are usual",
				 size, BDEV_MAX_BLOCK_BYTES);
	if (bdev->physical_block_size % 512)
		return error_set(error, -EINVAL, "physical_block_size %u is not a multiple of 512",
				 bdev->physical_block_size);
	return check_capacity(bdev->block_count, size, error);
}

static struct bdev_channel *create_channels(void)
{
	struct bdev_channel *channels =
		aligned_alloc(CACHE_LINE_BYTES, reactor_count * sizeof(*channels));

	for (unsigned int i = 0; channels && i < reactor_count; i++) {
		channels[i] = (struct bdev_channel){.reactor = &reactors[i]};
		TAILQ_INIT(&channels[i].in_flight);
		TAILQ_INIT(&channels[i].queued);
	}
	return channels;
}

static void insert_by_rank(struct bdev *bdev)
{
	struct bdev *before = TAILQ_LAST(&bdevs, bdev_list);
	uint64_t rank = setting_rank();

	bdev->rank = bdev->base ? MAX(rank, bdev->base->rank) : rank;
	while (before && before->rank > bdev->rank)
		before = TAILQ_PREV(before, bdev_list, link);
	if (before)
		TAILQ_INSERT_AFTER(&bdevs, before, bdev, link);
	else
		TAILQ_INSERT_HEAD(&bdevs, bdev, link);
}

static void offer_to_those_waiting(struct bdev *bdev)
{
	bdev_stacks_attach(bdev);
	if (arrival_hook)
		arrival_hook(bdev);
}

int bdev_check_registration(struct bdev *bdev, const char *name, struct error *error)
{
	int rc = bdev_check_name(name, error);

	if (rc || (rc = setting_check_wanted(error)))
		return rc;
	if ((rc = bdev_check_geometry(bdev, error)) ||
	    (bdev->ops->describe && (rc = bdev_check_uuid_is_spare(bdev->uuid, name, error))))
		return error_prefix(error, rc, "bdev \"%s\": ", name);
	if (!uuid_is_set(bdev->uuid))
		bdev->uuid = uuid_random();
	bdev->alias = uuid_to_text(bdev->uuid);

	const struct bdev *twin = bdev_look_up(bdev->alias.text);
	if (twin)
		return error_set(error, -EEXIST,
				 "bdev \"%s\" cannot have the UUID %s, which bdev \"%s\" has; give "
				 "it another",
				 name, bdev->alias.text, twin->name);
	return 0;
}

int bdev_register(struct bdev *bdev, const char *name, struct error *error)
{
	int rc = bdev_check_registration(bdev, name, error);

	if (rc)
		return rc;
	bdev->name = strdup(name);
	bdev->channels = create_channels();
	bdev->exclusion = bdev_exclusion_create(bdev);
	if (!bdev->name || !bdev->channels || !bdev->exclusion) {
		free(bdev->exclusion);
		free(bdev->name);
		free(bdev->channels);
		return error_no_memory(error);
	}
	name_map_add(&names, &bdev->by_name, bdev->name);
	name_map_add(&aliases, &bdev->by_alias, bdev->alias.text);
	bdev->by_nickname.name = NULL;
	bdev->histogram = NULL;
	bdev->limits = NULL;
	bdev->examination = NULL;
	bdev->finding = NULL;
	insert_by_rank(bdev);
	bdev_count++;
	bdev_keep(bdev);
	setting_rouse(bdev_need(bdev));
	if (bdev->ops->setting && !bdev->base)
		setting_rouse(bdev_setting(bdev));
	event_signal(&bdevs_changed);
	offer_to_those_waiting(bdev);
	bdev_examine_new(bdev);
	return 0;
}

static void drop_nickname(struct bdev *bdev)
{
	if (bdev->by_nickname.name)
		name_map_remove(&nicknames, &bdev->by_nickname);
	free((char *)bdev->by_nickname.name);
	bdev->by_nickname.name = NULL;
}

int bdev_set_nickname(struct bdev *bdev, const char *nickname, struct error *error)
{
	drop_nickname(bdev);
	if (bdev_look_up(nickname))
		return error_set(error, -EEXIST, "bdev \"%s\" already exists", nickname);

	bdev->by_nickname.name = strdup(nickname);
	if (!bdev->by_nickname.name)
		return error_no_memory(error);
	name_map_add(&nicknames, &bdev->by_nickname, bdev->by_nickname.name);
	event_signal(&bdevs_changed);
	offer_to_those_waiting(bdev);
	return 0;
}

void bdev_reshape(struct bdev *bdev, uint64_t block_count, bool read_only)
{
	if (bdev->block_count == block_count && bdev->read_only == read_only)
		return;
	bdev->block_count = block_count;
	bdev->read_only = read_only;
	/* A stack follows its base even while it is being deleted, and describes no size. */
	if (!bdev->base)
		bdev_keep(bdev);
	if (bdev->claim && !bdev->claim->releasing && bdev->claim->ops->grown)
		bdev->claim->ops->grown(bdev->claim);
}

int bdev_grow(struct bdev *bdev, uint64_t block_count, struct error *error)
{
	if (block_count < bdev->block_count)
		return error_set(error, -EINVAL,
				 "bdev \"%s\" has %" PRIu64 " blocks and cannot shrink to %" PRIu64
				 "; delete it and create it again",
				 bdev->name, (uint64_t)bdev->block_count, block_count);
	if (check_capacity(block_count, bdev->block_size, error))
		return error_prefix(error, -EINVAL, "bdev \"%s\": ", bdev->name);
	bdev_reshape(bdev, block_count, bdev->read_only);
	return 0;
}

void bdev_unregister_await(struct bdev *bdev)
{
	char *name = bdev->name;

	assert(!bdev->going);
	bdev->locked = bdev->going = true;
	name_map_remove(&names, &bdev->by_name);
	name_map_remove(&aliases, &bdev->by_alias);
	drop_nickname(bdev);
	TAILQ_REMOVE(&bdevs, bdev, link);
	bdev_count--;
	if (bdev->ops->describe)
		setting_lose(bdev_setting(bdev));
	bdev_histogram_lose(bdev);
	if (bdev->limits)
		setting_lose(bdev_setting_under(bdev, "limits"));
	event_signal(&bdevs_changed);

	bdev_examination_cut_short(bdev);
	while (bdev->claim) {
		if (bdev->claim->releasing)
			event_await(&bdevs_changed);
		else
			bdev->claim->ops->evict_await(bdev->claim);
	}
	bdev_examination_end_await(bdev);
	bdev_limits_free(bdev);
	free(bdev->exclusion);
	free(bdev->channels);
	bdev->ops->destroy_await(bdev);
	free(name);
}

/* If there is none, this leaves the error as it is. */
static int delete_missing(const char *name, const struct bdev_ops *kind, struct error *error)
{
	struct setting_key key = setting_key(SETTING_BDEV, name);
	const char *call = setting_missing_call(key);

	if (!call || bdev_look_up(name))
		return -ENODEV;
	if (kind && strncmp(call, kind->method_prefix, strlen(kind->method_prefix)) != 0)
		return error_set(error, -ENODEV,
				 "bdev \"%s\" is missing, and is not of the kind \"%s\", since "
				 "%.*s made it; use the method that deletes that kind",
				 name, kind->product_name, (int)strcspn(call, " "), call);
	setting_drop(key);
	return 0;
}

int bdev_delete_await(const char *name, const struct bdev_ops *kind, struct error *error)
{
	struct bdev *bdev;

	if (bdev_lock_await(name, kind, &bdev, error))
		return delete_missing(name, kind, error);
	if (bdev->ops->describe)
		setting_drop(bdev_setting(bdev));
	bdev_unregister_await(bdev);
	return 0;
}

void bdevs_delete_all_await(void)
{
	bdev_stacks_drop_waiting();
	for (struct bdev *bdev; (bdev = TAILQ_LAST(&bdevs, bdev_list));) {
		/* What was found on a device goes with that device. */
		while (bdev->ops->setting && bdev->base && !bdev->base->going)
			bdev = (struct bdev *)bdev->base;
		if (bdev->locked || (bdev->ops->setting && bdev->base))
			event_await(&bdevs_changed);
		else
			bdev_unregister_await(bdev);
	}
}

void bdev_report(const struct bdev *bdev, struct arena *arena, struct api_bdev *report)
{
	const char **alias = arena_alloc(arena, 1, sizeof(*alias));

	if (!alias)
		return;
	*alias = bdev->by_nickname.name ?: bdev->alias.text;
	*report = (struct api_bdev){
		.name = bdev->name,
		.aliases = {alias, strcmp(bdev->name, *alias) != 0},
		.product_name = bdev->ops->product_name,
		.block_size = bdev->block_size,
		.num_blocks = bdev->block_count,
		.uuid = bdev->uuid,
		.numa_id = bdev->numa_node,
		.assigned_rate_limits = bdev_limits_of(bdev),
		.claimed = bdev->claim != NULL,
		.claim_type = bdev->claim ? "exclusive_write" : NULL,
		.supported_io_types.read = true,
		.supported_io_types.write = !bdev->read_only,
		.supported_io_types.unmap = !bdev->read_only && bdev->can_unmap,
		.supported_io_types.flush = true,
		.supported_io_types.write_zeroes = !bdev->read_only,
		.supported_io_types.compare = true,
		.supported_io_types.compare_and_write =
			!bdev->read_only && (!bdev->shared || bdev->shared_compare_blocks),
		.supported_io_types.copy = !bdev->read_only,
		.supported_io_types.abort = bdev->ops->abort != NULL,
	};
	if (bdev->ops->report)
		bdev->ops->report(bdev, arena, &report->driver_specific);
}

void bdevs_describe(struct api_sink *sink)
{
	const struct bdev *bdev;

	bdev_examine_describe(sink);
	TAILQ_FOREACH(bdev, &bdevs, link)
		if (bdev->ops->describe && !bdev_stack_is_divided(bdev))
			bdev->ops->describe(bdev, sink);
	bdev_stacks_describe_waiting(sink);
	sink->emit(sink, API_METHOD_BDEV_WAIT_FOR_EXAMINE, NULL);
}

void bdevs_describe_early(struct api_sink *sink)
{
	const struct bdev *bdev;

	TAILQ_FOREACH_REVERSE(bdev, &bdevs, bdev_list, link)
		if (bdev->ops->describe && bdev_stack_is_divided(bdev))
			bdev->ops->describe(bdev, sink);
}
