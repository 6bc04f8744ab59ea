/* From JSON to structs, with a message that says what is wrong and where. */
#include "rpc/codec.h"

#include <bsd/string.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/suggest.h"
#include "core/utf8.h"

enum { LONGEST_STRING = 4095, LONGEST_QUOTE = 80 };

struct decoder {
	struct arena *arena;
	struct error *error;
	char path[256]; /* where the current value is, as in "params.names[2]" */
};

/* A fragment of an error message, which passes by value. */
struct phrase {
	char text[640];
};

/* Booleans, enums and integers differ only in width. */
static void store_number(const struct rpc_type *type, int64_t number, void *out)
{
	switch (type->size) {
	case sizeof(uint8_t):
		*(uint8_t *)out = (uint8_t)number;
		break;
	case sizeof(uint16_t):
		*(uint16_t *)out = (uint16_t)number;
		break;
	case sizeof(uint32_t):
		*(uint32_t *)out = (uint32_t)number;
		break;
	default:
		*(int64_t *)out = number;
	}
}

/* Errors */

static struct phrase quote(const char *text)
{
	struct phrase quoted;
	size_t length = strnlen(text, LONGEST_QUOTE);

	while (length > 0 && !utf8_character_length(text + length))
		length--;
	snprintf(quoted.text, sizeof(quoted.text), "\"%.*s%s\"", (int)length, text,
		 text[length] ? "..." : "");
	return quoted;
}

static struct phrase describe(const json_t *json)
{
	struct phrase described = {0};

