/*
 * Each reactor's pool of I/O buffers. It grows on demand and shrinks when idle. A buffer is
 * aligned to its size rounded up to a power of two, holds whatever was in it last, and goes back
 * on the reactor that it came from.
 */
#pragma once

#include "core/util.h"

enum { BUFFER_MAX_BYTES = 1 * MIB };

/* A reactor calls these for itself. */
void buffer_pool_start(size_t limit_bytes);
void buffer_pool_stop(void);

/* NULL when the pool is at its limit: wait, and take on no more work. */
void *buffer_take(size_t bytes);
/* NULL when half of the pool is in use: for a buffer that the caller can do without. */
void *buffer_take_spare(size_t bytes);
/* NULL at twice the limit: for data that is on its way, and is better kept than refused. */
void *buffer_take_overdrawn(size_t bytes);
/* May pass the limit, for work that is already accepted. NULL only when the machine refuses. */
void *buffer_take_urgent(size_t bytes);
void buffer_release(void *buffer);
/* For a buffer that hardware may still use: it stops counting, and is never handed out again. */
void buffer_forsake(void *buffer);
/* A buffer that stands ready for data is no work in hand, and does not count until it is. */
void buffer_set_standing(void *buffer, bool standing);

size_t buffer_bytes_in_use(void);
