/* From structs to JSON. */
#include "rpc/codec.h"

#include <stdlib.h>
#include <string.h>

#include "core/utf8.h"

static int64_t load_number(const struct rpc_type *type, const void *value)
{
	bool is_signed = type->minimum < 0;

	switch (type->size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)value;
	case sizeof(uint16_t):
		return *(const uint16_t *)value;
	case sizeof(uint32_t):
		return is_signed ? *(const int32_t *)value : (int64_t)(*(const uint32_t *)value);
	default:
		/* jansson's integers are signed, so a huge unsigned one saturates. */
		return is_signed || *(const int64_t *)value >= 0 ? *(const int64_t *)value
								 : INT64_MAX;
	}
}

json_t *rpc_encode_text(const char *text)
{
	static const char replacement[] = "\xef\xbf\xbd"; /* U+FFFD */
	json_t *json = json_string(text);

	if (json)
		return json;

	char *repaired = calloc(strlen(text) + 1, strlen(replacement));
	if (!repaired)
		return NULL;
	for (char *end = repaired; *text;) {
		size_t length = utf8_character_length(text);

		end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
		text += MAX(length, 1);
	}
	json = json_string(repaired);
	free(repaired);
	return json;
}

static bool is_present(const struct rpc_field *field, const char *object)
{
	const void *member = object + field->offset;

	if (field->flagged)
		return *(const bool *)(object + field->flag_offset);

	switch (field->type->kind) {
	case RPC_KIND_STRING:
	case RPC_KIND_PORT:
		return *(const char *const *)member != NULL;
	case RPC_KIND_JSON:
		return *(void *const *)member != NULL;
	case RPC_KIND_UUID:
		return uuid_is_set(*(const struct uuid *)member);
	default:
		return true;
	}
}

static json_t *encode_list(const struct rpc_type *type, const void *value)
{
	json_t *array = json_array();
	struct rpc_list list;

	memcpy(&list, value, sizeof(list));
	for (size_t i = 0; i < list.count; i++) {
		json_t *item = rpc_encode(type->item, list.items + i * type->item->size);

		if (json_array_append_new(array, item)) {
			json_decref(array);
			return NULL;
		}
	}
	return array;
}

static json_t *encode_object(const struct rpc_type *type, const char *value)
{
	json_t *object = json_object();

	for (const struct rpc_field *field = type->fields; field->name; field++) {
		if (!field->stored || !is_present(field, value))
			continue;

		json_t *member = rpc_encode(field->type, value + field->offset);
		if (json_object_set_new_nocheck(object, field->name, member)) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

static json_t *encode_string_map(const struct api_string_map *map)
{
	json_t *object = json_object();

	for (size_t i = 0; i < map->count; i++) {
		if (json_object_set_new(object, map->items[i].key,
					rpc_encode_text(map->items[i].value))) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

json_t *rpc_encode(const struct rpc_type *type, const void *value)
{
	if (!type)
		return json_true();

	switch (type->kind) {
	case RPC_KIND_BOOL:
		return json_boolean(*(const bool *)value);
	case RPC_KIND_INTEGER:
		return json_integer(load_number(type, value));
	case RPC_KIND_STRING:
	case RPC_KIND_PORT: {
		const char *text = *(const char *const *)value;

		return text ? rpc_encode_text(text) : json_null();
	}
	case RPC_KIND_UUID:
		return json_string(uuid_to_text(*(const struct uuid *)value).text);
	case RPC_KIND_ENUM:
		return json_string(type->values[load_number(type, value)]);
	case RPC_KIND_LIST:
		return encode_list(type, value);
	case RPC_KIND_OBJECT:
		return encode_object(type, value);
	case RPC_KIND_STRING_MAP:
		return encode_string_map(value);
	case RPC_KIND_JSON:
		break;
	}

	json_t *json = *(void *const *)value;
	return json ? json : json_null();
}
