#include "config/ptpl_file.h"

#include <bsd/string.h>
#include <ctype.h>
#include <fcntl.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/file.h"
#include "core/worker.h"

enum { FILE_BYTES_MAX = 64 * KIB };

/* A key may pass the largest integer of jansson's, so each number is read as a string. */
static size_t quote_numbers(const char *text, size_t length, char *quoted)
{
	bool in_string = false, in_number = false;
	char *to = quoted;

	for (size_t i = 0; i < length; i++) {
		if (!in_string && in_number != !!isdigit((unsigned char)text[i])) {
			in_number = !in_number;
			*to++ = '"';
		}
		*to++ = text[i];
		if (in_string && text[i] == '\\' && i + 1 < length)
			*to++ = text[++i];
		else if (text[i] == '"')
			in_string = !in_string;
	}
	return (size_t)(to - quoted);
}

static bool parse_number(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return isdigit((unsigned char)*text) && !*end && errno == 0;
}

static bool parse_registrant(json_t *entry, struct arena *arena, struct api_registrant *registrant)
{
	const char *key, *host;
	uint64_t number;

	if (json_unpack(entry, "{ss ss}", "rkey", &key, "host_uuid", &host) ||
	    !parse_number(key, &number) || !uuid_from_text(host, &registrant->hostid))
		return false;
	registrant->key = arena_printf(arena, "%016" PRIx64, number);
	return registrant->key;
}

static bool parse_document(json_t *document, struct arena *arena, struct nvmf_ptpl_file *file)
{
	struct api_registrant_list *list = &file->reservations.registrants;
	const char *type_text = "0", *bdev, *holder_text = "";
	struct uuid holder = {0};
	json_t *registrants;
	int persistent = false;
	uint64_t type;

	if (json_unpack(document, "{s?b s?s ss s?s so}", "ptpl", &persistent, "rtype", &type_text,
			"bdev_uuid", &bdev, "holder_uuid", &holder_text, "registrants",
			&registrants) ||
	    !json_is_array(registrants))
		return false;
	if (!persistent)
		return true;
	if (!parse_number(type_text, &type) ||
	    type > API_RESERVATION_TYPE_EXCLUSIVE_ACCESS_ALL_REGISTRANTS ||
	    !uuid_from_text(bdev, &file->bdev_uuid) ||
	    (*holder_text && !uuid_from_text(holder_text, &holder)) ||
	    !ARENA_LIST(arena, list, json_array_size(registrants)))
		return false;
	file->reservations.persistent = true;
	file->reservations.type = (enum api_reservation_type)type;
	while (list->count < json_array_size(registrants)) {
		struct api_registrant *registrant = &list->items[list->count];

		if (!parse_registrant(json_array_get(registrants, list->count++), arena,
				      registrant))
			return false;
		registrant->holder = type >= API_RESERVATION_TYPE_WRITE_EXCLUSIVE_ALL_REGISTRANTS ||
				     (type && uuid_equal(holder, registrant->hostid));
	}
	return true;
}

int ptpl_file_parse(const char *text, size_t length, struct arena *arena,
		    struct nvmf_ptpl_file *file, struct error *error)
{
	size_t mark = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	char *quoted = arena_alloc(arena, length + 1, 2);

	*file = (struct nvmf_ptpl_file){0};
	if (!quoted)
		return error_no_memory(error);
	length = quote_numbers(text + mark, length - mark, quoted);
	if (strspn(quoted, " \t\r\n") == length)
		return 0;

	json_t *document = json_loadb(quoted, length, JSON_REJECT_DUPLICATES, NULL);
	bool parsed = document && parse_document(document, arena, file);

	json_decref(document);
	return parsed ? 0
		      : error_set(error, -EINVAL,
				  "it is damaged, or is not UTF-8 JSON with reservations; give "
				  "another, or empty it to start with none");
}

