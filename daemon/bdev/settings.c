#include "bdev/settings.h"

#include <stdio.h>
#include <string.h>

#include "bdev/examine.h"
#include "bdev/module.h"

struct setting_key bdev_setting(const struct bdev *bdev)
{
	return bdev->ops->setting ? bdev->ops->setting(bdev)
				  : setting_key(SETTING_BDEV, bdev->name);
}

struct setting_key bdev_need(const struct bdev *bdev)
{
	return bdev->ops->setting ? bdev_setting_under(bdev, "device") : bdev_setting(bdev);
}

struct found_device {
	struct found_device *next;
	const char *origin;
	const char *name;
};

static void note(struct found_devices *found, const struct bdev *bdev)
{
	struct found_device *device = arena_alloc(&found->arena, 1, sizeof(*device));

	if (!device)
		return;
	*device = (struct found_device){found->first,
					arena_printf(&found->arena, "%s", bdev_setting(bdev).text),
					arena_printf(&found->arena, "%s", bdev->name)};
	if (device->origin && device->name)
		found->first = device;
}

struct found_devices found_devices_on(const struct bdev *base, bool with_base)
{
	struct found_devices found = {0};
	const struct bdev *bdev;

	if (with_base)
		note(&found, base);
	if (base->claim || base->finding)
		TAILQ_FOREACH(bdev, &bdevs, link)
			if (bdev->ops->setting && bdev_lies_on(bdev->base, base))
				note(&found, bdev);
	return found;
}

void found_devices_end(struct found_devices *found, bool are_deleted)
{
	static const char *const kinds[] = {"device", "histogram", "limits"};
	struct setting_key origin;

	for (const struct found_device *each = found->first; each && are_deleted;
	     each = each->next) {
		snprintf(origin.text, sizeof(origin.text), "%s", each->origin);
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			setting_drop(setting_under(origin, kinds[i], "%s", each->name));
	}
	arena_free(&found->arena);
}

struct search {
	struct setting_key here;
	bool (*is_sought)(const char *name, const void *argument);
	const void *argument;
};

static bool is_elsewhere(const char *key, const char *parent, const void *argument)
{
	const struct search *search = argument;

	return strcmp(parent, search->here.text) != 0 &&
	       search->is_sought(strrchr(key, '/') + 1, search->argument);
}

const char *bdev_awaited_elsewhere(const struct bdev *base,
				   bool (*is_sought)(const char *name, const void *argument),
				   const void *argument)
{
	return setting_find_awaited(is_elsewhere,
				    &(struct search){bdev_setting(base), is_sought, argument});
}

struct setting_key bdev_setting_under(const struct bdev *bdev, const char *kind)
{
	return setting_under(bdev_setting(bdev), kind, "%s", bdev->name);
}

static struct setting_key need_of(const struct bdev *bdev)
{
	if (bdev->base)
		return bdev_need(bdev->base);
	return bdev->ops->need ? bdev->ops->need(bdev) : (struct setting_key){""};
}

void bdev_keep(const struct bdev *bdev)
{
	if (bdev->ops->describe)
		bdev->ops->describe(bdev, SETTING_KEEP(bdev_setting(bdev), need_of(bdev)));
}

struct uuid bdev_described_uuid(const struct bdev *bdev, const struct api_sink *sink)
{
	return sink->for_state && bdev->uuid_implied ? (struct uuid){0} : bdev->uuid;
}

bool bdev_is_fleeting(const struct bdev *bdev)
{
	while (bdev->uuid_implied && bdev->base)
		bdev = bdev->base;
	return bdev->uuid_implied;
}

struct uuid bdev_origin(const struct bdev *bdev)
{
	while (bdev->base && !bdev->ops->identity)
		bdev = bdev->base;
	if (bdev->ops->identity)
		return bdev->ops->identity(bdev);
	return bdev->uuid_implied ? (struct uuid){0} : bdev->uuid;
}

void bdev_choose_name(const char *wanted, const char *prefix, unsigned int *next_number,
		      char name[BDEV_NAME_MAX + 1])
{
	if (wanted) {
		snprintf(name, BDEV_NAME_MAX + 1, "%s", wanted);
		return;
	}
	do
		snprintf(name, BDEV_NAME_MAX + 1, "%s%u", prefix, (*next_number)++);
	while (bdev_check_name(name, &(struct error){0}) == -EEXIST ||
	       setting_is_missing(setting_key(SETTING_BDEV, name)));
}

struct uuid bdev_lasting_origin(const struct bdev *bdev)
{
	return bdev_is_fleeting(bdev) ? (struct uuid){0} : bdev_origin(bdev);
}

int bdev_check_uuid_is_spare(struct uuid uuid, const char *name, struct error *error)
{
	char member[64];

	snprintf(member, sizeof(member), "\"uuid\":\"%s\"", uuid_to_text(uuid).text);

	const char *key =
		setting_is_returning() ? NULL : setting_missing_with(SETTING_BDEV, member);
	if (!key || strcmp(key, setting_key(SETTING_BDEV, name).text) == 0)
		return 0;
	return error_set(error, -EEXIST,
			 "its UUID is kept for %s, which is missing; bring that back with "
			 "state_retry, or delete it first",
			 key);
}

int bdev_check_can_serve(const struct bdev *bdev, struct uuid uuid, struct error *error)
{
	if (!powerof2(bdev->block_size))
		return error_set(
			error, -EINVAL,
			"bdev \"%s\" has blocks of %u bytes, and hosts need a power of two",
			bdev->name, bdev->block_size);
	if (!uuid_is_set(uuid) || uuid_equal(uuid, bdev->uuid) ||
	    uuid_equal(uuid, bdev_origin(bdev)))
		return 0;
	return error_set(
		error, -ENXIO,
		"neither bdev \"%s\" nor what it lies on has the UUID %s, so it is another "
		"disk; to serve it all the same, remove what served the former and add it again",
		bdev->name, uuid_to_text(uuid).text);
}
