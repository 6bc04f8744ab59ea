/* vhost controllers to fuzz, and the front end's side of their sockets. */
#pragma once

#include "tests/fuzz/harness.h"
#include "transports/vhost/message.h"

/* The first is on a RAM disk, and the others on disks whose I/O ends in a later turn. */
enum served_controller { SERVED_RAM, SERVED_LATE, SERVED_SCSI, SERVED_COUNT };

void vhost_served_start_await(void);
/* Gives the SCSI controller a new unit, which has no reservations. */
void vhost_served_renew_await(void);
void vhost_served_check_buffers(void);

int vhost_served_dial(enum served_controller controller);
/* Returns when its session has gone, which must be the controller's only one. */
void vhost_served_hang_up_await(enum served_controller controller, int fd);
/* Passes over the answers before one to this type of message. False if the socket closes first. */
bool vhost_served_answer_await(int fd, uint32_t type);
