#include "bdev_modules/rbd/access.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "auth/private_file.h"
#include "auth/secrets_folder.h"
#include "core/env.h"
#include "core/task.h"
#include "core/worker.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* A key is a type, a time and a length, and then that many bytes. */
enum { KEY_HEADER_BYTES = 12, KEY_LENGTH_AT = 10, KEY_BYTES_MAX = 256 };
enum { USUAL_KEY_DIGITS = 38, OPTIONS_MAX = 256 };

struct task_lock ceph_names_lock;

static bool is_key(const char *text)
{
	uint8_t bytes[KEY_BYTES_MAX];
	int length = b64_pton(text, bytes, sizeof(bytes));
	bool fits =
		length > KEY_HEADER_BYTES &&
		length - KEY_HEADER_BYTES == (bytes[KEY_LENGTH_AT] | bytes[KEY_LENGTH_AT + 1] << 8);

	explicit_bzero(bytes, sizeof(bytes));
	return fits;
}

static bool has_key_in_it(const char *text)
{
	for (const char *at = text; at && (at = strstr(at, "AQ")); at++)
		if (strspn(at, LETTERS_AND_DIGITS "+/") == USUAL_KEY_DIGITS &&
		    strncmp(at + USUAL_KEY_DIGITS, "==", 2) == 0)
			return true;
	return false;
}

static int check_text(const char *what, const char *text, struct error *error)
{
	return has_key_in_it(text) ? error_set(error, -EINVAL,
					       "%.80s holds a key itself, where it would be shown; "
					       "give that as the option \"key\", or in a file",
					       what)
				   : 0;
}

static int check_path(const char *what, const char *path, struct error *error)
{
	if (check_text(what, path, error))
		return -EINVAL;
	return path && *path != '/' ? error_set(error, -EINVAL,
						"%s is not an absolute path; give it from /", what)
				    : 0;
}

/* Ceph trims a name, so one with white space around it could hide a key from us. */
static int check_option(struct api_string_pair option, struct error *error)
{
	size_t length = strlen(option.key);

	if (!length || strspn(option.key, LETTERS_AND_DIGITS "_- ") != length ||
	    option.key[0] == ' ' || option.key[length - 1] == ' ')
		return error_set(error, -EINVAL,
				 "an option's name is not words of letters and digits; write it "
				 "as in mon_host");
	if (strcmp(option.key, "key") != 0)
		return check_text(option.key, option.value, error);
	return is_key(option.value) ? 0
				    : error_set(error, -EINVAL,
						"the option \"key\" is no Ceph key; give what "
						"`ceph auth get-key` prints");
}

int ceph_access_check(const struct api_bdev_rbd_register_cluster *params, struct error *error)
{
	const struct ceph_access access = {*params};
	cpu_set_t cores;

	if (params->config_param.count > OPTIONS_MAX)
		return error_set(error, -EINVAL,
				 "there are more than %d options; put them in a file", OPTIONS_MAX);
	for (size_t i = 0; i < params->config_param.count; i++)
		if (check_option(params->config_param.items[i], error))
			return -EINVAL;
	if (check_text("user_id", params->user_id, error) ||
	    check_path("config_file", params->config_file, error) ||
	    check_path("key_file", params->key_file, error))
		return -EINVAL;
	if (ceph_access_option(&access, "key") && ceph_access_option(&access, "keyfile"))
		return error_set(error, -EINVAL,
				 "give the option \"key\" or \"keyfile\", not both");
	if (params->core_mask && env_parse_cores(params->core_mask, &cores, error))
		return error_prefix(error, -EINVAL, "core_mask ");
	return 0;
}

static const char *copy_text(struct arena *arena, const char *text)
{
	return text ? arena_printf(arena, "%s", text) : NULL;
}

int ceph_access_copy(struct ceph_access *access, const struct api_bdev_rbd_register_cluster *params,
		     struct error *error)
{
	struct api_string_map *options = &access->params.config_param;
	struct arena *arena = &access->arena;

