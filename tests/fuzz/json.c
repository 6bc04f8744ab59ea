#include "tests/fuzz/json.h"

#include <stdlib.h>

#include "rpc/methods/call.h"
#include "tests/fuzz/harness.h"

enum { DUMP_FLAGS = JSON_COMPACT | JSON_ENCODE_ANY, LOAD_FLAGS = JSON_DECODE_ANY | JSON_ALLOW_NUL };

static json_t *example_of(const struct rpc_type *type, bool whole);

static json_t *example_object(const struct rpc_type *type, bool whole)
{
	json_t *object = json_object();

	for (const struct rpc_field *field = type->fields; field->name; field++)
		if (field->required || (whole && !field->must_be_off))
			json_object_set_new(object, field->name, example_of(field->type, whole));
	return object;
}

static json_t *example_of(const struct rpc_type *type, bool whole)
{
	switch (type->kind) {
	case RPC_KIND_BOOL:
		return json_true();
	case RPC_KIND_INTEGER:
		return json_integer(whole ? type->maximum : type->minimum);
	case RPC_KIND_PORT:
		return json_integer(4420);
	case RPC_KIND_UUID:
		return json_string("3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52");
	case RPC_KIND_ENUM:
		return json_string(type->values[0]);
	case RPC_KIND_LIST:
		return json_pack("[o]", example_of(type->item, whole));
	case RPC_KIND_OBJECT:
		return example_object(type, whole);
	case RPC_KIND_STRING_MAP:
		return json_pack("{ss}", "key", "text");
	default:
		return json_string("text");
	}
}

json_t *example_call(enum api_method method, bool whole)
{
	return json_pack("{ss so}", "method", rpc_methods[method].name, "params",
			 example_of(rpc_methods[method].params, whole));
}

void seed_json(json_t *json)
{
	char *text = json_dumps(json, DUMP_FLAGS);

	CHECK(text);
	seed_text(text);
	free(text);
	json_decref(json);
}

void check_params(const char *method_name, json_t *params)
{
	struct arena arena = {0};
	enum api_method index;
	struct error error;
	void *decoded;

	if (rpc_method_find(method_name, &index, &error))
		return;

	const struct rpc_method *method = &rpc_methods[index];
	if (rpc_decode_params(method, params, &arena, &decoded, &error) == 0 && decoded) {
		json_t *saved = rpc_encode(method->params, decoded);

		CHECK_OK(rpc_decode_params(method, saved, &arena, &decoded, &error), &error);

		json_t *again = rpc_encode(method->params, decoded);
		CHECK(json_equal(saved, again));
		json_decref(again);
		json_decref(saved);
	}
	arena_free(&arena);
}

/* Mutation */

static size_t below(unsigned int *seed, size_t limit)
{
	return (size_t)rand_r(seed) % limit;
}

/* Any spelling of any key of the type, or of a type within it. */
static const char *any_key(const struct rpc_type *type, unsigned int *seed)
{
	size_t count = 0;

	while (type->fields[count].name)
		count++;
	if (count == 0)
		return "id";

	const struct rpc_field *field = &type->fields[below(seed, count)];
	if (field->type->kind == RPC_KIND_OBJECT && below(seed, 2))
		return any_key(field->type, seed);
	return field->aliases && *field->aliases && below(seed, 2) ? *field->aliases : field->name;
}

static json_t *any_value(unsigned int *seed)
{
	static const char *const values[] = {
		"null",
		"true",
		"false",
		"0",
		"1",
		"-1",
		"256",
		"65536",
		"4294967296",
		"-2147483649",
		"9223372036854775807",
		"-9223372036854775808",
		"1e6",
		"0.5",
		"1e300",
		"-1e19",
		"\"\"",
		"\"a\\u0000b\"",
		"\"\\ud83d\\ude00\"",
		"[]",
		"[[]]",
		"[null]",
		"{}",
		"\"00000000-0000-0000-0000-000000000000\"",
	};
	char text[4200];
	size_t length = below(seed, below(seed, 4) ? 100 : sizeof(text));

	if (below(seed, 8))
		return json_loads(values[below(seed, ARRAY_SIZE(values))], LOAD_FLAGS, NULL);
	memset(text, 'x', length);
	return json_sprintf("%.*sé", (int)length, text);
}

/* Changes one member, somewhere in it. Returns false if it can have none. */
static bool change(json_t *json, const struct rpc_type *keys, unsigned int *seed)
{
	size_t count = json_array_size(json) + json_object_size(json);
	size_t index = below(seed, count + 1);
	const char *name = json_string_value(json_object_get(json, "method"));
	void *member = json_object_iter(json);
	enum api_method method;

	if (!json_is_array(json) && !json_is_object(json))
		return false;
	if (name && rpc_method_find(name, &method, &(struct error){0}) == 0)
		keys = rpc_methods[method].params;
	for (size_t i = 0; member && i < index; i++)
		member = json_object_iter_next(json, member);

	json_t *child = member ? json_object_iter_value(member) : json_array_get(json, index);
	if (below(seed, 8) && change(child, keys, seed))
		return true;
	if (json_is_array(json) && child && below(seed, 2))
		json_array_remove(json, index);
	else if (json_is_array(json))
		json_array_insert_new(json, index, child ? json_deep_copy(child) : any_value(seed));
	else if (member && below(seed, 4) == 0)
		json_object_del(json, json_object_iter_key(member));
	else if (member)
		json_object_iter_set_new(json, member, any_value(seed));
	else
		json_object_set_new(json, any_key(keys, seed), any_value(seed));
	return true;
}

size_t fuzz_mutate_json(uint8_t *bytes, size_t count, size_t room, unsigned int seed)
{
	json_t *json = below(&seed, 3) ? json_loadb((char *)bytes, count, LOAD_FLAGS, NULL) : NULL;
	const struct rpc_type *keys = rpc_methods[below(&seed, API_METHOD_COUNT)].params;
	size_t length = change(json, keys, &seed) ? json_dumpb(json, NULL, 0, DUMP_FLAGS) : 0;

	length = length && length <= room ? json_dumpb(json, (char *)bytes, room, DUMP_FLAGS)
					  : LLVMFuzzerMutate(bytes, count, room);
	json_decref(json);
	return length;
}
