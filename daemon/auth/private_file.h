/* Files that hold secrets. Both calls block. */
#pragma once

#include <sys/types.h>

#include "core/error.h"

enum { PRIVATE_FILE_BYTES_MAX = 4 * KIB };

/* Returns its length. Refuses a file that another user could read or change. */
ssize_t private_file_read(const char *path, char text[PRIVATE_FILE_BYTES_MAX], struct error *error);
/* Makes its folder if need be. The file is whole and on disk, or else as it was. */
int private_file_write(const char *path, const char *text, struct error *error);
