#pragma once

#include "core/util.h"

__BEGIN_DECLS

/* Why a control operation failed: the object, the bad value and the cure. Users read this. */
struct error {
	char text[1024];
};

/* Both return `code`, a negative errno, so that a failure is one statement. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3);
int error_prefix(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3);

static inline int error_no_memory(struct error *error)
{
	error_set(error, -ENOMEM, "the daemon is out of memory; free some and try again");
	return -ENOMEM;
}

__END_DECLS
