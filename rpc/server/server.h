/* Accepts RPC clients on the control thread, and gives each a task. */
#pragma once

#include "core/heritage.h"

/* Takes a listening socket that does not block. */
int rpc_server_start(int fd, struct error *error);
/* Accepts no more. The connected clients go when tasks_cancel_waits() is called. */
void rpc_server_stop(void);

/* The socket that it listens on. */
int rpc_server_socket(void);
/*
 * Once the gate has handed over: each client, when it has had its answers, with what it has sent
 * since. One that is not ready by the deadline is left out. The process must then end.
 */
void rpc_server_bequeath_await(struct heritage *heritage, uint64_t deadline);
void rpc_server_inherit(struct heritage *heritage);
