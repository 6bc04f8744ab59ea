/* A field is KEY, NUL, its length in 32 bits, and its bytes. One with no key starts an heirloom. */
#include "core/heritage.h"

#include <bsd/stdlib.h>
#include <endian.h>
#include <string.h>
#include <unistd.h>

enum { LABEL_BYTES = 1024 };

struct heritage *inheritance;

struct field {
	const char *key;
	struct iovec value;
};

struct heirloom *inherited(const char *kind, const char *name)
{
	return inheritance ? heritage_find(inheritance, kind, name) : NULL;
}

static void put(struct heritage *heritage, const void *bytes, size_t count)
{
	if (!heritage->stream)
		heritage->stream = open_memstream(&heritage->bytes, &heritage->length);
	if (!heritage->stream || (count && fwrite_unlocked(bytes, count, 1, heritage->stream) != 1))
		error_no_memory(&heritage->fault);
}

/* Takes a field off the front, if a whole one is there. */
static bool take_field(const char **at, const char *end, struct field *field)
{
	const char *key_end = *at < end ? memchr(*at, '\0', (size_t)(end - *at)) : NULL;
	uint32_t length;

	if (!key_end || (size_t)(end - key_end) <= sizeof(length))
		return false;
	memcpy(&length, key_end + 1, sizeof(length));

	const char *value = key_end + 1 + sizeof(length);
	if (le32toh(length) > (size_t)(end - value))
		return false;
	*field = (struct field){*at, {(void *)value, le32toh(length)}};
	*at = value + le32toh(length);
	return true;
}

static struct iovec look_up(const struct heirloom *heirloom, const char *key)
{
	struct field field;

	for (const char *at = heirloom->fields; take_field(&at, heirloom->end, &field);)
		if (strcmp(field.key, key) == 0)
			return field.value;
	return (struct iovec){"", 0};
}

struct iovec heirloom_pieces(struct heirloom *heirloom, const char *key, const struct iovec *pieces,
			     size_t count)
{
	size_t length = 0;

	if (heirloom_is_received(heirloom))
		return look_up(heirloom, key);
	for (size_t i = 0; i < count; i++)
		length += pieces[i].iov_len;
	if (length) {
		put(heirloom->heritage, key, strlen(key) + 1);
		put(heirloom->heritage, &(uint32_t){htole32((uint32_t)length)}, sizeof(uint32_t));
		for (size_t i = 0; i < count; i++)
			put(heirloom->heritage, pieces[i].iov_base, pieces[i].iov_len);
	}
	return (struct iovec){"", 0};
}

struct iovec heirloom_bytes(struct heirloom *heirloom, const char *key, struct iovec bytes)
{
	struct iovec found = heirloom_pieces(heirloom, key, &bytes, 1);

	return heirloom_is_received(heirloom) ? found : bytes;
}

bool heirloom_require(const struct heirloom *heirloom, const char *key, bool holds)
{
	if (!holds && !*heirloom->heritage->fault.text)
		error_set(&heirloom->heritage->fault, 0,
			  "what was handed over has an impossible \"%s\" for the %s \"%s\"", key,
			  heirloom->kind, heirloom->name);
	return holds;
}

void heirloom_array(struct heirloom *heirloom, const char *key, void *bytes, size_t size)
{
	size_t used = heirloom_is_received(heirloom) ? 0 : size;

	while (used && ((const char *)bytes)[used - 1] == 0)
		used--;

	struct iovec found = heirloom_bytes(heirloom, key, (struct iovec){bytes, used});
	if (!heirloom_is_received(heirloom))
		return;
	memset(bytes, 0, size);
	if (heirloom_require(heirloom, key, found.iov_len <= size))
		memcpy(bytes, found.iov_base, found.iov_len);
}

uint64_t heirloom_number(struct heirloom *heirloom, const char *key, uint64_t number)
{
	number = htole64(number);
	heirloom_array(heirloom, key, &number, sizeof(number));
	return le64toh(number);
}

struct heirloom_key heirloom_key(const char *name, size_t index)
{
	struct heirloom_key key;

	snprintf(key.text, sizeof(key.text), "%s.%zu", name, index);
	return key;
}

static bool is_text(struct iovec value)
{
	return value.iov_len && strnlen(value.iov_base, value.iov_len) == value.iov_len - 1;
}

const char *heirloom_text(struct heirloom *heirloom, const char *key, const char *text)
{
	struct iovec found = heirloom_bytes(
		heirloom, key, (struct iovec){(void *)text, text ? strlen(text) + 1 : 0});

	return found.iov_len && heirloom_require(heirloom, key, is_text(found)) ? found.iov_base
										: "";
}

static size_t add_descriptor(struct heritage *heritage, int fd)
{
	if (powerof2(heritage->fd_count)) {
		int *fds = reallocarray(heritage->fds, 2 * heritage->fd_count + 1, sizeof(*fds));

		if (!fds) {
			error_no_memory(&heritage->fault);
			return 0;
		}
		heritage->fds = fds;
	}
	heritage->fds[heritage->fd_count] = fd;
	return ++heritage->fd_count;
}

