/*
 * The target, from a daemon to its successor. For the control thread.
 *
 * A pause needs nothing of the hosts. Commands that are at a device end, and every other passes on
 * as it is: half received, waiting for its data, or done and not yet answered.
 */
#pragma once

#include "core/heritage.h"

/* Before the pause: the listening sockets. */
void nvmf_bequeath_ports(struct heritage *heritage);

/*
 * Returns when no command is at a device. The daemon's own hosts go on unless `own_too`, since the
 * others' I/O may pass through them. nvmf_resume() must follow a failure too.
 */
int nvmf_pause_await(bool own_too, uint64_t deadline, struct error *error);
void nvmf_resume(void);

/* Straight after a pause of all. */
void nvmf_bequeath(struct heritage *heritage);
/* Once the successor has those: closes the connections and listeners that it could not be given. */
void nvmf_let_go_await(uint64_t deadline);

/* Leaves the target paused, and has touched no socket. */
int nvmf_inherit(struct heritage *heritage, struct error *error);
