/* Where the daemon writes the secrets that calls give it inline. For the control thread. */
#pragma once

#include "core/util.h"

/* Without a state, they lie in a folder that is named after this path. */
void secrets_keep_beside(const char *path);
/* False in a program that has neither a state nor such a path. */
bool secrets_have_folder(void);
/* An absolute path that ends in a slash, for free(). NULL if there is none, or memory is out. */
char *secrets_folder(void);
