#include "core/uuid.h"

#include <string.h>
#include <uuid/uuid.h>

struct uuid uuid_random(void)
{
	struct uuid uuid;

	uuid_generate_random(uuid.bytes);
	return uuid;
}

struct uuid uuid_derive(struct uuid parent, const char *name)
{
	struct uuid uuid;

	uuid_generate_sha1(uuid.bytes, parent.bytes, name, strlen(name));
	return uuid;
}

bool uuid_from_text(const char *text, struct uuid *uuid)
{
	return uuid_parse(text, uuid->bytes) == 0;
}

struct uuid_text uuid_to_text(struct uuid uuid)
{
	struct uuid_text text;

	uuid_unparse_lower(uuid.bytes, text.text);
	return text;
}

bool uuid_is_set(struct uuid uuid)
{
	return !uuid_is_null(uuid.bytes);
}

bool uuid_equal(struct uuid a, struct uuid b)
{
	return memcmp(a.bytes, b.bytes, sizeof(a.bytes)) == 0;
}
