#pragma once

#include "core/util.h"

/* A UUID that passes by value. All zero means "none". */
struct uuid {
	uint8_t bytes[16];
};

struct uuid_text {
	char text[37];
};

struct uuid uuid_random(void);
/* The same parent and name always give the same UUID. */
struct uuid uuid_derive(struct uuid parent, const char *name);
bool uuid_from_text(const char *text, struct uuid *uuid);
struct uuid_text uuid_to_text(struct uuid uuid);
bool uuid_is_set(struct uuid uuid);
bool uuid_equal(struct uuid a, struct uuid b);