	*arena = (struct arena){0};
	access->params = (struct api_bdev_rbd_register_cluster){
		.name = copy_text(arena, params->name),
		.user_id = copy_text(arena, params->user_id),
		.has_config_param = params->config_param.count > 0,
		.config_file = copy_text(arena, params->config_file),
		.key_file = copy_text(arena, params->key_file),
		.core_mask = copy_text(arena, params->core_mask),
	};
	if (ARENA_LIST(arena, options, params->config_param.count))
		for (size_t i = 0; i < params->config_param.count; i++)
			options->items[options->count++] = (struct api_string_pair){
				copy_text(arena, params->config_param.items[i].key),
				copy_text(arena, params->config_param.items[i].value)};
	return arena->exhausted ? error_no_memory(error) : 0;
}

struct uuid ceph_access_fingerprint(const struct ceph_access *access)
{
	const struct api_bdev_rbd_register_cluster *params = &access->params;
	const char *texts[] = {params->name, params->user_id, params->config_file,
			       params->key_file};
	struct uuid sum = {0};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		sum = uuid_derive(sum, texts[i] ? texts[i] : "");
	for (size_t i = 0; i < params->config_param.count; i++)
		sum = uuid_derive(sum, params->config_param.items[i].value);
	return sum;
}

static struct api_string_pair *find_option(const struct ceph_access *access, const char *name)
{
	const struct api_string_map *options = &access->params.config_param;

	for (size_t i = 0; i < options->count; i++)
		if (strcmp(options->items[i].key, name) == 0)
			return &options->items[i];
	return NULL;
}

const char *ceph_access_option(const struct ceph_access *access, const char *name)
{
	const struct api_string_pair *option = find_option(access, name);

	return option ? option->value : NULL;
}

struct key_file {
	const char *path;
	const char *key; /* if NULL, it is read from `source` */
	const char *source;
	struct error *error;
};

/* The same setting always gives the same name, so a crash leaves no file to pile up. */
static const char *path_for(struct arena *arena, const char *folder, struct setting_key owner)
{
	struct uuid name = uuid_derive((struct uuid){0}, owner.text);

	return folder ? arena_printf(arena, "%sceph-%s.key", folder, uuid_to_text(name).text)
		      : NULL;
}

static int write_key(void *argument)
{
	const struct key_file *file = argument;
	char text[PRIVATE_FILE_BYTES_MAX + 1] = {0};

	if (file->key)
		return private_file_write(file->path, file->key, file->error);

	int rc = (int)MIN(private_file_read(file->source, text, file->error), 0);
	text[strcspn(text, "\n")] = '\0';
	rc = rc ? error_prefix(file->error, rc, "key file %.300s: ", file->source)
		: private_file_write(file->path, text, file->error);
	explicit_bzero(text, sizeof(text));
	return rc;
}

int ceph_access_store_key_await(struct ceph_access *access, struct setting_key owner,
				struct error *error)
{
	struct api_string_pair *key = find_option(access, "key");
	struct api_string_pair *option = key ? key : find_option(access, "keyfile");

	/* A program with no such folder has no RPC and no state either. */
	if (!option || !secrets_have_folder())
		return 0;

	char *folder = secrets_folder();
	struct key_file file = {path_for(&access->arena, folder, owner), key ? key->value : NULL,
				option->value, error};
	/* Another's file goes with that other, so it is copied. */
	bool is_needed = file.path && (key || (strncmp(file.source, folder, strlen(folder)) == 0 &&
					       strcmp(file.source, file.path) != 0));

	free(folder);
	if (!is_needed)
		return file.path ? 0 : error_no_memory(error);

	int rc = worker_run_await(write_key, &file, error);
	if (rc == 0)
		*option = (struct api_string_pair){"keyfile", file.path};
	return rc;
}

static int remove_file(void *path)
{
	return unlink(path);
}

void ceph_access_erase_key_await(struct setting_key owner)
{
	struct arena arena = {0};
	char *folder = secrets_folder();
	const char *path = path_for(&arena, folder, owner);

	if (path)
		worker_run_await(remove_file, (void *)path, &(struct error){0});
	arena_free(&arena);
	free(folder);
}
