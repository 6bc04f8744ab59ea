/* Makes, changes and deletes stores. */
#include "bdev_modules/lvol/internal.h"

#include <stdio.h>
#include <string.h>

#include "bdev/settings.h"
#include "blob/signature.h"

static_assert((int)API_CLEAR_METHOD_UNMAP == BLOB_CLEAR_UNMAP &&
		      (int)API_CLEAR_METHOD_NONE == BLOB_CLEAR_NONE &&
		      (int)API_CLEAR_METHOD_WRITE_ZEROES == BLOB_CLEAR_ZEROES,
	      "the schema lists them in the blobstore's order");

static int check_new_name(const char *name, const struct pool *self, struct error *error)
{
	const struct pool *other = pool_named(name);
	int rc = lvol_check_name("store", name, error);

	if (rc == 0 && other && other != self)
		rc = error_set(error, -EEXIST,
			       "store \"%s\" already exists, on bdev \"%s\"; choose another name",
			       name, other->claim.bdev->name);
	return rc;
}

static int check_creation(const struct api_bdev_lvol_create_lvstore *params,
			  const struct blobstore_options *options, struct bdev **base,
			  struct error *error)
{
	char content[LVOL_NAME_MAX + 16];
	struct bdev trial;
	int rc = bdev_find(params->bdev_name, NULL, base, error);

	if (rc)
		return rc;

	const struct pool *former = pool_on(*base);
	if ((rc = check_new_name(params->lvs_name, params->force ? former : NULL, error)) ||
	    (rc = blobstore_check_options(*base, options, error)) ||
	    (rc = bdev_take_after(&trial, *base, error)) || params->force)
		return rc;
	if (!former)
		return (*base)->finding ? signature_refuse(*base, "a partition table (gpt)", error)
					: 0;
	snprintf(content, sizeof(content), "store \"%s\"", former->name);
	return signature_refuse(*base, *former->name ? content : "a store that is not usable",
				error);
}

/* The pool comes locked. With force it may be one that is open. */
static int take_device_await(const struct api_bdev_lvol_create_lvstore *params,
			     const struct blobstore_options *options, struct pool **pool,
			     struct error *error)
{
	struct bdev *base;

	*pool = params->force ? pool_lock_on_await(params->bdev_name) : NULL;

	int rc = check_creation(params, options, &base, error);
	if (rc && *pool)
		pool_unlock(*pool);
	if (rc || (!*pool && (rc = pool_add(base, pool, error))))
		return rc;
	(*pool)->wanted_name = params->lvs_name;
	return 0;
}

static int clear_the_way_await(struct pool *pool, const struct api_bdev_lvol_create_lvstore *params,
			       struct error *error)
{
	struct bdev *base = pool->claim.bdev;
	struct signature signature = {""};
	int rc = params->force ? 0 : signature_read_await(base, &signature, error);

	if (rc || *signature.text)
		return rc ? rc : signature_refuse(base, signature.text, error);
	rc = volume_mark_examined_await(params->bdev_name, error);
	return rc ? rc : bdev_keep_examining(base, error);
}

static int format_await(struct pool *pool, const struct blobstore_options *options,
			struct error *error)
{
	struct bdev *base = pool->claim.bdev;
	struct found_devices former = found_devices_on(base, false);
	struct operation operation;

	bdev_forget_finding_await(base);
	pool_close_await(pool);
	snprintf(pool->name, sizeof(pool->name), "%s", pool->wanted_name);
	operation_begin(&operation, pool, "format", NULL);

	int rc = blobstore_format_await(base, options, &operation.progress, &pool->store, error);
	operation_end(&operation);
	found_devices_end(&former, rc == 0);
	return rc;
}

int lvol_store_create_await(const struct api_bdev_lvol_create_lvstore *params, struct uuid *uuid,
			    struct error *error)
{
	const struct blob_attribute attributes[] = {
		TEXT_ATTRIBUTE(LABEL_KIND, KIND_OF_STORE),
		TEXT_ATTRIBUTE(ATTRIBUTE_NAME, params->lvs_name),
		{0},
	};
	const struct blobstore_options options = {
		params->cluster_sz, (enum blob_clearing)params->clear_method, attributes};
	struct pool *pool;

	bdev_examined_await(params->bdev_name);

	int rc = take_device_await(params, &options, &pool, error);
	if (rc)
		return rc;

	bool had_store = pool->state != POOL_OPENING;
	if ((rc = clear_the_way_await(pool, params, error)) == 0 &&
	    (rc = format_await(pool, &options, error)) == 0) {
		*uuid = pool->uuid = blobstore_info(pool->store).uuid;
		pool->state = POOL_OPEN;
		pool->claim.fault = NULL;
		pool->read_only = false;
	}
	pool->wanted_name = NULL;
	if (rc && !had_store)
		pool_remove_await(pool);
	else if (pool->state == POOL_CLOSING)
		pool_reload_await(pool);
	else
		pool_unlock(pool);
	return rc;
}

