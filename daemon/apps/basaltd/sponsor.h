/*
 * A process that starts the successor, and stands between it and this daemon until it is dismissed.
 * systemd waits for a main process to stop only if that was its own child when it was named.
 */
#pragma once

/* basaltd --sponsor PROGRAM [FLAG]... */
#define SPONSOR_FLAG "--sponsor"
/*
 * Here it writes two ints: the program's process ID or a negative errno, and then its wait status.
 * It reaps the program only when this is closed, so the ID stays good.
 */
#define SPONSOR_FD 4

_Noreturn void sponsor_run(char **command);
