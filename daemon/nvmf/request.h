/* A command's life on its reactor. */
#pragma once

#include "nvmf/controller.h"

enum {
	NVMF_COPY_RANGES_MAX = 128,
	NVMF_COPY_RANGE_BLOCKS = UINT16_MAX,
	NVMF_COPY_BLOCKS = 1 << 21
};

/* Each may run several times for one command, so each checks everything afresh. */
enum nvme_status nvmf_io_execute(struct nvmf_request *request);
enum nvme_status nvmf_admin_dispatch(struct nvmf_request *request);
void nvmf_request_run(struct nvmf_request *request);
/* Gets a command its data or its buffer, and takes it to the control thread. */
enum nvme_status nvmf_request_send_to_control(struct nvmf_request *request);

/* For a command that is fused, or that follows the first of a pair. */
void nvmf_fused_start(struct nvmf_request *request, enum nvme_status status);
void nvmf_fused_complete(struct nvmf_request *request, enum nvme_status status);

/* Continues an admin command, or starts an I/O command, by flushing every namespace. */
enum nvme_status nvmf_flush_all(struct nvmf_request *request);
bool nvmf_io_supports(uint8_t opcode);
/* The one place where a device's status becomes NVMe's. */
enum nvme_status nvmf_status_of(const struct bdev_io *io, enum bdev_status status);

/* Does nothing with NVME_PENDING. */
void nvmf_request_complete(struct nvmf_request *request, enum nvme_status status);

/* Each of these returns false if the command must wait; it then runs again. */
bool nvmf_request_reserve(struct nvmf_request *request);
bool nvmf_request_has_data(struct nvmf_request *request);
void nvmf_request_wait(struct nvmf_request *request);
/* The same, for a command that may have borrowed data. */
enum nvme_status nvmf_request_put_off(struct nvmf_request *request);

/* Moves borrowed data into the request's own buffer. False if memory is out. */
bool nvmf_request_keep_data(struct nvmf_request *request);

void nvmf_queue_retry(struct timer *retry);
/* Starts the keep-alive timeout again. */
void nvmf_queue_keep_alive(struct nvmf_queue *queue);
/* The steps from Connect on. One that is turned away closes when its last answer is out. */
void nvmf_queue_note_connected(struct nvmf_queue *queue);
void nvmf_queue_note_admitted(struct nvmf_queue *queue);
void nvmf_queue_note_turned_away(struct nvmf_queue *queue);
/* Gives the host its full time again for whatever it owes, or stops the clock for a pause. */
void nvmf_queue_restart_clock(struct nvmf_queue *queue);

/* For the control thread: whether new queues start paused. */
extern bool nvmf_is_paused;
uint64_t nvmf_completed_here(void);
uint64_t nvmf_copied_here(void);

/* From the control thread: how a command that it has goes back to its reactor. */
void nvmf_admin_complete(struct nvmf_request *request, enum nvme_status status);
void nvmf_admin_complete_after_flush(struct nvmf_request *request);
void nvmf_admin_complete_and_admit(struct nvmf_request *request);
void nvmf_admin_complete_and_turn_away(struct nvmf_request *request, enum nvme_status status);
void nvmf_admin_drop(struct nvmf_request *request);

/* From the control thread; each has taken effect on the reactor when it returns. */
void nvmf_queue_disconnect(struct nvmf_queue *queue);
/* Leaves it no time for last words. */
void nvmf_queue_evict(struct nvmf_queue *queue);
void nvmf_queue_evict_here(void *argument); /* the queue, on its reactor */
void nvmf_queue_drain(struct nvmf_queue *queue);
bool nvmf_queue_abort(struct nvmf_queue *queue, uint16_t command_id);