int heirloom_descriptor(struct heirloom *heirloom, const char *key, int fd)
{
	struct heritage *heritage = heirloom->heritage;
	uint64_t place = heirloom_number(heirloom, key,
					 heritage->is_received ? 0 : add_descriptor(heritage, fd));

	if (!heritage->is_received)
		return fd;
	if (!heirloom_require(heirloom, key,
			      place && place <= heritage->fd_count &&
				      heritage->fds[place - 1] >= 0))
		return -1;
	fd = heritage->fds[place - 1];
	heritage->fds[place - 1] = -1;
	return fd;
}

struct heirloom *heritage_add(struct heritage *heritage, const char *kind, const char *name)
{
	const struct iovec label[] = {
		{(void *)kind, strlen(kind)}, {" ", 1}, {(void *)name, strlen(name) + 1}};

	assert(!heritage->is_received);
	heritage->being_written = (struct heirloom){heritage, .name = ""};
	heirloom_pieces(&heritage->being_written, "", label, ARRAY_SIZE(label));
	return &heritage->being_written;
}

int heritage_check(const struct heritage *heritage, struct error *error)
{
	return *heritage->fault.text ? error_set(error, -EBADMSG, "%s", heritage->fault.text) : 0;
}

int heritage_finish(struct heritage *heritage, struct error *error)
{
	if (heritage->stream && fflush(heritage->stream))
		return error_no_memory(error);
	return heritage_check(heritage, error);
}

static bool is_label(struct iovec value)
{
	return is_text(value) && strchr(value.iov_base, ' ');
}

/* The index has the whole label, so the kind is a copy. */
static void begin_heirloom(struct heritage *heritage, const char *label, const char *fields)
{
	struct heirloom *heirloom = &heritage->heirlooms[heritage->count++];

	*heirloom = (struct heirloom){heritage, .name = strchr(label, ' ') + 1, .fields = fields};
	snprintf(heirloom->kind, sizeof(heirloom->kind), "%.*s", (int)strcspn(label, " "), label);
	if (*heirloom->name)
		name_map_add(&heritage->by_name, &heirloom->entry, label);
}

int heritage_parse(struct heritage *heritage, struct error *error)
{
	const char *at = heritage->bytes, *end = at ? at + heritage->length : NULL;
	struct field field;
	size_t count = 0;

	heritage->is_received = true;
	while (at != end) {
		if (!take_field(&at, end, &field) || (*field.key ? !count : !is_label(field.value)))
			return error_set(error, -EBADMSG, "what was handed over is malformed");
		count += !*field.key;
	}
	if (!(heritage->heirlooms = calloc(count + 1, sizeof(*heritage->heirlooms))))
		return error_no_memory(error);
	for (at = heritage->bytes; take_field(&at, end, &field);) {
		if (!*field.key)
			begin_heirloom(heritage, field.value.iov_base, at);
		heritage->heirlooms[heritage->count - 1].end = at;
	}
	return 0;
}

struct heirloom *heritage_find(struct heritage *heritage, const char *kind, const char *name)
{
	char label[LABEL_BYTES];

	snprintf(label, sizeof(label), "%s %s", kind, name);

	struct name_entry *entry = name_map_find(&heritage->by_name, label);
	return entry ? CONTAINER_OF(entry, struct heirloom, entry) : NULL;
}

static struct heirloom *search(struct heritage *heritage, const struct heirloom *after,
			       const char *kind, const char *until_kind)
{
	for (size_t i = after ? (size_t)(after - heritage->heirlooms) + 1 : 0; i < heritage->count;
	     i++) {
		struct heirloom *heirloom = &heritage->heirlooms[i];

		if (strcmp(heirloom->kind, kind) == 0)
			return heirloom;
		if (strcmp(heirloom->kind, until_kind) == 0)
			break;
	}
	return NULL;
}

struct heirloom *heritage_next(struct heritage *heritage, const char *kind,
			       const struct heirloom *after)
{
	return search(heritage, after, kind, kind);
}

struct heirloom *heirloom_next_part(const struct heirloom *owner, const char *kind,
				    const struct heirloom *after)
{
	return search(owner->heritage, after ? after : owner, kind, owner->kind);
}

void heritage_free(struct heritage *heritage)
{
	if (heritage->stream)
		fclose(heritage->stream);
	for (size_t i = 0; heritage->is_received && i < heritage->fd_count; i++)
		if (heritage->fds[i] >= 0)
			close(heritage->fds[i]);
	/* It may hold keys. */
	freezero(heritage->bytes, heritage->length);
	free(heritage->fds);
	free(heritage->heirlooms);
	*heritage = (struct heritage){0};
}

void heirloom_pass_descriptor(struct heirloom *heirloom, const char *key, int *fd)
{
	int passed = heirloom_descriptor(heirloom, key, *fd);

	if (heirloom_is_received(heirloom))
		*fd = passed;
}
