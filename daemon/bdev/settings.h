/* How devices appear in the state. */
#pragma once

#include "bdev/bdev.h"
#include "state/setting.h"

/* The setting that makes the device, or that leads to it if it is found. */
struct setting_key bdev_setting(const struct bdev *bdev);
/* What the settings of its users need. */
struct setting_key bdev_need(const struct bdev *bdev);

/* Devices that were found, noted while it is not yet known whether they go for good. */
struct found_devices {
	struct arena arena;
	struct found_device *first;
};

/* However far above it. `with_base` is for one that was found itself. */
struct found_devices found_devices_on(const struct bdev *base, bool with_base);
/* If they are deleted, so are the settings that need them. */
void found_devices_end(struct found_devices *found, bool are_deleted);

/* The setting, if not that of `base`, under which a missing one expects to find such a device. */
const char *bdev_awaited_elsewhere(const struct bdev *base,
				   bool (*is_sought)(const char *name, const void *argument),
				   const void *argument);
/* A setting that lasts only as long as the device does. */
struct setting_key bdev_setting_under(const struct bdev *bdev, const char *kind);
/* Call when what it describes has changed. */
void bdev_keep(const struct bdev *bdev);
/* `wanted`, unless NULL; or else the prefix and the next number that is not taken, or missing. */
void bdev_choose_name(const char *wanted, const char *prefix, unsigned int *next_number,
		      char name[BDEV_NAME_MAX + 1]);
/* Fails if a missing device of another name will want the UUID when it returns. */
int bdev_check_uuid_is_spare(struct uuid uuid, const char *name, struct error *error);

/* The UUID for its description. */
struct uuid bdev_described_uuid(const struct bdev *bdev, const struct api_sink *sink);
/* Whether its UUID will be another after a restart, as its data will be. */
bool bdev_is_fleeting(const struct bdev *bdev);
/* Tells the disk that holds its data from any other, across restarts. Unset if none lasts. */
struct uuid bdev_origin(const struct bdev *bdev);
/* For the setting that serves it, so that this never leads to another disk. Unset if fleeting. */
struct uuid bdev_lasting_origin(const struct bdev *bdev);
/* Hosts must be able to use its blocks, and `uuid` must be unset, its own or its origin's. */
int bdev_check_can_serve(const struct bdev *bdev, struct uuid uuid, struct error *error);
