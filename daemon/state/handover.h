/* The settings, from a daemon to its successor. For the control thread. */
#pragma once

#include "core/heritage.h"
#include "state/state.h"

/* Each setting, and the folder if there is one. */
int state_bequeath(struct heritage *heritage, struct error *error);
/* The calls that have changed since. */
void state_bequeath_revised(struct heritage *heritage);
/* Fails if any setting has come, gone, been lost or returned since. */
int state_check_bequest(struct error *error);

/* In place of state_open_await(). `folder` may be NULL. Writes nothing. */
int state_inherit(struct heritage *heritage, const char *folder, struct error *error);
int state_inherit_revised(struct heritage *heritage, struct error *error);
