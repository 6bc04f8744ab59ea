/* An upgrade, as the successor makes it. docs/upgrading.md has the steps. */
#pragma once

#include "rpc/server/socket_file.h"

/* Returns past the commit point, with hosts being served. Short of that, it ends the process. */
void take_over_await(const char *state_folder, struct socket_file *socket);
/* Opens what the predecessor lets go of, and then serves RPC. */
int take_over_finish_await(struct error *error);
