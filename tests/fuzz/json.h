/* JSON for the seeds of the targets that take calls. */
#pragma once

#include "rpc/codec.h"

/* A new object with "method" and "params". Without `whole`, only what is required is given. */
json_t *example_call(enum api_method method, bool whole);
/* Adds it to the seed, and takes the reference. */
void seed_json(json_t *json);

/* Decodes the parameters. If they are good, checks that they survive being saved and read again. */
void check_params(const char *method_name, json_t *params);
