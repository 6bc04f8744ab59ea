/* What ThreadSanitizer cannot see for itself. In any other build all of this is empty. */
#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#include <stddef.h>

/* A task has its own call stack. A switch orders the two sides, since they share a thread. */
#define TSAN_CREATE_FIBER() __tsan_create_fiber(0)
#define TSAN_DESTROY_FIBER(fiber) __tsan_destroy_fiber(fiber)
#define TSAN_CURRENT_FIBER() __tsan_get_current_fiber()
#define TSAN_SWITCH_TO_FIBER(fiber) __tsan_switch_to_fiber(fiber, 0)

/*
 * The two ends of an ordering that DPDK, the kernel or a device really makes. They order nothing
 * themselves, so each use says what does.
 */
#define TSAN_RELEASE(object) __tsan_release((void *)(object))
#define TSAN_ACQUIRE(object) __tsan_acquire((void *)(object))

/* The runtime has these, though its header does not. */
void __tsan_ignore_thread_begin(void);
void __tsan_ignore_thread_end(void);
void __tsan_read_range(const void *address, size_t bytes);

/*
 * Around a store to a disk's bytes, which are a medium and not the program's state: hosts may use
 * one block through two reactors at once. No access between the two is checked, so a copy
 * declares its source first.
 */
#define TSAN_BEGIN_MEDIUM_STORE() __tsan_ignore_thread_begin()
#define TSAN_END_MEDIUM_STORE() __tsan_ignore_thread_end()
#define TSAN_READ(address, bytes) __tsan_read_range(address, bytes)
#else
#define TSAN_CREATE_FIBER() NULL
#define TSAN_DESTROY_FIBER(fiber) ((void)0)
#define TSAN_CURRENT_FIBER() NULL
#define TSAN_SWITCH_TO_FIBER(fiber) ((void)0)
#define TSAN_RELEASE(object) ((void)0)
#define TSAN_ACQUIRE(object) ((void)0)
#define TSAN_BEGIN_MEDIUM_STORE() ((void)0)
#define TSAN_END_MEDIUM_STORE() ((void)0)
#define TSAN_READ(address, bytes) ((void)0)
#endif
