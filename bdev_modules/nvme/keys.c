/* Changing the DH-HMAC-CHAP keys of a controller's paths. */
#include "bdev_modules/nvme/group.h"

static void pass_keys_on(const struct api_bdev_nvme_attach_controller *call,
			 const struct nvme_location *location, void *argument)
{
	const struct key_names names = keys_names(argument);
	struct api_bdev_nvme_attach_controller amended = *call;

	amended.dhchap_key = names.host;
	amended.dhchap_ctrlr_key = names.controller;
	setting_amend_missing(nvme_path_setting(call->name, location),
			      API_METHOD_BDEV_NVME_ATTACH_CONTROLLER, &amended);
}

static int offer_await(struct nvme_group *group, const struct keys *keys, struct error *error)
{
	FOR_EACH_PATH(group, slot, path) {
		int rc = nvme_set_keys_await(path->controller, key_secret(keys->host),
					     key_secret(keys->controller), error);

		if (rc == 0)
			continue;
		FOR_EACH_PATH(group, earlier_slot, earlier)
			if (earlier_slot < slot)
				nvme_use_keys(earlier->controller, key_secret(earlier->keys.host),
					      key_secret(earlier->keys.controller));
		return rc;
	}
	return 0;
}

static void adopt(struct nvme_group *group, struct keys *keys)
{
	FOR_EACH_PATH(group, slot, path) {
		struct keys former = path->keys;

		path->keys = (struct keys){key_share(former.psk), key_share(keys->host),
					   key_share(keys->controller)};
		keys_release(&former);
	}
	nvme_group_keep(group);
	nvme_visit_missing_paths(group->name, pass_keys_on, keys);
}

static void count_path(const struct api_bdev_nvme_attach_controller *call,
		       const struct nvme_location *location, void *count)
{
	++*(unsigned int *)count;
}

/* A controller may be missing just because its keys are wrong. */
static int amend_missing(const char *name, struct keys *keys)
{
	unsigned int count = 0;

	nvme_visit_missing_paths(name, count_path, &count);
	nvme_visit_missing_paths(name, pass_keys_on, keys);
	setting_rouse(setting_key(SETTING_CONTROLLER, name));
	return count ? 0 : -ENODEV;
}

int nvme_bdevs_set_keys_await(const struct api_bdev_nvme_set_keys *params, struct error *error)
{
	struct keys keys;
	int rc = keys_hold((struct key_names){NULL, params->dhchap_key, params->dhchap_ctrlr_key},
			   &keys, error);

	if (rc)
		return rc;

	struct nvme_group *group = nvme_group_find(params->name, error);
	if (group) {
		group->holders++;
		task_lock_await(&group->lock);
		if ((rc = offer_await(group, &keys, error)) == 0)
			adopt(group, &keys);
		task_unlock(&group->lock);
		nvme_group_let_go(group);
	} else {
		rc = amend_missing(params->name, &keys);
	}
	keys_release(&keys);
	return rc;
}