	if (json_is_string(json))
		return quote(json_string_value(json));
	if (json_is_object(json))
		return (struct phrase){"an object"};
	if (json_is_array(json))
		return (struct phrase){"a list"};
	json_dumpb(json, described.text, sizeof(described.text) - 1,
		   JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	return described;
}

static void append_choice(struct phrase *choices, const char *choice)
{
	if (choices->text[0])
		strlcat(choices->text, ", ", sizeof(choices->text));
	strlcat(choices->text, choice, sizeof(choices->text));
}

static int refuse(struct decoder *decoder, const json_t *json, const char *expected)
{
	return error_set(decoder->error, -EINVAL, "%s must be %s, not %s", decoder->path, expected,
			 describe(json).text);
}

static int refuse_key(struct decoder *decoder, const struct rpc_type *type, const char *key)
{
	struct suggestion suggestion = {.typed = key};
	struct phrase choices = {0};

	for (const struct rpc_field *field = type->fields; field->name; field++) {
		suggestion_offer(&suggestion, field->name);
		if (field->stored)
			append_choice(&choices, field->name);
	}
	if (suggestion.nearest)
		return error_set(decoder->error, -EINVAL, "%s has the unknown key %s%s",
				 decoder->path, quote(key).text, suggestion_hint(&suggestion));
	return error_set(decoder->error, -EINVAL, "%s has the unknown key %s; remove it%s%s",
			 decoder->path, quote(key).text, choices.text[0] ? ", or use one of " : "",
			 choices.text);
}

/* Decoding. Throughout, a NULL `out` means that the value is checked and dropped. */

static int decode(struct decoder *decoder, const struct rpc_type *type, json_t *json, void *out);

/* Some encoders write every number as a real, as in 1e+06. */
static bool whole_number(const json_t *json, int64_t *number)
{
	const double largest_exact = 0x1p53;
	double real = json_real_value(json);

	*number = json_integer_value(json);
	if (!json_is_real(json) || real > largest_exact || real < -largest_exact)
		return json_is_integer(json);
	*number = (int64_t)real;
	return (double)*number == real;
}

static int decode_bool(struct decoder *decoder, json_t *json, bool *out)
{
	if (!json_is_boolean(json))
		return refuse(decoder, json, "true or false");
	if (out)
		*out = json_is_true(json);
	return 0;
}

static int decode_integer(struct decoder *decoder, const struct rpc_type *type, json_t *json,
			  void *out)
{
	int64_t number;

	if (!whole_number(json, &number) || number < type->minimum || number > type->maximum) {
		char expected[64];

		snprintf(expected, sizeof(expected), "an integer from %" PRId64 " to %" PRId64,
			 type->minimum, type->maximum);
		return refuse(decoder, json, expected);
	}
	if (out)
		store_number(type, number, out);
	return 0;
}

static int decode_string(struct decoder *decoder, json_t *json, const char **out)
{
	if (!json_is_string(json))
		return refuse(decoder, json, "a string");
	if (json_string_length(json) > LONGEST_STRING)
		return error_set(decoder->error, -EINVAL,
				 "%s is %zu bytes long; shorten it to %d or fewer", decoder->path,
				 json_string_length(json), LONGEST_STRING);
	if (out)
		*out = json_string_value(json);
	return 0;
}

static int decode_port(struct decoder *decoder, json_t *json, const char **out)
{
	int64_t number;

	if (json_is_string(json))
		return decode_string(decoder, json, out);
	if (!whole_number(json, &number))
		return refuse(decoder, json, "a string or an integer");
	if (!out)
		return 0;
	*out = arena_printf(decoder->arena, "%" PRId64, number);
	return *out ? 0 : error_no_memory(decoder->error);
}

static int decode_uuid(struct decoder *decoder, json_t *json, struct uuid *out)
{
	struct uuid uuid;

	if (!json_is_string(json) || !uuid_from_text(json_string_value(json), &uuid))
		return refuse(decoder, json, "a UUID such as 3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52");
	if (out)
		*out = uuid;
	return 0;
}

static int decode_enum(struct decoder *decoder, const struct rpc_type *type, json_t *json,
		       void *out)
{
	struct phrase choices = {0};

	for (int64_t i = 0; type->values[i]; i++) {
		if (json_is_string(json) && !strcasecmp(json_string_value(json), type->values[i])) {
			if (out)
				store_number(type, i, out);
			return 0;
		}
		append_choice(&choices, type->values[i]);
	}
	return error_set(decoder->error, -EINVAL, "%s must be one of %s, not %s", decoder->path,
			 choices.text, describe(json).text);
}

static int decode_list(struct decoder *decoder, const struct rpc_type *type, json_t *json,
		       void *out)
{
	struct rpc_list list = {.count = json_array_size(json)};
	size_t parent = strlen(decoder->path);

	if (!json_is_array(json))
		return refuse(decoder, json, "a list");
	if (out && list.count) {
		list.items = arena_alloc(decoder->arena, list.count, type->item->size);
		if (!list.items)
			return error_no_memory(decoder->error);
		memcpy(out, &list, sizeof(list));
	}
	for (size_t i = 0; i < list.count; i++) {
		snprintf(decoder->path + parent, sizeof(decoder->path) - parent, "[%zu]", i);

		int rc = decode(decoder, type->item, json_array_get(json, i),
				list.items ? list.items + i * type->item->size : NULL);
		if (rc)
			return rc;
	}
	decoder->path[parent] = '\0';
	return 0;
}

/* Its values may be secrets, so no error shows one. */
static int decode_string_map(struct decoder *decoder, json_t *json, struct api_string_map *out)
{
	struct api_string_map map = {0};
	const char *key;
	json_t *member;

	if (!json_is_object(json))
		return error_set(decoder->error, -EINVAL, "%s must be an object of strings",
				 decoder->path);
	if (!ARENA_LIST(decoder->arena, &map, json_object_size(json)))
		return error_no_memory(decoder->error);
	json_object_foreach(json, key, member) {
		const char *value = json_string_value(member);

		if (!value || strlen(value) != json_string_length(member) ||
		    MAX(strlen(key), strlen(value)) > LONGEST_STRING)
			return error_set(decoder->error, -EINVAL,
					 "%s has %s, whose value must be a string of at most %d "
					 "bytes, with no NUL",
					 decoder->path, quote(key).text, LONGEST_STRING);
		map.items[map.count++] = (struct api_string_pair){key, value};
	}
	if (out)
		*out = map;
	return 0;
}

static bool has_spelling(const struct rpc_field *field, const char *key)
{
	for (const char *const *alias = field->aliases; alias && *alias; alias++)
		if (!strcmp(*alias, key))
			return true;
	return !strcmp(field->name, key);
}

static bool has_key(const struct rpc_type *type, const char *key)
{
	for (const struct rpc_field *field = type->fields; field->name; field++)
		if (has_spelling(field, key))
			return true;
	return false;
}

static bool is_given(const json_t *object, const char *key)
{
	const json_t *member = json_object_get(object, key);

	return member && !json_is_null(member);
}

/* Sets `key` to the spelling under which the field was given, or to NULL. */
static int find_key(struct decoder *decoder, const struct rpc_field *field, const json_t *object,
		    const char **key)
{
	*key = is_given(object, field->name) ? field->name : NULL;
	for (const char *const *alias = field->aliases; alias && *alias; alias++) {
		if (!is_given(object, *alias))
			continue;
		if (*key)
			return error_set(decoder->error, -EINVAL,
					 "%s has both \"%s\" and \"%s\", which mean the same; "
					 "keep one",
					 decoder->path, *key, *alias);
		*key = *alias;
	}
	return 0;
}

static void store_default(const struct rpc_field *field, void *out)
{
	if (field->default_text)
		*(const char **)out = field->default_text;
	else if (field->default_number)
		store_number(field->type, field->default_number, out);
}

static bool is_on(const json_t *json)
{
	return json_is_true(json) || json_number_value(json) != 0 || json_string_length(json) ||
	       json_array_size(json) || json_object_size(json);
}

static int decode_field(struct decoder *decoder, const struct rpc_field *field,
			const json_t *object, char *out)
{
	void *member = out && field->stored ? out + field->offset : NULL;
	size_t parent = strlen(decoder->path);
	const char *key;

	int rc = find_key(decoder, field, object, &key);
	if (rc)
		return rc;
	if (!key && field->required)
		return error_set(decoder->error, -EINVAL, "%s lacks \"%s\", which is required",
				 decoder->path, field->name);
	if (!key) {
		if (member)
			store_default(field, member);
		return 0;
	}

	json_t *json = json_object_get(object, key);
	snprintf(decoder->path + parent, sizeof(decoder->path) - parent, ".%s", key);
	rc = decode(decoder, field->type, json, member);
	if (rc)
		return rc;
	/* A string here may be a key, which must not reach a log. */
	if (field->must_be_off && is_on(json))
		return error_set(decoder->error, -EINVAL, "%s is %s, but %s; leave it out",
				 decoder->path, json_is_string(json) ? "set" : describe(json).text,
				 field->must_be_off);
	if (member && field->flagged)
		*(bool *)(out + field->flag_offset) = true;
	decoder->path[parent] = '\0';
	return 0;
}

static int decode_object(struct decoder *decoder, const struct rpc_type *type, json_t *json,
			 void *out)
{
	const char *key;
	json_t *member;

	if (json && !json_is_object(json))
		return refuse(decoder, json, "an object");
	/* Unknown keys come first, since a misspelling also makes a key go missing. */
	json_object_foreach(json, key, member)
		if (!json_is_null(member) && !has_key(type, key))
			return refuse_key(decoder, type, key);
	for (const struct rpc_field *field = type->fields; field->name; field++) {
		int rc = decode_field(decoder, field, json, out);
		if (rc)
			return rc;
	}
	return 0;
}

/* The recursion is as deep as the schema's types, whatever the input. */
static int decode(struct decoder *decoder, const struct rpc_type *type, json_t *json, void *out)
{
	if (json_is_string(json) && strlen(json_string_value(json)) < json_string_length(json))
		return error_set(decoder->error, -EINVAL,
				 "%s has a NUL character after %s; remove it", decoder->path,
				 describe(json).text);

	switch (type->kind) {
	case RPC_KIND_BOOL:
		return decode_bool(decoder, json, out);
	case RPC_KIND_INTEGER:
		return decode_integer(decoder, type, json, out);
	case RPC_KIND_STRING:
		return decode_string(decoder, json, out);
	case RPC_KIND_PORT:
		return decode_port(decoder, json, out);
	case RPC_KIND_UUID:
		return decode_uuid(decoder, json, out);
	case RPC_KIND_ENUM:
		return decode_enum(decoder, type, json, out);
	case RPC_KIND_LIST:
		return decode_list(decoder, type, json, out);
	case RPC_KIND_OBJECT:
		return decode_object(decoder, type, json, out);
	case RPC_KIND_STRING_MAP:
		return decode_string_map(decoder, json, out);
	case RPC_KIND_JSON:
		assert(!out); /* the generator lets no handler receive it */
		break;
	}
	return 0;
}

int rpc_decode_params(const struct rpc_method *method, json_t *params, struct arena *arena,
		      void **out, struct error *error)
{
	struct decoder decoder = {.arena = arena, .error = error, .path = "params"};

	/* Clients say "no parameters" in all these ways. */
	if (json_is_null(params) || (json_is_array(params) && !json_array_size(params)))
		params = NULL;
	*out = NULL;
	if (method->params->size) {
		*out = arena_alloc(arena, 1, method->params->size);
		if (!*out)
			return error_no_memory(error);
	}
	return decode(&decoder, method->params, params, *out);
}
