/*
 * What a daemon leaves to its successor: heirlooms, each with a kind, a name and named fields.
 * docs/upgrading.md has the format, and the rules for changing it.
 *
 * An object describes itself once, for both ways. Each heirloom_ function writes the value that it
 * is given or, if the heritage has been received, returns the one that was written. A field that is
 * not there reads as zero, and so does a bad one, which heritage_check() then reports.
 */
#pragma once

#include <stdio.h>
#include <sys/uio.h>

#include "core/error.h"
#include "core/name_map.h"

struct heirloom {
	struct heritage *heritage;
	/* Once received. */
	char kind[24];
	const char *name;
	struct name_entry entry;
	const char *fields;
	const char *end;
};

/* Zeroed, it is empty and ready to be written. One thread at a time may use it. */
struct heritage {
	FILE *stream;
	char *bytes;
	size_t length;
	int *fds; /* borrowed while it is written, and its own once it has been received */
	size_t fd_count;
	bool is_received;
	struct heirloom being_written;
	struct heirloom *heirlooms;
	size_t count;
	struct name_map by_name;
	struct error fault;
};

/*
 * For the control thread: what the predecessor's settings lead to, until they have been restored.
 */
extern struct heritage *inheritance;
/* NULL if there is none. */
struct heirloom *inherited(const char *kind, const char *name);

/* The result is good until the next. One with a name can be looked up by it. */
struct heirloom *heritage_add(struct heritage *heritage, const char *kind, const char *name);
/* Sets `bytes` and `length`. */
int heritage_finish(struct heritage *heritage, struct error *error);

/* With `bytes`, `length`, `fds` and `fd_count` set. Free it even after a failure. */
int heritage_parse(struct heritage *heritage, struct error *error);
struct heirloom *heritage_find(struct heritage *heritage, const char *kind, const char *name);
/* In the order of writing. Give NULL for the first. */
struct heirloom *heritage_next(struct heritage *heritage, const char *kind,
			       const struct heirloom *after);
/* The same, among those between `owner` and the next of the owner's kind. */
struct heirloom *heirloom_next_part(const struct heirloom *owner, const char *kind,
				    const struct heirloom *after);
int heritage_check(const struct heritage *heritage, struct error *error);

void heritage_free(struct heritage *heritage);

static inline bool heirloom_is_received(const struct heirloom *heirloom)
{
	return heirloom->heritage->is_received;
}

uint64_t heirloom_number(struct heirloom *heirloom, const char *key, uint64_t number);
/* What is received lasts as long as the heritage. */
struct iovec heirloom_bytes(struct heirloom *heirloom, const char *key, struct iovec bytes);
struct iovec heirloom_pieces(struct heirloom *heirloom, const char *key, const struct iovec *pieces,
			     size_t count);
/* Never returns NULL. */
const char *heirloom_text(struct heirloom *heirloom, const char *key, const char *text);
/* For an array of fixed size, whose last zeroes take no room. */
void heirloom_array(struct heirloom *heirloom, const char *key, void *bytes, size_t size);
/* The caller owns one that is received. -1 is a fault. */
int heirloom_descriptor(struct heirloom *heirloom, const char *key, int fd);
/* The same, in place. An object that is being written may be in use, and so is not stored to. */
void heirloom_pass_descriptor(struct heirloom *heirloom, const char *key, int *fd);
/* Makes the field a fault unless `holds`, and returns that. */
bool heirloom_require(const struct heirloom *heirloom, const char *key, bool holds);

/* For a member of any integer type. */
#define HEIRLOOM_PASS(heirloom, key, member)                                            \
	do {                                                                            \
		uint64_t passed_ = heirloom_number(heirloom, key, (uint64_t)(member));  \
		if (heirloom_is_received(heirloom)) {                                   \
			(member) = passed_;                                             \
			heirloom_require(heirloom, key, (uint64_t)(member) == passed_); \
		}                                                                       \
	} while (false)

struct heirloom_key {
	char text[32];
};

/* For one of a few items, such as "host.3". */
#define HEIRLOOM_KEY(name, index) (heirloom_key(name, index).text)
struct heirloom_key heirloom_key(const char *name, size_t index);