static int open_folder_of(const char *path)
{
	char copy[PATH_MAX];

	snprintf(copy, sizeof(copy), "%s", path);
	return open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct errand {
	const char *path;
	struct error *error;
	const struct nvmf_ptpl_file *file;
	bool must_exist;
	char *real_path;
	char *text;
	ssize_t length;
};

static int read_text(struct errand *errand)
{
	int fd = open(errand->path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat status;
	int rc = 0;

	if (fd < 0 && errno != ENOENT)
		return error_set(errand->error, -errno, "it cannot be opened (%m)");
	if (fd < 0 && errand->must_exist)
		return error_set(
			errand->error, -ENOENT,
			"it has gone; put it back, or create an empty one to start with no "
			"reservations");
	if (fd < 0)
		return 0;
	if (fstat(fd, &status) || !S_ISREG(status.st_mode) || status.st_size > FILE_BYTES_MAX)
		rc = error_set(errand->error, -EINVAL,
			       "it is not a regular file of at most %d KiB; give another",
			       (int)(FILE_BYTES_MAX / KIB));
	else if ((errand->length = read(fd, errand->text, FILE_BYTES_MAX)) < 0)
		rc = error_set(errand->error, -errno, "it cannot be read (%m)");
	close(fd);
	return rc;
}

/* Without links, since the file is replaced, and so that two spellings are known for one. */
static bool resolve(const char *path, char real_path[PATH_MAX])
{
	const char *name = strrchr(path, '/');
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%.*s/", (int)(name - path), path);
	if (!realpath(path, real_path) &&
	    (errno != ENOENT || !realpath(folder, real_path) ||
	     strlcat(real_path, name + !real_path[1], PATH_MAX) >= PATH_MAX))
		return false;
	errno = ENAMETOOLONG;
	return strlen(real_path) + sizeof(FILE_DRAFT_SUFFIX) <= PATH_MAX &&
	       strlen(strrchr(real_path, '/') + 1) + strlen(FILE_DRAFT_SUFFIX) <= NAME_MAX;
}

static int read_file(void *argument)
{
	struct errand *errand = argument;
	int folder =
		resolve(errand->path, errand->real_path) ? open_folder_of(errand->real_path) : -1;
	int rc = 0;

	if (folder < 0 || faccessat(folder, ".", W_OK, AT_EACCESS))
		rc = error_set(errand->error, -errno,
			       "its folder cannot take it (%m); create that for the daemon's user");
	if (folder >= 0)
		close(folder);
	return rc ? rc : read_text(errand);
}

int ptpl_file_read_await(const char *path, bool must_exist, struct arena *arena,
			 struct nvmf_ptpl_file *file, struct error *error)
{
	struct errand errand = {path,
				error,
				NULL,
				must_exist,
				arena_alloc(arena, PATH_MAX, 1),
				arena_alloc(arena, FILE_BYTES_MAX, 1)};
	int rc;

	if (!errand.real_path || !errand.text)
		return error_no_memory(error);
	if (*path != '/')
		rc = error_set(error, -EINVAL, "its path is relative; give it from /");
	else if ((rc = worker_run_await(read_file, &errand, error)) == 0)
		rc = ptpl_file_parse(errand.text, (size_t)errand.length, arena, file, error);
	file->real_path = errand.real_path;
	return rc ? error_prefix(error, rc, "ptpl_file %.300s: ", path) : 0;
}

static int create_file(void *argument)
{
	const struct errand *errand = argument;
	int fd = open(errand->path, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	int rc = fd < 0 || fsync(fd) ? -errno : file_sync_folder_of(errand->path);

	if (fd >= 0)
		close(fd);
	return rc ? error_set(errand->error, -EIO, "cannot create %.300s (%s)", errand->path,
			      strerror(-rc))
		  : 0;
}

int ptpl_file_create_await(const char *path, struct error *error)
{
	return worker_run_await(create_file, &(struct errand){path, error}, error);
}

static uint64_t key_of(const struct api_registrant *registrant)
{
	return registrant ? strtoull(registrant->key, NULL, 16) : 0;
}

static void print(FILE *stream, const struct nvmf_ptpl_file *file)
{
	const struct api_reservations *reservations = &file->reservations;
	const struct api_registrant_list *list = &reservations->registrants;
	const struct api_registrant *holder = NULL;

	fputs("{\"registrants\":[", stream);
	for (size_t i = 0; i < list->count; i++) {
		fprintf(stream, "%s{\"rkey\":%" PRIu64 ",\"host_uuid\":\"%s\"}", i ? "," : "",
			key_of(&list->items[i]), uuid_to_text(list->items[i].hostid).text);
		if (list->items[i].holder &&
		    reservations->type < API_RESERVATION_TYPE_WRITE_EXCLUSIVE_ALL_REGISTRANTS)
			holder = &list->items[i];
	}
	fprintf(stream,
		"],\"ptpl\":%s,\"rtype\":%u,\"crkey\":%" PRIu64
		",\"bdev_uuid\":\"%s\",\"holder_uuid\":\"%s\"}",
		reservations->persistent ? "true" : "false", reservations->type, key_of(holder),
		uuid_to_text(file->bdev_uuid).text,
		holder ? uuid_to_text(holder->hostid).text : "");
}

static int write_file(void *argument)
{
	const struct errand *errand = argument;
	char *text = NULL;
	size_t length;
	FILE *stream = open_memstream(&text, &length);
	int rc = -ENOMEM;

	if (stream) {
		print(stream, errand->file);

		bool is_whole = !ferror(stream);
		if (fclose(stream) == 0 && is_whole && text)
			rc = file_replace(errand->path, text);
	}
	free(text);
	return rc ? error_set(errand->error, -EIO, "cannot write %.300s (%s)", errand->path,
			      strerror(-rc))
		  : 0;
}

int ptpl_file_write_await(const char *path, const struct nvmf_ptpl_file *file, struct error *error)
{
	return worker_run_await(write_file, &(struct errand){path, error, file}, error);
}
