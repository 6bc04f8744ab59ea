/* Attributes that hold text, such as names. What a device has in them is not trusted. */
#pragma once

#include <string.h>

#include "blob/blobstore.h"

/* Of a store's label: whether it holds volumes or files. See docs/blobstore.md. */
#define LABEL_KIND "kind"

#define TEXT_ATTRIBUTE(name, text) ((struct blob_attribute){name, text, strlen(text)})

/* NULL unless it has 1 to `longest` bytes, none of which is zero. */
static inline const char *blob_text(const struct blob *blob, const char *name, size_t longest)
{
	size_t length = 0;
	const char *text = blob_attribute(blob, name, &length);

	return length > 0 && length <= longest && strlen(text) == length ? text : NULL;
}

static inline bool blobstore_label_is(struct blobstore *store, const char *name, const char *wanted)
{
	const char *text = blob_text(blobstore_label(store), name, strlen(wanted));

	return text && strcmp(text, wanted) == 0;
}