static int check_deletable(const struct pool *pool, bool force, struct error *error)
{
	const struct volume *volume;

	if (!blobstore_info(pool->store).writable)
		return error_set(error, -EROFS, "bdev \"%s\" is read-only", pool->claim.bdev->name);
	TAILQ_FOREACH(volume, &pool->volumes, link)
		if (!force && volume_check_unused(volume, error))
			return error_prefix(error, -EBUSY, "volume \"%s\": ", volume->name);
	return 0;
}

int lvol_store_delete_await(struct lvol_store_id id, bool force, struct error *error)
{
	struct operation operation;
	struct pool *pool;
	bool erased;
	int rc = pool_lock_await(id, &pool, error);

	if (rc)
		return rc;
	if ((rc = check_deletable(pool, force, error))) {
		error_prefix(error, rc, "cannot delete store \"%s\": ", pool->name);
		pool_unlock(pool);
		return rc;
	}

	struct found_devices volumes = found_devices_on(pool->claim.bdev, false);
	pool_withdraw_await(pool);
	operation_begin(&operation, pool, "delete", NULL);
	rc = blobstore_destroy_await(pool->store, &operation.progress, &erased, error);
	pool->store = NULL;
	operation_end(&operation);
	found_devices_end(&volumes, erased);
	if (erased) {
		pool_remove_await(pool);
		return rc;
	}
	/* It may be whole, and then its volumes and their namespaces come back. */
	error_prefix(error, rc, "cannot delete store \"%s\": ", pool->name);
	pool_reload_await(pool);
	return rc;
}

static int check_aliases(const struct pool *pool, const char *new_name, struct error *error)
{
	const struct volume *volume;

	TAILQ_FOREACH(volume, &pool->volumes, link) {
		const struct alias alias = volume_alias(new_name, volume->name);
		const struct bdev *other = bdev_look_up(alias.text);

		if (other && other != &volume->bdev)
			return error_set(error, -EEXIST,
					 "bdev \"%s\" already exists; choose another name",
					 alias.text);
	}
	return 0;
}

int lvol_store_rename_await(const char *name, const char *new_name, struct error *error)
{
	const struct blob_attribute attributes[] = {TEXT_ATTRIBUTE(ATTRIBUTE_NAME, new_name), {0}};
	struct volume *volume;
	struct pool *pool;
	int rc = pool_lock_await((struct lvol_store_id){.name = name}, &pool, error);

	if (rc)
		return rc;
	if ((rc = check_new_name(new_name, pool, error)) == 0 &&
	    (rc = check_aliases(pool, new_name, error)) == 0) {
		pool->wanted_name = new_name;
		rc = blob_set_attributes_await(blobstore_label(pool->store), attributes, error);
		pool->wanted_name = NULL;
	}
	if (rc == 0) {
		snprintf(pool->name, sizeof(pool->name), "%s", new_name);
		TAILQ_FOREACH(volume, &pool->volumes, link)
			volume_take_name(volume);
	}
	pool_unlock(pool);
	return rc;
}

int lvol_store_grow_await(struct lvol_store_id id, struct error *error)
{
	struct pool *pool;
	int rc = pool_lock_await(id, &pool, error);

	if (rc)
		return rc;
	if ((rc = blobstore_grow_await(pool->store, error)))
		error_prefix(error, rc, "cannot grow store \"%s\": ", pool->name);
	pool_unlock(pool);
	return rc;
}

static int lock_on_await(const char *bdev_name, struct pool **pool, struct error *error)
{
	struct bdev *bdev;

	bdev_examined_await(bdev_name);
	if ((*pool = pool_lock_on_await(bdev_name)))
		return 0;
	if (bdev_find(bdev_name, NULL, &bdev, error) == 0)
		error_set(error, 0, "no store has been found on bdev \"%s\"", bdev->name);
	return -ENODEV;
}

static void explain_damage(const struct pool *pool, struct error *error)
{
	const struct error cause = *error;

	error_set(error, 0,
		  "store \"%s\" is damaged: %.600s. What the daemon holds is whole, and its next "
		  "change or its closing writes that out; see to bdev \"%.255s\"",
		  pool->name, cause.text, pool->claim.bdev->name);
}

int lvol_store_check_await(struct lvol_store_id id, const char *bdev_name, struct error *error)
{
	struct pool *pool;

	if (!!bdev_name + !!id.name + uuid_is_set(id.uuid) != 1)
		return error_set(error, -EINVAL, "give one of uuid, lvs_name and bdev_name");

	int rc = bdev_name ? lock_on_await(bdev_name, &pool, error)
			   : pool_lock_await(id, &pool, error);
	if (rc)
		return rc;
	if (pool->state == POOL_UNUSABLE)
		rc = error_set(error, pool->fault_code, "%s", pool->fault.text);
	else if ((rc = blobstore_check_await(pool->store, error)) == -EUCLEAN)
		explain_damage(pool, error);
	pool_unlock(pool);
	return rc;
}
