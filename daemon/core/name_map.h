#pragma once

#include <bsd/sys/tree.h>

#include "core/util.h"

/* Objects by name. Entries lie in their objects, so adding allocates nothing. Zeroed is empty. */
struct name_entry {
	RB_ENTRY(name_entry) node;
	const char *name;
};

RB_HEAD(name_map, name_entry);

/* Returns the entry that already has the name, or NULL when this one was added. */
struct name_entry *name_map_add(struct name_map *map, struct name_entry *entry, const char *name);
void name_map_remove(struct name_map *map, struct name_entry *entry);
struct name_entry *name_map_find(struct name_map *map, const char *name);
/* The first whose name is this one or sorts after it, and the next in that order; or NULL. */
struct name_entry *name_map_from(struct name_map *map, const char *name);
struct name_entry *name_map_next(struct name_entry *entry);
