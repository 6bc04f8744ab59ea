/*
 * A way of serving devices, as the daemon starts, stops and upgrades it. For the control thread.
 * Each step is optional.
 */
#pragma once

#include "core/heritage.h"

struct front_end {
	/* The whole configuration has been loaded, or found missing. */
	void (*started)(void);
	/* Gives commands in flight a while to end, then removes everything. No setting changes. */
	void (*stop_await)(void);

	/* An upgrade's steps, in order. Fails if it would harm a host, unless that is forced. */
	int (*check_upgrade)(bool force, struct error *error);
	/* While hosts are served: what the successor needs as it restores the settings. */
	void (*bequeath_listeners)(struct heritage *heritage);
	/* No more commands start. Either `resume` or `let_go` follows. */
	void (*pause)(void);
	/* Returns when no command is at a device. */
	int (*drain_await)(uint64_t deadline, struct error *error);
	void (*bequeath)(struct heritage *heritage);
	/* In the successor, which may yet fail, and so must touch no socket. */
	int (*inherit)(struct heritage *heritage, struct error *error);
	/* The upgrade has failed. */
	void (*resume)(void);
	/* It has succeeded. Closes what the successor was not given; deferred settings follow. */
	void (*let_go)(void);
};
