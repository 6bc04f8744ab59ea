/* What every other header needs: the C library's types, BSD's lists, and a few macros. */
#pragma once

#include <assert.h>
#include <bsd/sys/queue.h>
#include <errno.h>
#include <inttypes.h>
#ifndef __cplusplus
#include <stdatomic.h>
#endif
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define PAGE_BYTES (4 * KIB)
#define HUGE_PAGE_BYTES (2 * MIB)
#define CACHE_LINE_BYTES 64

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* For a value that stands alone: nothing else is published through it. */
#define LOAD_RELAXED(object) atomic_load_explicit(object, memory_order_relaxed)
#define STORE_RELAXED(object, value) atomic_store_explicit(object, value, memory_order_relaxed)
