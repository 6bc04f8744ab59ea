/* Accepts RPC clients on the control thread, and gives each a task. */
#pragma once

#include "core/error.h"

/* Takes a listening socket that does not block. */
int rpc_server_start(int fd, struct error *error);
/* Accepts no more. The connected clients go when tasks_cancel_waits() is called. */
void rpc_server_stop(void);
