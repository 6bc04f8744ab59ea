#include "core/name_map.h"

#include <string.h>

static int compare_names(const struct name_entry *a, const struct name_entry *b)
{
	return strcmp(a->name, b->name);
}

RB_GENERATE_INTERNAL(name_map, name_entry, node, compare_names, __attribute__((unused)) static)

struct name_entry *name_map_add(struct name_map *map, struct name_entry *entry, const char *name)
{
	entry->name = name;
	return RB_INSERT(name_map, map, entry);
}

void name_map_remove(struct name_map *map, struct name_entry *entry)
{
	RB_REMOVE(name_map, map, entry);
}

struct name_entry *name_map_find(struct name_map *map, const char *name)
{
	return RB_FIND(name_map, map, &(struct name_entry){.name = name});
}

struct name_entry *name_map_from(struct name_map *map, const char *name)
{
	return RB_NFIND(name_map, map, &(struct name_entry){.name = name});
}

struct name_entry *name_map_next(struct name_entry *entry)
{
	return RB_NEXT(name_map, NULL, entry);
}
