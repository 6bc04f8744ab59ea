/* Which kinds of DMA engine the operator wants, and the one in use. For the control thread. */
#pragma once

#include "api/api.h"
#include "core/arena.h"
#include "core/error.h"

/* Unless engines are in use, gives one to each reactor that can have one. None is no error. */
int accel_enable_await(enum api_accel_module module, struct error *error);
int accel_disable_await(enum api_accel_module module, struct error *error);
/* Lets go of the engines for good, and keeps the settings. */
void accel_stop_await(void);

/* "software" if no engine is in use. */
const char *accel_module_in_use(void);
void accel_report(struct arena *arena, struct api_accel_stats *report);
void accel_describe(struct api_sink *sink);
