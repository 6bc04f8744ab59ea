/*
 * `basalt-fuzz --target=NAME [--brief] [LIBFUZZER FLAG]... [CORPUS FOLDER | INPUT FILE]...`
 *
 * libFuzzer runs as a task of the control thread, beside real reactors, so a target may suspend.
 * The target's seeds join any corpus. With BASALT_FUZZ_LOG set, the log goes to standard error.
 */
#pragma once

#include <jansson.h>
#include <string.h>

#include "core/task.h"

/* What is left of an input. Taking more than there is gives zeroes. */
struct input {
	const uint8_t *at;
	size_t left;
};

struct fuzz_target {
	const char *name;
	/* Leaves nothing behind that could change what the next input does. */
	void (*run_await)(struct input input);
	/* Builds each seed with the seed_ functions. */
	void (*seed_await)(void);
	size_t max_bytes;
	unsigned int brief_runs; /* about two seconds' worth */

	/* Optional. */
	void (*start_await)(void);
	size_t (*mutate)(uint8_t *bytes, size_t count, size_t room, unsigned int seed);
	unsigned int reactors;

	struct fuzz_target *next;
};

void fuzz_target_register(struct fuzz_target *target);

/* The name is that of the file, without its fuzz_. */
#define FUZZ_TARGET(name, ...)                                           \
	__attribute__((constructor)) static void register_target(void)   \
	{                                                                \
		static struct fuzz_target target = {#name, __VA_ARGS__}; \
		fuzz_target_register(&target);                           \
	}

/* A failure is a finding, like a crash. */
#define CHECK(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
/* For a function that returns 0 or fills in `error`. */
#define CHECK_OK(result, error) \
	((result) == 0 ? (void)0 : fuzz_fail(__FILE__, __LINE__, (error)->text))
_Noreturn void fuzz_fail(const char *file, int line, const char *text);

/* Takes up to `count` bytes off the front. */
struct input input_take(struct input *input, size_t count);
void input_read(struct input *input, void *to, size_t count);
uint8_t input_u8(struct input *input);
uint16_t input_u16(struct input *input);
/* Up to the next NUL, in an allocation of just that size, which the caller frees. */
char *input_text(struct input *input);

/* Each adds to the seed that seed_end() finishes. */
void seed_bytes(const void *bytes, size_t count);
void seed_u8(uint8_t number);
void seed_u16(uint16_t number);
/* Without its NUL. */
void seed_text(const char *text);
void seed_end(void);

/* Returns when no thread has work left, short of what waits for a timer. */
void fuzz_settle_await(void);
/* An empty folder, which is removed at the end unless there is a finding. */
const char *fuzz_folder(void);
/* Replaces the file's content. */
void fuzz_write_file(const char *path, const void *bytes, size_t count);

/*
 * Calls an RPC method, with parameters in JSON that has ' for ". They must never come from an
 * input. No other call reaches its handler: see stand_ins.c.
 */
int fuzz_try_call_await(const char *method, const char *params, struct error *error);
/* The same, and it must succeed. */
void fuzz_call_await(const char *method, const char *params);

/* A `mutate` for inputs that are JSON, which mostly keeps them so. */
size_t fuzz_mutate_json(uint8_t *bytes, size_t count, size_t room, unsigned int seed);

/* libFuzzer's own. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t count, size_t room);
