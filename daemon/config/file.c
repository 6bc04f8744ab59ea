#include "config/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/suggest.h"
#include "core/worker.h"

enum { FILE_MAX_BYTES = 256 * MIB };

static const char byte_order_mark[] = "\xef\xbb\xbf";

struct reading {
	struct config_file *file;
	struct error *error;
	FILE *stream;
	size_t bytes;
	int failure;
	bool is_utf16;
};

static size_t read_more(void *buffer, size_t room, void *argument)
{
	struct reading *reading = argument;
	size_t length = fread(buffer, 1, room, reading->stream);
	size_t mark = strlen(byte_order_mark);
	bool is_start = reading->bytes == 0;
	char *text = buffer;

	reading->bytes += length;
	if (ferror(reading->stream) || reading->bytes > FILE_MAX_BYTES) {
		reading->failure = ferror(reading->stream) ? errno : EFBIG;
		return (size_t)-1;
	}
	if (!is_start || length < mark)
		return length;
	reading->is_utf16 = memchr(text, 0, MIN(length, 4)) != NULL;
	if (memcmp(text, byte_order_mark, mark) != 0)
		return length;
	memmove(text, text + mark, length - mark);
	return length - mark;
}

/* On a worker, since the file may be a pipe. */
static int parse(void *argument)
{
	struct reading *reading = argument;
	struct config_file *file = reading->file;
	struct error *error = reading->error;
	json_error_t syntax;

	if (!(reading->stream = fopen(file->path, "re")))
		return error_set(error, -errno, "cannot open %s: %s", file->path, strerror(errno));
	file->document = json_load_callback(read_more, reading,
					    JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
	fclose(reading->stream);
	if (reading->failure == EFBIG)
		return error_set(error, -EFBIG, "%s is longer than the limit of %zu MiB",
				 file->path, FILE_MAX_BYTES / MIB);
	if (reading->failure)
		return error_set(error, -reading->failure, "cannot read %s: %s", file->path,
				 strerror(reading->failure));
	if (file->document)
		return 0;
	return error_set(error, -EINVAL, "%s:%d:%d: invalid JSON: %s%s", file->path, syntax.line,
			 MAX(syntax.column, 1), reading->bytes ? syntax.text : "the file is empty",
			 reading->is_utf16 || json_error_code(&syntax) == json_error_invalid_utf8
				 ? "; save the file as UTF-8"
				 : "");
}

static int add_call(struct config_file *file, json_t *entry, const char *where, struct error *error)
{
	const char *method = json_string_value(json_object_get(entry, "method"));
	const char *key;
	json_t *member;

	if (!method)
		return error_set(error, -EINVAL, "%s must be an object with a string \"method\"",
				 where);
	/* Left unseen, a misspelt "params" would make the call with its defaults. */
	json_object_foreach(entry, key, member) {
		struct suggestion suggestion = {.typed = key};

		suggestion_offer(&suggestion, "params");
		if (suggestion.nearest && strcmp(key, "params") != 0)
			return error_set(error, -EINVAL, "%s has the unknown key \"%.80s\"%s",
					 where, key, suggestion_hint(&suggestion));
	}
	if (powerof2(file->count)) {
		void *calls = reallocarray(file->calls, 2 * file->count + 1, sizeof(*file->calls));

		if (!calls)
			return error_no_memory(error);
		file->calls = calls;
	}
	file->calls[file->count++] =
		(struct config_call){where, method, json_object_get(entry, "params")};
	return 0;
}

/* SPDK can save a run of calls as a list within the list. */
static int add_calls(struct config_file *file, json_t *list, const char *where, bool may_nest,
		     struct error *error)
{
	int rc = 0;

	for (size_t i = 0; rc == 0 && i < json_array_size(list); i++) {
		const char *here = arena_printf(&file->arena, "%s[%zu]", where, i);
		json_t *entry = json_array_get(list, i);

		if (!here)
			return error_no_memory(error);
		rc = may_nest && json_is_array(entry) ? add_calls(file, entry, here, false, error)
						      : add_call(file, entry, here, error);
	}
	return rc;
}

static int add_sections(struct config_file *file, struct error *error)
{
	json_t *sections = json_object_get(file->document, "subsystems");
	int rc = 0;

	if (!json_is_array(sections))
		return error_set(error, -EINVAL,
				 "expected an object with a list \"subsystems\", as rpc.py "
				 "save_config prints");
	for (size_t i = 0; rc == 0 && i < json_array_size(sections); i++) {
		json_t *calls = json_object_get(json_array_get(sections, i), "config");
		char where[48];

		snprintf(where, sizeof(where), "subsystems[%zu].config", i);
		if (!json_is_array(calls) && !json_is_null(calls))
			return error_set(error, -EINVAL, "%s must be a list of calls", where);
		rc = add_calls(file, calls, where, true, error);
	}
	return rc;
}

int config_file_read_await(const char *path, struct config_file *file, struct error *error)
{
	*file = (struct config_file){.path = path};

	int rc = worker_run_await(parse, &(struct reading){file, error}, error);

	if (rc == 0 && (rc = add_sections(file, error)))
		error_prefix(error, rc, "%s: ", path);
	if (rc)
		config_file_free(file);
	return rc;
}

void config_file_free(struct config_file *file)
{
	free(file->calls);
	json_decref(file->document);
	arena_free(&file->arena);
	*file = (struct config_file){0};
}

bool config_is_foreign_tuning(const char *method)
{
	static const char *const methods[] = {
		"accel_set_options",	 "bdev_iscsi_set_options",  "bdev_nvme_set_hotplug",
		"bdev_raid_set_options", "framework_set_scheduler", "fsdev_set_opts",
		"nvmf_set_crdt",	 "sock_set_default_impl",
	};

	for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
		if (strcmp(method, methods[i]) == 0)
			return true;
	return false;
}

json_t *config_file_used_bdevs(const struct config_file *file)
{
	static const char *const members[] = {"base_bdev", "base_bdev_name", "base_name",
					      "dev_name"};
	json_t *names = json_object();

	for (size_t i = 0; i < file->count; i++) {
		const char *method = file->calls[i].method;
		const json_t *params = file->calls[i].params;
		const json_t *name =
			json_object_get(json_object_get(params, "namespace"), "bdev_name");

		/* Another method's bdev_name may be that of a store, which must be found. */
		if (!name && (strcmp(method, "iscsi_target_node_add_lun") == 0 ||
			      strcmp(method, "vhost_scsi_controller_add_target") == 0))
			name = json_object_get(params, "bdev_name");
		for (size_t member = 0; !name && member < ARRAY_SIZE(members); member++)
			name = json_object_get(params, members[member]);
		json_object_set_new(names, json_string_value(name), json_true());

		const json_t *luns = json_object_get(params, "luns");
		for (size_t lun = 0; lun < json_array_size(luns); lun++) {
			name = json_object_get(json_array_get(luns, lun), "bdev_name");
			json_object_set_new(names, json_string_value(name), json_true());
		}
	}
	return names;
}
