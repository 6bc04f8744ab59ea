#pragma once

#include "core/util.h"

/* Allocations that are freed together. A zeroed arena is empty. */
struct arena {
	struct arena_block *blocks;
	bool exhausted; /* an allocation has failed, so whatever was built here has gaps */
};

/* Each returns NULL when memory is out. Memory comes zeroed. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
const char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);

/* Makes room in a struct of `items` and `count`, and says whether that worked. */
#define ARENA_LIST(arena, list, room) \
	(((list)->items = arena_alloc(arena, room, sizeof(*(list)->items))) != NULL)

void arena_free(struct arena *arena);
