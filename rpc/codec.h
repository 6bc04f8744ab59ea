#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/error.h"

#include <jansson.h>

/* Converts between JSON and the structs of api.h, led by tables that the schema generates. */

enum rpc_kind {
	RPC_KIND_BOOL,
	RPC_KIND_INTEGER,
	RPC_KIND_STRING,
	RPC_KIND_PORT, /* a string that may be sent as a number */
	RPC_KIND_UUID,
	RPC_KIND_ENUM,
	RPC_KIND_LIST,
	RPC_KIND_OBJECT,
	RPC_KIND_JSON,
	RPC_KIND_STRING_MAP,
};

struct rpc_type {
	enum rpc_kind kind;
	size_t size;			/* of the C value; 0 if there is none */
	int64_t minimum, maximum;	/* of an integer */
	const char *const *values;	/* of an enum; ends with NULL */
	const struct rpc_type *item;	/* of a list */
	const struct rpc_field *fields; /* of an object; ends with a nameless one */
};

struct rpc_field {
	const char *name;
	const char *const *aliases; /* NULL, or ends with NULL */
	const struct rpc_type *type;
	const char *must_be_off; /* why only 0, false or "" is accepted */
	bool required;
	bool stored;  /* it has a member at `offset`; otherwise it is checked and dropped */
	bool flagged; /* it has a has_NAME at `flag_offset` */
	size_t offset;
	size_t flag_offset;
	int64_t default_number;
	const char *default_text;
};

/* The layout that every `struct api_T_list` has. */
struct rpc_list {
	char *items;
	size_t count;
};

struct rpc_method {
	const char *name;
	const char *const *aliases;    /* ends with NULL */
	const struct rpc_type *params; /* never NULL */
	const struct rpc_type *result; /* NULL if the result is the constant true */
	bool before_init;	       /* may be called before framework_start_init */
	bool transient;		       /* changes no setting */
	/*
	 * If the code is not 0, the two replace a failed handler's errno and its strerror(). An
	 * empty phrase means that the handler's own text leads the message.
	 */
	int error_code;
	const char *error_phrase;
};

struct rpc_call;

extern const struct rpc_method rpc_methods[API_METHOD_COUNT];

/* Calls the method's handler. `result` points to `result->size` zeroed bytes. */
int rpc_invoke(enum api_method method, struct rpc_call *call, const void *params, void *result);

/*
 * Builds the method's parameter struct in the arena. Its strings point into `params`, which may
 * be NULL and must outlive it. Returns -EINVAL for bad parameters, or -ENOMEM.
 */
int rpc_decode_params(const struct rpc_method *method, json_t *params, struct arena *arena,
		      void **out, struct error *error);

/*
 * Returns a new reference, or NULL when memory is out. A NULL type gives true. A value of the
 * type `json` gives up its reference to the result.
 */
json_t *rpc_encode(const struct rpc_type *type, const void *value);

/* Like json_string(), but replaces each byte that is not UTF-8 rather than failing. */
json_t *rpc_encode_text(const char *text);
