/* Each step of core/front_end.h, for all that the daemon has beside its NVMe-oF target. */
#pragma once

#include "core/front_end.h"

void front_ends_started(void);
void front_ends_stop_await(void);

int front_ends_check_upgrade(bool force, struct error *error);
void front_ends_bequeath_listeners(struct heritage *heritage);
void front_ends_pause(void);
int front_ends_drain_await(uint64_t deadline, struct error *error);
void front_ends_bequeath(struct heritage *heritage);
int front_ends_inherit(struct heritage *heritage, struct error *error);
void front_ends_resume(void);
void front_ends_let_go(void);
