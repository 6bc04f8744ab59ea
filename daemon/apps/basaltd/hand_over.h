/* An upgrade, as the old daemon makes it. docs/upgrading.md has the steps. */
#pragma once

#include "rpc/server/socket_file.h"

/* Lets clients ask for one. Both arguments must last. */
void hand_over_allow(char **arguments, struct socket_file *socket);
/* For a daemon that is to stop. Returns when no upgrade is under way, or never if one succeeds. */
void hand_over_abandon_await(void);
